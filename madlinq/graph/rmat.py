"""Random power-law graphs: R-MAT (Chakrabarti, Zhan and Faloutsos, 2004), as in Graph 500.

An arc picks a quadrant of the matrix, then a quadrant of that, and so on down to one entry. So that
a block need not draw the arcs of the others, the matrix is first quartered until each cell expects
few arcs. A cell gets that many, rounded at random, and draws them from a stream of its own.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from madlinq import ops
from madlinq.graph.splitmix import hashed, key_of
from madlinq.matrix import Matrix, program
from madlinq.ops import Axis, Block, Cluster, Dense, Layout, Origin, Tiles, blocks, tile_op

PROBABILITIES = np.array([0.57, 0.19, 0.19, 0.05])
"""Of the top left, top right, bottom left and bottom right quadrant."""

_LARGEST_SCALE = 36
_ARCS_A_CELL = 512
_CELLS_AT_ONCE = 256  # Their arcs stay in the cache.
_TILE_BYTES = 32 << 20
_FEWEST_ARCS_A_TILE = 1 << 15


def rmat(
    scale: int, edge_factor: float = 16, seed: int | None = 0, tile: Any = None, block: Any = None
) -> Matrix:
    """A directed graph of ``2**scale`` vertices, from about ``edge_factor`` draws for each.

    An arc has weight 1 however often it is drawn, and may be a loop. The graph does not depend on
    the tiling. Vertices with few set bits have the most arcs, so default tiles are narrower there.
    """
    scale = operator.index(scale)
    if not 0 <= scale <= _LARGEST_SCALE:
        raise ValueError(f"scale is from 0 to {_LARGEST_SCALE}, for 2**scale vertices, not {scale}")
    if not 0 <= edge_factor < math.inf:
        raise ValueError(f"edge_factor is a number of arcs for each vertex, not {edge_factor}")
    graph: Matrix = _rmat(scale, float(edge_factor) * (1 << scale), tile, block, key=key_of(seed))
    return graph


def _layout(scale: int, draws: float, tile: Any, block: Any, cluster: Cluster, **_: Any) -> Layout:
    if tile is None and block is None:
        rows = cols = _balanced(scale, draws, cluster)
    else:
        block = tile if block is None else block  # As for any sparse matrix.
        rows, cols = ops.choose_axes((1 << scale,) * 2, np.dtype(float), tile, block, cluster)
    # At each level a line takes either the larger share of the arcs or the smaller.
    skew = float(2 * (PROBABILITIES.reshape(2, 2).sum(axis=1) ** 2).sum()) ** scale
    rows, cols = replace(rows, skew=skew), replace(cols, skew=skew)
    return Layout(rows, cols, np.dtype(float), sparse=True, nnz=int(draws))


@program(pure=True, out=_layout, weight="map")
def _rmat(scale: int, draws: float, tile: Any, block: Any, cluster: Cluster, key: int) -> Tiles:
    G = Tiles.of(_layout(scale, draws, tile, block, cluster))
    for i, j in G.indices():
        G[i, j] = _draw(G[i, j], scale=scale, draws=draws, key=key)
    return G


def _balanced(scale: int, draws: float, cluster: Cluster) -> Axis:
    """Tiles that expect equal numbers of arcs, cut again where a vector's would be too long."""
    limit_bytes = min(cluster.block_bytes, _TILE_BYTES)
    count = max(
        math.ceil(math.sqrt(draws * ops.ENTRY_BYTES / limit_bytes)),
        min(4, math.isqrt(int(draws) // _FEWEST_ARCS_A_TILE)),
        1,
    )
    top = PROBABILITIES[:2].sum()
    share, starts = np.arange(count) / count, np.zeros(count, np.int64)
    for _ in range(scale):
        lower = share >= top
        starts = 2 * starts + lower
        share = np.where(lower, (share - top) / (1 - top), share / top)
    longest = max(1, limit_bytes // 8)
    return Axis.of(
        cut
        for start, end in pairwise([*np.unique(starts).tolist(), 1 << scale])
        for cut in Axis.regular(end - start, longest, longest).cuts
    )


@tile_op(pure=True, name="rmat", blockwise="elements", sparse=True)
def _draw(zero: Block, scale: int, draws: float, key: int, origin: Origin) -> Block:
    height, width = zero.shape
    index = np.int32 if max(height, width) < 2**31 else np.int64
    found = [np.empty((2, 0), index)]
    for levels, cells, expected in _cells(scale, draws, origin, zero.shape):
        for first in range(0, len(expected), _CELLS_AT_ONCE):
            some = slice(first, first + _CELLS_AT_ONCE)
            arcs = _arcs(cells[:, some], expected[some], levels, key) - np.array(origin)[:, None]
            row, col = arcs
            inside = (row >= 0) & (row < height) & (col >= 0) & (col < width)
            found.append(np.compress(inside, arcs, axis=1).astype(index))
    row, col = np.concatenate(found, axis=1)
    return blocks.csr((np.ones(len(row), bool), (row, col)), shape=zero.shape).astype(float)


def _cells(
    scale: int, draws: float, origin: Origin, shape: tuple[int, int]
) -> Iterator[tuple[int, Dense, Dense]]:
    """The cells that touch a block, by size: the levels below, the corners, the expected arcs."""
    start = np.array(origin)[:, None]
    end = start + np.array(shape)[:, None]
    quadrants = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])
    corners, expected = np.zeros((2, 1), np.int64), np.array([draws])
    for levels in range(scale, 0, -1):
        small, half = expected <= _ARCS_A_CELL, 1 << levels - 1
        yield levels, corners[:, small], expected[small]
        corners = (corners[:, ~small, None] + half * quadrants[:, None]).reshape(2, -1)
        expected = np.outer(expected[~small], PROBABILITIES).ravel()
        touching = ((corners < end) & (corners + half > start)).all(axis=0)
        corners, expected = corners[:, touching], expected[touching]
    yield 0, corners, np.minimum(expected, 1)


def _arcs(corners: Dense, expected: Dense, levels: int, key: int) -> Dense:
    streams = hashed(hashed(key, corners[0]), corners[1])
    counts = (expected + (streams >> np.uint64(11)) * 2.0**-53).astype(np.int64)
    ordinals = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    words = np.repeat(streams, counts)
    inner = np.zeros((2, len(words)), np.int64)
    # Sixteen bits choose two levels, so a word chooses eight.
    passes = -(-levels // 8)
    for _ in range(passes):
        words = hashed(words, ordinals)
        quarters = words.astype("<u8", copy=False).view("<u2")
        for side, table in zip(inner, _two_levels(), strict=True):
            pairs = table.take(quarters).view("<u4")
            side <<= 8
            side |= (pairs * np.uint32(0x40100401)) >> np.uint32(24)  # Packs the four pairs.
    inner >>= 8 * passes - levels
    inner += np.repeat(corners, counts, axis=1)
    return inner


@cache
def _two_levels() -> Dense:
    """For each 16 random bits, two bits of the row and two of the column."""
    bounds = np.outer(PROBABILITIES, PROBABILITIES).cumsum()
    upper, lower = np.divmod(np.searchsorted(bounds, (np.arange(1 << 16) + 0.5) / (1 << 16)), 4)
    return np.array([upper // 2 * 2 + lower // 2, upper % 2 * 2 + lower % 2], np.uint8)
