"""The ratios by which LAPACK's test suite judges a result, and the inputs that it uses."""

import numpy as np

THRESHOLD = 30
BLAS_DTYPES = (np.float32, np.float64, np.complex64, np.complex128)


def roundoff(dtype):
    return float(np.finfo(dtype).eps) / 2


def _wide(x):
    """Extended precision, whose range also holds the products of nearly overflowing entries."""
    x = x.toarray() if hasattr(x, "toarray") else np.asarray(x)
    # NumPy multiplies extended numbers slowly, so large matrices make do with doubles.
    least = np.longdouble if max(x.shape, default=0) <= 200 else np.float64
    return (x[:, None] if x.ndim == 1 else x).astype(np.promote_types(x.dtype, least))


def _norm(x):
    return abs(x).sum(axis=0).max(initial=0)


def cholesky_ratio(A, L):
    """‖L Lᴴ − A‖ / (n ‖A‖ ε), in the 1-norm."""
    eps, A, L = roundoff(L.dtype), _wide(A), _wide(L)
    return float(_norm(L @ L.conj().T - A) / _norm(A) / (len(A) * eps)) if len(A) else 0.0


def solve_ratio(A, x, b):
    """‖b − A x‖ / (n ‖A‖ ‖x‖ ε), in the 1-norm, for the worst right-hand side."""
    eps, A, x, b = roundoff(x.dtype), _wide(A), _wide(x), _wide(b)
    residuals, sizes = abs(b - A @ x).sum(axis=0), abs(x).sum(axis=0)
    if not residuals.any():
        return 0.0
    return float((residuals / _norm(A) / sizes).max() / (len(A) * eps))


def gaussian(rng, shape, dtype):
    x = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        x = x + 1j * rng.standard_normal(shape)
    return x.astype(dtype)


def positive_definite(rng, n, dtype, condition=10.0, scale=1.0):
    """A Hermitian matrix whose eigenvalues fall geometrically from ``scale``."""
    Q = np.linalg.qr(gaussian(rng, (n, n), np.promote_types(dtype, float)))[0]
    A = (Q * np.geomspace(1, 1 / condition, n)) @ Q.conj().T
    return ((A + A.conj().T) / 2 * scale).astype(dtype)


def hard_inputs(dtype):
    """(condition, scale): well and ill conditioned, and near underflow and overflow."""
    eps = roundoff(dtype)
    small = float(np.finfo(dtype).tiny) / eps * 4
    return [(2, 1), ((0.1 / eps) ** 0.5, 1), (0.1 / eps, 1), (2, small), (2, 1 / small)]
