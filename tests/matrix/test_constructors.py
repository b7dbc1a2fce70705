import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import madlinq as ml
from tests.strategies import assert_same, examples, lengths, matrices, seeds, shapes, tilings


@examples(60)
@given(matrices(), tilings)
def test_from_array_and_retile_keep_every_entry(pair, tiling):
    A, x = pair
    assert_same(A, x)
    assert_same(A.retile(**tiling), x)
    assert_same(A.astype(complex).retile(**tiling), x.astype(complex))
    assert A.retile(**tiling).sparse == A.sparse


@examples(30)
@given(shapes, tilings, st.sampled_from(["?", "i2", "f4", "c16"]))
def test_constants_and_functions(shape, tiling, dtype):
    def f(*indices):
        return sum(k * index for k, index in enumerate(indices, 2))

    assert_same(ml.zeros(shape, dtype, **tiling), np.zeros(shape, dtype))
    assert_same(ml.ones(shape, dtype, **tiling), np.ones(shape, dtype))
    expected = np.asarray(f(*np.indices(shape))).astype(dtype)
    assert_same(ml.from_function(f, shape, dtype, **tiling), expected)


@examples(40)
@given(lengths, lengths, st.integers(-4, 4), tilings, tilings)
def test_eye(n, m, k, tiling, other):
    assert_same(ml.eye(n, m, k, **tiling), np.eye(n, m, k))
    assert_same(ml.eye(n, m, k, **tiling).retile(**other), np.eye(n, m, k))


@examples(30)
@given(shapes, seeds, st.sampled_from([None, 0, 0.3, 1]), tilings)
def test_random_is_the_same_for_any_tiling(shape, seed, density, tiling):
    A = ml.random(shape, seed, density, **tiling)
    assert A.sparse == (density is not None and len(shape) == 2)
    assert_same(A, np.asarray(ml.random(shape, seed, density)))


def test_random_is_uniform_and_uncorrelated():
    x, y = (ml.random((200, 300), seed=seed).compute() for seed in (0, 1))
    counts = np.histogram(x, 10, (0, 1))[0]
    assert counts.sum() == x.size and abs(counts - 6000).max() < 350 and x.max() < 1
    for a, b in ((x, y), (x[1:], x[:-1]), (x[:, 1:], x[:, :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.02


def test_sparse_random_has_its_density_across_segments_and_tilings():
    S = ml.random((300, 1000), seed=3, density=0.05).compute()
    other = ml.random((300, 1000), seed=3, density=0.05, tile=(170, 333), block=100).compute()
    assert (other != S).nnz == 0
    assert abs(S.nnz - 15_000) < 500 and abs(S.data.mean() - 0.5) < 0.01
    assert abs(np.bincount(S.indices // 100) - 1500).max() < 160


def test_a_missing_seed_is_settled_at_construction():
    A = ml.random((4, 4), tile=2)
    assert_same(A, A.compute())
    assert (A.compute() != ml.random((4, 4), tile=2).compute()).all()


@pytest.mark.parametrize("kind", ["coo_array", "csc_matrix", "lil_array", "dia_matrix"])
def test_any_sparse_format_with_repeated_entries(kind):
    triples = scipy.sparse.coo_array(([5, -2, 1], ([0, 0, 1], [1, 1, 0])))
    assert_same(ml.from_array(getattr(scipy.sparse, kind)(triples), tile=1), [[0, 3], [1, 0]])


def test_the_source_is_never_changed():
    S = scipy.sparse.csr_array(([1.0, 2.0, 3.0], [1, 0, 1], [0, 3, 3]), shape=(2, 2))
    x = np.array([[4.0, 2.0], [2.0, 5.0]])
    ml.compute(ml.from_array(S) * 2, ml.linalg.cholesky(ml.from_array(x)), -ml.from_array(x))
    assert S.indices.tolist() == [1, 0, 1] and x.tolist() == [[4, 2], [2, 5]]


def test_odd_memory_layouts():
    x = np.arange(24, dtype=">f8").reshape(4, 6)[::-1, ::2]
    assert_same(ml.from_array(x, tile=2), x.astype(float))
    assert_same(ml.from_array([[1, 2], [3, 4]]), [[1, 2], [3, 4]])


def test_tile_and_block():
    A = ml.ones((10, 20), tile=(4, 8), block=6)
    assert (A.tile, A.block, A.T.tile) == ((4, 8), (4, 6), (8, 4))


@pytest.mark.parametrize(
    ("make", "error", "text"),
    [
        (lambda: ml.ones((2, -1)), ValueError, "negative"),
        (lambda: ml.ones((2, 2, 2)), ValueError, "at most 2"),
        (lambda: ml.ones(2.5), TypeError, "integer"),
        (lambda: ml.ones(4, tile=0), ValueError, "tile"),
        (lambda: ml.from_array(["a"]), TypeError, "numbers"),
        (lambda: ml.from_array(np.ma.array([1, 2], mask=[0, 1])), TypeError, "mask"),
        (lambda: ml.random(4, density=2), ValueError, "density"),
        (lambda: ml.from_function(lambda i: i * 1j, 3).compute(), TypeError, "dtype="),
        (lambda: ml.from_function(lambda i: np.ones(9), 3).compute(), ValueError, "shape"),
    ],
)
def test_bad_input_is_named(make, error, text):
    with pytest.raises(error, match=text):
        make()


def test_write_and_read(tmp_path):
    x = np.array([[7.0, -3.0], [3.0, 9.0]])
    for name in ("a.npy", "a.mtx"):
        ml.from_array(x, tile=1).write(tmp_path / name)
        assert_same(ml.read(tmp_path / name, tile=1), x)


def test_importing_loads_only_what_is_used():
    script = """
import sys, madlinq as ml
assert "numpy" not in sys.modules
ml.linalg.solve(ml.eye(4, tile=2) * 2, ml.ones(4), assume_a="pos").sum().compute()
assert "scipy.sparse" not in sys.modules
assert all(hasattr(ml, name) for name in ml.__all__) and not hasattr(ml, "nothing")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_second_length_is_not_taken_for_a_seed():
    with pytest.raises(TypeError, match=r"random\(\(3, 3\)\)"):
        ml.random(3, 3)
    assert_same(ml.random((3,), 3), ml.random(3, seed=3).compute())


@pytest.mark.parametrize(
    "make", [ml.ones, lambda shape: ml.eye(*shape), lambda shape: ml.from_array(np.empty(shape))]
)
def test_an_absurd_empty_shape_is_refused(make):
    with pytest.raises(ValueError, match="tiles on one side"):
        make((10**18, 0))


@pytest.mark.parametrize(("first", "second"), [(2, 3), (3, 2), (3, 4)])
def test_a_changed_array_is_noticed_in_any_tiling(first, second):
    x = np.ones((6, 6))
    A = ml.from_array(x, tile=2)
    assert A.retile(first).sum().compute() == 36
    x[0, 0] = 5
    with pytest.raises(ml.InputError, match="has changed"):
        A.retile(second).sum().compute()
