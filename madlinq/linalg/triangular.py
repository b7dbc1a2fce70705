"""Triangular systems."""

from __future__ import annotations

from typing import Any

from madlinq.linalg.operands import prepared, require_system, solution
from madlinq.matrix import Matrix, program
from madlinq.ops import Equation, Factor, Tiles, inexact, multiply_adds, probes
from madlinq.ops.dense.triangular import substitute

_TRANS: dict[int | str, str] = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def solves(X: Any, B: Any, *adjoints: Factor, triangles: int) -> Equation:
    """``Xᴴ Aᴴ = Bᴴ``, given the factors of ``Aᴴ``. Probed so, ``A`` need not wait for ``X``."""
    n, sides = X.shape
    # With few right-hand sides, the time goes on reading the triangles.
    flops = multiply_adds(triangles * n * n * max(sides, 15) / 2, X)
    return Equation((Factor(X.H), *adjoints), Factor(B.H), "solution", flops)


def _check(X: Any, A: Any, B: Any, lower: bool, unit: bool) -> Equation:
    return solves(X, B, Factor(A.H, probes.triangle(not lower, unit)), triangles=1)


@program(pure=True, axes="ii,ij", fills=True, out=lambda A, B, lower, unit: B, check=_check)
def _solve_triangular(A: Tiles, B: Tiles, lower: bool, unit: bool) -> Tiles:
    return substitute(A, B, True, lower, unit)


def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Matrix:
    """Solve ``a x = b``, reading only the upper triangle of ``a``, or only the lower.

    ``trans`` is 1 or ``"T"`` to solve with ``aᵀ``, and 2 or ``"C"`` with ``aᴴ``. Computing the
    result raises ``LinAlgError``, with its index, at a zero on the diagonal. ``overwrite_b`` is
    there for SciPy's sake and does nothing.
    """
    if trans not in _TRANS:
        raise ValueError(f"trans is 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    a, b = require_system(a, b)
    b = prepared(b, inexact(a.dtype, b.dtype), "b", check_finite)
    part = "strictly " * bool(unit_diagonal) + ("lower" if lower else "upper")
    a = prepared(a, b.dtype, "a", check_finite, part)
    if _TRANS[trans] != "N":
        a, lower = a.T if _TRANS[trans] == "T" else a.H, not lower
    return solution(_solve_triangular(a, b, bool(lower), bool(unit_diagonal)), a, b)
