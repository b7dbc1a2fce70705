"""NaN, long sums and the ends of the range give one answer, whatever the tiling or the storage."""

import numpy as np
import pytest
from scipy import sparse

import madlinq as ml
from madlinq.ops import gemm

TILINGS = [{}, {"tile": (6, 4), "block": 3}]
tilings = pytest.mark.parametrize("tiling", TILINGS, ids=str)
kinds = pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])


def assert_equal(A, expected, **options):
    found, expected = (
        x.toarray() if sparse.issparse(x) else x for x in (A.compute(**options), expected)
    )
    np.testing.assert_array_equal(found, expected, strict=True)


def spotted(seed, n=9):
    """Small whole numbers, many zeros, and a NaN and two infinities."""
    rng = np.random.default_rng(seed)
    x = rng.integers(1, 4, (n, n)) * (rng.random((n, n)) < np.linspace(0.9, 0, n)) * 1.0
    x.flat[rng.choice(n * n, 3, replace=False)] = np.nan, np.inf, -np.inf
    return x


def test_picking_columns_leaves_their_neighbours_nan_behind():
    D = np.ones((6000, 4))
    D[:, 1] = np.nan
    P = ml.from_array(sparse.csr_array(np.eye(4)[:, [0, 2, 3]]))
    assert_equal(ml.from_array(D) @ P, np.ones((6000, 3)))
    assert_equal(P.T @ ml.from_array(D).T, np.ones((3, 6000)), check="all")


@tilings
def test_the_zeros_of_a_sparse_factor_meet_nothing(tiling):
    d, s, t = spotted(0), sparse.csr_array(spotted(1)), sparse.csr_array(spotted(2))
    D, S, T = (ml.from_array(x, **tiling) for x in (d, s, t))
    pairs = [(S @ D, s @ d), (D @ S, d @ s), (S @ T, s @ t), (S.T @ S, s.T @ s)]
    for product, expected in [*pairs, (S @ D[:, 0], s @ d[:, 0])]:
        assert_equal(product, expected)


@tilings
def test_nor_do_they_entry_by_entry(tiling):
    s, t = spotted(1), spotted(2)
    S, T = (ml.from_array(sparse.csr_array(x), **tiling) for x in (s, t))
    for product, u in (S * T, t), (S * T[:1], t[:1]), (T[:, 3:4] * S, t[:, 3:4]):
        with np.errstate(invalid="ignore"):
            assert_equal(product, sparse.csr_array(np.where((s != 0) & (u != 0), s * u, 0)))


def test_nor_do_they_in_a_program():
    @ml.program
    def downdate(A, B):
        B[0, 0] = gemm(A[0, 0], B[0, 0], B[0, 0].zeroed())
        return B

    d, s = spotted(0), sparse.csr_array(spotted(1))
    assert_equal(downdate(ml.from_array(s), ml.from_array(d)), -(s @ d.T))


@tilings
def test_nor_do_they_when_scaled(tiling):
    d, s = spotted(0), sparse.csr_array(spotted(1))
    D, S = ml.from_array(d, **tiling), ml.from_array(s, **tiling)
    with np.errstate(all="ignore"):
        cases = [(S * D, s * d), (S / D, s / d), (S * np.nan, s * np.nan), (np.inf * S, np.inf * s)]
        cases += [(S / 0, s * np.inf), (2 / S, 2 / s.toarray())]
    for scaled, expected in cases:
        assert scaled.sparse == sparse.issparse(expected)
        assert_equal(scaled, expected)


@tilings
@kinds
def test_the_zeros_of_a_dense_factor_meet_everything(tiling, kind):
    x = kind(spotted(0))
    X = ml.from_array(x, **tiling)
    factor = ml.linalg.cholesky(ml.from_function(np.minimum, (9, 9), **tiling) + 1)
    known = [ml.eye(9, k=1, **tiling), ml.zeros((9, 9), **tiling), factor]
    for Z, z in zip(known, [np.eye(9, k=1), np.zeros((9, 9)), np.tri(9)], strict=True):
        with np.errstate(invalid="ignore"):
            left, right = z @ x, x @ z
        assert_equal(Z @ X, left)
        assert_equal(X @ Z, right)


