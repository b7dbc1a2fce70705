import numpy as np
import pytest
import scipy.sparse

import madlinq as ml
from madlinq.errors import NotConverged
from madlinq.linalg import eigh, gram_schmidt, lanczos, svd, top_k
from tests.accuracy import BLAS_DTYPES, gaussian, hard_inputs, roundoff
from tests.linalg.orthogonality import (
    checked,
    conditioned,
    orthogonality_ratio,
    with_spectrum,
    within,
)
from tests.linalg.spectral import hermitian
from tests.linalg.sweeping import slow, sweep

RNG = np.random.default_rng


def svd_passes(a, k, U, s, Vh):
    """LAPACK's thresholds, with the residuals of each pair in place of the reconstruction."""
    assert (U.shape, s.shape, Vh.shape) == ((len(a), k), (k,), (k, a.shape[1]))
    assert U.dtype == Vh.dtype == a.dtype and s.dtype == a.real.dtype
    exact = np.linalg.svd(a.astype(complex), compute_uv=False)
    errors = s - exact[:k], a @ Vh.conj().T - U * s, U.conj().T @ a - s[:, None] * Vh
    allowed = 50 * max(a.shape) * 2 * roundoff(a.dtype) * exact[0]
    orthonormal = max(orthogonality_ratio(U), orthogonality_ratio(Vh.conj().T)) < 60
    return orthonormal and all(abs(error).max(initial=0) <= allowed for error in errors)


def eigh_passes(a, k, w, V):
    assert V.shape == (len(a), k) and V.dtype == a.dtype and w.dtype == a.real.dtype
    exact = np.linalg.eigvalsh(a.astype(complex))
    allowed = 50 * len(a) * 2 * roundoff(a.dtype) * abs(exact).max()
    errors = w - exact[len(a) - k :], a @ V - V * w
    return orthogonality_ratio(V) < 60 and all(abs(e).max(initial=0) <= allowed for e in errors)


SPECTRA = {
    "repeated": [5.0] * 6 + [4.0] * 20 + [1.0] * 44,
    "clustered": [*(1 + 1e-9 * np.arange(15)), *np.linspace(0, 0.3, 55)],
    "of rank below k": [3.0, 2.0] + [0.0] * 68,
    "graded": 1e-5 ** np.arange(70.0),
    "slowly falling": np.linspace(1, 2, 70),
}


@pytest.mark.parametrize(
    ("name", "dtype", "tile"),
    [
        ("repeated", np.float32, 50),
        slow("clustered", np.complex128, None),
        ("of rank below k", np.float64, (30, 45)),
        slow("graded", np.complex64, 50),
        slow("slowly falling", np.float32, None),
    ],
)
def test_hard_spectra(name, dtype, tile):
    a = with_spectrum(RNG(0), (70, 90), dtype, np.array(SPECTRA[name]))
    assert svd_passes(a, 4, *ml.compute(*svd(ml.from_array(a, tile=tile), 4)))
    h = hermitian(RNG(0), dtype, SPECTRA[name])
    assert eigh_passes(h, 4, *ml.compute(*eigh(ml.from_array(h, tile=tile), 4)))


@pytest.mark.soak
@pytest.mark.parametrize("turn", range(5))
def test_lapacks_inputs(turn):
    dtype, tiles = BLAS_DTYPES[turn % 4], [None, (40, 25)][:: (-1) ** turn]
    condition, scale = hard_inputs(dtype)[turn]
    a = conditioned(RNG(0), (80, 60), dtype, condition, scale)
    a[:, 7] = 0
    assert svd_passes(a, 2, *checked(*svd(ml.from_array(a, tile=tiles[0]), 2)))
    h = hermitian(RNG(0), dtype, scale * np.geomspace(1, 1 / condition, 60))
    assert eigh_passes(h, 2, *checked(*eigh(ml.from_array(h, tile=tiles[1]), 2)))


@pytest.mark.parametrize("diagonal", [slow(np.zeros(60)), slow(np.ones(60)), np.eye(60)[0]])
def test_products_that_lie_exactly_in_the_basis(diagonal):
    a = np.diag(diagonal)
    A = ml.from_array(scipy.sparse.csr_array(a), tile=40)
    assert svd_passes(a, 3, *checked(*svd(A, 3))) and eigh_passes(a, 3, *checked(*eigh(A, 3)))


@pytest.mark.soak
def test_a_basis_of_several_tiles_each_way(monkeypatch):
    monkeypatch.setattr(gram_schmidt, "_TILE_BYTES", 8 * 24 * 24)
    a = with_spectrum(RNG(0), (200, 195), float, np.arange(1.0, 26))
    assert svd_passes(a, 25, *ml.compute(*svd(a, 25)))


@pytest.mark.parametrize("k", [0, 2, 5, 6])
def test_k_near_the_order(k):
    a, h = gaussian(RNG(0), (8, 6), np.float32), hermitian(RNG(0), np.float32, np.arange(6) - 4)
    assert svd_passes(a, k, *ml.compute(*svd(ml.from_array(a, tile=4), k)))
    assert eigh_passes(h, k, *ml.compute(*eigh(h, k)))
    assert svd(a, k, compute_uv=False).shape == svd(np.eye(99), k, compute_uv=False).shape == (k,)


