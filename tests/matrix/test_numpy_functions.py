"""What the differential sweep cannot see of NumPy's functions: laziness, labels and refusals."""

import operator

import numpy as np
import pytest
import scipy.sparse
from scipy.spatial import distance

import madlinq as ml
from madlinq.scipy.spatial.distance import cdist

x = np.random.default_rng(0).standard_normal((12, 20))
ROWS, COLS = list("abcdefghijkl"), list(range(100, 120))


def tiled(values=x):
    """Tiles of several blocks each, which default tilings have only at real sizes."""
    return ml.from_array(values, tile=(7, 9), block=(3, 4))


def test_a_function_that_madlinq_lacks_gathers():
    assert np.array_equal(np.fft.fft(tiled()), np.fft.fft(x))
    assert np.array_equal(np.vander(tiled()[0], 3), np.vander(x[0], 3))
    assert np.array_equal(np.where(tiled() > 0, "+", "-"), np.where(x > 0, "+", "-"))
    assert np.array_equal(np.clip(tiled(), 0, 1, out=np.empty_like(x)), x.clip(0, 1))


@pytest.mark.parametrize(
    "call",
    [
        lambda A: np.dstack([A, A]),
        lambda A: np.einsum("ij,jk->ijk", A, A.T),
        lambda A: np.tensordot(A, A, 0),
        lambda A: np.add.outer(A, A[0]),
        lambda A: np.where(A > 0, np.ones((2, 12, 20)), 0),
    ],
)
def test_a_third_axis_is_refused(call):
    with pytest.raises(ValueError, match=r"third axis.*; use"):
        call(tiled())


@pytest.mark.parametrize(
    ("call", "labels"),
    [
        (lambda A: np.cumsum(np.clip(A, 0, 1), 1), (ROWS, COLS)),
        (lambda A: np.tril(np.ones_like(A) * A, 2), (ROWS, COLS)),
        (lambda A: A.std(0), (COLS, None)),
        (lambda A: np.nanmean(A, 1, keepdims=True), (ROWS, None)),
        (lambda A: np.diff(A, axis=0), (ROWS[1:], COLS)),
        (lambda A: np.corrcoef(A), (ROWS, ROWS)),
        (lambda A: np.einsum("ij,ij->j", A, A), (COLS, None)),
        (lambda A: np.diag(np.var(A, 1)), (ROWS, ROWS)),
    ],
)
def test_labels_and_values_in_tiles_of_several_blocks(call, labels):
    made = call(tiled().with_labels(ROWS, COLS))
    assert (
        tuple(x if x is None else x.tolist() for x in (made.row_labels, made.col_labels)) == labels
    )
    np.testing.assert_allclose(made.compute(), call(x), 1e-12)


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_variance_loses_nothing_to_an_offset(axis):
    whole = np.round(x * 8)
    np.testing.assert_allclose(tiled(whole + 2.0**50).var(axis).compute(), whole.var(axis), 1e-14)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("function", [np.cumsum, np.std, np.nanvar])
def test_a_block_of_several_windows(function, axis):
    values = np.random.default_rng(0).random((340, 1100))
    if function is np.nanvar:
        values[values < 0.1] = np.nan
    made = function(ml.from_array(values, tile=(300, 1100), block=(300, 1100)).persist(), axis)
    np.testing.assert_allclose(made.compute(), function(values, axis), 1e-13)


def test_a_covariance_loses_nothing_to_an_offset():
    whole = np.round(x * 8)
    np.testing.assert_allclose(np.cov(tiled(whole + 2.0**50)).compute(), np.cov(whole), atol=1e-12)


def test_the_statistics_of_a_sparse_matrix_follow_its_entries():
    n = 200_000
    S = ml.eye(n, sparse=True)
    variances, (counts, _) = S.var(axis=0), np.histogram(S, 2, (0, 1))
    np.testing.assert_allclose(variances.compute(), (n - 1) / n**2)
    assert counts.compute().tolist() == [n * n - n, n]


def test_an_entry_is_refused_only_if_it_is_there():
    index = ml.from_array([1, 2])
    assert np.choose(index - 1, [5, 6]).compute().tolist() == [5, 6]
    with pytest.raises(ValueError, match="invalid entry"):
        np.choose(index, [5, 6]).compute()
    with pytest.raises(ZeroDivisionError, match="sum to zero"):
        np.average(index, weights=[1, -1]).compute()


@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "cosine"])
def test_near_points_far_from_the_origin(metric):
    a = x * 1e3 + 1e8
    b = a + x[::-1] * 1e-6
    made = cdist(tiled(a).with_labels(ROWS), b, metric)
    assert made.row_labels.tolist() == ROWS
    np.testing.assert_allclose(made.compute(), distance.cdist(a, b, metric), 1e-9)


