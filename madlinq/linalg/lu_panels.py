"""Choosing the pivots of a panel, which is a column of tiles of one block each.

A panel that fits in one step gets LAPACK's partial pivoting. A taller one holds a tournament
(Grigori, Demmel and Xiang, "CALU: a communication optimal LU factorization algorithm", 2011): each
group of tiles nominates rows, and the pivots are chosen among those. Unlike there, ``L`` is then
multiplied back down the tree, not solved for with ``U``, which may be singular.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate as running_sums
from typing import Any

import numpy as np

from madlinq.backend import allocator, blas
from madlinq.backend.getrf import getrf, laswp
from madlinq.linalg.lu_pivots import ROW, pivot_rows
from madlinq.ops import Dense, Operation, StepCheck, Tile, TileType, multiply_adds, probes, tile_op
from madlinq.ops.blocks import clear_above, copy_across

_MOST_TILES = 16
"""In one step. More would leave one core to do what a cluster waits for."""


def factor_panel(tiles: Sequence[Tile], step_bytes: float) -> tuple[Tile, Tile, list[Tile]]:
    """``U``, the pivots' rows, and ``L`` with its rows not yet exchanged: ``tiles = L U``."""
    groups = list(_groups(tiles, step_bytes))
    if len(groups) == 1:
        U, pivots, *L = _getrf(*tiles)
        return U, pivots, L
    # groupᵍ = Mᵍ nomineesᵍ, and nomineesᵍ = Lᵍ U
    rounds = [_nominate(*group) for group in groups]
    nominees, rows, M = ([results[part] for results in rounds] for part in (0, 1, slice(2, None)))
    U, winners, L = factor_panel(nominees, step_bytes)
    heights = [sum(tile.shape[0] for tile in group) for group in groups[:-1]]
    pivots = _look_up(winners, *rows, starts=tuple(running_sums(heights, initial=0)))
    return U, pivots, [m @ L[g] for g in range(len(groups)) for m in M[g]]


def _groups(tiles: Sequence[Tile], step_bytes: float) -> Iterator[Sequence[Tile]]:
    """As few runs of tiles as fit a step each. Two are always let in, or no round would end."""
    most = max(2, int(min(_MOST_TILES, step_bytes / max(tile.form.nbytes for tile in tiles))))
    for first in range(0, len(tiles), most):
        yield tiles[first : first + most]


def column_major(parts: Sequence[Dense], dtype: np.dtype[Any]) -> Dense:
    """The blocks, one above the other, in new memory that suits LAPACK."""
    whole = allocator.empty((parts[0].shape[1], sum(map(len, parts))), dtype).T
    for part, rows in zip(parts, _spans(parts), strict=True):
        copy_across(whole[rows], part)
    return whole


def _spans(parts: Sequence[Dense]) -> Iterator[slice]:
    for part, first in zip(parts, running_sums(map(len, parts), initial=0), strict=False):
        yield slice(first, first + len(part))


def _rows_of(parts: Sequence[Dense], rows: Dense) -> Dense:
    taken = np.zeros((len(rows), parts[0].shape[1]), parts[0].dtype)
    for part, span in zip(parts, _spans(parts), strict=True):
        here = (rows >= span.start) & (rows < span.stop)
        taken[here] = part[rows[here] - span.start]
    return taken


def _hand_back(a: Dense, swaps: Dense, parts: Sequence[Dense]) -> list[Dense]:
    """Undo the swaps in ``a``, and cut it like ``parts``, in their memory if that was given up."""
    laswp(a, swaps, undo=True)
    made = []
    for part, rows in zip(parts, _spans(parts), strict=True):
        reusable = part.flags.writeable and part.shape == a[rows].shape
        made.append(part if reusable else allocator.empty(a[rows].shape, a.dtype))
        copy_across(made[-1], a[rows])
    return made


def _infer(*tiles: TileType) -> tuple[TileType, ...]:
    rank = (min(sum(tile.shape[0] for tile in tiles), tiles[0].shape[1]),)
    left = (tile.fresh(cols=rank, sparse=False) for tile in tiles)
    return tiles[0].fresh(rows=rank, sparse=False), TileType(rank, (1,), ROW), *left


