"""The stage that writes to slices of a matrix. Like every stage, it makes a new one."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import product

from madlinq.ops import picking
from madlinq.ops.blocks import Block
from madlinq.ops.copying import as_slice, pieces
from madlinq.ops.operation import stored_op
from madlinq.ops.programs.places import staged, zeros
from madlinq.ops.programs.reshaping import usual
from madlinq.ops.programs.retiling import ONE, retile
from madlinq.ops.tile import Tiles, recomputed
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.stage import Expr


def _assigned(A: Tiles, V: Tiles, rows: range, cols: range, layout: Layout | None = None) -> Tiles:
    touched = product(enumerate(pieces(A.rows, rows)), enumerate(pieces(A.cols, cols)))
    for (m, (i, down)), (n, (j, across)) in touched:
        old, value = A[i, j], V.broadcast(m, n)
        if covered := (len(down), len(across)) == old.shape:
            old = old.zeroed()  # So it need not be computed.
        if covered and value.form.fresh() is old.form.fresh() and min(down.step, across.step) > 0:
            A[i, j] = value
        else:
            zero = old.is_zero and value.is_zero
            A[i, j] = old if zero else _assign(old, value, rows=down, cols=across)
    return A


@stored_op(blocks=_assigned, overwrites=(0,))
def _assign(x: Block, value: Block, rows: range, cols: range) -> Block:
    return picking.with_lines(x, as_slice(rows), as_slice(cols), value)


_ASSIGN = recomputed("map", "assign", reads_all=False)(_assigned)


def _touched(axis: Axis, wanted: range) -> Axis:
    """An axis with a tile and a block for each that ``wanted`` touches."""
    return Axis.of(
        tuple(len(x) for _, x in pieces(Axis.of((n,) for n in axis.cuts[tile]), part))
        for tile, part in pieces(axis, wanted)
    )


def assign(expr: Expr, rows: range, cols: range, value: Expr) -> Expr:
    """With ``value``, which has the same dtype and is broadcast, in these rows and columns."""
    if not (rows and cols):
        return expr
    old = expr.layout
    down = ONE if value.shape[0] == 1 else _touched(old.rows, rows)
    across = ONE if value.shape[1] == 1 else _touched(old.cols, cols)
    density = 0 if value.stored.empty == "all" else value.layout.entries / math.prod(value.shape)
    layout = replace(old, nnz=old.entries + density * len(rows) * len(cols)) if old.sparse else old
    return staged(_ASSIGN, [expr, retile(value, down, across)], layout, rows=rows, cols=cols)


def broadcast(cluster: Cluster, expr: Expr, shape: tuple[int, int]) -> Expr:
    if expr.shape == shape:
        return expr
    layout = usual(cluster, expr.layout, shape, math.prod(shape) / max(math.prod(expr.shape), 1))
    return assign(zeros(replace(layout, nnz=0)), range(shape[0]), range(shape[1]), expr)
