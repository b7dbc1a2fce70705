"""The stage that applies a formula to matrices, with broadcasting."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from madlinq.ops.checking.claims import RECOMPUTE
from madlinq.ops.formula import Formula, Function, evaluate
from madlinq.ops.stages.retiling import commonest, densifiable, retile, within_reason
from madlinq.ops.tile import Tiles
from madlinq.plan.recipe import Program
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tiling import Axis, Layout


def _elementwise(*operands: Tiles, formula: Formula, layout: Layout) -> Tiles:
    out = Tiles.of(layout)
    for i, j in out.indices():
        if not layout.is_empty(i, j):
            out[i, j] = evaluate(*(A.broadcast(i, j) for A in operands), formula=formula)
    return out


ELEMENTWISE = Program(_elementwise, Tiles, "map", check=RECOMPUTE)


def elementwise(
    function: Function, operands: Sequence[Expr | complex], limit_bytes: int | None = None
) -> Expr:
    """One function of matrices and scalars."""
    formula = Formula.of(function, [x.stored if isinstance(x, Expr) else x for x in operands])
    sparse = bool(formula.support)
    exprs, rows, cols = broadcast([x for x in operands if isinstance(x, Expr)], limit_bytes, sparse)
    deciding = [exprs[k].layout for k in formula.support or range(len(exprs))]
    density = sum(x.entries / max(math.prod(x.shape), 1) for x in deciding)
    nnz = density * rows.length * cols.length if sparse else None
    layout = Layout(rows, cols, formula.dtype, sparse, nnz=nnz)
    if (formula.support or formula.keeps_zero) and all(x.empty != "none" for x in deciding):
        masks = [np.broadcast_to(x.empty_mask(), layout.grid) for x in deciding]
        layout = layout.with_empty(np.logical_and.reduce(masks))
    return formula_stage(formula, exprs, layout)


def formula_stage(formula: Formula, exprs: Sequence[Expr], layout: Layout) -> Expr:
    return Expr(Stage.call(ELEMENTWISE, exprs, {"formula": formula, "layout": layout}, [layout]))


def broadcast(
    exprs: Sequence[Expr], limit_bytes: int | None, sparse: bool = False
) -> tuple[list[Expr], Axis, Axis]:
    """The operands, retiled to match along each axis that is not stretched, and the joint axes.

    Unless the work is ``sparse``, the blocks are of a size that can be dense.
    """
    layouts = [expr.layout if sparse else densifiable(expr.layout, limit_bytes) for expr in exprs]
    height, width = np.broadcast_shapes(*(layout.shape for layout in layouts))
    rows, cols = commonest(height, layouts, 0), commonest(width, layouts, 1)
    if not sparse:
        rows, cols = within_reason(rows, cols, layouts, limit_bytes)
    matched = [
        retile(
            expr, rows if x.shape[0] == height else x.rows, cols if x.shape[1] == width else x.cols
        )
        for expr, x in zip(exprs, layouts, strict=True)
    ]
    return matched, rows, cols
