"""Choosing a tiling where the user gives none. ``sparse_tiling`` does so for sparse matrices."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from madlinq.plan.cluster import UNLIMITED, Cluster, planning
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.program import MAX_VERTICES

MAX_BLOCKS = 4096
"""The most blocks that one tile may have."""

LARGEST_EDGE = 1600  # BLAS is at its full rate here, and larger blocks leave cores idle.
_SMALLEST_EDGE = 384  # A small block costs more than its arithmetic, even to occupy many cores.
_ONE_THREAD_EDGE = 1280
UNDIVIDED_EDGE = 2304  # Up to here, one call of a threaded BLAS beats any tiling.
_THIN_SIDE = 1 << 17  # A step on a vector this long costs more than its scheduling.
_LONG_BLOCK_BYTES = 64 << 20
_ALIGNMENT = 32
_TILES_A_SIDE = 32  # Tiles grow beyond this, since the graph grows with the cube.

Size = int | tuple[int, int] | None


def choose_axes(
    shape: tuple[int, int],
    dtype: np.dtype[Any],
    tile: Size = None,
    block: Size = None,
    cluster: Cluster = UNLIMITED,
) -> tuple[Axis, Axis]:
    """Cut a matrix as asked or else so as to occupy the cluster and fit its nodes."""
    tiles, blocks = _pair("tile", tile), _pair("block", block)
    if blocks is None:
        within = (min(shape[0], tiles[0]), min(shape[1], tiles[1])) if tiles else shape
        blocks = _choose_block(within, dtype, cluster, spread=tiles is None)
    if tiles is None:
        tiles = _choose_tile(shape[0], blocks[0]), _choose_tile(shape[1], blocks[1])
    rows = shape[0], tiles[0], min(blocks[0], tiles[0])
    cols = shape[1], tiles[1], min(blocks[1], tiles[1])
    count = -(-min(rows[:2]) // rows[2]) * -(-min(cols[:2]) // cols[2])
    if count > MAX_BLOCKS:
        raise ValueError(
            f"tile={tiles} and block={blocks} put {count:,} blocks in a tile, "
            f"which may have {MAX_BLOCKS:,}; use larger blocks or smaller tiles"
        )
    down, across = Axis.regular(*rows), Axis.regular(*cols)
    if (count := down.count * across.count) > MAX_VERTICES:
        factor = (count / MAX_VERTICES) ** (0.5 if min(down.count, across.count) > 1 else 1)
        raise ValueError(
            f"tile={tiles} cuts shape {shape} into {count:,} tiles, and a matrix may have "
            f"{MAX_VERTICES:,}; use tile={math.ceil(max(tiles) * factor * 1.05)} or more"
        )
    if max(down.count, across.count) > MAX_VERTICES:  # Beside a length of 0 they make no tile.
        raise ValueError(f"shape {shape} has over {MAX_VERTICES:,} tiles on one side")
    if tile is None:
        return down, across
    return replace(down, chosen=True), replace(across, chosen=True)


def find_axis(length: int, layouts: Iterable[Layout]) -> Axis:
    """The first axis of this length among ``layouts``, or else a default one."""
    for layout in layouts:
        for axis in (layout.rows, layout.cols):
            if axis.length == length:
                return axis
    return choose_axes((length, length), np.dtype(float), cluster=planning.get(UNLIMITED))[0]


def default_axis(length: int, longest: int) -> Axis:
    """Blocks of about this length at most, in tiles that are few enough."""
    block = _even(max(length, 1), longest)
    return Axis.regular(length, _choose_tile(length, block), block)


def as_shape(shape: Any) -> tuple[int, ...]:
    """An integer or up to two of them, as a tuple."""
    try:
        lengths = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    except TypeError:
        raise TypeError(f"a shape is an integer or a tuple of them, not {shape!r}") from None
    if len(lengths) > 2:
        raise ValueError(f"a matrix has at most 2 dimensions, but the shape is {lengths}")
    if min(lengths, default=0) < 0:
        raise ValueError(f"negative dimensions are not allowed: {lengths}")
    return lengths


def as_plane(shape: tuple[int, ...]) -> tuple[int, int]:
    """The shape in two dimensions, in which a vector is one column."""
    rows, cols, *_ = (*shape, 1, 1)
    return rows, cols


def _pair(name: str, size: Any) -> tuple[int, int] | None:
    if size is None:
        return None
    try:
        parts = [operator.index(part) for part in (size if np.ndim(size) else (size,))]
    except (TypeError, ValueError):
        parts = []
    if len(parts) not in (1, 2) or min(parts) < 1:
        raise ValueError(f"{name} must be a positive integer or a pair of them, not {size!r}")
    return parts[0], parts[-1]


def _choose_block(
    shape: tuple[int, int], dtype: np.dtype[Any], cluster: Cluster, spread: bool
) -> tuple[int, int]:
    rows, cols = max(shape[0], 1), max(shape[1], 1)
    edge = LARGEST_EDGE
    if spread and max(rows, cols) <= UNDIVIDED_EDGE:
        edge = UNDIVIDED_EDGE
    elif spread:
        side = math.sqrt(cluster.threads)
        busy = math.isqrt(rows * cols) // max(8, math.ceil(4 * side))  # Enough for every thread.
        edge = min(edge, max(busy, _SMALLEST_EDGE, int(_ONE_THREAD_EDGE / side)))
    entry_bytes = max(dtype.itemsize, 8)
    edge = min(edge, max(1, math.isqrt(cluster.block_bytes // entry_bytes)))
    if rows <= edge and cols <= edge:
        return rows, cols
    # A thin matrix gets long blocks, of the same area.
    height, width = (max(edge, edge * edge // other) for other in (cols, rows))
    if spread and cols <= _SMALLEST_EDGE:
        height = max(height, _long_side(rows, cols * entry_bytes, cluster))
    if spread and rows <= _SMALLEST_EDGE:
        width = max(width, _long_side(cols, rows * entry_bytes, cluster))
    return _even(rows, height), _even(cols, width)


def _long_side(lines: int, line_bytes: int, cluster: Cluster) -> int:
    """The vectors that come of a thin matrix are cut as it is, and a short piece is not worth a
    step. So its blocks grow, as long as they fit a node. Each thread has as many, two at least."""
    most = min(_THIN_SIDE, min(cluster.block_bytes // 2, _LONG_BLOCK_BYTES) // line_bytes)
    each = max(2, -(-lines // (max(most, 1) * cluster.threads)))
    return -(-lines // (each * cluster.threads))


def _even(length: int, most: int) -> int:
    """The size, no more than ``most``, that cuts ``length`` into the most equal parts."""
    size = -(-length // -(-length // most))
    aligned = -(-size // _ALIGNMENT) * _ALIGNMENT
    size = aligned if aligned <= most and size < length else size
    # Rows that are a multiple of 4096 bytes apart fight for the same cache sets: gemm loses 5%.
    return size + _ALIGNMENT // 2 if size % 512 == 0 and size < length else size


def _choose_tile(length: int, block: int) -> int:
    blocks = -(-length // block)
    return block * (1 if blocks <= 12 else min(8, max(2, -(-blocks // _TILES_A_SIDE))))
