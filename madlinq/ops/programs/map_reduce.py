"""The stage that reduces the values of a formula, which exist only a window at a time."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from madlinq.ops import reductions
from madlinq.ops.blocks import Dense
from madlinq.ops.elemwise import Formula, broadcast_form
from madlinq.ops.operation import tile_op
from madlinq.ops.reductions import How
from madlinq.ops.tile import Tiles, recomputed
from madlinq.plan.layout import Layout
from madlinq.plan.stage import Expr, Stage


def _map_reduce(*operands: Tiles, **params: Any) -> Tiles:
    rows = max((A.rows for A in operands), key=lambda axis: axis.length)
    cols = max((A.cols for A in operands), key=lambda axis: axis.length)
    whole, axis = operands[0].blank(Layout(rows, cols, params["dtype"])), params["axis"]
    out = whole.blank(Layout(*reductions.kept(whole, axis), whole.dtype))
    merge = partial(reductions.combine, how=params["how"])
    for i, j in out.indices():
        places = reductions.behind(whole, axis, i, j)
        tiles = ([A.broadcast(*at) for A in operands] for at in places)
        out[i, j] = reductions.tree([_of_tiles(*x, **params) for x in tiles], merge)
    return out


@tile_op(
    pure=True,
    name="reduce",
    out=lambda *xs, axis, dtype, **_: reductions.partial_form(broadcast_form(*xs), axis, dtype),
    blocks=_map_reduce,
)
def _of_tiles(
    *given: Dense, formula: Formula, how: How, axis: int | None, dtype: np.dtype[Any]
) -> Dense:
    shape = np.broadcast_shapes(*(x.shape for x in given))
    lead = next((x for x in given if x.shape == shape), np.broadcast_to(0, shape))
    read = [lead, *given]
    return reductions.in_windows(read, lambda at: formula.of_window(given, at), how, axis, dtype)


MAP_REDUCE = recomputed("light", "reduce")(_map_reduce)


def map_reduce(reduction: Stage, formula: Formula, operands: Sequence[Expr]) -> Stage:
    """A stage of ``reductions.REDUCE``, but of the values of ``formula``."""
    params = {**reduction.params, "formula": formula}
    return Stage.call(MAP_REDUCE, operands, params, reduction.layouts)
