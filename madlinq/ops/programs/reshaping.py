"""Stages that join matrices, or lay their entries out in another shape."""

from __future__ import annotations

import math
from dataclasses import replace

from madlinq.ops.blocks import Block
from madlinq.ops.copying import gather
from madlinq.ops.operation import stored_op
from madlinq.ops.programs.places import staged, zeros
from madlinq.ops.programs.retiling import ONE, axes_like, retile
from madlinq.ops.tile import Tiles, recomputed
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.sparse_tiling import rescaled, sparse_axes, subdivided
from madlinq.plan.stage import Expr
from madlinq.plan.tile_type import TileType
from madlinq.plan.tiling import choose_axes, default_axis


def usual(cluster: Cluster, like: Layout, shape: tuple[int, int], copies: float = 1) -> Layout:
    """What a constructor would choose for so many copies of the entries of ``like``."""
    if not like.sparse:
        return Layout(*choose_axes(shape, like.dtype, cluster=cluster), like.dtype)
    nnz = like.entries * copies
    axes = sparse_axes(shape, nnz, cluster=cluster)
    return Layout(*axes, like.dtype, True, nnz=nnz, estimated=like.estimated)


@recomputed("map", reads_all=False)
def _concatenate(*parts: Tiles, layout: Layout, axis: int) -> Tiles:
    def whole(side: Axis, part: int) -> list[tuple[tuple[int, int], range]]:
        return [((part, k), range(sum(cut))) for k, cut in enumerate(side.cuts)]

    along = [x for k, A in enumerate(parts) for x in whole(A.cols if axis else A.rows, k)]
    down, across = (whole(layout.rows, 0), along) if axis else (along, whole(layout.cols, 0))
    return gather(lambda r, c: parts[r[0] + c[0]][r[1], c[1]], down, across, Tiles.of(layout))


def concatenate(cluster: Cluster, *exprs: Expr, axis: int) -> Expr:
    """Matrices of one dtype, end to end. The result is sparse if any of them is."""
    given = [expr.layout for expr in exprs]
    lead = max(given, key=lambda x: (x.sparse, x.entries))
    sides = [x.cols if axis else x.rows for x in given]
    own, other = (lead.cols, lead.rows) if axis else (lead.rows, lead.cols)
    joint = Axis.of(cut for side in sides for cut in side.cuts)
    if own.chosen and own.length:
        joint = replace(Axis.regular(joint.length, own.tile, own.block), chosen=True)
    elif own.blocks > 1 and not lead.sparse:
        # Where few blocks are left short, the parts keep theirs, and nothing need be copied.
        even = default_axis(joint.length, own.block)
        joint = joint if joint.block <= own.block and joint.blocks <= even.blocks * 9 // 8 else even
    layout = Layout(*((other, joint) if axis else (joint, other)), lead.dtype, lead.sparse)
    if lead.sparse:
        nnz = sum(x.entries for x in given if x.empty != "all")
        layout = replace(layout, nnz=nnz, estimated=lead.estimated)
    if not layout.tiles:
        return zeros(layout)
    if (lead.sparse or own.blocks <= 1) and not (own.chosen and lead.tiles > 1):
        rows, cols = axes_like(layout, None, None, cluster)
        layout = replace(layout, rows=rows, cols=cols)
    parts = [
        retile(expr, *((layout.rows, side) if axis else (side, layout.cols)))
        for expr, side in zip(exprs, sides, strict=True)
        if side.length
    ]
    return staged(_concatenate, parts, layout, axis=axis)


def in_order(cluster: Cluster, layout: Layout) -> tuple[Axis, Axis]:
    """Axes whose tiles, taken row by row, have the entries row by row. Each is one block."""
    height, width = layout.shape
    if height <= 1 or layout.cols.blocks <= 1:
        return subdivided(layout.rows, 1), subdivided(layout.cols, 1)
    if layout.sparse:
        # Even one row may hold more than a block did.
        pieces = rescaled(layout.cols, -(-layout.cols.blocks // layout.rows.block))
        return subdivided(layout.rows, layout.cols.blocks), pieces
    area = layout.rows.block * layout.cols.block
    area = max(area, choose_axes((height * width, 1), layout.dtype, cluster=cluster)[0].block)
    down, across = max(1, area // width), min(area, width)
    return Axis.regular(height, down, down), Axis.regular(width, across, across)


@stored_op(
    name="reshape",
    out=lambda x, shape: TileType(shape[:1], shape[1:], x.dtype, x.sparse),
    overwrites=(0,),
)
def _reshaped(x: Block, shape: tuple[int, int]) -> Block:
    return x.reshape(shape)


@recomputed("map")
def _reshape(A: Tiles, layout: Layout) -> Tiles:
    out = Tiles.of(layout)
    for source, to in zip(A.indices(), out.indices(), strict=True):
        if not A[source].is_zero:
            out[to] = _reshaped(A[source], shape=out[to].shape)
    return out


def _flat(rows: Axis, cols: Axis) -> Axis:
    return Axis.of((down * across,) for (down,) in rows.cuts for (across,) in cols.cuts)


def _with_blocks_of(line: Axis, layout: Layout) -> Layout:
    """Blocks of whole rows that are about as large as the usual ones are not worth a copy."""
    sizes, width = [size for cut in line.cuts for size in cut], layout.cols.length
    if layout.sparse or layout.cols.blocks > 1 or any(size % width for size in sizes):
        return layout
    rows = Axis.of((size // width,) for size in sizes)
    alike = rows.blocks <= 2 * layout.rows.blocks and rows.block <= 2 * layout.rows.block
    return replace(layout, rows=rows) if alike and layout.rows.blocks > 1 else layout


def reshape(cluster: Cluster, expr: Expr, shape: tuple[int, int]) -> Expr:
    """The same entries, row by row. On the way they are one row, which can stay sparse."""
    if expr.shape == shape or (expr.shape == shape[::-1] and 1 in shape):
        return expr if expr.shape == shape else expr.T
    layout = usual(cluster, expr.layout, shape)
    if not math.prod(shape):
        return zeros(layout)
    if 1 in expr.shape and not layout.sparse:
        line = expr if expr.shape[0] == 1 else expr.T
    else:
        cut = in_order(cluster, expr.layout)
        line = staged(_reshape, [retile(expr, *cut)], replace(layout, rows=ONE, cols=_flat(*cut)))
    if 1 in shape and not layout.sparse:
        return line if shape[0] == 1 else line.T
    layout = _with_blocks_of(line.layout.cols, layout)
    rows, cols = in_order(cluster, layout)
    line = retile(line, ONE, _flat(rows, cols))
    strips = staged(_reshape, [line], replace(layout, rows=rows, cols=cols))
    return retile(strips, layout.rows, layout.cols)
