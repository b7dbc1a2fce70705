"""The scan. Each tile goes on from the last line of the one before, so it rounds as NumPy does."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

from madlinq.matrix import Matrix, as_matrix, labelled, program, tile_op
from madlinq.ops import Axis, Dense, Layout, Tile, Tiles, TileType, blocks
from madlinq.ops.windows import strips, windows

_WIDE = 256  # From here, a call for each row beats NumPy's walk down each column.


def accumulate(
    ufunc: np.ufunc, array: Any, axis: int = 0, dtype: DTypeLike | None = None
) -> Matrix:
    A = as_matrix(array)
    kind = ufunc.accumulate(np.ones(1, A.dtype), dtype=dtype).dtype
    made = _scan(A, ufunc, normalize_axis_index(axis, A.ndim), kind)
    return labelled(made, A.row_labels, A.col_labels)


def _chain(A: Tiles, carries: Tiles | None = None, **how: Any) -> tuple[Tiles, Tiles]:
    """The scan of some tiles from these lines on, and its own last lines."""
    axis, one = how["axis"], Axis.whole(1)
    out = A.blank(Layout(A.rows, A.cols, how["dtype"]))
    ends = A.blank(Layout(A.rows if axis else one, one if axis else A.cols, how["dtype"]))
    for i, j in A.indices():
        line = (i, 0) if axis else (0, j)
        before = ends if (i, j)[axis] else carries
        carry: list[Tile] = [] if before is None else [before[line]]
        out[i, j], ends[line] = _scan_tile(A[i, j], *carry, **how)
    return out, ends


@program(
    pure=True,
    axes="ij",
    fills=True,
    weight="light",
    reads_all=True,
    out=lambda A, ufunc, axis, dtype: A.like(dtype=dtype),
)
def _scan(A: Tiles, ufunc: np.ufunc, axis: int, dtype: np.dtype[Any]) -> Tiles:
    return _chain(A, ufunc=ufunc, axis=axis, dtype=dtype)[0]


def _forms(x: TileType, *_: TileType, axis: int, dtype: Any, **__: Any) -> tuple[TileType, ...]:
    out = TileType(x.rows, x.cols, dtype)
    return out, out.fresh(cols=(1,)) if axis else out.fresh(rows=(1,))


@tile_op(pure=True, name="scan", out=_forms, blocks=_chain, overwrites=(0,))
def _scan_tile(
    x: Dense, *carry: Dense, ufunc: np.ufunc, axis: int, dtype: np.dtype[Any]
) -> tuple[Dense, Dense]:
    if not axis and x.shape[1] >= _WIDE:
        x = x if x.flags.c_contiguous and x.dtype == dtype else blocks.own(x, dtype)
        out = blocks.room_for(x)
        before = out[0]
        before[:] = ufunc(carry[0].ravel(), x[0]) if carry else x[0]
        for rows in strips(x, into=out):
            rest = slice(max(rows.start, 1), rows.stop)
            for row, after in zip(x[rest], out[rest], strict=True):
                before = ufunc(before, row, after)
        return out, out[-1].copy()
    out = blocks.own(x, dtype)
    lines = out.T if axis else out
    if carry:
        ufunc(carry[0].ravel(), lines[0], out=lines[0])
    for rows in windows(lines)[0]:
        part = lines[max(rows.start - 1, 0) : rows.stop]
        ufunc.accumulate(part, 0, dtype, part)
    return out, lines[-1].copy()
