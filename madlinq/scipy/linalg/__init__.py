"""``scipy.linalg`` for lazy matrices, with SciPy's signatures, defaults and return values.

``overwrite_a`` lets ``cholesky``, ``cho_factor`` and ``lu`` reuse the memory of a persisted matrix.
No value ever changes. An option that cannot be served raises ``NotImplementedError``.
"""

from scipy.linalg import LinAlgError, LinAlgWarning

from madlinq.linalg import solve_triangular
from madlinq.scipy.linalg.basic import block_diag, det, inv, lstsq, norm, solve
from madlinq.scipy.linalg.factors import (
    cho_factor,
    cho_solve,
    cholesky,
    lu,
    lu_factor,
    lu_solve,
    qr,
)
from madlinq.scipy.linalg.spectra import (
    eigh,
    eigvalsh,
    null_space,
    orth,
    orthogonal_procrustes,
    pinv,
    pinvh,
    polar,
    svd,
    svdvals,
)

__all__ = [
    "LinAlgError",
    "LinAlgWarning",
    "block_diag",
    "cho_factor",
    "cho_solve",
    "cholesky",
    "det",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_solve",
    "norm",
    "null_space",
    "orth",
    "orthogonal_procrustes",
    "pinv",
    "pinvh",
    "polar",
    "qr",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
]
