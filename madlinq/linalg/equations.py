"""The equations that stage checks hold factorisations and solves to.

A solve is probed from the left, as ``Xᴴ Aᴴ = Bᴴ``, so that ``A`` need not wait for ``X``.
"""

from madlinq.ops.checking.claims import Equation, Factor
from madlinq.ops.checking.probes import triangle
from madlinq.ops.dense.products import multiply_adds
from madlinq.plan.stage import Expr
from madlinq.plan.tiling import CONJUGATED, TRANSPOSED


def cholesky(L: Expr, A: Expr) -> Equation:
    """``L Lᴴ = A``"""
    flops = multiply_adds(L.layout.shape[0] ** 3 / 6, L.layout)
    return Equation((Factor(L), _adjoint(L)), Factor(A, "hermitian"), "factors", flops)


def cho_solve(X: Expr, L: Expr, B: Expr) -> Equation:
    """``Xᴴ L Lᴴ = Bᴴ``"""
    factors = (_adjoint(X), Factor(L, "lower"), _adjoint(L)._replace(part="upper"))
    return Equation(factors, _adjoint(B), "solution", 2 * _substitution_flops(X))


def solve_triangular(X: Expr, A: Expr, B: Expr, lower: bool, unit: bool) -> Equation:
    """``Xᴴ Aᴴ = Bᴴ``"""
    factors = (_adjoint(X), _adjoint(A)._replace(part=triangle(not lower, unit)))
    return Equation(factors, _adjoint(B), "solution", _substitution_flops(X))


def lu(P: Expr, L: Expr, U: Expr, A: Expr) -> Equation:
    """``P L U = A``"""
    short, long = sorted(A.layout.shape)
    flops = multiply_adds(short**2 * (long - short / 3) / 2, A.layout)
    return Equation((Factor(P), Factor(L), Factor(U)), Factor(A), "factors", flops)


def lu_solve(X: Expr, P: Expr, L: Expr, U: Expr, B: Expr) -> Equation:
    """``Xᴴ Uᴴ Lᴴ Pᵀ = Bᴴ``"""
    factors = tuple(map(_adjoint, (X, U, L, P)))
    return Equation(factors, _adjoint(B), "solution", 2 * _substitution_flops(X))


def _adjoint(x: Expr) -> Factor:
    return Factor(x.viewed(TRANSPOSED | CONJUGATED))


def _substitution_flops(X: Expr) -> float:
    n, sides = X.layout.shape
    # With few right-hand sides, the time goes on reading the triangle.
    return multiply_adds(n * n * max(sides, 15) / 2, X.layout)
