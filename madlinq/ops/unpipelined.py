"""The block program of an operation that gives none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

from madlinq.ops.copying import recut
from madlinq.plan.block_graph import block_layout
from madlinq.plan.layout import Axis
from madlinq.plan.tracer import Call

if TYPE_CHECKING:
    from madlinq.ops.operation import Operation
    from madlinq.ops.tile import Tiles


def by_parts(op: Operation, call: Call, grids: Sequence[Tiles]) -> list[Tiles]:
    """Join blocks into the parts that the kernel can work on alone, call it, and split again.

    A part is a block, a row or a column of blocks, or the whole tile. An argument that is
    broadcast along an axis is given to every part along it.
    """
    layouts = [block_layout(form) for form in call.results]
    first = layouts[0]
    blockwise = op.blockwise
    if blockwise != "elements" and len(grids) > 1:
        # Shapes cannot tell f(x, y), which pairs rows, from x @ y.
        blockwise = None
    down = blockwise in ("elements", "rows")
    across = blockwise in ("elements", "columns")

    def axes(shape: tuple[int, int]) -> tuple[Axis, Axis]:
        return (
            first.rows if down and shape[0] == first.rows.length else Axis.whole(shape[0]),
            first.cols if across and shape[1] == first.cols.length else Axis.whole(shape[1]),
        )

    parts = [recut(grid, *axes(grid.shape)) for grid in grids]
    outs = []
    for layout in layouts:
        rows, cols = axes(layout.shape)
        outs.append(grids[0].blank(replace(layout, rows=rows, cols=cols)))
    for i, j in product(*map(range, outs[0].grid)):
        results = op(*op.placed([part.broadcast(i, j) for part in parts]), **call.params)
        for out, result in zip(outs, (results,) if call.single else results, strict=True):
            out[i, j] = result
    return [recut(out, to.rows, to.cols) for out, to in zip(outs, layouts, strict=True)]
