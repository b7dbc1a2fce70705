"""Stages that move entries: slices, changes of tiling, and diagonals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from madlinq.ops.blocks import Block
from madlinq.ops.checking.claims import RECOMPUTE, Move
from madlinq.ops.copying import deal, pieces, recut, selected
from madlinq.ops.operation import operation
from madlinq.ops.tile import Tiles
from madlinq.plan.defaults import choose_axes
from madlinq.plan.recipe import Program
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tiling import TRANSPOSED, Axis, Layout

ONE = Axis.whole(1)

_ROOMY_BYTES = 32 << 20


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
    if expr.view & TRANSPOSED:
        rows, cols = cols, rows
    old = expr.stored
    pairs = (old.rows, rows), (old.cols, cols)
    if all(had == new and (new.hidden or not had.hidden) for had, new in pairs):
        return expr
    layout = _layout_of_part(old, range(rows.length), range(cols.length), rows, cols)
    return _stored_as(Expr(expr.stage, expr.output), layout).viewed(expr.view)


def conform(expr: Expr, layout: Layout) -> Expr:
    """The same matrix, stored exactly as ``layout`` says."""
    return expr if not expr.view and expr.stored == layout else _stored_as(expr, layout)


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
    layout = Layout(down, across, old.dtype, old.sparse, nnz=old.nnz and old.nnz * share)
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


def commonest(length: int, layouts: Sequence[Layout], side: int | None = None) -> Axis:
    """How the largest matrix that has an axis of this length cuts it, so that the least is moved.

    ``side`` is 0 to consider rows alone, and 1 for columns. A dense matrix goes before a sparse one
    of its size, whose blocks might be too large to fill; and one that has been divided, by choice
    or for a memory limit, before one that has not.
    """

    def rank(x: Layout) -> tuple[int, bool, bool, bool]:
        undivided = x.rows.blocks * x.cols.blocks == 1
        return -x.shape[0] * x.shape[1], x.sparse, undivided, not x.rows.chosen

    return next(
        axis
        for layout in sorted(layouts, key=rank)
        for place, axis in enumerate((layout.rows, layout.cols))
        if axis.length == length and side in (None, place)
    )


def align(exprs: Sequence[Expr]) -> list[Expr]:
    """The matrices, retiled so that all axes of one length are cut alike."""
    layouts = [expr.layout for expr in exprs]

    def shared(own: Axis) -> Axis:
        axis = commonest(own.length, layouts)
        # Nobody chose to cut an axis that the user had asked to have whole.
        return replace(axis, chosen=False) if own.chosen and own.count == 1 else axis

    return [
        retile(expr, shared(layout.rows), shared(layout.cols))
        for expr, layout in zip(exprs, layouts, strict=True)
    ]


def within_reason(
    rows: Axis, cols: Axis, operands: Sequence[Layout], limit_bytes: int | None
) -> tuple[Axis, Axis]:
    """These axes, unless they pair the long blocks of two thin operands into huge ones."""
    dtype = np.result_type(*(layout.dtype for layout in operands))
    largest = max(layout.rows.block * layout.cols.block for layout in operands)
    if rows.block * cols.block <= max(largest, (limit_bytes or _ROOMY_BYTES) // dtype.itemsize):
        return rows, cols
    return choose_axes((rows.length, cols.length), dtype, block_limit_bytes=limit_bytes)


def densifiable(layout: Layout, limit_bytes: int | None) -> Layout:
    """The layout, with a dense matrix's axes if it is sparse and its blocks too large to fill."""
    room_bytes = min(limit_bytes or _ROOMY_BYTES, _ROOMY_BYTES)
    block_bytes = layout.rows.block * layout.cols.block * max(layout.dtype.itemsize, 8)
    if not layout.sparse or block_bytes <= room_bytes:
        return layout
    rows, cols = choose_axes(layout.shape, layout.dtype, block_limit_bytes=limit_bytes)
    return Layout(rows, cols, layout.dtype, True, nnz=layout.nnz)


def for_dense_work(expr: Expr, limit_bytes: int | None) -> Expr:
    """The same matrix, in blocks that can be made dense."""
    layout = densifiable(expr.layout, limit_bytes)
    return retile(expr, layout.rows, layout.cols)


def _diagonal(A: Tiles) -> Tiles:
    A = recut(A, A.rows, A.rows)
    out = A.blank(Layout(A.rows, ONE, A.dtype))
    for k in range(A.grid[0]):
        if not A[k, k].is_zero:
            out[k] = _take_diagonal(A[k, k])
    return out


@operation(
    name="diagonal",
    infer=lambda a: a.fresh(cols=(1,), sparse=False),
    blocks=_diagonal,
    sparse=True,
    as_stored=True,
    check=RECOMPUTE,
)
def _take_diagonal(a: Block) -> Block:
    return a.diagonal()


DIAGONAL = Program(_diagonal, Tiles, "map", check=RECOMPUTE, reads_all=lambda _: False)


def diagonal(expr: Expr, offset: int) -> Expr:
    """The entries ``(i, i + offset)``, as a column."""
    height, width = expr.layout.shape
    rows, cols = range(max(-offset, 0), height), range(max(offset, 0), width)
    length = min(len(rows), len(cols))
    square = select(expr, rows[:length], cols[:length])
    axis = square.layout.rows
    layout = replace(square.layout, cols=ONE, sparse=False, empty="none")
    return Expr(Stage.call(DIAGONAL, [retile(square, axis, axis)], out=[layout]))
