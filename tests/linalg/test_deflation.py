"""Each of the top k values is accurate to its own size, however large the first is."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg.lapack import dgejsv
from scipy.sparse.linalg import svds

import madlinq as ml
from madlinq.linalg import eigh, svd
from tests.accuracy import gaussian
from tests.linalg.orthogonality import orthogonality_ratio
from tests.linalg.sweeping import slow

RNG = np.random.default_rng
SEARCHED, WHOLE = 100, 20  # Orders for which the top few are found in the one way, and the other.


def exact_values(a):
    """By Jacobi's method, which the scales of rows and columns do not disturb."""
    wide = a.astype(complex)
    real = np.block([[wide.real, -wide.imag], [wide.imag, wide.real]])
    return dgejsv(real, joba=2, jobu=3, jobv=3)[0][::2]


def error(found, exact):
    return abs(found / exact - 1).max() / np.finfo(found.dtype).eps


@pytest.mark.parametrize(
    ("shape", "dtype", "scales", "form"),
    [
        ((3000, 300), "f4", [1e5], np.asarray),
        ((150, SEARCHED), "f8", [1e12], sp.csr_array),
        slow((150, SEARCHED), "c8", [1e6, 1e3], np.transpose),
        slow((150, SEARCHED), "f8", [1e12, 1e9, 1e6, 1e3], np.asarray),
        ((150, WHOLE), "c8", [1e6, 1e3], sp.csr_array),
        ((150, WHOLE), "f8", [1e12], lambda a: ml.from_array(a, tile=(80, 12))),
    ],
)
def test_columns_that_dwarf_the_others(shape, dtype, scales, form):
    a = gaussian(RNG(0), shape, np.dtype(dtype))
    a[:, 7 : 7 + len(scales)] *= np.array(scales, dtype)
    U, s, Vh = ml.compute(*svd(form(a), 5))
    exact = exact_values(a) if dtype != "f4" else np.linalg.svd(a.astype(float), compute_uv=False)
    assert error(s, exact[:5]) < 50
    assert max(orthogonality_ratio(U), orthogonality_ratio(Vh.conj().T)) < 60
    a = a.T if form is np.transpose else a
    assert np.allclose(np.diag(U.conj().T @ a @ Vh.conj().T), s, rtol=1e-4)


@pytest.mark.parametrize("n", [SEARCHED, WHOLE])
def test_data_with_a_large_offset(n):
    a = gaussian(RNG(0), (400, n), np.float32) + 1e4
    exact, theirs = exact_values(a)[:3], svds(a, 3, rng=0)[1][::-1]
    assert error(svd(a, 3, compute_uv=False).compute(), exact) < 10 * error(theirs, exact)


@pytest.mark.parametrize("n", [SEARCHED, WHOLE])
@pytest.mark.parametrize(("dtype", "outlier"), [("f8", -1e13), ("c8", 1e7), slow("f4", -1e7)])
def test_an_eigenvalue_that_dwarfs_the_others(n, dtype, outlier):
    h = gaussian(RNG(0), (n, n), np.dtype(dtype))
    h += h.conj().T
    h[0, 0] = outlier
    # The others are those of the Schur complement, to second order.
    wide = h.astype(complex)
    rest = np.linalg.eigvalsh(wide[1:, 1:] - wide[1:, :1] @ wide[:1, 1:] / outlier)
    w, V = ml.compute(*eigh(h, 3))
    assert error(w, np.sort([*rest, outlier])[-3:]) < 50 and orthogonality_ratio(V) < 60


def test_values_that_are_only_rounding_take_few_products():
    a = (RNG(0).normal(size=(200, 2)) @ RNG(1).normal(size=(2, SEARCHED))).astype("f4")
    for tol in (None, 1e-4):
        s = svd(a, 4, tol=tol, maxiter=16)[1].compute()
        assert error(s[:2], exact_values(a)[:2]) < 50 and s[2] < 1e-6 * s[0]


def test_a_greatest_eigenvalue_of_zero():
    a = sp.diags_array(-np.arange(float(SEARCHED)))
    assert eigh(a, 2, maxiter=60)[0].compute() == pytest.approx([-1, 0], abs=1e-12)


def test_a_tolerance_below_rounding_is_refused_soon():
    a = gaussian(RNG(0), (SEARCHED, SEARCHED), np.float32)
    with pytest.raises(ml.NotConverged, match=r"stalled .* larger tol=, or use float64"):
        svd(a, 2, tol=1e-12, maxiter=80)[1].compute()
