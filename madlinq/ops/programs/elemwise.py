"""The stage that applies a formula to matrices, with broadcasting."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from madlinq.ops.elemwise import Formula, Function, evaluate
from madlinq.ops.programs.retiling import arranged
from madlinq.ops.tile import Tiles, recomputed
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import TRANSPOSED, Layout
from madlinq.plan.planner import Needs
from madlinq.plan.stage import Expr, Stage


def _elementwise(*operands: Tiles, formula: Formula, layout: Layout) -> Tiles:
    out = Tiles.of(layout)
    for i, j in out.indices():
        if not layout.is_empty(i, j):
            out[i, j] = evaluate(*(A.broadcast(i, j) for A in operands), formula=formula)
    return out


ELEMENTWISE = recomputed("map")(_elementwise)


def elementwise(function: Function, operands: Sequence[Expr | complex], cluster: Cluster) -> Expr:
    """One function of matrices and scalars."""
    formula = Formula.of(function, [x.stored if isinstance(x, Expr) else x for x in operands])
    sparse = bool(formula.support)
    exprs = [x for x in operands if isinstance(x, Expr)]
    planes = [x for x in exprs if 1 not in x.layout.shape]
    dense = not any(x.stored.sparse for x in exprs)
    if dense and planes and all(x.view & TRANSPOSED for x in planes):
        # Work along the memory, and leave the result lying as the operands do.
        turned = [x.viewed(TRANSPOSED) if isinstance(x, Expr) else x for x in operands]
        return elementwise(function, turned, cluster).viewed(TRANSPOSED)
    exprs, axes = arranged(exprs, broadcasting(exprs, sparse), cluster)
    rows, cols = axes["i"], axes["j"]
    deciding = [exprs[k].layout for k in formula.support or range(len(exprs))]
    density = sum(x.entries / max(math.prod(x.shape), 1) for x in deciding)
    nnz = density * rows.length * cols.length if sparse else None
    layout = Layout(rows, cols, formula.dtype, sparse, nnz=nnz, estimated=True)
    if (formula.support or formula.keeps_zero) and all(x.empty != "none" for x in deciding):
        masks = [np.broadcast_to(x.empty_mask(), layout.grid) for x in deciding]
        layout = layout.with_empty(np.logical_and.reduce(masks))
    return formula_stage(formula, exprs, layout)


def formula_stage(formula: Formula, exprs: Sequence[Expr], layout: Layout) -> Expr:
    return Expr(Stage.call(ELEMENTWISE, exprs, {"formula": formula, "layout": layout}, [layout]))


def broadcasting(exprs: Sequence[Expr], sparse: bool) -> Needs:
    """Operands share the axes ``i`` and ``j`` of the result, but for those that are stretched."""
    shapes = [expr.layout.shape for expr in exprs]
    height, width = np.broadcast_shapes(*shapes)
    names = [("i" if m == height else 1, "j" if n == width else 1) for m, n in shapes]
    return Needs(names, [] if sparse else [("i", "j")], fills=not sparse, holds=len(exprs) + 1)
