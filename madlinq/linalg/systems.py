"""Solving a square system by the method that suits its matrix."""

from __future__ import annotations

from typing import Any

from madlinq.linalg.operands import system
from madlinq.linalg.positive import solve_positive
from madlinq.matrix import Matrix


def solve(
    A: Any, b: Any, assume_a: str = "gen", lower: bool = False, *, check_finite: bool = True
) -> Matrix:
    """Solve ``A x = b`` for a vector or for the columns of a matrix.

    ``assume_a="pos"`` says that ``A`` is Hermitian and positive definite. Only its upper triangle
    is then used, or only its lower.
    """
    if assume_a in ("pos", "positive definite"):
        return solve_positive(A, b, lower, check_finite)
    if assume_a not in ("gen", "general"):
        raise ValueError(f"assume_a is 'gen' or 'pos', not {assume_a!r}")
    system(A, b, check_finite)  # Wrong shapes are the more useful thing to report.
    raise NotImplementedError(
        "only assume_a='pos' is available, for a Hermitian positive definite matrix"
    )