@pytest.mark.parametrize("rule", ["auto", "doane", "fd", "rice", "scott", "sqrt", "sturges"])
def test_a_rule_chooses_the_bins_without_a_gather(rule):
    if rule == "auto" and np.lib.NumpyVersion(np.__version__) < "2.3.0":
        pytest.skip("this NumPy has an older rule")
    for values, span in ((np.exp(x), None), ((3 * x).astype(np.int8), (-4, 40))):
        counts, edges = np.histogram(ml.from_array(values, tile=12), rule, span)
        expected = np.histogram(values, rule, span)
        assert np.array_equal(counts.compute(), expected[0]) and np.array_equal(edges, expected[1])


def test_a_matrix_may_be_the_out_that_comes_by_position():
    A, B = tiled(), ml.zeros((12, 12))
    assert np.clip(A, 0, 1, A) is A and np.dot(A, A.T, B) is B
    assert np.allclose(B.compute(), x.clip(0, 1) @ x.clip(0, 1).T)


@pytest.mark.parametrize("axis", [0, 1])
def test_differences_cross_tiles_and_blocks(axis):
    assert np.array_equal(np.diff(tiled(), 2, axis).compute(), np.diff(x, 2, axis))


@pytest.mark.parametrize("shape", [(900, 300), (2, 270_000), (270_000, 1)])
def test_a_block_of_many_windows(shape):
    big = np.random.default_rng(0).standard_normal(shape)
    big[0, 0], big[1, 0], big[-1, -1] = np.nan, np.inf, 0

    def formulas(X):
        row, column = X[1] * 2, X[:, -1:] * 2
        return [
            np.where(row < X, X * column, X - row) + X,
            np.clip(np.nan_to_num(X, posinf=5) + 1, column, 2),
            np.where(X.T > 0, X.T, 0) * X[:, 0],
            np.isclose(X, 0.5, atol=0.1),
            np.count_nonzero(X, axis=0),
            np.count_nonzero(X, axis=1),
        ]

    found = ml.compute(formulas(ml.from_array(big, tile=shape, block=shape)))
    with np.errstate(all="ignore"):
        for ours, theirs in zip(found, formulas(big), strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("p", [1, -np.inf, "fro"])
def test_the_condition_number_of_a_singular_matrix_is_infinite(p):
    singular, unknown = x[:, :12] * (np.arange(12) != 5), np.where(np.eye(3), np.nan, 1)
    for values in (x[:, :12], singular, unknown):
        np.testing.assert_allclose(
            np.linalg.cond(ml.from_array(values), p), np.linalg.cond(values, p)
        )


def test_a_variance_survives_a_sample_that_misleads():
    """Every row that a block's centre is guessed from is far from the rest."""
    values = 2.0**40 + np.random.default_rng(0).integers(8, size=(2**16, 5))
    values[:: 2**11, 0] += 2**12
    made = ml.from_array(values, tile=values.shape, block=values.shape).var(axis=0)
    exact = np.ascontiguousarray(values.T - 2.0**40).var(axis=1)
    np.testing.assert_allclose(made.compute(), exact, 1e-14)


@pytest.mark.parametrize("write", [np.place, np.putmask])
def test_the_zeros_of_a_scipy_mask_or_value_count(write):
    mask, A = np.eye(3, dtype=bool), ml.ones((3, 3))
    write(A, scipy.sparse.csr_array(mask), scipy.sparse.csr_array((1, 3)))
    assert np.array_equal(A.compute(), 1 - np.eye(3))


@pytest.mark.parametrize("key", [np.s_[:, :1], np.s_[:1, :1], np.s_[:1], np.s_[0, 0]])
def test_a_search_keeps_the_shape_of_what_is_sought(key):
    table = np.sort(x[:5, 0])
    for search in (lambda V: np.isin(V, table), lambda V: np.searchsorted(table, V)):
        np.testing.assert_array_equal(search(tiled()[key]).compute(), search(x[key]), strict=True)


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("y", [0, ...])
def test_an_integral_broadcasts_its_points(y, axis):
    """The steps are square, so that a wrong pairing of the axes would not raise."""
    points = x[:5, :4] if axis == 0 else x[:4, :5]
    values = x[5, :5] if y == 0 else np.exp(points)
    for given in ({"x": points}, {"x": x[6, :5]}, {"dx": x[:4, :4]}, {"dx": x[6, :4]}):
        made = np.trapezoid(tiled(values), axis=axis, **given)
        np.testing.assert_allclose(made.compute(), np.trapezoid(values, axis=axis, **given))


def test_an_inner_product_with_a_scalar_turns_nothing():
    assert np.array_equal(np.inner(2, tiled()).compute(), 2 * x)
    assert np.array_equal(np.inner(tiled(), 2).compute(), 2 * x)


def test_a_polynomial_for_each_column():
    assert np.array_equal(np.polyval(x[:3], tiled()).compute(), np.polyval(x[:3], x))


def same(call, *arrays):
    """``call`` gives NumPy's shape, dtype and values when the arrays are matrices."""
    made, wanted = np.asarray(call(*map(tiled, arrays))), call(*(a.copy() for a in arrays))
    np.testing.assert_allclose(made, wanted, 1e-6, 1e-12, strict=True)


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize(
    "call",
    [
        lambda Z: np.cov(Z, dtype=float),
        lambda Z: np.corrcoef(Z, dtype=float),
        lambda Z: np.var(Z, 0, float),
        lambda Z: np.nanstd(Z, 1, float, where=x > -1),
        lambda Z: np.var(Z.real * 9, 0, int),
        lambda Z: np.var(Z.real, mean=1j),
        lambda Z: np.var(Z, mean=1j),
        lambda Z: np.std(Z.real.astype("f4"), 0, mean=x[:1]),
        lambda Z: np.nanstd(Z.real.astype("f4"), 0, mean=x[:1]),
    ],
)
def test_a_spread_in_another_dtype(call):
    same(call, x + 1j * x[::-1])


@pytest.mark.parametrize(
    "call",
    [
        lambda Z: np.linalg.svd(Z, compute_uv=False, hermitian=True),
        lambda Z: np.linalg.pinv(Z, hermitian=True),
        lambda Z: np.linalg.matrix_rank(Z, 2, hermitian=True),
    ],
)
def test_a_hermitian_diagonal_counts_as_real(call):
    same(call, x[:4, :4] + 1j * x[4:8, :4])


@pytest.mark.parametrize("shape", [(), (4,), (4, 4)])
def test_the_conditions_of_piecewise_index_and_do_not_broadcast(shape):
    mask = np.resize([True, False, False], shape)
    same(lambda A, where: np.piecewise(A, [where], [2, 3]), x[:4, :4], mask)


def test_no_variables_have_no_covariances_with_others():
    same(np.cov, x[:0], x)


def test_a_fill_may_have_leading_axes_of_one_entry():
    same(np.full_like, x[0], x[1:2])


def test_a_vector_norm_of_no_order_is_euclidean():
    same(lambda A: np.linalg.vector_norm(A, ord=None), x)


@pytest.mark.parametrize(
    "call",
    [
        lambda A, out: np.prod(A, 0, out=out),
        lambda A, out: np.ptp(A, 0, out),
        lambda A, out: np.einsum("ij,ij->j", A, A, out=out),
        lambda A, out: np.subtract.reduce(A, out=out),
        lambda A, out: np.subtract.accumulate(A[0], out=out),
        lambda A, out: np.mean(A, 0, out=out),
    ],
)
def test_a_total_works_in_a_wider_out(call):
    small = (x * 60).clip(-127, 127).astype("i1") | 1
    same(call, small, np.zeros(20))
    same(lambda A: call(A, np.zeros(20)), small)


@pytest.mark.parametrize(
    "call",
    [
        lambda A: operator.imatmul(A, x[0, :3]),
        lambda A: operator.imatmul(A, x[:3, :1]),
        lambda A: np.sum(A, 0, out=A),
        lambda A: np.add.reduce(A, 1, out=A, keepdims=True),
    ],
)
def test_a_product_or_a_total_is_not_stretched_to_fill_out(call):
    with pytest.raises(ValueError, match=r"does not fit shape \(3, 3\)"):
        call(tiled(x[:3, :3]))
    same(lambda A: np.clip(A[0], 0, 1, out=A), x)


def test_clip_leaves_the_rest_of_out_as_it_was():
    same(lambda A, out: np.clip(A, 0, 1, out=out, where=x > 0), x, x + 9)


def test_out_is_a_matrix_or_an_array():
    with pytest.raises(TypeError, match="ndarray, not memoryview"):
        np.add(ml.ones(2), 1, out=np.zeros(2).data)


def test_nor_to_fill_an_array():
    A, out = tiled(x[:3, :3]), np.zeros((3, 3))
    for call in (lambda: np.add.reduce(A, out=out), lambda: np.matmul(A, x[0, :3], out=out)):
        with pytest.raises(ValueError, match=r"does not fit shape \(3, 3\)"):
            call()
    assert not out.any()
    np.testing.assert_array_equal(np.add(A[0], 1, out=out), np.tile(x[0, :3] + 1, (3, 1)))


@pytest.mark.parametrize(
    "call",
    [
        lambda A: (A > 0) ** 2,
        lambda A: np.vecdot(A, A[0], keepdims=True),
        lambda A: np.vecdot(A, A, axis=0, keepdims=True),
        lambda A: operator.imatmul(x[0].copy(), A.T @ A),
        lambda A: np.concatenate((A.astype("f4"), 0.1), None),
        lambda A: np.union1d(A.astype("f4"), 0.1),
    ],
)
def test_corners_of_shapes_and_dtypes(call):
    same(call, x)


def test_an_index_may_be_sparse():
    index = np.array([[2, 0], [0, -1]])
    A, stored = tiled().with_labels(ROWS, COLS), scipy.sparse.csr_array(index)
    assert np.array_equal(A[stored, 1].compute(), x[index, 1])
    assert np.array_equal(
        A[ml.from_array(stored[:, :1]), index[:1]].compute(), x[index[:, :1], index[:1]]
    )
