"""What the differential sweep does not reach: skew, labels, huge sparse shapes, faults, errors."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import madlinq as ml
from madlinq import sim
from madlinq.numpy import merging, ordering

N = 3000
rng = np.random.default_rng(0)
SKEWED = {
    "equal": np.ones(N),
    "descending": np.arange(N, 0, -1.0),
    "sawtooth": np.arange(N) % 199.0,
    "mostly one value": np.where(rng.random(N) < 0.95, 0.5, rng.random(N)),
    "mostly NaN": np.where(rng.random(N) < 0.7, np.nan, rng.integers(0, 9, N)),
}


@pytest.mark.parametrize("x", SKEWED.values(), ids=SKEWED)
def test_no_skew_makes_a_merge_large_or_wrong(x):
    edges, step = np.arange(0, N + 1, 500), 4
    runs, places = np.sort(x.reshape(-1, 500)).ravel(), np.arange(0, N, step)
    windows = merging._windows(np.argsort(runs[places], kind="stable"), places, edges, edges, 6)
    order = np.argsort(runs, kind="stable")
    for first, ((skip, length), *parts) in zip(edges, windows, strict=False):
        read = np.concatenate([np.arange(*part) for part in parts])
        assert len(read) <= length + 2 * 7 * step
        merged = read[np.argsort(runs[read], kind="stable")]
        assert (merged[skip : skip + length] == order[first : first + length]).all()


@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8", "u8"])
def test_argsort_tells_apart_neighbours_across_the_whole_range(dtype):
    if dtype[0] == "f":
        near = 1 + np.arange(4) * np.finfo(dtype).eps
        values = np.array([*near, *-near, 0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan], dtype)
    else:
        limits = np.iinfo(dtype)
        values = np.array([limits.min, limits.min + 1, limits.max - 1, limits.max, 0, 1], dtype)
    x = rng.choice(values, (3, 200))
    assert (ordering.argsort_block(x)[0] == np.argsort(x, kind="stable")).all()


def test_a_vector_larger_than_the_node_is_sorted_stably():
    x = rng.integers(0, 1000, 60_000).astype(float)
    with ml.Client(threads=2, memory="800kB"):
        order = np.argsort(ml.from_array(x)).compute()
    assert (order == np.argsort(x, kind="stable")).all()


@pytest.mark.parametrize("x", SKEWED.values(), ids=SKEWED)
def test_quantiles_are_selected_whatever_the_skew(x):
    x, q = np.repeat(x, 3), [0, 0.02, 0.5]
    with ml.Client(threads=2, memory="400kB"):
        assert (np.nanquantile(ml.from_array(x), q).compute() == np.nanquantile(x, q)).all()


def test_a_node_may_die_in_a_merge():
    x = rng.random(20_000)
    crash = sim.Faults(chosen=[sim.Fault("crash", operation="merge")])
    S = np.sort(ml.from_array(x))
    run = sim.run(S, nodes=3, threads=1, memory="600kB", seed=0, faults=crash, invariants=False)
    assert run.injected and (run.result == np.sort(x)).all()


def test_a_sparse_matrix_is_never_filled_in():
    n = 10**6
    S = ml.from_array(csr_array(([2.0, -1, 2, 0], ([0, 5, n - 1, 7], [3, n - 1, 0, 7])), (n, n)))
    values, counts = ml.compute(*np.unique(S, return_counts=True))
    assert values.tolist() == [-1, 0, 2] and counts.tolist() == [1, n * n - 3, 2]
    assert np.quantile(S, [0, 0.5, 1]).compute().tolist() == [-1, 0, 2]


def test_a_sparse_matrix_may_have_no_entries():
    S = ml.from_array(csr_array((10**5, 10**5)))
    assert np.unique(S).compute().tolist() == [0] and np.median(S).item() == 0


def test_labels_stay_on_the_axis_that_is_not_sorted():
    A = ml.from_array([[3, 1, 2], [0, 5, 4]]).with_labels(["a", "b"], ["x", "y", "z"])
    for made in (np.sort(A, 0), A.argsort(0), np.quantile(A, [0.1, 0.9], 0)):
        assert made.row_labels is None and made.col_labels.tolist() == ["x", "y", "z"]
    assert np.median(A, 1).row_labels.tolist() == np.isin(A, [1]).row_labels.tolist() == ["a", "b"]


def test_the_method_sorts_in_place_and_spares_earlier_results():
    A = ml.from_array([[3, 1, 2]]).with_labels(["a"])
    before = A + 0
    assert A.sort() is None and A.row_labels.tolist() == ["a"]
    assert A.compute().tolist() == [[1, 2, 3]] and before.compute().tolist() == [[3, 1, 2]]
    with pytest.raises(ValueError, match="labels"):
        A.sort(axis=0)


def test_weights_along_an_axis():
    x, w = rng.random((4, 9)), rng.integers(1, 5, 4)
    options = {"axis": 0, "method": "inverted_cdf", "weights": w}
    got = np.quantile(ml.from_array(x), 0.4, **options).compute()
    assert (got == np.quantile(x, 0.4, **options)).all()


def test_the_gap_between_two_integers_does_not_overflow():
    assert np.quantile(ml.from_array(np.array([-100, 100], np.int8)), 0.25).item() == -50


@pytest.mark.parametrize("wrong", [[1, 3, 2, np.nan], [1, 2, 4, np.nan], [np.nan, 1, 2, 3]])
def test_the_check_of_a_sort_sees_order_and_entries(wrong):
    given = {"kept": ordering._before_sort(np.array([[3, np.nan, 1, 2]])), "origin": (0, 0)}
    assert ordering._test_sort([np.array([[1, 2, 3, np.nan]])], order=ordering.Ordering(), **given)
    assert not ordering._test_sort([np.array([wrong])], order=ordering.Ordering(), **given)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda A: np.quantile(A, 1.5), "Quantiles must be in the range"),
        (lambda A: np.quantile(A, [0.5], 0, keepdims=True), "third axis"),
        (lambda A: np.quantile(A, 0.5, weights=A), "inverted_cdf"),
        (lambda A: np.partition(A, 3), "out of bounds"),
        (lambda A: np.sort(A, kind="bubble"), "sort kind"),
        (lambda A: np.searchsorted(A, 1), "looks in a vector"),
    ],
)
def test_bad_arguments_raise_at_the_call(call, message):
    with pytest.raises(ValueError, match=message):
        call(ml.ones((2, 3)))
