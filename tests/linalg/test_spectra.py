import numpy as np
import pytest
import scipy.io
import scipy.linalg
from scipy.sparse import csr_array

import madlinq as ml
from madlinq.backend import lapack
from madlinq.errors import NotConverged
from madlinq.linalg import eigh, eigvalsh, matrix_rank, norm, pinv, svd, svdvals
from tests.accuracy import BLAS_DTYPES, gaussian, hard_inputs, roundoff
from tests.linalg.orthogonality import SIZES, conditioned, with_spectrum, within
from tests.linalg.spectral import (
    THRESHOLD,
    eigh_ratio,
    hermitian,
    spectra,
    structured,
    svd_ratio,
    values_ratio,
)
from tests.linalg.sweeping import slow


def tilings(n):
    """Whole, ragged, oblong, and in blocks."""
    third = n // 3 + 1
    return [{}, {"tile": third}, {"tile": (third, n // 2 + 1)}, {"tile": 2 * third, "block": third}]


def computed(*results, check):
    job = ml.client.current_client().submit(results, check=check)
    values = job.result()
    assert not job.report.faults, "a check took rounding for a fault"
    return values


def check_svd(A, tiling, check=0.05):
    M = ml.from_array(A, **tiling)
    U, s, Vh, alone = computed(*svd(M), svdvals(M), check=check)
    assert (U.dtype, Vh.dtype, s.dtype, alone.dtype) == (A.dtype, A.dtype, *[A.real.dtype] * 2)
    assert svd_ratio(A, U, s, Vh) < THRESHOLD and values_ratio(alone, s) < THRESHOLD


def check_eigh(A, tiling, check=0.05):
    M = ml.from_array(A, **tiling)
    w, V, alone = computed(*eigh(M), eigvalsh(M), check=check)
    assert (V.dtype, w.dtype, alone.dtype) == (A.dtype, *[A.real.dtype] * 2)
    assert eigh_ratio(A, w, V) < THRESHOLD and values_ratio(alone, w) < THRESHOLD


def hard_matrices(rng, shape, dtype):
    for condition, scale in hard_inputs(dtype):
        yield conditioned(rng, shape, dtype, condition, scale)
    A = gaussian(rng, shape, dtype)
    A[:, ::3] = 0
    yield A


def hard_hermitian(rng, n, dtype):
    for condition, scale in hard_inputs(dtype):
        values = scale * np.geomspace(1, 1 / condition, n) * rng.choice([-1, 1], n)
        yield hermitian(rng, dtype, values)
    A = hermitian(rng, dtype, rng.standard_normal(n))
    A[:, ::3] = A[::3] = 0
    yield A


@pytest.mark.parametrize("n", [*SIZES[:-1], slow(SIZES[-1])])
def test_every_size_on_two_tilings(n):
    rng = np.random.default_rng(n)
    shapes = [(n, n), (n, n), (2 * n + 1, n), (n, n + 3)]
    for k in (0, 1 + SIZES.index(n) % 3):
        tiling, shape, dtype = tilings(n)[k], shapes[k], BLAS_DTYPES[(n + k) % 4]
        check_svd(gaussian(rng, shape, dtype), tiling)
        check_eigh(hermitian(rng, dtype, rng.standard_normal(n)), tiling)


@pytest.mark.parametrize("n", [*map(slow, SIZES[1:])])
def test_hard_inputs(n):
    rng, turn = np.random.default_rng(n), SIZES.index(n)
    dtype, shape = BLAS_DTYPES[turn % 4], [(n, n + 7), (n, n), (n + 7, n), (n, n)][turn % 4]
    inputs = zip(hard_matrices(rng, shape, dtype), hard_hermitian(rng, n, dtype), strict=True)
    for k, (A, H) in enumerate(inputs, turn):
        check_svd(A, tilings(n)[k % 4], "all")
        check_eigh(H, tilings(n)[(k + 1) % 4], "all")


HARD = [*spectra(1, float), *structured(2)]


def check_hard_spectrum(name, n, dtype, tile, check):
    if name in structured(2):
        H = structured(n)[name].astype(dtype)
        A = np.triu(H) if n % 2 else H
    else:
        rng, values = np.random.default_rng(n), spectra(n, dtype)[name]
        A, H = with_spectrum(rng, (n, n), dtype, values), hermitian(rng, dtype, values)
    check_svd(A, {"tile": tile}, check)
    check_eigh(H, {"tile": tile}, check)


@pytest.mark.parametrize("name", ["repeated", "clusters", "graded", "zero", "wilkinson", "glued"])
def test_hard_spectra(name):
    check_hard_spectrum(name, 30, np.float64, 16, 0.05)


@pytest.mark.soak
@pytest.mark.parametrize("name", HARD)
def test_hard_spectra_at_other_sizes(name):
    turn = HARD.index(name)
    check_hard_spectrum(name, 9, BLAS_DTYPES[turn % 4], 4, "all")
    n, tile = (64, 20) if turn % 3 else (260, 110)
    check_hard_spectrum(name, n, BLAS_DTYPES[(turn + 1) % 4], tile, "all")


def test_graded_rows_raise_no_false_alarm():
    check_svd(np.triu(structured(9)["rising"]).astype(np.float32), {"tile": 3}, "all")


def test_a_sparse_block_too_large_to_fill_is_cut_up():
    A = np.diag(np.arange(60.0))
    with ml.Client(threads=1, memory=200_000):
        M = ml.from_array(csr_array(A), tile=60, block=60)
        s, w = ml.compute(svdvals(M), eigvalsh(M))
    np.testing.assert_allclose([s[::-1], w], [A.diagonal()] * 2)


@pytest.mark.parametrize("tile", [None, 2])
def test_entries_at_the_very_ends_of_the_range(tile):
    for scale in (np.finfo(float).max / 4, 5e-324):
        A = ml.from_array(np.diag([1, -3, 2]) * scale, tile=tile)
        s, w = ml.compute(svd(A)[1], eigh(A)[0])
        np.testing.assert_allclose([s / scale, w / scale], [[3, 2, 1], [-3, 1, 2]], 1e-14)


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("tiling", [{}, {"tile": 4, "block": 2}])
def test_eigh_reads_one_triangle_and_a_real_diagonal(lower, tiling):
    A = hermitian(np.random.default_rng(0), complex, np.arange(5.0))
    unread = ~np.tri(5, dtype=bool)
    given = np.where(unread if lower else unread.T, np.nan, A + 7j * np.eye(5))
    w, V = ml.compute(eigh(ml.from_array(given, **tiling), lower=lower))
    assert eigh_ratio(A, w, V) < THRESHOLD


def test_sparse_integers_give_dense_doubles():
    A = np.array([[4, 0, 2, 0], [0, 9, 0, 0], [2, 0, 2, 0], [0, 0, 0, 1]])
    for M in (csr_array(A), ml.from_array(csr_array(A), tile=2)):
        assert svd_ratio(A, *ml.compute(svd(M))) < THRESHOLD
        assert eigh_ratio(A, *ml.compute(eigh(M))) < THRESHOLD
    for M in (ml.zeros((4, 4), tile=2), ml.eye(4, tile=2), ml.zeros((4, 4))):
        assert svd_ratio(np.asarray(M), *ml.compute(svd(M))) < THRESHOLD
        assert eigh_ratio(np.asarray(M), *ml.compute(eigh(M))) < THRESHOLD


@pytest.mark.parametrize("tile", [None, 2])
@pytest.mark.parametrize("routine", [svd, svdvals, eigh, eigvalsh, pinv, matrix_rank])
def test_an_infinite_entry_is_named(routine, tile):
    A = np.ones((3, 3))
    A[2, 1] = np.inf
    with pytest.raises(ValueError, match=r"entry \(2, 1\) is inf"):
        ml.compute(routine(ml.from_array(A, tile=tile)))


def test_the_entry_of_a_wide_matrix_is_named_as_it_was_given():
    with pytest.raises(ValueError, match=r"entry \(0, 2\) is nan"):
        ml.compute(svd(ml.from_array([[1, 2, np.nan], [4, 5, 6]], tile=2)))


def test_mistakes_are_reported_at_the_call():
    A = ml.ones((3, 2))
    for call, message in (
        (lambda: eigh(A), "square"),
        (lambda: svd(ml.ones(3)), "two dimensions"),
        (lambda: svd(A, full_matrices=True), "thin"),
        (lambda: pinv(A, -1), "zero or more"),
        (lambda: pinv(A, 0.1, rtol=0.1), "not both"),
        (lambda: matrix_rank(A, 0.1, rtol=0.1), "not both"),
    ):
        with pytest.raises(ValueError, match=message):
            call()


def test_a_routine_that_gives_up_raises_not_converged(monkeypatch):
    def give_up(*arguments):
        arguments[-1]._obj.value = 1

    monkeypatch.setattr(lapack, "routine", lambda *_: give_up)
    with pytest.raises(NotConverged, match="syevd did not converge"):
        eigvalsh(np.eye(2)).compute()


@pytest.mark.parametrize(
    ("shape", "dtype"), [((7, 4), np.float32), ((4, 7), np.complex128), ((0, 3), np.float32)]
)
def test_pinv_rank_and_norms_of_a_deficient_matrix(shape, dtype):
    values = np.array([5, 3, 2, 0][: min(shape)], float)
    A = with_spectrum(np.random.default_rng(0), shape, dtype, values)
    M = ml.from_array(A, tile=3)
    X, rank, most, total = ml.compute(pinv(M), matrix_rank(M), norm(M, 2), norm(M, "nuc"))
    slack = 100 * roundoff(dtype)
    assert X.dtype == dtype and most.dtype == A.real.dtype and rank == np.count_nonzero(values)
    np.testing.assert_allclose(X, scipy.linalg.pinv(A), atol=slack)
    np.testing.assert_allclose([most, total], [values.max(initial=0), values.sum()], slack)


def test_tolerances_and_the_hermitian_shortcut():
    A = hermitian(np.random.default_rng(0), float, np.array([-4, 2, 0.5, 0]))
    ranks = [matrix_rank(A, hermitian=True), matrix_rank(A, 1), matrix_rank(A, rtol=0.6)]
    ranks += [matrix_rank(np.zeros((2, 2))), matrix_rank([0, 3]), matrix_rank([0, 0])]
    assert ml.compute(ranks) == (3, 2, 1, 0, 1, 0)
    for X in (pinv(A, 0.2), pinv(np.tril(A), rtol=0.2, hermitian=True)):
        np.testing.assert_allclose(X, np.linalg.pinv(A, 0.2), atol=1e-14)
    assert not pinv(np.zeros((2, 3))).compute().any()
    least = norm(A[:, :3], -2, keepdims=True).compute()
    np.testing.assert_allclose(least, np.linalg.norm(A[:, :3], -2, keepdims=True), strict=True)


def test_labels_are_carried():
    rows, cols = ["a", "b", "c"], [10, 20]
    A = ml.ones((3, 2), tile=2).with_labels(rows, cols)
    (U, s, Vh), X, (w, V) = svd(A), pinv(A), eigh(A @ A.T)
    assert [list(x) for x in (U.row_labels, V.row_labels, X.col_labels)] == [rows] * 3
    assert list(Vh.col_labels) == list(X.row_labels) == cols
    assert U.col_labels is Vh.row_labels is s.row_labels is w.row_labels is V.col_labels is None
    with pytest.raises(ValueError, match="labels"):
        eigh(ml.eye(2).with_labels([1, 2], [2, 3]))


@pytest.mark.soak
@pytest.mark.parametrize(
    ("routine", "ratio", "n", "share"), [(eigh, eigh_ratio, 201, 2), (svd, svd_ratio, 512, 0.5)]
)
def test_every_step_fits_a_memory_limit(routine, ratio, n, share):
    A = hermitian(np.random.default_rng(0), float, np.linspace(-1, 2, n))
    factors = within(int(share * A.nbytes), lambda: routine(ml.from_array(A)))
    assert ratio(A, *factors) < THRESHOLD


def _published(name, largest, rank, quick=False):
    return pytest.param(name, largest, rank, marks=[] if quick else [pytest.mark.soak], id=name)


# From the SuiteSparse Matrix Collection, which lists neither figure for tumorAntiAngiogenesis_2.
@pytest.mark.parametrize(
    ("name", "largest", "rank"),
    [
        _published("karate", 6.725698, 24, quick=True),
        _published("Ragusa16", 1.071951e1, 18),
        _published("LFAT5", 2.145219e7, 14),
        _published("lp_afiro", 6.781127, 27, quick=True),
        _published("pores_1", 3.123907e7, 30),
        _published("west0067", 4.060711, 67),
        _published("494_bus", 3.000514e4, 494),
        _published("ash219", 3.484572, 85),
        _published("bcsstk13", 3.114812e12, 2003),
        _published("bp_1200", 4.034221e2, 822),
        _published("impcol_a", 8.554623e2, 207),
        _published("jagmesh7", 6.844462, 1138),
        _published("lp_e226", 1.985290e3, 223),
        _published("lund_a", 2.238541e8, 147),
        _published("nos5", 5.820291e5, 468),
        _published("olm1000", 9.211618e4, 1000),
        _published("tumorAntiAngiogenesis_2", None, None),
        _published("well1033", 1.806511, 320),
        _published("west0479", 3.189518e5, 479),
        _published("young1c", 4.701961e2, 841),
    ],
)
def test_published_matrices(shared_data, name, largest, rank):
    path = shared_data / "matrices" / f"{name}.mtx"
    A = scipy.io.mmread(path).toarray()
    M = ml.read(path, tile=max(A.shape) // 3 + 1)
    U, s, Vh, most, found = ml.compute(*svd(M), norm(M, 2), matrix_rank(M))
    assert svd_ratio(A, U, s, Vh) < THRESHOLD
    assert [s[0], most] == pytest.approx([largest or np.linalg.norm(A, 2)] * 2, rel=5e-7)
    assert found == (rank or np.linalg.matrix_rank(A))
    if np.array_equal(A, A.conj().T):
        assert eigh_ratio(A, *ml.compute(eigh(M))) < THRESHOLD
