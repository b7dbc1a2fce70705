"""What a product loses by skipping the zero tiles of a dense factor: zero times infinity is NaN.

Which zeros fill a whole tile depends on the tiling, and the answer must not. So the other factor is
searched once for entries that are not finite, and the lines that they would reach are spoilt.
"""

from __future__ import annotations

from functools import partial

import numpy as np

from madlinq.ops import blocks, reductions
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.copying import recut
from madlinq.ops.operation import stored_op, tile_op
from madlinq.ops.tile import Tiles, recomputed
from madlinq.plan.layout import TRANSPOSED, Axis, Layout
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tile_type import TileType

_BOOL = np.dtype(bool)


def with_skipped_terms(c: Expr, a: Expr, b: Expr) -> Expr:
    """``a @ b`` as NumPy has it, given ``c``, which lacks the terms of the factors' zero tiles."""
    return _restored(_restored(c, a, b, 0), b.viewed(TRANSPOSED), a.viewed(TRANSPOSED), TRANSPOSED)


def _restored(c: Expr, a: Expr, b: Expr, view: int) -> Expr:
    """With the terms of the zero tiles of ``a``, where ``c`` through ``view`` is ``a @ b``."""
    if a.stored.sparse or a.stored.empty == "none" or b.stored.dtype.kind not in "fc":
        return c
    left, right = a.layout, b.layout
    reached = left.empty_mask().astype(np.float32) @ (~right.empty_mask()).astype(np.float32) > 0
    if not reached.any():
        return c
    found = Layout(Axis.whole(right.grid[0]), right.cols, _BOOL).with_empty(
        ~np.atleast_2d(reached.any(0))
    )
    flags = Expr(Stage.call(_search, [b], {"layout": found}, [found]))
    spared = c.layout.viewed(view).with_empty(~reached)
    layout = c.layout.with_empty(c.layout.empty_mask() & spared.viewed(view).empty_mask())
    params = {"left": left, "spared": spared, "view": view}
    return Expr(Stage.call(_spoil, [c, flags], params, [layout]))


@recomputed("light", "find_nan", reads_all=False)
def _search(B: Tiles, layout: Layout) -> Tiles:
    """A row for each row of tiles, true in the columns where that is not finite."""
    flags = Tiles.of(Layout(Axis.regular(B.grid[0], 1, 1), B.cols, _BOOL))
    for k, j in B.indices():
        if not (layout.is_empty(0, j) or B[k, j].is_zero):
            flags[k, j] = _flagged(B[k, j])
    return recut(flags, layout.rows, layout.cols)


def _flags_of(x: TileType) -> TileType:
    return TileType((1,), x.cols, _BOOL)


def _flag_blocks(X: Tiles) -> Tiles:
    either = partial(reductions.combine, how=np.logical_or)
    return reductions.fold(X, 0, [_BOOL], _flagged, either)[0]


@stored_op(name="find_nan", out=_flags_of, blocks=_flag_blocks, any_order=True)
def _flagged(x: Block) -> Dense:
    if not blocks.is_sparse(x):
        return np.asarray(~np.isfinite(x).all(axis=0))
    flags = np.zeros(x.shape[1], bool)
    flags[x.tocoo().col[~np.isfinite(x.data)]] = True
    return flags


@recomputed("map", "spread_nan")
def _spoil(C: Tiles, flags: Tiles, left: Layout, spared: Layout, view: int) -> Tiles:
    skips = [row.tobytes() for row in left.empty_mask()]
    for at in C.indices():
        i, j = at[::-1] if view else at
        if not spared.is_empty(i, j):
            C[at] = _spoilt(C[at], flags[0, j], skipped=skips[i], view=view)
    return C


def _spoil_blocks(C: Tiles, flags: Tiles, skipped: bytes, view: int) -> Tiles:
    for i, j in C.indices():
        C[i, j] = _spoilt(C[i, j], flags[0, i if view else j], skipped=skipped, view=view)
    return C


@tile_op(pure=True, name="spread_nan", blocks=_spoil_blocks, overwrites=(0,))
def _spoilt(c: Dense, flags: Dense, skipped: bytes, view: int) -> Dense:
    c, lines = blocks.own(c), flags[np.frombuffer(skipped, bool)].any(axis=0)
    (c if view else c.T)[lines] = complex(np.nan, np.nan) if c.dtype.kind == "c" else np.nan
    return c
