"""Pairing each line with the next. Only one line of a block goes to its neighbour."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from madlinq.backend import allocator
from madlinq.matrix import program, tile_op
from madlinq.ops import Axis, Dense, Layout, Tiles, TileType
from madlinq.ops.picking import along
from madlinq.ops.windows import strips
from madlinq.plan.layout import Cut


def _shortened(cut: Cut) -> Cut:
    return (*cut[:-1], cut[-1] - 1) if cut[-1] > 1 else cut[:-1]


def _pairs(A: Tiles, edges: Tiles | None = None, *, ufunc: np.ufunc, axis: int) -> Tiles:
    """``edges`` has the line that follows these tiles. Without one, the result is a line short."""
    sides = [A.rows, A.cols]
    if edges is None:
        *cuts, last = sides[axis].cuts
        shorter = Axis.of(filter(None, [*cuts, _shortened(last)]))
        sides[axis] = replace(shorter, chosen=sides[axis].chosen)
    out = A.blank(Layout(sides[0], sides[1], A.dtype))
    for i, j in out.indices():
        if (i, j)[axis] + 1 < A.grid[axis]:
            edge = [_first_line(A[(i, j + 1) if axis else (i + 1, j)], axis=axis)]
        else:
            edge = [] if edges is None else [edges[(i, 0) if axis else (0, j)]]
        out[i, j] = _pair_tile(A[i, j], *edge, ufunc=ufunc, axis=axis)
    return out


@program(pure=True, name="diff", axes="ij", fills=True, weight="map", reads_all=True)
def between_neighbours(A: Tiles, ufunc: np.ufunc, axis: int) -> Tiles:
    """``ufunc(later, earlier)`` of each two lines, in the dtype of ``A``. There must be two."""
    return _pairs(A, ufunc=ufunc, axis=axis)


def _first_lines(A: Tiles, axis: int) -> Tiles:
    one = Axis.whole(1)
    out = A.blank(Layout(A.rows if axis else one, one if axis else A.cols, A.dtype))
    for at in out.indices():
        out[at] = _first_line(A[at], axis=axis)
    return out


def _line_form(x: TileType, axis: int) -> TileType:
    return TileType(x.rows, (1,), x.dtype) if axis else TileType((1,), x.cols, x.dtype)


@tile_op(pure=True, name="edge", out=_line_form, blocks=_first_lines)
def _first_line(x: Dense, axis: int) -> Dense:
    return x[:, :1] if axis else x[:1]


def _pairs_form(x: TileType, *edge: TileType, axis: int, **_: Any) -> TileType:
    rows, cols = (c if edge or k != axis else _shortened(c) for k, c in enumerate(x.cut))
    return TileType(rows, cols, x.dtype)


@tile_op(pure=True, name="diff", out=_pairs_form, blocks=_pairs)
def _pair_tile(x: Dense, *edge: Dense, ufunc: np.ufunc, axis: int) -> Dense:
    height, width = (n - (k == axis and not edge) for k, n in enumerate(x.shape))
    out = allocator.empty((height, width), x.dtype)
    if edge:
        last = along(axis, slice(-1, None))
        ufunc(edge[0], x[last], out=out[last])
    later, earlier = x[along(axis, slice(1, None))], x[along(axis, slice(-1))]
    inner = out[: len(later), : later.shape[1]]
    for rows in strips(x, into=out):
        ufunc(later[rows], earlier[rows], out=inner[rows])
    return out
