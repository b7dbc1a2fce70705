"""Hermitian positive definite matrices: the Cholesky factor, and solving with it."""

from __future__ import annotations

from typing import Any

from madlinq.linalg import equations
from madlinq.linalg.operands import prepared, solution, square, system
from madlinq.matrix import Matrix, labelled, program
from madlinq.ops.dense.cholesky import factor
from madlinq.ops.dense.triangular import substitute_twice
from madlinq.ops.dtypes import inexact
from madlinq.ops.tile import Tiles


@program(pure=True, out=lambda A: A.like(empty="above"), check=equations.cholesky)
def _cholesky(A: Tiles) -> Tiles:
    return factor(A)


@program(pure=True, out=lambda L, B: B, check=equations.cho_solve)
def _cho_solve(L: Tiles, B: Tiles) -> Tiles:
    return substitute_twice(L, L.H, B)


def cholesky(A: Any, lower: bool = True, *, check_finite: bool = True) -> Matrix:
    """The lower triangular ``L`` with ``A = L Lᴴ``, from the lower triangle of ``A`` alone.

    With ``lower=False`` it is ``Lᴴ``, from the upper triangle. Computing it raises ``LinAlgError``,
    with the order of a leading minor that fails, if ``A`` is not positive definite.
    """
    A = square(A)
    A = prepared(A, inexact(A.dtype), "A", check_finite, "lower" if lower else "upper")
    return labelled(_cholesky(A) if lower else _cholesky(A.H).H, A.row_labels, A.col_labels)


def cho_solve(L: Any, b: Any, *, check_finite: bool = True) -> Matrix:
    """Solve ``L Lᴴ x = b``, reading the lower triangle of ``L``.

    SciPy's pair ``(factor, lower)`` may stand for ``L``.
    """
    paired = isinstance(L, tuple) and len(L) == 2 and not hasattr(L[1], "__len__")
    L, lower = L if paired else (L, True)
    L, b = system(L, b, check_finite)
    L = prepared(L, b.dtype, "L", check_finite, "lower" if lower else "upper")
    return solution(_cho_solve(L if lower else L.H, b), L, b)
