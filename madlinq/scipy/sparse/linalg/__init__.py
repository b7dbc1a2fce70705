"""``scipy.sparse.linalg`` for lazy matrices."""

from madlinq.linalg.operators import LinearOperator
from madlinq.scipy.sparse.linalg.direct import factorized, splu, spsolve
from madlinq.scipy.sparse.linalg.eigen import eigsh, lobpcg, svds
from madlinq.scipy.sparse.linalg.interface import aslinearoperator, norm
from madlinq.scipy.sparse.linalg.solvers import bicgstab, cg, gmres, lsqr, minres

__all__ = [
    "LinearOperator",
    "aslinearoperator",
    "bicgstab",
    "cg",
    "eigsh",
    "factorized",
    "gmres",
    "lobpcg",
    "lsqr",
    "minres",
    "norm",
    "splu",
    "spsolve",
    "svds",
]
