"""LAPACK's ratios for the SVD and for eigenproblems, and spectra that are hard to find."""

import numpy as np

from tests.accuracy import _norm, _wide, gaussian, roundoff
from tests.linalg.orthogonality import orthogonality_ratio

THRESHOLD = 50


def _ratio(A, U, s, Vh):
    eps, longest = roundoff(s.dtype), max(*A.shape, 1)
    error = _norm((_wide(U) * _wide(s).T) @ _wide(Vh) - _wide(A))
    ratio = error and float(error / _norm(_wide(A)) / (longest * 2 * eps))
    sides = [orthogonality_ratio(Q) * len(Q) / (2 * longest) for Q in (U, Vh.conj().T)]
    return np.max([ratio, *sides])


def svd_ratio(A, U, s, Vh):
    """The worst of ‖U s Vh − A‖ / ‖A‖, ‖I − Uᴴ U‖ and ‖I − Vh V‖, over max(m, n) 2ε."""
    (m, n), k = A.shape, min(A.shape)
    assert (U.shape, s.shape, Vh.shape) == ((m, k), (k,), (k, n))
    assert (s >= 0).all() and (s[:-1] >= s[1:]).all()
    return _ratio(A, U, s, Vh)


def eigh_ratio(A, w, V):
    """The same for V w Vᴴ."""
    assert V.shape == A.shape and (w[:-1] <= w[1:]).all()
    return _ratio(A, V, w, V.conj().T)


def values_ratio(found, expected):
    """The largest difference, over the largest value times n 2ε."""
    assert found.shape == expected.shape
    error = abs(_wide(found) - _wide(expected)).max(initial=0)
    return error and float(error / abs(expected).max() / (len(found) * 2 * roundoff(found.dtype)))


def hermitian(rng, dtype, values):
    Q = np.linalg.qr(gaussian(rng, (len(values),) * 2, np.promote_types(dtype, float)))[0]
    A = (Q * values) @ Q.conj().T
    return (A / 2 + A.conj().T / 2).astype(dtype)


def spectra(n, dtype):
    eps, steps = roundoff(dtype), np.arange(n)
    return {
        "equal": np.ones(n),
        "repeated": 1.0 + steps % 3,
        "clustered": 1 + 8 * eps * steps,
        "clusters": 1 + steps % 2 + eps**0.5 * steps,
        "graded": np.geomspace(1, eps**2, n),
        "one large": np.where(steps, eps, 1),
        "half rank": (steps < n / 2) * (1.0 + steps),
    }


def structured(n):
    """Symmetric matrices whose reduction leaves nothing to hide behind."""
    steps, beside = np.arange(n), np.eye(n, k=1) + np.eye(n, k=-1)
    glue = np.diag(np.where(steps[1:] % 7, 1, 1e-9), 1)
    grades = np.geomspace(1, 1e-30, n)
    return {
        "zero": np.zeros((n, n)),
        "ones": np.ones((n, n)),
        "identity": np.eye(n),
        "reversal": np.eye(n)[::-1],
        "path": beside,
        "wilkinson": np.diag(abs(steps - n // 2)) + beside,
        "glued": np.diag(abs(steps % 7 - 3)) + glue + glue.T,
        "hilbert": 1 / (1 + steps + steps[:, None]),
        "rising": (1 + np.eye(n)) * np.outer(grades, grades)[::-1, ::-1],
    }
