"""Factorisations, solvers and norms, under NumPy's and SciPy's names. Every result is lazy."""

from madlinq.linalg.determinants import det, slogdet
from madlinq.linalg.elimination import lu
from madlinq.linalg.gradients import cg
from madlinq.linalg.norms import norm
from madlinq.linalg.orthogonal import qr
from madlinq.linalg.positive import cho_solve, cholesky
from madlinq.linalg.products import matmul
from madlinq.linalg.systems import inv, solve
from madlinq.linalg.triangular import solve_triangular

__all__ = [
    "cg",
    "cho_solve",
    "cholesky",
    "det",
    "inv",
    "lu",
    "matmul",
    "norm",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
]
