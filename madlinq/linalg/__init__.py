"""Factorisations, solvers and norms, under NumPy's and SciPy's names. Every result is lazy."""

# These imports are eager, so that `solve` here is the function and not the module of that name.
from madlinq.linalg.bicgstab import bicgstab
from madlinq.linalg.cg import cg
from madlinq.linalg.cholesky import cho_solve, cholesky
from madlinq.linalg.det import det, slogdet
from madlinq.linalg.eigh import eigh, eigvalsh
from madlinq.linalg.factor import factor
from madlinq.linalg.gmres import gmres
from madlinq.linalg.inverse import inv
from madlinq.linalg.jacobi import block_jacobi
from madlinq.linalg.lsqr import lsqr
from madlinq.linalg.lstsq import lstsq
from madlinq.linalg.lu import lu
from madlinq.linalg.matmul import matmul
from madlinq.linalg.minres import minres
from madlinq.linalg.norms import norm
from madlinq.linalg.operators import LinearOperator
from madlinq.linalg.qr import qr
from madlinq.linalg.solve import solve
from madlinq.linalg.svd import matrix_rank, pinv, svd, svdvals
from madlinq.linalg.triangular import solve_triangular

__all__ = [
    "LinearOperator",
    "bicgstab",
    "block_jacobi",
    "cg",
    "cho_solve",
    "cholesky",
    "det",
    "eigh",
    "eigvalsh",
    "factor",
    "gmres",
    "inv",
    "lsqr",
    "lstsq",
    "lu",
    "matmul",
    "matrix_rank",
    "minres",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
]
