"""Hermitian positive definite matrices: the Cholesky factor, and solving with it."""

from __future__ import annotations

from typing import Any

from madlinq.linalg.operands import prepared, require_square, require_system, solution
from madlinq.linalg.rcond import RCOND, reciprocal_condition, warning
from madlinq.linalg.triangular import solves
from madlinq.matrix import Matrix, give_up, labelled, program
from madlinq.ops import Equation, Factor, Tiles, inexact, multiply_adds
from madlinq.ops.dense.cholesky import factor
from madlinq.ops.dense.triangular import substitute_twice


def _check_factor(L: Any, A: Any) -> Equation:
    flops = multiply_adds(L.shape[0] ** 3 / 6, L)
    return Equation((Factor(L), Factor(L.H)), Factor(A, "hermitian"), "factors", flops)


@program(pure=True, axes="ii", fills=True, out=lambda A: A.like(empty="above"), check=_check_factor)
def _cholesky(A: Tiles) -> Tiles:
    return factor(A)


def _check_solution(X: Any, L: Any, B: Any) -> Equation:
    return solves(X, B, Factor(L, "lower"), Factor(L.H, "upper"), triangles=2)


@program(pure=True, axes="ii,ij", fills=True, out=lambda L, B: B, check=_check_solution)
def _cho_solve(L: Tiles, B: Tiles) -> Tiles:
    return substitute_twice(L, L.H, B)


@program(
    pure=True,
    name="cho_solve",
    axes="ii,ij,i",
    fills=True,
    out=lambda L, B, sums: (B, RCOND),
    check=lambda results, L, B, sums: _check_solution(results[0], L, B),
    warning=warning,
)
def cho_solve_with_rcond(L: Tiles, B: Tiles, sums: Tiles) -> tuple[Tiles, Tiles]:
    """``X`` and the reciprocal condition number, given the ``column_sums`` of ``L Lᴴ``."""
    return _cho_solve(L, B), reciprocal_condition(L, sums)


def cholesky(
    A: Any, lower: bool = True, *, overwrite_a: bool = False, check_finite: bool = True
) -> Matrix:
    """The lower triangular ``L`` with ``A = L Lᴴ``, from the lower triangle of ``A`` alone.

    With ``lower=False`` it is ``Lᴴ``, from the upper triangle. Computing it raises ``LinAlgError``,
    with the order of a leading minor that fails, if ``A`` is not positive definite.

    With ``overwrite_a``, a persisted ``A`` gives up its memory to the factor.
    """
    A = require_square(A)
    if overwrite_a:
        give_up(A)
    A = prepared(A, inexact(A.dtype), "A", check_finite, "lower" if lower else "upper")
    return labelled(_cholesky(A) if lower else _cholesky(A.H).H, A.row_labels, A.col_labels)


def cho_solve(L: Any, b: Any, *, check_finite: bool = True) -> Matrix:
    """Solve ``L Lᴴ x = b``, reading the lower triangle of ``L``.

    SciPy's pair ``(factor, lower)`` may stand for ``L``.
    """
    paired = isinstance(L, tuple) and len(L) == 2 and not hasattr(L[1], "__len__")
    L, lower = L if paired else (L, True)
    L, b = require_system(L, b)
    b = prepared(b, inexact(L.dtype, b.dtype), "b", check_finite)
    L = prepared(L, b.dtype, "L", check_finite, "lower" if lower else "upper")
    return solution(_cho_solve(L if lower else L.H, b), L, b)
