import re
from importlib import import_module

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse

import madlinq as ml
from madlinq.linalg import lstsq
from tests.accuracy import BLAS_DTYPES, THRESHOLD, gaussian
from tests.linalg.orthogonality import (
    SIZES,
    checked,
    conditioned,
    lapacks_inputs,
    least_squares_ratio,
    with_spectrum,
    within,
)
from tests.linalg.sweeping import slow, sweep


def solve_lapacks_inputs(m, n, dtype, tile, chosen):
    rng = np.random.default_rng(0)
    for a in lapacks_inputs(m, n, dtype)[chosen]:
        b = a @ gaussian(rng, (n, 2), dtype)
        if not a.size or np.linalg.matrix_rank(a / (abs(a).max() or 1), tol=0.1) == min(m, n):
            b = b + gaussian(rng, (m, 2), dtype) * abs(a).max(initial=0)
        (x,) = checked(lstsq(ml.from_array(a, tile=tile), b)[0])
        assert x.dtype == dtype and x.shape == (n, 2)
        assert least_squares_ratio(a, x, b) < THRESHOLD


@pytest.mark.parametrize(
    ("m", "n", "dtype"), [(0, 3, "f4"), (3, 0, "f8"), (2, 5, "c8"), (10, 3, "f8")]
)
def test_some_of_lapacks_inputs(m, n, dtype):
    solve_lapacks_inputs(m, n, np.dtype(dtype), max(m, n) // 2 + 1, np.s_[2:6:3])


@pytest.mark.soak
@pytest.mark.parametrize("m", SIZES)
def test_lapacks_inputs_in_turn(m):
    for turn, n in enumerate(SIZES, len(SIZES) * SIZES.index(m)):
        tile = None if turn % 3 else (m // 3 + 1, n // 2 + 1)
        solve_lapacks_inputs(m, n, BLAS_DTYPES[turn % 4], tile, np.s_[turn % 5 :: 5])


@pytest.mark.parametrize(
    ("shape", "rank", "tiling"),
    [
        ((9, 4), 4, {"tile": (3, 2)}),
        ((4, 9), 2, {"tile": 3}),
        ((5, 5), 0, {}),
        slow((9, 4), 2, {"tile": 3}),
        slow((4, 9), 4, {"tile": (3, 2)}),
        slow((5, 5), 4, {"tile": (3, 2)}),
    ],
)
def test_all_four_results_are_numpys(shape, rank, tiling):
    rng = np.random.default_rng(rank)
    a = with_spectrum(rng, shape, complex, np.arange(1.0, rank + 1))
    b = gaussian(rng, (shape[0], 2), float)
    x, residuals, found, s = checked(*lstsq(ml.from_array(a, **tiling), b, 1e-12))
    shortest, _, _, values = np.linalg.lstsq(a, b, 1e-12)
    assert found == rank and np.allclose(s, values, rtol=0, atol=1e-13)
    assert np.allclose(x, shortest, rtol=0, atol=1e-13)
    assert np.allclose(residuals, (abs(b - a @ shortest) ** 2).sum(axis=0), rtol=0, atol=1e-12)


def test_two_equal_columns_share_the_weight():
    A = ml.from_array([[1, 1], [2, 2], [3, 3], [4, 4]], tile=2)
    x, residuals, rank, _ = ml.compute(*lstsq(A, [2, 4, 6, 9]))
    assert x == pytest.approx([16 / 15] * 2) and residuals == pytest.approx([7 / 15]) and rank == 1


def test_each_right_hand_side_has_its_own_residual():
    x, residuals = ml.compute(*lstsq(ml.ones((3, 1), tile=2), [[1, 0], [2, 0], [3, 6]])[:2])
    assert np.allclose(x, [[2, 2]]) and np.allclose(residuals, [2, 24])


def test_a_small_singular_value_that_the_diagonal_hides_is_found():
    a = np.eye(60) - np.triu(np.ones((60, 60)), 1)
    x, _, rank, _ = ml.compute(*lstsq(a, np.ones(60)))
    assert rank == 59 and np.allclose(x, np.linalg.lstsq(a, np.ones(60))[0])


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("shape", [(300, 200), (20, 30)])
def test_x_of_a_well_conditioned_system_costs_no_svd(shape, dtype, monkeypatch):
    rng = np.random.default_rng(0)
    a, b = conditioned(rng, shape, dtype, 100), gaussian(rng, shape[0], dtype)
    monkeypatch.setattr(import_module("madlinq.linalg.lstsq"), "svd", None)
    x, _, rank, s = lstsq(a, b)
    with ml.Client(cache=True) as client:  # To hold s is not to ask for it.
        first = client.submit((x, rank))
        x, rank = first.result()
        second = client.submit(s)
        np.testing.assert_allclose(second.result(), np.linalg.svdvals(a), rtol=1e-3)
    assert rank == min(shape) and least_squares_ratio(a, x, b) < THRESHOLD
    assert "spectrum" in second.report._flops and "spectrum" not in first.report._flops


@pytest.mark.parametrize("shape", [(200, 30), slow((30, 200))])
def test_under_a_memory_limit(shape):
    rng = np.random.default_rng(0)
    a, b = gaussian(rng, shape, float), gaussian(rng, shape[0], float)
    x = within(a.nbytes // 2, lambda: lstsq(ml.from_array(a), b)[0])
    assert np.allclose(x, np.linalg.lstsq(a, b)[0], rtol=0, atol=1e-13)


def test_sparse_input_and_labels():
    s = scipy.sparse.csr_array([[1.0, 0], [0, 2], [1, 0]])
    A = ml.from_array(s, tile=2).with_labels(["a", "b", "c"], ["u", "v"])
    x, residuals, *_ = lstsq(A, A.with_labels(A.row_labels, [7, 8]))
    assert x.row_labels.tolist() == ["u", "v"]
    assert x.col_labels.tolist() == residuals.row_labels.tolist() == [7, 8]
    assert np.allclose(x.compute(), np.eye(2))
    with pytest.raises(ValueError, match="labels of the operands differ"):
        lstsq(A, ml.ones(3).with_labels(["a", "c", "b"]))


def test_no_right_hand_sides():
    x, residuals, rank, _ = ml.compute(*lstsq(np.eye(3, 2), np.ones((3, 0))))
    assert x.shape == (2, 0) and residuals.shape == (0,) and rank == 2


@pytest.mark.parametrize("shape", [(4, 3), (3, 4)])
def test_bad_input_is_named(shape):
    a, b = np.ones(shape), np.ones(shape[0])
    with pytest.raises(ValueError, match="do not make a linear system"):
        lstsq(a, b[1:])
    with pytest.raises(ValueError, match=r"b must not .* entry 2 is nan"):
        lstsq(a, np.where(np.arange(len(b)) == 2, np.nan, b))[0].compute()
    a[2, 1] = np.inf
    with pytest.raises(ValueError, match=r"A must not .* entry \(2, 1\) is inf"):
        lstsq(a, b)[0].compute()


def regression(path):
    """The design matrix, the response and the certified coefficients of a NIST data set."""
    lines = path.read_text().splitlines()
    found = [re.match(r"\s+B(\d+)\s+(\S+)", line) for line in lines[30:60]]
    powers, certified = np.array([match.groups() for match in found if match], float).T
    y, *x = np.loadtxt(lines[60:]).T
    a = np.column_stack([np.ones_like(y), *x]) if len(x) > 1 else x[0][:, None] ** powers
    return a, y, certified


def digits(x, certified):
    return -np.log10(max(abs(x / certified - 1).max(), 1e-15))


@pytest.mark.parametrize("tile", [None, slow(8)])
@pytest.mark.parametrize(
    ("name", "lapacks"),
    [
        *{"Norris": 12.1, "NoInt1": 14.7, "Longley": 10.9, "Filip": 7.5}.items(),
        *{"Wampler1": 9.2, "Wampler3": 9.2, "Wampler5": 5.9}.items(),
    ],
)
def test_nist_regressions_come_within_a_digit_of_lapack(shared_data, name, lapacks, tile):
    a, y, certified = regression(shared_data / "nist" / f"{name}.dat")
    x = lstsq(ml.from_array(a, tile=tile), y)[0].compute()
    assert digits(x, certified) >= lapacks - 1


@pytest.mark.soak
def test_well1033(shared_data):
    A, b = (ml.read(shared_data / "matrices" / f"well1033{end}.mtx") for end in ("", "_b"))
    x, residuals, rank, s = ml.compute(*lstsq(A.retile((400, 200)), b))
    assert np.linalg.norm(x) == pytest.approx(10278.82228, rel=1e-9)
    assert residuals**0.5 == pytest.approx([0.7521578692], rel=1e-9)
    assert rank == 320 and s[[0, -1]] == pytest.approx([1.806511, 1.087386e-02], rel=1e-6)


@pytest.mark.parametrize("seeds", [range(1), slow(range(1, 13))])
def test_the_solution_passes_after_faults(seeds):
    def build(rng, tiling):
        shape = [(7, 3), (3, 5)][rng.integers(2)]
        a = with_spectrum(rng, shape, float, np.arange(1.0, rng.integers(3, 5)))
        b = gaussian(rng, shape[0], float)
        shortest = np.linalg.lstsq(a, b, 1e-9)[0]
        x = lstsq(ml.from_array(a, **tiling), b, 1e-9)[0]
        return x, lambda x: np.allclose(x, shortest, rtol=0, atol=1e-12)

    sweep(build, seeds)
