"""The stage that applies one operation to every tile of some matrices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from madlinq.ops.arguments import leaves
from madlinq.ops.operation import Operation
from madlinq.ops.programs.elemwise import broadcasting
from madlinq.ops.programs.retiling import retile
from madlinq.ops.tile import Tiles, recomputed
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import TRANSPOSED, Axis, Cut, Layout
from madlinq.plan.planner import choose, fitted
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tile_type import TileType
from madlinq.plan.tiling import UNDIVIDED_EDGE, choose_axes

_PORTABLE_EDGE = 768
"""Seeded random numbers depend on it, so it stays."""


def _map(
    *operands: Tiles, op: Operation, params: dict[str, Any], layouts: list[Layout]
) -> list[Tiles]:
    outs = [Tiles.of(layout) for layout in layouts]
    for i, j in outs[0].indices():
        results = op(*op.placed([A.broadcast(i, j) for A in operands]), **params)
        for out, tile in zip(outs, leaves(results), strict=True):
            out[i, j] = tile
    return outs


MAP = recomputed("map", named_after="op")(_map)


def tiled_for(exprs: Sequence[Expr], cluster: Cluster, sparse: bool) -> tuple[Axis, Axis]:
    """The axes that suit the operands best."""
    needs = broadcasting(exprs, sparse and any(x.stored.sparse for x in exprs))
    axes = choose([x.layout for x in exprs], needs, cluster)
    return axes["i"], axes["j"]


def retiled(exprs: Sequence[Expr], rows: Axis, cols: Axis) -> list[Expr]:
    """The operands with these axes, but for those along which they are stretched."""
    return [
        retile(
            expr,
            rows if expr.layout.shape[0] == rows.length else expr.layout.rows,
            cols if expr.layout.shape[1] == cols.length else expr.layout.cols,
        )
        for expr in exprs
    ]


def in_strips_for(
    results: Sequence[Expr], exprs: Sequence[Expr], columns: bool, cluster: Cluster
) -> list[Expr]:
    """Operands in strips of rows or ``columns``, thin enough for results with longer lines."""
    view, had = TRANSPOSED * columns, [x.layout for x in exprs]
    fits = (fitted(x.viewed(view).layout, had, cluster, (False, True)).rows for x in results)
    strips = min(fits, key=lambda axis: axis.block)
    lines = [x.viewed(view) for x in exprs]
    return [y.viewed(view) for x in lines for y in retiled([x], strips, x.layout.cols)]


def as_chosen(name: str, exprs: Sequence[Expr], rows: Axis, cols: Axis) -> tuple[Axis, Axis]:
    """Axes that are cut just where the user chose, for a function that may see its whole tile."""
    whole = (x.layout for x in exprs if x.shape == (rows.length, cols.length))
    if not rows.chosen and (x := next((x for x in whole if x.rows.chosen and x.cols.chosen), None)):
        return x.rows, x.cols
    if not (rows.hidden or cols.hidden):
        return rows, cols
    # The blocks stay, so that those of the result fit wherever the operand's did.
    down, across = (Axis.of([sum(x.cuts, ())]) if x.hidden else x for x in (rows, cols))
    if down.tile * across.tile > UNDIVIDED_EDGE**2:
        raise ValueError(
            f"{name} would see one tile at a time, and madlinq chose the tiles, {rows.count} × "
            f'{cols.count} of them. Declare blockwise="elements", "rows" or "columns" if it works '
            'on each of those alone, or "tiles" if any tiles will do; or choose them with tile='
        )
    return down, across


def portable(rows: Axis, cols: Axis) -> tuple[Axis, Axis]:
    """The user's axes, or else ones that depend on the shape alone."""
    if rows.chosen and cols.chosen:
        return rows, cols
    height, width = (
        max(_PORTABLE_EDGE, _PORTABLE_EDGE**2 // (x.length or 1)) for x in (cols, rows)
    )
    return choose_axes((rows.length, cols.length), np.dtype(float), block=(height, width))


def map_tiles(op: Operation, exprs: Sequence[Expr], params: dict[str, Any]) -> tuple[Expr, ...]:
    """The results of ``op`` on each tile, laid side by side. The operands are tiled alike."""
    given = [expr.layout for expr in exprs]
    rows = max((x.rows for x in given), key=lambda axis: (axis.length != 1, axis.chosen))
    cols = max((x.cols for x in given), key=lambda axis: (axis.length != 1, axis.chosen))

    @cache
    def infer(down: Cut, across: Cut) -> tuple[TileType, ...]:
        forms = [
            TileType(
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
            replace(Axis.of(infer(cut, across)[k].rows for cut in rows.cuts), chosen=rows.chosen),
            replace(Axis.of(infer(down, cut)[k].cols for cut in cols.cuts), chosen=cols.chosen),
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
