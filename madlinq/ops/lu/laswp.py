"""Exchanging rows, where values decide which rows move but the graph must not depend on them.

A *plan* has a row for each pivot of one panel: the row of the matrix that holds the pivot, and a
slot in the *top* tile, the one on the diagonal's row. The top tile meets each tile below it in
turn, and the two swap in place just the rows that the plan names. So a step of the factorisation
moves at most two tiles' worth of each column of tiles, however tall that is.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.checking.claims import StepCheck
from madlinq.ops.operation import tile_op
from madlinq.ops.tile import Tile, Tiles
from madlinq.plan.symbols import Origin
from madlinq.plan.tiling import Axis, Layout

ROW = np.dtype(np.int64)
PAIR = Axis.whole(2)

_ROWS_AT_ONCE, _COLUMNS_AT_ONCE = 16, 128  # So that the temporaries stay in cache.


def exchange_rows(A: Tiles, k: int, plan: Tile) -> None:
    """Bring the plan's rows, in its order, into row ``k`` of tiles."""
    for j in range(A.grid[1]):
        for i in range(k + 1, A.grid[0]):
            A[i, j], A[k, j] = _exchange(A[i, j], A[k, j], plan)
        A[k, j] = _arrange(A[k, j], plan)


def permuted(B: Tiles, plans: Tiles) -> Tiles:
    """``Pᵀ B``"""
    for k in range(plans.grid[0]):
        exchange_rows(B, k, plans[k])
    return B


def permutation(plans: Tiles, layout: Layout) -> Tiles:
    """``P``, as a sparse matrix."""
    rows = Tiles.of(Layout(layout.rows, Axis.whole(1), ROW))
    for i in range(rows.grid[0]):
        rows[i] = _number(rows[i])
    rows, P = permuted(rows, plans), Tiles.of(layout)
    for i, j in P.indices():
        P[i, j] = _ones_at(P[i, j], rows[j])
    return P


def _swap_in_turn(pivots: Dense) -> tuple[list[int], list[bool]]:
    """Follow LAPACK, which swaps each pivot's row with the one that is in its place by then.

    Gives the top row that ends where each pivot was, or the pivot's own if that is at the top; and
    whether each took a swap.
    """
    rows = pivots.tolist()
    place_of: dict[int, int] = {}
    row_at: dict[int, int] = {}
    swapped = []
    for place, row in enumerate(rows):
        found, evicted = place_of.get(row, row), row_at.get(place, place)
        row_at[found], place_of[evicted] = evicted, found
        swapped.append(found != place)
    return [row if row < len(rows) else row_at[row] for row in rows], swapped


@tile_op(pure=True, out=lambda pivots, first: pivots.fresh(cols=(2,)))
def plan_exchanges(pivots: Dense, first: int) -> Dense:
    """The plan for pivots that are counted from row ``first``, where the top tile starts."""
    return np.column_stack([pivots[:, 0] + first, _swap_in_turn(pivots[:, 0])[0]])


@tile_op(pure=True, out=lambda u, plan: u.fresh(cols=(1,)), name="diagonal")
def signed_diagonal(u: Dense, plan: Dense, origin: Origin) -> Dense:
    """The pivots, each negated if it took a swap. Their product is the determinant's share."""
    return np.where(_swap_in_turn(plan[:, 0] - origin[0])[1], -u.diagonal(), u.diagonal())


def _test_exchange(
    results: Sequence[Dense], x: Dense, top: Dense, plan: Dense, origin: Origin, **_: Any
) -> bool:
    both, order = np.concatenate([x, top]), np.arange(len(x) + len(top))
    for row, slot in (plan + np.array([-origin[0], len(x)])).tolist():
        if 0 <= row < len(x):
            order[row], order[slot] = slot, row
    return blocks.equal(np.concatenate(results), both[order])


@tile_op(
    pure=True,
    out=lambda x, top, plan: (x.fresh(sparse=False), top.fresh(sparse=False)),
    overwrites=(0, 1),
    check=StepCheck(_test_exchange),
)
def _exchange(x: Dense, top: Dense, plan: Dense, origin: Origin) -> tuple[Dense, Dense]:
    x, top, rows = blocks.own(x), blocks.own(top), plan[:, 0] - origin[0]
    here = (rows >= 0) & (rows < len(x))
    rows, slots = rows[here], plan[here, 1]
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        up, down = rows[first : first + _ROWS_AT_ONCE], slots[first : first + _ROWS_AT_ONCE]
        x[up], top[down] = top[down], x[up]
    return x, top


def _test_arrange(results: Sequence[Dense], top: Dense, plan: Dense, **_: Any) -> bool:
    return blocks.equal(results[0][np.argsort(plan[:, 1])], top)


@tile_op(pure=True, overwrites=(0,), check=StepCheck(_test_arrange))
def _arrange(top: Dense, plan: Dense) -> Dense:
    """Most pivots have come straight to their places, so only the others are moved."""
    top, (moved,) = blocks.own(top), np.nonzero(plan[:, 1] != np.arange(len(top)))
    for first in range(0, top.shape[1], _COLUMNS_AT_ONCE):
        strip = top[:, first : first + _COLUMNS_AT_ONCE]
        strip[moved] = strip[plan[moved, 1]]
    return top


@tile_op(pure=True, name="permutation")
def _number(zero: Dense, origin: Origin) -> Dense:
    return np.arange(origin[0], origin[0] + len(zero), dtype=ROW)


@tile_op(pure=True, name="permutation", sparse=True)
def _ones_at(zero: Block, rows: Dense, origin: Origin) -> Block:
    rows = rows[:, 0] - origin[0]
    (cols,) = np.nonzero((rows >= 0) & (rows < zero.shape[0]))
    return blocks.csr((np.ones(len(cols), zero.dtype), (rows[cols], cols)), shape=zero.shape)
