"""Evaluating a formula only where the arguments that decide its pattern have entries."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.picking import stretched


def on_support(
    function: Callable[[Sequence[Dense]], Dense], tiles: Sequence[Block], support: Sequence[int]
) -> Block:
    """``function(tiles)`` where any of the ``support`` is not zero, and zero elsewhere."""
    shape = np.broadcast_shapes(*(tile.shape for tile in tiles))
    if any(isinstance(tiles[k], np.ndarray) and tiles[k].shape == shape for k in support):
        arrays = [blocks.dense(tile) for tile in tiles]
        present = reduce(np.logical_or, (arrays[k] != 0 for k in support))
        result = function(arrays)
        # No minus zero may show that this block was stored dense.
        return np.where(present & (result != 0), result, result.dtype.type(0))
    tiles = [stretched(x, shape) if k in support else x for k, x in enumerate(tiles)]
    if sum(map(blocks.is_sparse, tiles)) > 1:
        tiles = [_sorted(x.tocsr()) if blocks.is_sparse(x) else x for x in tiles]
    pattern = tiles[support[0]]
    if not all(_same_places(pattern, tiles[k]) for k in support):
        pattern = reduce(lambda a, b: a + b, (_like(tiles[k], np.True_) for k in support))
    values = function([_at(pattern, tile) for tile in tiles])
    return blocks.csr((values, pattern.indices.copy(), pattern.indptr.copy()), shape=shape)


def _sorted(tile: Block) -> Block:
    return tile if tile.has_sorted_indices else tile.sorted_indices()


def _same_places(a: Block, b: Block) -> bool:
    return a is b or (np.array_equal(a.indptr, b.indptr) and np.array_equal(a.indices, b.indices))


def _like(pattern: Block, values: Dense | np.generic) -> Block:
    data = np.full(pattern.nnz, values)
    return blocks.csr((data, pattern.indices, pattern.indptr), shape=pattern.shape)


def _at(pattern: Block, tile: Block) -> Dense:
    """The entries of a tile, which may be broadcast, at the places of the pattern."""
    if blocks.is_sparse(tile) and tile.shape == pattern.shape:
        tile = tile.tocsr()
        if _same_places(pattern, tile):
            values: Dense = tile.data.view()
            values.flags.writeable = False
            return values
        # One merge finds the places that the two share.
        marks = (_like(pattern, np.int8(1)) + _like(tile, np.int8(2))).data
        values = np.zeros(pattern.nnz, tile.dtype)
        values[marks[marks != 2] == 3] = tile.data[marks[marks != 1] == 3]
        return values
    array, counts = blocks.dense(tile), np.diff(pattern.indptr)
    if array.shape[1] == 1:
        return np.repeat(np.broadcast_to(array[:, 0], len(counts)), counts)
    if len(array) == 1:
        return np.asarray(array[0].take(pattern.indices))
    return np.asarray(array[np.repeat(np.arange(len(counts)), counts), pattern.indices])
