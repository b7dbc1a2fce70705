"""The stage that applies one operation to every tile of some matrices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

from madlinq.ops.checking.claims import RECOMPUTE
from madlinq.ops.operation import Blockwise
from madlinq.ops.stages.elementwise import broadcast
from madlinq.ops.stages.retiling import retile
from madlinq.ops.tile import Tiles
from madlinq.plan.forms import Form
from madlinq.plan.recipe import Program
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tiling import Axis, Cut, Layout
from madlinq.plan.tracer import Op


def _map(*operands: Tiles, op: Op, params: dict[str, Any], layouts: list[Layout]) -> list[Tiles]:
    outs = [Tiles.of(layout) for layout in layouts]
    for i, j in outs[0].indices():
        tiles = [A.broadcast(i, j) for A in operands]
        # A stretched operand is in many places at once, so tell the operation which one this is.
        first, place = tiles[0], (outs[0].rows.starts[i], outs[0].cols.starts[j])
        if operands[0].grid != outs[0].grid:
            tiles[0] = type(first)(first.trace, first.id, first.form, place)
        results = op(*tiles, **params)
        for out, tile in zip(
            outs, results if isinstance(results, tuple) else [results], strict=True
        ):
            out[i, j] = tile
    return outs


MAP = Program(_map, Tiles, "map", check=RECOMPUTE)


def tiled_for(
    blockwise: Blockwise | None,
    exprs: Sequence[Expr],
    vectors: bool,
    limit_bytes: int | None,
    sparse: bool = False,
) -> list[Expr]:
    """The operands tiled alike, and so that no row or column that must be whole is cut."""
    matched, rows, cols = broadcast(
        exprs, limit_bytes, sparse and any(x.stored.sparse for x in exprs)
    )
    if blockwise in (None, "elements"):
        return matched
    if vectors:  # In one dimension, the one row or column is the vector itself.
        rows = Axis.whole(rows.length)
    elif blockwise == "rows":
        rows, cols = _strips(rows, cols)
    else:
        cols, rows = _strips(cols, rows)
    return [
        retile(
            expr,
            rows if expr.layout.shape[0] == rows.length else expr.layout.rows,
            cols if expr.layout.shape[1] == cols.length else expr.layout.cols,
        )
        for expr in exprs
    ]


def _strips(cut: Axis, whole: Axis) -> tuple[Axis, Axis]:
    """Axes whose tiles and blocks span ``whole``, and have about the area that they had."""
    if whole.count <= 1:
        return cut, whole
    length = whole.length
    block = max(1, cut.block * whole.block // length)
    tile = block * max(1, cut.tile * whole.tile // length // block)
    return Axis.regular(cut.length, tile, block), Axis.whole(length)


def map_tiles(op: Op, exprs: Sequence[Expr], params: dict[str, Any]) -> tuple[Expr, ...]:
    """The results of ``op`` on each tile, laid side by side. The operands are tiled alike."""
    given = [expr.layout for expr in exprs]
    rows = max((x.rows for x in given), key=lambda axis: axis.length != 1)
    cols = max((x.cols for x in given), key=lambda axis: axis.length != 1)

    @cache
    def infer(down: Cut, across: Cut) -> tuple[Form, ...]:
        forms = [
            Form(
                down if x.rows == rows else (1,),
                across if x.cols == cols else (1,),
                x.dtype,
                x.sparse,
            )
            for x in given
        ]
        results = op.infer(forms, params)
        return results if isinstance(results, tuple) else (results,)

    # An axis with no tiles still needs a sample of one, to learn about the other axis.
    down, across = (axis.cuts[0] if axis.count else (1,) for axis in (rows, cols))
    layouts = [
        Layout(
            Axis.of(infer(cut, across)[k].rows for cut in rows.cuts),
            Axis.of(infer(down, cut)[k].cols for cut in cols.cuts),
            form.dtype,
            form.sparse,
        )
        for k, form in enumerate(infer(down, across))
    ]
    for _, r in rows.runs:
        for _, c in cols.runs:
            for form, left, top in zip(infer(r, c), infer(r, across), infer(down, c), strict=True):
                if form.shape != (left.shape[0], top.shape[1]):
                    raise ValueError(f"the results of {op.name} do not fit together as one matrix")
    return Stage.call(MAP, exprs, {"op": op, "params": params, "layouts": layouts}, layouts).exprs()
