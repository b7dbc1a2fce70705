"""The guard that keeps NaN and infinity from LAPACK, and says where they are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.copying import COPY
from madlinq.ops.operation import tile_op
from madlinq.ops.programs.retiling import unmoved
from madlinq.ops.tile import Tiles
from madlinq.plan.program import Program
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.symbols import Origin
from madlinq.plan.tiling import Layout

Part = Literal["all", "lower", "upper", "strictly lower", "strictly upper"]

_READ: dict[Part, Callable[[Dense, Dense], Dense]] = {
    "all": lambda i, j: np.ones(i.shape, bool),
    "lower": np.greater_equal,
    "upper": np.less_equal,
    "strictly lower": np.greater,
    "strictly upper": np.less,
}


def require_finite(
    expr: Expr,
    dtype: np.dtype[Any],
    name: str,
    ndim: int,
    part: Part = "all",
    mirrored: bool = False,
) -> Expr:
    """The matrix as ``dtype``; computing it raises if ``part`` has an entry that is not finite.

    A triangle must be of a matrix whose axes are cut alike. The tiles beyond it come out empty, and
    are checked only if ``mirrored``.
    """
    layout = replace(expr.layout, dtype=dtype)
    if part != "all":
        empty = layout.empty_mask()
        beyond = replace(layout, empty="above" if part.endswith("lower") else "below").empty_mask()
        layout = layout.with_empty((empty & empty.T if mirrored else empty) | beyond)
    params = {"layout": layout, "mirrored": mirrored, "name": name, "ndim": ndim, "part": part}
    return Expr(Stage.call(CHECK_FINITE, [expr], params, [layout]))


def _check_finite(A: Tiles, layout: Layout, mirrored: bool, **params: Any) -> Tiles:
    out = Tiles.of(layout)
    for i, j in out.indices():
        if not layout.is_empty(i, j):
            tiles = (A[i, j], A[j, i].T) if mirrored else (A[i, j],)
            out[i, j] = finite(*tiles, dtype=layout.dtype, **params)
    return out


def _reads_all(stage: Stage) -> bool:
    return stage.params["mirrored"] or stage.layouts[0].empty == stage.inputs[0].layout.empty


CHECK_FINITE = Program(
    _check_finite, Tiles, "map", check=partial(unmoved, transparent=True), reads_all=_reads_all
)


@tile_op(
    pure=True,
    name="check_finite",
    out=lambda x, *_, dtype, **__: x.fresh(dtype=dtype),
    blockwise="elements",
    overwrites=(0,),
    sparse=True,
    as_stored=True,
    check=COPY,
)
def finite(
    *tiles: Block, dtype: np.dtype[Any], name: str, ndim: int, part: Part, origin: Origin
) -> Block:
    """Pass the first block on. A second is the transpose of its mirror image."""
    for flipped, tile in enumerate(tiles):
        if np.isfinite(tile.data if blocks.is_sparse(tile) else tile).all():
            continue
        if blocks.is_sparse(tile):
            listed = tile.tocsr().tocoo()
            bad = ~np.isfinite(listed.data)
            rows, cols = (x[bad].astype(np.int64) for x in listed.coords)
        else:
            rows, cols = np.nonzero(~np.isfinite(tile))
        read = np.flatnonzero(_READ[part](rows + origin[0], cols + origin[1]))
        if len(read):
            row, col = int(rows[read[0]]), int(cols[read[0]])
            entry = (row + origin[0], col + origin[1])[:: -1 if flipped else 1]
            raise ValueError(
                f"{name} must not contain infs or NaNs, "
                f"but entry {entry if ndim == 2 else entry[0]} is {tile[row, col]}"
            )
    return tiles[0]
