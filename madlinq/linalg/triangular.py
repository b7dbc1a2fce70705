"""Triangular systems."""

from __future__ import annotations

from typing import Any

from madlinq.linalg import equations
from madlinq.linalg.operands import prepared, solution, system
from madlinq.matrix import Matrix, program
from madlinq.ops.dense.triangular import substitute
from madlinq.ops.finite import Part
from madlinq.ops.tile import Tiles

_TRANS: dict[int | str, str] = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


@program(pure=True, out=lambda A, B, lower, unit: B, check=equations.solve_triangular)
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
    a, b = system(a, b, check_finite)
    part: Part = "lower" if lower else "upper"
    if unit_diagonal:
        part = "strictly lower" if lower else "strictly upper"
    a = prepared(a, b.dtype, "a", check_finite, part)
    if _TRANS[trans] != "N":
        a, lower = a.T if _TRANS[trans] == "T" else a.H, not lower
    return solution(_solve_triangular(a, b, bool(lower), bool(unit_diagonal)), a, b)
