"""Stages that move entries: slices, changes of tiling, and diagonals."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from madlinq.ops.blocks import Block
from madlinq.ops.checking.claims import Move
from madlinq.ops.copying import deal, pieces, recut, selected
from madlinq.ops.operation import stored_op
from madlinq.ops.tile import Tiles, recomputed
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import TRANSPOSED, Axis, Layout
from madlinq.plan.planner import Needs, choose
from madlinq.plan.program import Program
from madlinq.plan.sparse_tiling import refitted, sparse_axes
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tiling import Size, choose_axes, default_axis

ONE = Axis.whole(1)

_MOST_PIECES = 16
"""Beyond so many for each block, two changes of tiling cost less than one."""


def _retile(A: Tiles, layout: Layout) -> Tiles:
    return selected(A, range(A.shape[0]), range(A.shape[1]), layout)


def unmoved(stage: Stage, transparent: bool = False) -> Move:
    """The claim of a stage whose output has all the entries of its input."""
    height, width = stage.layouts[0].shape
    return Move(range(height), range(width), transparent)


def _sliced(stage: Stage) -> Move:
    return Move(stage.params["rows"], stage.params["cols"])


RETILE = Program(_retile, Tiles, "map", check=unmoved)
SLICE = Program(selected, Tiles, "map", name="slice", check=_sliced, reads_all=lambda _: False)


def retile(expr: Expr, rows: Axis, cols: Axis) -> Expr:
    """The same matrix with these axes: itself, if it has them."""
    seen = expr.layout
    fixes = seen.provisional and (rows.chosen or cols.chosen)
    if _suits(seen.rows, rows) and _suits(seen.cols, cols) and not fixes:
        return expr
    if via := _halfway(seen, rows, cols):
        return retile(retile(expr, *via), rows, cols)
    if expr.view & TRANSPOSED:
        rows, cols = cols, rows
    old = expr.stored
    layout = _layout_of_part(old, range(rows.length), range(cols.length), rows, cols)
    return _stored_as(Expr(expr.stage, expr.output), layout).viewed(expr.view)


def _suits(had: Axis, new: Axis) -> bool:
    return had is new or (had == new and (new.hidden or not had.hidden))


def axes_like(layout: Layout, tile: Size, block: Size, cluster: Cluster) -> tuple[Axis, Axis]:
    """The axes that a constructor would give such a matrix."""
    if not layout.sparse:
        return choose_axes(layout.shape, layout.dtype, tile, block, cluster)
    if tile is None and block is None:
        return refitted(layout, cluster)
    rows, cols = sparse_axes(layout.shape, layout.entries, tile, block)
    return replace(rows, skew=layout.rows.skew), replace(cols, skew=layout.cols.skew)


def _halfway(old: Layout, rows: Axis, cols: Axis) -> tuple[Axis, Axis] | None:
    """Rows become columns by way of squares, for each would otherwise be cut once by each."""
    before, after = old.rows.blocks * old.cols.blocks, rows.blocks * cols.blocks
    pieces = max(old.rows.blocks, rows.blocks) * max(old.cols.blocks, cols.blocks)
    if not before or pieces <= _MOST_PIECES * max(before, after):
        return None
    down, across = (
        default_axis(a.length, math.ceil(a.length / math.sqrt(a.blocks * b.blocks)))
        for a, b in ((old.rows, rows), (old.cols, cols))
    )
    return down, across


def arranged(
    exprs: Sequence[Expr], needs: Needs, cluster: Cluster
) -> tuple[list[Expr], dict[Hashable, Axis]]:
    """The operands of a call, tiled as the planner chooses, and the axis for each name."""
    axes = choose([expr.layout for expr in exprs], needs, cluster)

    def tiled(expr: Expr, names: Sequence[Hashable]) -> Expr:
        # Nobody chose to cut an axis that the user had asked to have whole.
        pairs = zip((expr.layout.rows, expr.layout.cols), map(axes.__getitem__, names), strict=True)
        return retile(
            expr,
            *(
                replace(new, chosen=False)
                if own.chosen and own.count == 1 < new.count and names[0] == names[1]
                else new
                for own, new in pairs
            ),
        )

    return list(map(tiled, exprs, needs.operands)), axes


def conform(expr: Expr, layout: Layout) -> Expr:
    """The same matrix, stored exactly as ``layout`` says."""
    same = not expr.view and expr.stored == layout and _standing(expr.stored) == _standing(layout)
    return expr if same else _stored_as(expr, layout)


def _standing(layout: Layout) -> tuple[bool, ...]:
    """What equal layouts may differ in, though it decides whether their tiles may be changed."""
    return layout.rows.chosen, layout.cols.chosen, layout.provisional


def _stored_as(expr: Expr, layout: Layout) -> Expr:
    return Expr(Stage.call(RETILE, [expr], {"layout": layout}, [layout]))


def select(expr: Expr, rows: range, cols: range, dense: bool = False) -> Expr:
    """Some rows and columns, in tiles and blocks of the same sizes as before."""
    old = expr.layout
    if (rows, cols) == tuple(map(range, old.shape)) and not (dense and old.sparse):
        return expr
    axes = (_part_of(axis, wanted) for wanted, axis in ((rows, old.rows), (cols, old.cols)))
    layout = replace(_layout_of_part(old, rows, cols, *axes), sparse=old.sparse and not dense)
    return Expr(Stage.call(SLICE, [expr], {"rows": rows, "cols": cols, "layout": layout}, [layout]))


def _part_of(axis: Axis, wanted: range) -> Axis:
    """Equal tiles stay equal. Unequal ones were balanced, so they keep their edges."""
    if len(wanted) == axis.length:
        return axis
    if (
        axis == Axis.regular(axis.length, axis.tile or 1, axis.block or 1)
        or axis.blocks > axis.count
    ):
        return replace(Axis.regular(len(wanted), axis.tile, axis.block), chosen=axis.chosen)
    return replace(Axis.of((len(part),) for _, part in pieces(axis, wanted)), skew=axis.skew)


def _layout_of_part(old: Layout, rows: range, cols: range, down: Axis, across: Axis) -> Layout:
    share = len(rows) * len(cols) / max(old.shape[0] * old.shape[1], 1)
    layout = Layout(
        down,
        across,
        old.dtype,
        old.sparse,
        nnz=old.nnz and old.nnz * share,
        estimated=old.estimated,
    )
    if old.empty == "none":
        return layout

    def merged(
        empty: NDArray[np.bool_], source: Axis, wanted: range, to: Axis
    ) -> NDArray[np.bool_]:
        shares = deal(pieces(source, wanted), to)
        found = [empty[[tile for tile, _ in share]].all(axis=0) for share in shares]
        return np.array(found, bool).reshape(to.count, empty.shape[1])

    by_rows = merged(old.empty_mask(), old.rows, rows, down)
    return layout.with_empty(merged(by_rows.T, old.cols, cols, across).T)


def _diagonal(A: Tiles) -> Tiles:
    A = recut(A, A.rows, A.rows)
    out = A.blank(Layout(A.rows, ONE, A.dtype))
    for k in range(A.grid[0]):
        if not A[k, k].is_zero:
            out[k] = _take_diagonal(A[k, k])
    return out


@stored_op(name="diagonal", out=lambda a: a.fresh(cols=(1,), sparse=False), blocks=_diagonal)
def _take_diagonal(a: Block) -> Block:
    return a.diagonal()


DIAGONAL = recomputed("map", reads_all=False)(_diagonal)


def diagonal(cluster: Cluster, expr: Expr, offset: int) -> Expr:
    """The entries ``(i, i + offset)``, as a column."""
    height, width = expr.layout.shape
    rows, cols = range(max(-offset, 0), height), range(max(offset, 0), width)
    length = min(len(rows), len(cols))
    part = select(expr, rows[:length], cols[:length])
    (square,), _ = arranged([part], Needs([("i", "i")], fills=False), cluster)
    layout = replace(square.layout, cols=ONE, sparse=False, empty="none")
    return Expr(Stage.call(DIAGONAL, [square], out=[layout]))
