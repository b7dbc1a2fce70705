"""Sparse work against NumPy on the same entries, over shapes, tilings, dtypes and storages."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import madlinq as ml
from tests.strategies import DTYPES, assert_same, examples, seeds

REAL = tuple(dtype for dtype in DTYPES if "c" not in dtype)

sides = st.sampled_from((13, 20, 9, 2, 1))
sizes = st.integers(5, 20)
tilings = st.just({}) | st.fixed_dictionaries(
    {"tile": st.tuples(sizes, sizes), "block": st.none() | st.tuples(sizes, sizes)}
)


@st.composite
def operands(draw, shape=None, dtypes=DTYPES, is_sparse=True, nan=False):
    """Whole numbers that thin out from one corner, so that blocks are full, sparse and empty."""
    shape = shape or (draw(sides), draw(sides))
    rng, dtype = np.random.default_rng(draw(seeds)), np.dtype(draw(st.sampled_from(dtypes)))
    x = rng.integers(-3, 4, shape) * (1 + 1j * rng.integers(2, size=shape))
    x = x if dtype.kind == "c" else x.real.astype(int)
    if nan and dtype.kind == "f":
        x = np.where(rng.random(shape) < 0.1, rng.choice([np.nan, np.inf, -np.inf], shape), x)
    chance = draw(st.sampled_from((0.1, 0.4, 2, 9))) / (1 + np.indices(shape).sum(axis=0) / 4)
    x = np.where((rng.random(shape) < chance) & (x != 0), x, 0).astype(dtype)
    turned = draw(st.booleans())
    stored = x.T if turned else x
    form = draw(st.sampled_from((sparse.csr_array, sparse.coo_array, sparse.csc_matrix)))
    A = ml.from_array(form(stored) if is_sparse else stored, **draw(tilings))
    return A.T if turned else A, x


@examples(80)
@given(st.data(), sides, sides, sides, st.sampled_from(((1, 1), (1, 1), (1, 0), (0, 1))))
def test_products(data, m, k, n, kinds):
    A, a = data.draw(operands((m, k), is_sparse=kinds[0]))
    B, b = data.draw(operands((k, n), is_sparse=kinds[1]))
    assert (A @ B).sparse == all(kinds)
    assert_same(A @ B, a @ b)


@examples(15)
@given(operands())
def test_products_with_vectors_and_with_the_adjoint(operand):
    A, a = operand
    u, v = np.arange(len(a)), np.arange(a.shape[1])
    assert_same(A @ v, a @ v)
    assert_same(u @ A, u @ a)
    assert_same(A.H @ A, a.conj().T.astype(a.dtype) @ a)


@examples(80)
@given(
    st.data(), operands(dtypes=REAL), st.sampled_from((np.add, np.multiply, np.maximum, np.less))
)
def test_element_wise_work_with_broadcasting(data, operand, ufunc):
    A, a = operand
    m, n = a.shape
    shape = data.draw(st.sampled_from(((m, n), (m, n), (m, 1), (1, n), (1, 1))))
    B, b = data.draw(operands(shape, REAL, is_sparse=data.draw(st.booleans())))
    assert ufunc(A, B).sparse == (B.sparse or ufunc is np.multiply)
    assert_same(ufunc(A, B), ufunc(a, b))


@examples(100)
@given(
    operands(nan=True),
    st.sampled_from(("sum", "min", "max", "argmin", "argmax", "any", "all")),
    st.sampled_from((0, 1, None)),
)
def test_reductions(operand, name, axis):
    A, a = operand
    with np.errstate(invalid="ignore"):
        assert_same(getattr(A, name)(axis), getattr(a, name)(axis))


@examples(25)
@given(operands(dtypes=("f8", "c16")), st.sampled_from((1, 2, 3, -1)), st.sampled_from((0, 1)))
def test_norms_of_lines(operand, order, axis):
    A, a = operand
    with np.errstate(divide="ignore"):
        assert_same(ml.linalg.norm(A, order, axis), np.linalg.norm(a, order, axis), close=True)


@examples(25)
@given(operands(), st.slices(20), st.slices(20), tilings, st.integers(-3, 3))
def test_moving_entries(operand, rows, cols, tiling, offset):
    A, a = operand
    assert_same(A[rows, cols].retile(**tiling), a[rows, cols])
    assert_same(A.diagonal(offset), a.diagonal(offset))


@examples(25)
@given(st.booleans().flatmap(lambda s: operands(is_sparse=s)), st.sampled_from((0, 1)))
def test_normalize_and_prune(operand, axis):
    A, a = operand
    exact = a if a.dtype.kind in "fc" else a.astype(float)
    totals = abs(exact).sum(axis, keepdims=True)
    assert A.normalize(axis).sparse == A.prune(2).sparse == A.sparse
    assert_same(A.normalize(axis), exact / np.where(totals, totals, 1), close=True)
    assert_same(A.prune(2), a * (abs(exact) >= 2))


def top_k(x, k):
    out = np.zeros_like(x)
    for row, kept in zip(x, out, strict=True):
        ranked = sorted(
            np.flatnonzero(row), key=lambda j: (0, 0) if np.isnan(row[j]) else (1, -float(row[j]))
        )
        kept[ranked[:k]] = row[ranked[:k]]
    return out


@examples(80)
@given(
    st.booleans().flatmap(lambda s: operands(dtypes=REAL, is_sparse=s, nan=True)),
    st.sampled_from((1, 2, 3, 0, 50)),
    st.sampled_from((0, 1)),
)
def test_top_k(operand, k, axis):
    A, a = operand
    assert A.top_k(k, axis).sparse == A.sparse
    assert_same(A.top_k(k, axis), top_k(a, k) if axis else top_k(a.T, k).T)


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_selecting_from_a_vector(dtype):
    v = ml.from_array(np.array([3, -128, 0, 3, 7, 3], dtype), tile=4)
    assert_same(v.top_k(2), np.array([3, 0, 0, 0, 7, 0], dtype))
    assert_same(v.prune(4), np.array([0, -128, 0, 0, 7, 0], dtype))
    assert abs(v.normalize()).sum().item() == pytest.approx(1, abs=1e-2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda A: A.top_k(-1, 0), ValueError, "negative"),
        (lambda A: A.top_k(1, 2), np.exceptions.AxisError, "axis 2"),
        (lambda A: (A * 1j).top_k(1, 0), TypeError, "no order"),
        (lambda A: A.prune(np.nan), ValueError, "cannot be nan"),
        (lambda A: A.prune("1"), TypeError, "real number"),
        (lambda A: A.normalize(2), np.exceptions.AxisError, "axis 2"),
        (lambda A: A.normalize(ord=0), ValueError, "positive"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(call, error, message):
    with pytest.raises(error, match=message):
        call(ml.eye(3, sparse=True))


READERS = {
    "itself": lambda X: X,
    "product": lambda X: X @ X.T,
    "mixed product": lambda X: X @ np.arange(80).reshape(40, 2),
    "sum of two": lambda X: X + X.T,
    "scaled": lambda X: abs(X) * np.arange(40),
    "sum": lambda X: X.sum(axis=1),
    "max": lambda X: X.max(axis=1),
    "argmax": lambda X: X.argmax(axis=1),
    "slice": lambda X: X[3:30:2, 5:],
    "diagonal": lambda X: X.diagonal(),
}


def test_whatever_reads_a_product_copes_with_its_unsorted_rows():
    rng = np.random.default_rng(0)
    a = rng.integers(-2, 3, (40, 40)) * (rng.random((40, 40)) < 0.07)
    A = ml.from_array(sparse.csr_array(a), tile=25)
    C, c = (A @ A).persist(), a @ a
    before = C.compute()
    assert not before.has_sorted_indices
    for read in READERS.values():
        assert_same(read(C), read(c))
    assert_same(C.top_k(2, 1), top_k(c, 2))
    assert_same(C.prune(2), c * (abs(c) >= 2))
    assert_same(ml.tile_op(sparse=True)(lambda x: x * x.has_sorted_indices)(C), c)
    # No reader has sorted the stored blocks under the feet of the others.
    assert np.array_equal(C.compute().indices, before.indices)
