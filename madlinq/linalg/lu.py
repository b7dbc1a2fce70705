"""Gaussian elimination with row exchanges: ``A = P L U``."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from madlinq import client
from madlinq.linalg import equations
from madlinq.matrix import Matrix, as_matrix, labelled
from madlinq.ops.checking.claims import Equation
from madlinq.ops.dense.triangular import trsm
from madlinq.ops.dtypes import inexact
from madlinq.ops.finite import finite
from madlinq.ops.lu.laswp import PAIR, ROW, exchange_rows, permutation, plan_exchanges
from madlinq.ops.lu.panels import factor_panel
from madlinq.ops.programs.retiling import retile
from madlinq.ops.tile import Tiles
from madlinq.plan.dense_tiling import choose_axes
from madlinq.plan.program import Program
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tiling import Axis, Layout

_PANEL_BLOCKS = 4
"""A step may take as much of a panel as this many of the largest blocks that suit the nodes."""
_MOST_PANELS = 128
"""The graph grows with the cube of their number."""


def _lu(A: Tiles, step_bytes: float, check_finite: bool) -> tuple[Tiles, Tiles, Tiles, Tiles]:
    m, n = A.grid
    layouts = _layouts(A.rows, A.cols, A.dtype)
    L, U, plans = map(Tiles.of, layouts[:3])
    # Tested here rather than in a stage before, the first panel need not wait for the other tiles.
    for i, j in A.indices() if check_finite else ():
        if not A[i, j].is_zero:
            A[i, j] = finite(A[i, j], dtype=A.dtype, name="A", ndim=2, part="all")
    for k in range(min(m, n)):
        # Aᵢₖ = Lᵢₖ Uₖₖ, with pivots from all of i ≥ k
        U[k, k], pivots, column = factor_panel([A[i, k] for i in range(k, m)], step_bytes)
        for i, tile in enumerate(column, k):
            A[i, k] = tile
        plans[k] = plan_exchanges(pivots, first=A.rows.starts[k])
        exchange_rows(A, k, plans[k])
        for j in range(k + 1, n):
            # Uₖⱼ = Lₖₖ⁻¹ Aₖⱼ
            U[k, j] = trsm(A[k, k], A[k, j], side="left", trans="N", unit_diagonal=True)
            for i in range(k + 1, m):
                A[i, j] -= A[i, k] @ U[k, j]
    for i, j in L.indices():
        if i >= j:
            L[i, j] = A[i, j]
    return L, U, plans, permutation(plans, layouts[3])


def _layouts(rows: Axis, cols: Axis, dtype: np.dtype[Any]) -> list[Layout]:
    inner = min(rows, cols, key=lambda axis: axis.length)
    return [
        Layout(rows, inner, dtype, empty="above"),
        Layout(inner, cols, dtype, empty="below"),
        Layout(inner, PAIR, ROW),
        Layout(rows, rows, np.finfo(dtype).dtype, sparse=True),
    ]


class Factors(NamedTuple):
    L: Expr
    U: Expr
    plans: Expr
    """The exchanges that ``P`` stands for, which are quicker to make than a product with it."""
    P: Expr


def factors_in(stage: Stage) -> Factors:
    return Factors(*stage.exprs())


def _claim(stage: Stage) -> Equation:
    L, U, _, P = factors_in(stage)
    return equations.lu(P, L, U, stage.inputs[0])


_LU = Program(_lu, Tiles, check=_claim)


def factor(A: Matrix, check_finite: bool) -> Factors:
    """The factors of a matrix that is ``in_panels``."""
    A = A.astype(inexact(A.dtype))
    layout = A._expr.layout
    step_bytes = _PANEL_BLOCKS * (client.likely_cluster().block_bytes)
    layouts = _layouts(layout.rows, layout.cols, layout.dtype)
    params = {"step_bytes": step_bytes, "check_finite": bool(check_finite)}
    return factors_in(Stage.call(_LU, [A._expr], params, layouts))


def in_panels(A: Matrix) -> Matrix:
    """``A`` in tiles of one block each, about as large as its own, and square on the diagonal.

    Each column of blocks needs pivots from all its rows before the next can start, so tiles of
    several blocks would have nothing to pipeline.
    """
    layout = A._expr.layout
    area, short = layout.rows.block * layout.cols.block, min(layout.shape)
    if layout.sparse:  # Its tiles may be far too large to fill in.
        dense = choose_axes(layout.shape, layout.dtype, None, None, client.likely_cluster())
        area = min(area, dense[0].block * dense[1].block)
    edge = max(1, min(math.isqrt(area), short), -(-short // _MOST_PANELS))
    long = max(edge, area // edge)
    diagonal = Axis.regular(short, edge, edge).cuts
    rows, cols = (
        Axis.of(diagonal + Axis.regular(length - short, long, long).cuts) for length in layout.shape
    )
    return A._with(retile(A._expr, rows, cols))


def lu(A: Any, *, check_finite: bool = True) -> tuple[Matrix, Matrix, Matrix]:
    """``P, L, U`` with ``A = P L U``, as in SciPy, but that the permutation ``P`` is sparse.

    ``A`` may have any shape. If it is singular, so is ``U``, and that is no error.
    """
    A = as_matrix(A)
    if A.ndim != 2:
        raise ValueError(f"expected a matrix, but the shape is {A.shape}")
    L, U, _, P = factor(in_panels(A), check_finite)
    return (
        labelled(Matrix(P, 2), A.row_labels),
        Matrix(L, 2),
        labelled(Matrix(U, 2), None, A.col_labels),
    )
