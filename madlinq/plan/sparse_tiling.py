"""Choosing a tiling for a sparse matrix: few tiles, with like numbers of entries in each strip."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madlinq.plan.cluster import UNLIMITED, Cluster
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.program import MAX_VERTICES
from madlinq.plan.tiling import Size, choose_axes

Indices = NDArray[Any]

ENTRY_BYTES = 12
"""The size of a sparse entry: a double and its column."""
DEEPEST = 32
"""The most pairs of blocks that one step of a product stacks."""

_FEWEST_ENTRIES = 1 << 15  # Below this, the cost of a step shows beside its work.
_MOST_ENTRIES = 1 << 21
_LINE_WEIGHT = 0.5  # An empty row costs a pointer in each block, and an entry in each vector.
_LONGEST_SIDE = 1 << 23
_MOST_TILES = 1 << 16
_BLOCKS_A_STEP = 16
_TELLING = 16  # Fewer entries of a sample may share a tile by chance.


def sparse_axes(
    shape: tuple[int, int],
    nnz: float,
    tile: Size = None,
    block: Size = None,
    cluster: Cluster = UNLIMITED,
    *,
    sample: tuple[Indices, Indices] | None = None,
) -> tuple[Axis, Axis]:
    """Cut a matrix of about ``nnz`` entries as asked, or else by where its entries are.

    That is told by the rows and the columns of a ``sample`` of entries; without one, they are taken
    to be spread evenly. A square matrix gets the same axis both ways, so that its products need no
    retiling.
    """
    down, across = sample or (np.empty(0, int),) * 2
    if tile is not None or block is not None or not all(shape):
        rows, cols = choose_axes(shape, np.dtype(float), tile, tile if block is None else block)
    else:
        rows, cols = _by_load(shape, nnz, cluster, down, across)
    return replace(rows, skew=_skew(shape[0], down)), replace(cols, skew=_skew(shape[1], across))


def blocks_wanted(cluster: Cluster) -> int:
    """To keep all threads busy."""
    return max(16, 4 * cluster.threads)


def refitted(layout: Layout, cluster: Cluster) -> tuple[Axis, Axis]:
    """Axes for a matrix whose entries have grown or dwindled, but lie where they did."""
    down, across = sparse_axes(layout.shape, layout.entries, cluster=cluster)
    crowding = 1 if layout.empty == "none" else 1 / max(1 - layout.empty_mask().mean(), 1e-9)
    fewer = down.blocks * across.blocks < layout.rows.blocks * layout.cols.blocks
    if fewer and layout.entries * crowding > _fullest(cluster) * down.blocks * across.blocks:
        return layout.rows, layout.cols  # As those of a band, they would crowd into a few tiles.
    rows, cols = (
        capped(rescaled(had, wanted.blocks), _longest(layout.shape, cluster))
        for had, wanted in ((layout.rows, down), (layout.cols, across))
    )
    return (rows, rows) if layout.shape[0] == layout.shape[1] else (rows, cols)


def rescaled(axis: Axis, strips: int) -> Axis:
    """So many tiles of one block, which are narrow where the blocks of ``axis`` are."""
    old = np.cumsum([0, *(size for cut in axis.cuts for size in cut)])
    new = np.interp(np.linspace(0, axis.blocks, strips + 1), np.arange(len(old)), old)
    edges = sorted({0, *map(round, new[1:-1].tolist()), axis.length})
    return replace(Axis.of((end - start,) for start, end in pairwise(edges)), skew=axis.skew)


def subdivided(axis: Axis, parts: int) -> Axis:
    """The axis with each block cut into so many equal parts, and a tile for each of them."""
    same = parts == 1 and axis.blocks == axis.count
    return axis if same else _split(axis, lambda size: min(parts, size))


def capped(axis: Axis, longest: int) -> Axis:
    """The axis with no block longer than this: itself, if it has none."""
    return axis if axis.block <= longest else _split(axis, lambda size: -(-size // longest))


def _split(axis: Axis, parts: Callable[[int], int]) -> Axis:
    sizes = [(size, parts(size)) for cut in axis.cuts for size in cut]
    cuts = ((size // n + (k < size % n),) for size, n in sizes for k in range(n))
    return replace(Axis.of(cuts), skew=axis.skew)


def _by_load(
    shape: tuple[int, int], nnz: float, cluster: Cluster, i: Indices, j: Indices
) -> tuple[Axis, Axis]:
    """Even strips may cross in crowded tiles, as along a band. Those are halved until they fit."""
    loads, longest = [_load(shape[0], nnz, i), _load(shape[1], nnz, j)], _longest(shape, cluster)
    square = shape[0] == shape[1]
    down, across = _grid(shape, nnz, cluster)
    while True:
        rows = _balanced(shape[0], down, longest, loads if square else loads[:1])
        cols = rows if square else _balanced(shape[1], across, longest, loads[1:])
        tiles = np.searchsorted(rows.starts, i, "right") * (cols.count + 1)
        counts = np.unique(tiles + np.searchsorted(cols.starts, j, "right"), return_counts=True)[1]
        fits = counts.max(initial=0) <= max(_fullest(cluster) * len(i) / max(nnz, 1), _TELLING)
        if fits or down * across > _MOST_TILES:
            return rows, cols
        down, across = 2 * down, 2 * across


def _fullest(cluster: Cluster) -> int:
    """The entries that any one block may have."""
    return cluster.memory // (_BLOCKS_A_STEP * ENTRY_BYTES)


def _longest(shape: tuple[int, int], cluster: Cluster) -> int:
    """A block costs a pointer a row however empty it is, but a grid costs its tiles."""

    def side(tiles: int) -> int:
        return max(math.isqrt(math.prod(shape) // tiles), max(shape) // tiles)

    few = min(side(_MOST_TILES), max(_fullest(cluster), side(MAX_VERTICES // 4)))
    return max(1, min(_LONGEST_SIDE, cluster.block_bytes // 8), few)


def _grid(shape: tuple[int, int], nnz: float, cluster: Cluster) -> tuple[int, int]:
    """How many strips to cut each way. Nearly square blocks spend least on pointers and vectors."""
    most = min(_MOST_ENTRIES, max(1, cluster.block_bytes // (2 * ENTRY_BYTES)))
    count = max(1.0, min(blocks_wanted(cluster), nnz / _FEWEST_ENTRIES), nnz / most)
    if shape[0] == shape[1]:
        side = round(math.sqrt(count))
        return (side + (side * side * most < nnz / 1.5),) * 2
    few = max(1, round(math.sqrt(count * min(shape) / max(shape))))
    many = math.ceil(count / few)
    return (few, many) if shape[0] < shape[1] else (many, few)


def _load(length: int, nnz: float, sample: Indices) -> tuple[Indices, Indices]:
    """Some indices in order, and the weight of all that comes before each."""
    if len(sample):
        found, times = np.unique(sample, return_counts=True)
        places = np.concatenate([[0], found.astype(np.int64) + 1, [length]])
        before = np.concatenate([[0], np.cumsum(times) * (nnz / len(sample)), [nnz]])
    else:
        places, before = np.array([0, length]), np.array([0, nnz])
    return places, before + places * _LINE_WEIGHT


def _balanced(length: int, strips: int, longest: int, loads: list[tuple[Indices, Indices]]) -> Axis:
    places = max((places for places, _ in loads), key=len)
    before = sum(np.interp(places, *load) for load in loads) + np.zeros(len(places))
    inner = np.interp(np.arange(1, strips) * before[-1] / strips, before, places)
    edges = sorted({0, *map(round, inner.tolist()), length})
    return capped(Axis.of((end - start,) for start, end in pairwise(edges)), longest)


def _skew(length: int, sample: Indices) -> float:
    """From how often two entries that are picked at random share a line."""
    counts = np.unique(sample, return_counts=True)[1].astype(float)
    total = float(counts.sum())
    return max(1.0, length * float(counts @ (counts - 1)) / max(total * (total - 1), 1))
