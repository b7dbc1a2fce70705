"""Factorisations, solvers and norms, under NumPy's and SciPy's names. Every result is lazy."""

from typing import TYPE_CHECKING

from madlinq import lazy as _lazy

if TYPE_CHECKING:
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

_HOMES = {
    "cg": "gradients",
    "cho_solve": "positive",
    "cholesky": "positive",
    "det": "determinants",
    "eigh": "eigen",
    "eigvalsh": "eigen",
    "inv": "systems",
    "lstsq": "fitting",
    "lu": "elimination",
    "matmul": "products",
    "matrix_rank": "singular",
    "norm": "norms",
    "pinv": "singular",
    "qr": "orthogonal",
    "slogdet": "determinants",
    "solve": "systems",
    "solve_triangular": "triangular",
    "svd": "singular",
    "svdvals": "singular",
}

if not TYPE_CHECKING:
    __getattr__, __dir__ = _lazy.exports(__name__, _HOMES)