@pytest.mark.parametrize(("lower", "sparse"), [(True, True), slow(False, False)])
def test_the_greatest_eigenvalues_come_from_one_triangle(lower, sparse):
    h = hermitian(RNG(0), complex, [-9.0] * 5 + [0.0] * 53 + [1.0, 2.0])
    given = np.where(np.tri(60, dtype=bool), h + 1j * np.eye(60), np.nan)
    given = given if lower else given.conj().T
    A = ml.from_array(scipy.sparse.csr_array(given) if sparse else given, tile=40, block=25)
    assert eigh_passes(h, 2, *ml.compute(*eigh(A, 2, lower=lower)))


@pytest.mark.soak
def test_a_sparse_matrix_far_too_large_to_be_dense():
    n = 60_000
    pairs = scipy.sparse.coo_array(([3.0, 5.0], ([0, 7], [n - 1, 9])), shape=(n, n))
    A = ml.from_array(pairs + pairs.T + scipy.sparse.eye_array(n))
    with ml.Client() as client:
        job = client.submit((svd(A, 1)[1], eigh(A, 2)[0]))
        s, w = job.result()
    assert s == pytest.approx([6]) and w == pytest.approx([4, 6])
    assert job.report.peak_memory < 300e6


@pytest.mark.soak
def test_under_a_memory_limit():
    h = hermitian(RNG(0), float, [3.0, -2.0, 1.0] + [0.0] * 197)
    assert svd_passes(h, 2, *within(h.nbytes // 2, lambda: svd(ml.from_array(h), 2)))
    assert eigh_passes(h, 2, *within(h.nbytes // 2, lambda: eigh(ml.from_array(h), 2)))


def test_the_tolerance_is_met_or_the_search_says_so(monkeypatch):
    monkeypatch.setattr(top_k, "_STEP_ENTRIES", 0)
    a = with_spectrum(RNG(0), (90, 90), float, np.linspace(0, 1, 90))
    U, s, Vh = ml.compute(*svd(a, 1, tol=1e-2))
    assert 1e-8 < max(map(np.linalg.norm, (U.T @ a - s * Vh, a @ Vh.T - s * U))) <= 1e-2
    with pytest.raises(
        NotConverged, match=r"top 1 have a relative residual of .* after 2 products"
    ):
        svd(a, 1, maxiter=2)[1].compute()


def test_a_loose_tolerance_does_not_pass_over_one_outstanding_value():
    A = ml.from_array(scipy.sparse.diags_array(np.append(np.ones(9999), 2)))
    s, w = ml.compute(svd(A, 1, tol=0.1)[1], eigh(A, 1, tol=0.1)[0])
    assert s == pytest.approx([2]) and w == pytest.approx([2])


def test_a_fault_that_the_recurrence_hides_is_caught_at_the_end(monkeypatch):
    decompose, calls = lanczos.Bases._decompose, []

    def spoil_once(self, B):
        B[0, 0] += 1e-3 * (not calls)
        calls.append(B)
        return decompose(self, B)

    monkeypatch.setattr(lanczos.Bases, "_decompose", spoil_once)
    a = with_spectrum(RNG(0), (60, 60), float, np.array([3.0, 2.0, 1.0]))
    assert svd_passes(a, 2, *ml.compute(*svd(a, 2)))


def test_labels_are_carried():
    ids = np.arange(60) * 2
    A = ml.eye(60).with_labels(ids, ids)
    (U, _, Vh), (_, V) = svd(A, 1), eigh(A, 1)
    assert all(np.array_equal(x, ids) for x in (U.row_labels, Vh.col_labels, V.row_labels))


def test_bad_input_is_named():
    a = np.eye(60)
    for wrong, message in [({"k": 61}, "from 0 to 60"), ({"k": -1}, "not -1"), ({"tol": 0}, "tol")]:
        with pytest.raises(ValueError, match=message):
            svd(a, **wrong)
    with pytest.raises(TypeError, match="second argument is k"):
        svd(a, False)
    with pytest.raises(NotConverged, match="overflow float32"):
        svd(np.full((60, 60), 1e38, np.float32), 1)[1].compute()
    a[5, 3] = np.inf
    for x in (svd(a, 1)[1], eigh(a, 1)[0]):
        with pytest.raises(ValueError, match=r"entry \(5, 3\) is inf"):
            x.compute()


@pytest.mark.soak
def test_the_vectors_pass_after_faults(monkeypatch):
    monkeypatch.setattr(gram_schmidt, "_TILE_BYTES", 8 * 36 * 36)

    def build(rng, tiling):
        h = hermitian(rng, float, [3.0, -2.0, 1.0] + [0.0] * 47)
        A = ml.from_array(h, **tiling)
        if rng.integers(2):
            return svd(A, 1), lambda *found: svd_passes(h, 1, *found)
        return eigh(A, 1), lambda *found: eigh_passes(h, 1, *found)

    sweep(build, range(10), [{"tile": 30}])
