"""Vectors of integers with an entry for each vertex, which may point at other vertices."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np

from madlinq.graph.operands import graph_program
from madlinq.matrix import Matrix, from_function
from madlinq.ops import Dense, Origin, Tiles, blocks, tile_op

INDEX = np.dtype(np.int64)


def vertices(G: Matrix) -> Matrix:
    """0, 1, 2, …, for the rows of ``G``."""
    return from_function(np.asarray, len(G), INDEX)


@graph_program
def gather(values: Tiles, index: Tiles) -> Tiles:
    """``values[index]``. An index that is out of range stays as it is."""
    out = index.copy()
    for i, j in product(range(index.grid[0]), range(values.grid[0])):
        out[i] = _take(values[j], index[i], out[i])
    return out


@tile_op(pure=True, out=lambda _, index, out: out.fresh(), overwrites=(2,))
def _take(values: Dense, index: Dense, out: Dense, origin: Origin) -> Dense:
    out = blocks.own(out)
    here, at = _inside(index, origin[0], len(values))
    out[here, 0] = values[at, 0]
    return out


def scatter(out: Tiles, index: Tiles, values: Tiles) -> Tiles:
    """``np.minimum.at(out, index, values)``, for the indices that are in range."""
    out = out.copy()
    for i, j in product(range(index.grid[0]), range(out.grid[0])):
        out[j] = _lower(out[j], index[i], values[i])
    return out


@tile_op(pure=True, overwrites=(0,))
def _lower(out: Dense, index: Dense, values: Dense, origin: Origin) -> Dense:
    out = blocks.own(out)
    here, at = _inside(index, origin[0], len(out))
    np.minimum.at(out[:, 0], at, values[here, 0])
    return out


def _inside(index: Dense, start: int, length: int) -> tuple[Dense, Dense]:
    here = np.flatnonzero((index >= start) & (index < start + length))
    return here, index[here, 0] - start


def numbered(first: Matrix) -> Any:
    """Number groups from 0 in the order of their first vertices, at which ``first`` points."""
    return gather(np.cumsum(first == vertices(first), dtype=INDEX) - 1, first)
