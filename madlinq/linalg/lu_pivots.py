"""Applying pivots, where values decide which rows move but the graph must not depend on them.

Pivots are LAPACK's: row ``i`` is swapped, in its turn, with row ``pivots[i]``. That holds in any
tiling. For one tile of them, the *top* tile of the matrix meets each tile below it, and the two
exchange in place just the rows that move. So at most two tiles' worth of each column moves.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from madlinq.ops import Axis, Block, Dense, Layout, Origin, StepCheck, Tile, Tiles, blocks, tile_op

ROW = np.dtype(np.int64)
ONE = Axis.whole(1)

_ROWS_AT_ONCE, _COLUMNS_AT_ONCE = 16, 128  # So that the temporaries stay in cache.


def exchange_rows(A: Tiles, k: int, pivots: Tile) -> None:
    """Make the swaps of the ``k``-th tile of pivots."""
    moves = _moves(pivots, first=A.rows.starts[k])
    for j in range(A.grid[1]):
        for i in range(k + 1, A.grid[0]):
            A[i, j], A[k, j] = _exchange(A[i, j], A[k, j], moves)
        A[k, j] = _arrange(A[k, j], moves)


def permuted(B: Tiles, pivots: Tiles) -> Tiles:
    """``Pᵀ B``"""
    for k in range(pivots.grid[0]):
        exchange_rows(B, k, pivots[k])
    return B


def restored(B: Tiles, pivots: Tiles) -> Tiles:
    """``P B``"""
    for k in reversed(range(pivots.grid[0])):
        moves = _moves(pivots[k], first=B.rows.starts[k])
        for j in range(B.grid[1]):
            B[k, j] = _arrange(B[k, j], moves, undo=True)
            for i in range(k + 1, B.grid[0]):
                B[i, j], B[k, j] = _exchange(B[i, j], B[k, j], moves)
    return B


def permutation(pivots: Tiles, layout: Layout) -> Tiles:
    """``P``, as a sparse matrix."""
    rows = Tiles.of(Layout(layout.rows, ONE, ROW))
    for i in range(rows.grid[0]):
        rows[i] = _number(rows[i])
    rows, P = permuted(rows, pivots), Tiles.of(layout)
    for i, j in P.indices():
        P[i, j] = _ones_at(P[i, j], rows[j])
    return P


def _swapped(pivots: Dense) -> dict[int, int]:
    """The row that ends in each place that the swaps touch."""
    row_at: dict[int, int] = {}
    for place, other in enumerate(pivots.tolist()):
        row_at[place], row_at[other] = row_at.get(other, other), row_at.get(place, place)
    return row_at


def pivot_rows(pivots: Dense) -> Dense:
    """The rows that the swaps bring to the top, in their order."""
    row_at = _swapped(pivots)
    return np.array([row_at[place] for place in range(len(pivots))], ROW)


@tile_op(pure=True, name="pivots")
def pivots_for(rows: Dense, first: int) -> Dense:
    """The inverse of ``pivot_rows``, for rows that are counted from ``first``."""
    place_of: dict[int, int] = {}
    row_at: dict[int, int] = {}
    pivots = []
    for place, row in enumerate(rows[:, 0].tolist()):
        found, evicted = place_of.get(row, row), row_at.get(place, place)
        row_at[found], place_of[evicted] = evicted, found
        pivots.append(first + found)
    return np.array(pivots, ROW)


@tile_op(pure=True, name="pivots", out=lambda pivots, first: pivots.fresh(cols=(2,)))
def _moves(pivots: Dense, first: int) -> Dense:
    """Each row that comes to the top, and its slot there: that of the row which takes its place."""
    row_at = _swapped(pivots[:, 0] - first)
    rows = (row_at[place] for place in range(len(pivots)))
    return np.array([(first + row, row if row < len(pivots) else row_at[row]) for row in rows], ROW)


def _test_exchange(
    results: Sequence[Dense], x: Dense, top: Dense, moves: Dense, origin: Origin, **_: Any
) -> bool:
    both, order = np.concatenate([x, top]), np.arange(len(x) + len(top))
    for row, slot in (moves + np.array([-origin[0], len(x)])).tolist():
        if 0 <= row < len(x):
            order[row], order[slot] = slot, row
    return blocks.equal(np.concatenate(results), both[order])


@tile_op(
    pure=True,
    out=lambda x, top, moves: (x.fresh(sparse=False), top.fresh(sparse=False)),
    overwrites=(0, 1),
    check=StepCheck(_test_exchange),
)
def _exchange(x: Dense, top: Dense, moves: Dense, origin: Origin) -> tuple[Dense, Dense]:
    x, top, rows = blocks.own(x), blocks.own(top), moves[:, 0] - origin[0]
    here = (rows >= 0) & (rows < len(x))
    rows, slots = rows[here], moves[here, 1]
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        up, down = rows[first : first + _ROWS_AT_ONCE], slots[first : first + _ROWS_AT_ONCE]
        x[up], top[down] = top[down], x[up]
    return x, top


def _test_arrange(
    results: Sequence[Dense], top: Dense, moves: Dense, undo: bool = False, **_: Any
) -> bool:
    return blocks.equal(results[0][moves[:, 1] if undo else np.argsort(moves[:, 1])], top)


@tile_op(pure=True, overwrites=(0,), check=StepCheck(_test_arrange))
def _arrange(top: Dense, moves: Dense, undo: bool = False) -> Dense:
    """Most pivots have come straight to their places, so only the others are moved."""
    top, (moved,) = blocks.own(top), np.nonzero(moves[:, 1] != np.arange(len(top)))
    to, source = (moved, moves[moved, 1])[:: -1 if undo else 1]
    for first in range(0, top.shape[1], _COLUMNS_AT_ONCE):
        strip = top[:, first : first + _COLUMNS_AT_ONCE]
        strip[to] = strip[source]
    return top


@tile_op(pure=True, name="permutation")
def _number(zero: Dense, origin: Origin) -> Dense:
    return np.arange(origin[0], origin[0] + len(zero), dtype=ROW)


@tile_op(pure=True, name="permutation", sparse=True)
def _ones_at(zero: Block, rows: Dense, origin: Origin) -> Block:
    rows = rows[:, 0] - origin[0]
    (cols,) = np.nonzero((rows >= 0) & (rows < zero.shape[0]))
    return blocks.csr((np.ones(len(cols), zero.dtype), (rows[cols], cols)), shape=zero.shape)
