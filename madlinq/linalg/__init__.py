"""Factorisations, solvers and norms, under NumPy's and SciPy's names. Every result is lazy."""

from madlinq.linalg.determinants import det, slogdet
from madlinq.linalg.eigen import eigh, eigvalsh
from madlinq.linalg.elimination import lu
from madlinq.linalg.fitting import lstsq
from madlinq.linalg.gradients import cg
from madlinq.linalg.norms import norm
from madlinq.linalg.orthogonal import qr
from madlinq.linalg.positive import cho_solve, cholesky
from madlinq.linalg.products import matmul
from madlinq.linalg.singular import matrix_rank, pinv, svd, svdvals
from madlinq.linalg.systems import inv, solve
from madlinq.linalg.triangular import solve_triangular

__all__ = [
    "cg",
    "cho_solve",
    "cholesky",
    "det",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "lu",
    "matmul",
    "matrix_rank",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
]