@tilings
def test_also_in_a_gram_product_and_entry_by_entry(tiling):
    @ml.program
    def lower(A):
        return A.lower()

    x = np.tril(spotted(3))
    x[8, 7] = np.inf
    L = lower(ml.from_array(x, **tiling))
    with np.errstate(invalid="ignore"):
        cases = [(L @ L.T, x @ x.T), (L @ L, x @ x), (L[0] @ L.T, x[0] @ x.T), (L * L.T, x * x.T)]
    for made, expected in cases:
        assert_equal(made, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_long_sparse_rows_are_added_in_double_precision(dtype):
    n = 1_000_000
    row = sparse.csr_array((np.full(n, 100.1, dtype), np.arange(n), [0] + [n] * 8), (8, n))
    S, ones = ml.from_array(row), np.ones(n, dtype)
    turned = ml.from_array(row.T.tocsr()).T
    sums = [S.sum(axis=1), turned.sum(axis=1), S.mean(axis=1) * n, S @ ones, turned @ ones]
    sums += [(S @ S.T)[0] / 100.1, 100.1 / S.normalize(1)[0, :1]]
    for total in ml.compute(*sums):
        assert total.dtype == dtype
        assert total[0] == pytest.approx(1.001e8, rel=1e-6)


def test_so_are_dense_columns():
    X = ml.from_array(np.full((300_000, 2), 100.1, np.float32))
    assert X.sum(axis=0).compute() == pytest.approx([3.003e7] * 2, rel=1e-6)
    assert_equal(X.mean(axis=0), np.full(2, 100.1, np.float32))


def test_half_precision_rounds_once():
    ones = ml.ones((3000, 2), np.float16, tile=1000)
    assert_equal(ones.sum(axis=0), np.full(2, 3000, np.float16))
    v = ml.from_array(np.array([6e4, 6e4, -6e4], np.float16), tile=2)
    assert_equal(v.sum(), np.float16(6e4))
    assert_equal(v @ np.ones(3, np.float16), np.float16(6e4))
    small = np.append(1, np.full(100_000, 1e-4)).astype(np.float16)
    assert ml.linalg.norm(small * np.float16(1.5)).item() == pytest.approx(1.5 * 1.0005, abs=6e-4)


@pytest.mark.parametrize("x", [np.int8(127), np.int64(2**62), np.float32(3e38)])
def test_a_mean_does_not_overflow(x):
    assert ml.from_array(np.full((4, 4), x), tile=2).mean().item() == x


@kinds
@pytest.mark.parametrize("tile", [None, 1])
@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
def test_normalize_at_the_ends_of_the_range(kind, tile, dtype):
    most, least = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal
    x = np.zeros((5, 12), dtype)
    x[:4, :2] = [most, most], [least, least], [3, 3], [most, least]
    expected = np.zeros(x.shape)
    A = ml.from_array(kind(x), tile=tile and (5, tile))
    for order in (1, 2):
        expected[:3, :2], expected[3, 0] = 0.5 ** (1 / order), 1
        for scaled in (A.normalize(1, order), A.T.normalize(0, order).T):
            np.testing.assert_allclose(scaled, expected, rtol=1e-6)


def test_normalize_a_vector_whose_sum_overflows():
    assert_equal(ml.from_array([1e308, 1e308]).normalize(), np.array([0.5, 0.5]))


@pytest.mark.parametrize(
    "f",
    [
        lambda i, j: i**j,
        lambda i, j: 1 / (10**j + i),
        lambda i, j: 1 << (3 * i + j),
        lambda i, j: np.where(i > j, 2**40, 1) * 2**40,
        lambda i, j: np.power.outer(i[:, 0], j[0]),
        lambda i, j: i.astype(np.int8) * j.astype(np.int8),
    ],
)
def test_indices_do_not_overflow_unseen(f):
    with pytest.raises(OverflowError, match=r"astype\(float\)"):
        ml.from_function(f, (30, 20)).compute()


@pytest.mark.parametrize(
    "f",
    [
        lambda i, j: i.astype(float) ** j,
        lambda i, j: np.arange(50.0)[i + j] * (i ^ j),
        lambda i, j: (2**63 - 30 + i) - j * 2**58,
        lambda i, j: (i + j).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> 40,
    ],
)
def test_indices_are_otherwise_plain_integers(f):
    assert_equal(ml.from_function(f, (30, 20), tile=16), f(*np.indices((30, 20))).astype(float))


def test_a_function_whose_values_would_change_is_refused():
    with pytest.raises(TypeError, match="no mask"):
        ml.from_function(lambda i: np.ma.masked_less(i, 2), 4).compute()
    for f in (lambda i: 100 * i, lambda i: i / 0):
        with pytest.raises(OverflowError, match="int8 cannot hold"):
            ml.from_function(f, 4, np.int8).compute()
