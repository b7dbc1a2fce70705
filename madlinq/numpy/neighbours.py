"""Pairing each line with the next. Only one line of a block goes to its neighbour."""

from __future__ import annotations

import numpy as np

from madlinq.backend import allocator
from madlinq.matrix import Matrix, labelled, program, tile_op
from madlinq.ops import Axis, Dense, Layout, Tiles, TileType


def between_neighbours(ufunc: np.ufunc, A: Matrix, axis: int) -> Matrix:
    """``ufunc(later, earlier)`` of each two lines, in the dtype of ``A`` and with its labels."""
    made = labelled(_with_next(A, ufunc, axis), A.row_labels, A.col_labels)
    return made[:, :-1] if axis else made[:-1]


def _pairs(A: Tiles, edges: Tiles | None = None, *, ufunc: np.ufunc, axis: int) -> Tiles:
    """``edges`` has the line that follows these tiles. Without one, the last line is a filler."""
    out = A.blank(Layout(A.rows, A.cols, A.dtype))
    for i, j in A.indices():
        if (i, j)[axis] + 1 < A.grid[axis]:
            edge = [_first_line(A[(i, j + 1) if axis else (i + 1, j)], axis=axis)]
        else:
            edge = [] if edges is None else [edges[(i, 0) if axis else (0, j)]]
        out[i, j] = _pair_tile(A[i, j], *edge, ufunc=ufunc, axis=axis)
    return out


@program(pure=True, name="diff", axes="ij", fills=True, weight="map", reads_all=True)
def _with_next(A: Tiles, ufunc: np.ufunc, axis: int) -> Tiles:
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


@tile_op(
    pure=True, name="diff", out=lambda x, *_, **__: TileType(x.rows, x.cols, x.dtype), blocks=_pairs
)
def _pair_tile(x: Dense, *edge: Dense, ufunc: np.ufunc, axis: int) -> Dense:
    out = allocator.empty(x.shape, x.dtype)
    lines, made = (x.T, out.T) if axis else (x, out)
    ufunc(lines[1:], lines[:-1], out=made[:-1])
    ufunc(edge[0].ravel() if edge else lines[-1], lines[-1], out=made[-1])
    return out
