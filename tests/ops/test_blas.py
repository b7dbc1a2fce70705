import itertools
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from threadpoolctl import threadpool_info, threadpool_limits

from madlinq.backend import blas, fortran
from madlinq.backend.threads import SingleThreaded

each_dtype = pytest.mark.parametrize("dtype", blas.DTYPES, ids=str)
BOTH = (False, True)


def padded(x):
    view = np.full((x.shape[0] + 2, x.shape[1] + 3), np.nan, x.dtype)[1:-1, 2:-1]
    view[...] = x
    return view


def misaligned(x):
    view = np.ndarray(x.shape, x.dtype, np.empty(x.nbytes + 1, np.uint8), offset=1)
    view[...] = x
    return view


OUTPUTS = [lambda x: x.copy("C"), lambda x: x.copy("F"), padded, lambda x: padded(x.T).T]
INPUTS = [
    *OUTPUTS,
    misaligned,
    lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    lambda x: x.repeat(2, 0).repeat(2, 1)[::2, ::2],
]


def random(shape, dtype, seed=0):
    real, imaginary = np.random.default_rng([seed, *shape]).standard_normal((2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def positive_definite(n, dtype, condition=10.0):
    q = np.linalg.qr(random((n, n), np.result_type(dtype, float)))[0]
    a = (q * np.logspace(0, -np.log10(condition), n)) @ q.conj().T
    return ((a + a.conj().T) / 2).astype(dtype)


def triangle(n, lower, strict=False):
    mask = np.tri(n, k=-strict, dtype=bool)
    return mask if lower else mask.T


def norm(x):
    return abs(x).sum(axis=0).max(initial=0)


def assert_small(residual, scale):
    """LAPACK's test: the residual over its natural scale is below 30 unit roundoffs."""
    assert norm(residual) <= 30 * scale * np.finfo(residual.dtype).eps / 2


def assert_padding_intact(view):
    if view.base is not None:
        assert np.isnan(view.base).sum() - np.isnan(view).sum() == view.base.size - view.size


@each_dtype
def test_gemm_in_every_layout(dtype):
    alpha, beta = (2 - 1j, 0.5j) if dtype.kind == "c" else (2, -0.5)
    for m, n, k in itertools.product((0, 1, 3), (0, 1, 4), (0, 1, 5)):
        a, b, c = random((m, k), dtype, 1), random((k, n), dtype, 2), random((m, n), dtype, 3)
        for lay_a, lay_b, lay_c in itertools.product(INPUTS, INPUTS, OUTPUTS):
            out = lay_c(c)
            blas.gemm(alpha, lay_a(a), lay_b(b), beta, out)
            assert_small(out - (alpha * a @ b + beta * c), k * norm(a) * norm(b) + norm(c))
            assert_padding_intact(out)


@each_dtype
@pytest.mark.parametrize("m, n, k", [(9, 7, 5), (9, 1, 5), (1, 7, 5), (1, 1, 5), (9, 1, 0)])
def test_zero_beta_ignores_the_output(dtype, m, n, k):
    a, b = random((m, k), dtype), random((k, n), dtype)
    for lay_a, lay_c in itertools.product(OUTPUTS, OUTPUTS):
        c, square = lay_c(np.full((m, n), np.nan, dtype)), lay_c(np.full((m, m), np.nan, dtype))
        blas.gemm(1, lay_a(a), b, 0, c)
        blas.herk(1, lay_a(a), 0, square)
        assert_small(c - a @ b, k * norm(a) * norm(b))
        assert_small(np.tril(square - a @ a.conj().T), k * norm(a) * norm(a.T))


@each_dtype
@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("m, n", [(9, 7), (9, 1), (1, 7), (1, 1)])
def test_gemm_keeps_non_finite_entries_that_meet_a_zero(dtype, bad, m, n):
    a, b = np.ones((m, 5), dtype), np.ones((5, n), dtype)
    a[0, 2], b[2, :] = bad, 0
    for lay, alpha in itertools.product(OUTPUTS, (1, 0)):
        for x, y, orient in [(a, b, np.asarray), (b.T, a.T, np.transpose)]:
            c = np.zeros((len(x), y.shape[1]), dtype)
            blas.gemm(alpha, lay(x), lay(y), 1, c)
            assert np.isnan(orient(c)[0]).all()
            assert (orient(c)[1:] == 4 * alpha).all()


def test_gemm_reads_broadcast_and_overlapping_inputs():
    c = random((300, 300), float)
    row = np.broadcast_to(np.arange(300.0), c.shape)
    expected = c.T @ row + c
    blas.gemm(1, c.T, row, 1, c)
    assert_small(c - expected, norm(expected) * 300)


def test_views_are_not_copied():
    x = random((400, 400), float)
    tracemalloc.start()
    blas.gemm(-1, x[:200, :200], x[200:, :200].T, 1, x[200:, 200:])
    blas.herk(-1, x[200:, :200], 1, x[200:, 200:])
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < x[:200, :200].nbytes / 2


@each_dtype
@pytest.mark.parametrize("lower", BOTH)
def test_herk_changes_one_triangle(dtype, lower):
    for n, k in itertools.product((0, 1, 2, 10), (0, 1, 5)):
        a, c, mask = random((n, k), dtype), positive_definite(n, dtype), triangle(n, lower)
        for lay_a, lay_c in itertools.product(INPUTS, OUTPUTS):
            out = lay_c(np.where(mask, c, 7))
            blas.herk(-2, lay_a(a), 0.5, out, lower=lower)
            residual = mask * (out - (0.5 * c - 2 * a @ a.conj().T))
            assert_small(residual, k * norm(a) * norm(a.T) + norm(c))
            assert (out[~mask] == 7).all()
            assert_padding_intact(out)


@each_dtype
@pytest.mark.parametrize("left, lower, unit", list(itertools.product(BOTH, repeat=3)))
def test_trsm_reads_one_triangle(dtype, left, lower, unit):
    small = itertools.product((0, 1, 2, 10), (0, 1, 3), INPUTS, OUTPUTS)
    large = itertools.product([301], (1, 130), OUTPUTS[1:3], OUTPUTS[1:3])
    for n, count, lay_a, lay_b in itertools.chain(small, large):
        mask = triangle(n, lower, strict=unit)
        a = random((n, n), dtype) / max(n, 1) + 2 * np.eye(n, dtype=dtype)
        meant = mask * a + unit * np.eye(n, dtype=dtype)
        b = random((n, count) if left else (count, n), dtype)
        x = lay_b(b)
        blas.trsm(lay_a(np.where(mask, a, np.nan)), x, left=left, lower=lower, unit_diagonal=unit)
        assert_small((meant @ x if left else x @ meant) - b, n * norm(meant) * norm(x))
        assert_padding_intact(x)


@each_dtype
def test_trsm_is_backward_stable_when_ill_conditioned(dtype):
    n = 300
    factor = np.linalg.qr(positive_definite(n, dtype, 0.1 / np.finfo(dtype).eps))[1]
    b = random((n, n), dtype) @ factor
    x = b.copy()
    blas.trsm(factor, x, left=False, lower=False)
    assert_small(x @ factor - b, norm(factor) * norm(x))


@each_dtype
@pytest.mark.parametrize("n", [0, 1, 2, 3, 5, 10, 50, 331])
def test_potrf_factors_the_lower_triangle(dtype, n):
    a, mask = positive_definite(n, dtype, 0.01 / np.finfo(dtype).eps), triangle(n, lower=True)
    for lay in OUTPUTS:
        out = lay(np.where(mask, a, 7))
        assert blas.potrf(out) == 0
        assert_small(np.tril(out) @ np.tril(out).conj().T - a, n * norm(a))
        assert (out[~mask] == 7).all()
        assert_padding_intact(out)


@each_dtype
@pytest.mark.parametrize("order", [1, 2, 256, 257, 331])
@pytest.mark.parametrize("bad", [0, -1, np.nan])
def test_potrf_names_the_first_bad_minor(dtype, order, bad):
    for lay in OUTPUTS[:2]:
        a = lay(np.eye(331, dtype=dtype))
        a[-1, -1] = -1
        a[order - 1, order - 1] = bad
        assert blas.potrf(a) == order


def square(n=3, dtype=float):
    return np.eye(n, dtype=dtype)


@pytest.mark.parametrize(
    "call",
    [
        lambda out: blas.gemm(1, square(), square(), 0, out),
        lambda out: blas.herk(1, square(), 0, out),
        lambda out: blas.trsm(square(), out, left=True, lower=True),
        blas.potrf,
    ],
    ids=["gemm", "herk", "trsm", "potrf"],
)
@pytest.mark.parametrize(
    "out, error, message",
    [
        (np.ones((4, 3)), ValueError, r"\(4, 3\)"),
        (np.ones(3), ValueError, "matrices"),
        (square().tolist(), TypeError, "list"),
        (square(dtype=int), TypeError, "int64"),
        (square(dtype=np.dtype(float).newbyteorder()), TypeError, "f8"),
        (np.broadcast_to(square(), (3, 3)), ValueError, "read-only"),
        (square(6)[::2, ::2], ValueError, "strides"),
        (square()[::-1], ValueError, "strides"),
        (as_strided(square(), strides=(8, 8)), ValueError, "strides"),
        (misaligned(square()), ValueError, "aligned"),
        (np.empty((2**31, 0)), ValueError, "32-bit"),
    ],
)
def test_bad_outputs_are_refused(call, out, error, message):
    with pytest.raises(error, match=message):
        call(out)


def test_precisions_are_not_mixed():
    with pytest.raises(TypeError, match="float64 and float32"):
        blas.gemm(1, square(), square(dtype=np.float32), 0, square())
    with pytest.raises(TypeError, match="complex factor"):
        blas.gemm(1j, square(), square(), 0, square())


@pytest.mark.parametrize("parameters", ["cixi", "cirii", "ciiii"])
def test_a_wrong_signature_is_refused(parameters):
    with pytest.raises(RuntimeError, match="zpotrf"):
        fortran.routine("potrf", np.dtype(complex), parameters)


def test_concurrent_calls_give_the_same_bits():
    a = positive_definite(400, float)
    copies = [a.copy() for _ in range(8)]
    with threadpool_limits(1), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(blas.potrf, copies)) == [0] * 8
        blas.potrf(a)
    assert all(np.array_equal(copy, a) for copy in copies)


def thread_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_the_last_release_restores_thread_counts():
    guard = SingleThreaded()
    for former in (2, 3):
        with threadpool_limits(former):
            guard.acquire()
            other = threading.Thread(target=guard.acquire)
            other.start()
            other.join()
            guard.release()
            assert thread_counts() == {1}
            guard.drop(other)
            assert thread_counts() == {former}
    with pytest.raises(RuntimeError, match="more often"):
        guard.release()
