"""Solving a square system by the method that suits its matrix."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from madlinq import client
from madlinq.linalg import equations
from madlinq.linalg.cholesky import cholesky
from madlinq.linalg.lu import factor, factors_in, in_panels
from madlinq.linalg.operands import prepared, require_square, require_system, solution, system
from madlinq.matrix import Matrix, eye, labelled
from madlinq.ops.checking.claims import Equation
from madlinq.ops.dense import condition, gesv
from madlinq.ops.dense.triangular import substitute_twice
from madlinq.ops.dtypes import inexact
from madlinq.ops.lu.laswp import permuted
from madlinq.ops.programs.retiling import ONE, align, conform, for_dense_work, retile
from madlinq.ops.tile import Tiles
from madlinq.plan.program import Program
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tiling import Axis, Layout


def solve(
    A: Any, b: Any, assume_a: str = "gen", lower: bool = False, *, check_finite: bool = True
) -> Matrix:
    """Solve ``A x = b`` for a vector or for the columns of a matrix.

    ``assume_a="pos"`` says that ``A`` is Hermitian and positive definite. Only its upper triangle
    is then used, or only its lower. Computing the result raises ``LinAlgError`` if ``A`` is
    singular, and gives SciPy's ``LinAlgWarning`` if it is nearly so.
    """
    positive = assume_a in ("pos", "positive definite")
    if not positive and assume_a not in ("gen", "general"):
        raise ValueError(f"assume_a is 'gen' or 'pos', not {assume_a!r}")
    A, b = require_system(A, b)
    if _is_one_block(A) and _is_one_block(b):
        read = ("lower" if lower else "upper") if positive else "all"
        params = {"read": read, "ndim": b.ndim if check_finite else None}
        x = _call(gesv.SOLVE, [A._expr, b._expr], b, inexact(A.dtype, b.dtype), params)
    elif positive:
        x = _by_cholesky(A, b, lower, check_finite)
    else:
        x = _by_elimination(A, b, check_finite)
    return solution(x, A, b)


def inv(A: Any, *, check_finite: bool = True) -> Matrix:
    """The inverse. It raises and warns as ``solve`` does, which is better for ``inv(A) @ b``."""
    A = in_panels(require_square(A))
    identity = eye(A.shape[0], dtype=inexact(A.dtype), tile=A.tile, block=A.block)
    return labelled(solve(A, identity, check_finite=check_finite), A.col_labels, A.row_labels)


def _is_one_block(A: Matrix) -> bool:
    """A large sparse matrix may be one block too, but is tiled anew before it is filled in."""
    whole = A.block == A.shape and A._expr.layout.empty == "none"
    return whole and (not A.sparse or in_panels(A).block == A.shape)


def _by_elimination(A: Matrix, b: Matrix, check_finite: bool) -> Matrix:
    dtype = inexact(A.dtype, b.dtype)
    A = in_panels(A).astype(dtype)
    rows, given = A._expr.layout.rows, for_dense_work(b._expr, client.likely_cluster()).layout
    # Tiles of one block, and no larger than those of either operand.
    widest = max(rows.block, given.rows.block * given.cols.block // max(rows.block, 1))
    width = max(1, min(given.cols.block, widest))
    B = retile(b._expr, rows, Axis.regular(given.shape[1], width, width))
    if B.layout.empty != "none":
        B = conform(B, replace(B.layout, empty="none"))
    b = prepared(b._with(B), dtype, "b", check_finite)
    L, U, plans, _ = factor(A, check_finite)
    return _call(_LU_SOLVE, [L, U, plans, b._expr, _norm(A, hermitian=False)], b, dtype)


def _by_cholesky(A: Matrix, b: Matrix, lower: bool, check_finite: bool) -> Matrix:
    """As in SciPy, both triangles must be finite."""
    A, b = system(A, b, check_finite)
    A = prepared(A, b.dtype, "A", check_finite, "lower" if lower else "upper", mirrored=True)
    A = A if lower else A.H
    L, B = align([cholesky(A, check_finite=False)._expr, b._expr], client.likely_cluster())
    return _call(_CHO_SOLVE, [L, B, _norm(A, hermitian=True)], b._with(B), b.dtype)


def _norm(A: Matrix, hermitian: bool) -> Expr:
    return Expr(Stage.call(condition.NORM, [A._expr], {"hermitian": hermitian}, [condition.NUMBER]))


def _call(
    program: Program,
    inputs: list[Expr],
    b: Matrix,
    dtype: Any,
    params: dict[str, Any] | None = None,
) -> Matrix:
    """The first result of a program that gives ``x`` and the reciprocal condition number."""
    layout = b._expr.layout
    x = Layout(layout.rows, layout.cols, dtype)
    return Matrix(Expr(Stage.call(program, inputs, params, [x, condition.NUMBER])), b.ndim)


def _solve(L: Tiles, U: Tiles, B: Tiles, norm: Tiles, unit: bool) -> tuple[Tiles, Tiles]:
    rcond = condition.reciprocal_condition(
        norm,
        Tiles.of(Layout(L.rows, ONE, L.dtype)),
        lambda x: substitute_twice(L, U, x, (unit, False)),
        lambda x: substitute_twice(U.T, L.T, x, (False, unit)),
    )
    return substitute_twice(L, U, B, (unit, False)), rcond


def _lu_solve(L: Tiles, U: Tiles, plans: Tiles, B: Tiles, norm: Tiles) -> tuple[Tiles, Tiles]:
    return _solve(L, U, permuted(B, plans), norm, unit=True)


def _cho_solve(L: Tiles, B: Tiles, norm: Tiles) -> tuple[Tiles, Tiles]:
    return _solve(L, L.H, B, norm, unit=False)


def _lu_claim(stage: Stage) -> Equation:
    L, U, _, P = factors_in(stage.inputs[0].stage)
    return equations.lu_solve(Expr(stage), P, L, U, stage.inputs[3])


def _cho_claim(stage: Stage) -> Equation:
    return equations.cho_solve(Expr(stage), *stage.inputs[:2])


_LU_SOLVE = Program(_lu_solve, Tiles, check=_lu_claim, warning=condition.warning)
_CHO_SOLVE = Program(_cho_solve, Tiles, check=_cho_claim, warning=condition.warning)