def lu_flops(shape: tuple[int, int], *like: Any) -> float:
    short, long = sorted(shape)
    return multiply_adds(short**2 * (long - short / 3) / 2, *like)


def _flops(*tiles: TileType) -> float:
    return lu_flops((sum(tile.shape[0] for tile in tiles), tiles[0].shape[1]), *tiles)


def _test(results: Sequence[Dense], *parts: Dense, seed: Sequence[int], top: str) -> bool | None:
    """The factors multiply back, and the left one is a unit triangle in the rows that are named."""
    right, rows, *left = results
    if not np.isfinite(right).all():
        return None  # Growth can overflow, so only a second run can tell.
    x = probes.vector(right.shape[1], right.dtype, seed)
    verdicts = [
        probes.holds([(factor, "all"), (right, "all")], (part, "all"), x, "factors")
        for factor, part in zip(left, parts, strict=True)
    ]
    if None in verdicts:
        return None
    chosen = _rows_of(left, rows[:, 0])
    if top == "lower":
        shaped = not np.tril(right, -1).any()
        chosen = np.triu(chosen)
    else:
        shaped = np.array_equal(right, _rows_of(parts, rows[:, 0]))
    return all(verdicts) and shaped and np.array_equal(chosen, np.eye(len(rows)))


def _with_other_pivots(*parts: Dense, nominating: bool) -> tuple[Dense, ...]:
    """Every other row counts double, which changes the choice of pivots and no digit."""
    weights = [(1 + np.arange(s.start, s.stop)[:, None] % 2).astype("f4") for s in _spans(parts)]
    op: Operation = _nominate if nominating else _getrf
    right, rows, *left = op.kernel(*map(np.multiply, parts, weights))
    chosen = np.concatenate(weights)[rows]
    return right / chosen, rows, *(x / w * chosen.T for x, w in zip(left, weights, strict=True))


@tile_op(
    pure=True,
    out=_infer,
    flops=_flops,
    overwrites=tuple(range(_MOST_TILES)),
    repeat="may differ",
    variant=partial(_with_other_pivots, nominating=False),
    check=StepCheck(partial(_test, top="lower")),
)
def _getrf(*parts: Dense) -> tuple[Dense, ...]:
    a = column_major(parts, parts[0].dtype)
    swaps = getrf(a, parts)
    top = a[: len(swaps)]
    U = allocator.empty(top.shape, a.dtype)
    copy_across(U, top)
    clear_above(U.T)
    clear_above(top)
    np.fill_diagonal(top, 1)
    return U, pivot_rows(swaps), *_hand_back(a, swaps, parts)


@tile_op(
    pure=True,
    out=_infer,
    flops=lambda *tiles: 2 * _flops(*tiles),
    overwrites=tuple(range(_MOST_TILES)),
    repeat="may differ",
    variant=partial(_with_other_pivots, nominating=True),
    check=StepCheck(partial(_test, top="identity")),
)
def _nominate(*parts: Dense) -> tuple[Dense, ...]:
    """The rows that partial pivoting picks, their numbers, and every row as a sum of them."""
    a = column_major(parts, parts[0].dtype)
    swaps = getrf(a, parts)
    rank, rows = len(swaps), pivot_rows(swaps)
    nominees = _rows_of(parts, rows)
    top, rest = a[:rank, :rank], a[rank:, :rank]
    if rest.size:
        blas.trsm(top, rest, left=False, lower=True, unit_diagonal=True)
    top[...] = 0
    np.fill_diagonal(top, 1)
    return nominees, rows, *_hand_back(a[:, :rank], swaps, parts)


@tile_op(pure=True)
def _look_up(winners: Dense, *rows: Dense, starts: tuple[int, ...]) -> Dense:
    """Where in the panel the winners among the nominees came from."""
    return np.concatenate([x + start for x, start in zip(rows, starts, strict=True)])[winners[:, 0]]
