"""Choosing the pivots of a panel, which is a column of tiles of one block each.

A panel that fits in one step gets LAPACK's partial pivoting. A taller one holds a tournament
(Grigori, Demmel and Xiang, "CALU: a communication optimal LU factorization algorithm", 2011): each
group of tiles nominates rows, and the pivots are chosen among those. Unlike there, ``L`` is then
multiplied back down the tree, not divided out by ``U``, which may be singular.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate as running_sums
from typing import Any

import numpy as np

from madlinq.backend import allocator, blas, fortran
from madlinq.backend.fortran import integer, routine
from madlinq.ops.blocks import Dense, clear_above, copy_across
from madlinq.ops.checking import probes
from madlinq.ops.checking.claims import StepCheck
from madlinq.ops.dense.products import multiply_adds
from madlinq.ops.lu.laswp import ROW
from madlinq.ops.operation import Operation, tile_op
from madlinq.ops.tile import Tile
from madlinq.plan.tile_type import TileType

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


def getrf(a: Dense) -> Dense:
    """Overwrite a column-major matrix with ``L`` and ``U``. Gives LAPACK's swaps, from 1."""
    (m, n), (at, leading, _) = a.shape, fortran.writable(a)
    swaps = np.empty(min(m, n), np.intc)
    routine("getrf", a.dtype, "iixiii")(
        integer(m), integer(n), at, leading, swaps.ctypes.data, ctypes.byref(ctypes.c_int())
    )
    return swaps


def mend(a: Dense, swaps: Dense, parts: Sequence[Dense]) -> None:
    """Factor ``parts`` again, into the results of ``getrf``, if it met a subnormal pivot.

    OpenBLAS reports the swap for such a pivot but does not make it, which spoils earlier columns of
    ``L``. One group of a tournament can meet such a pivot however well conditioned the matrix is.
    """
    sizes, swapped = abs(a.diagonal()), swaps != np.arange(1, len(swaps) + 1)
    if ((sizes < 2 * np.finfo(a.dtype).tiny) & ((sizes != 0) | swapped)).any():
        np.concatenate(parts, out=a)
        _eliminate(a, swaps, 0, a.shape[1])


def _eliminate(a: Dense, swaps: Dense, first: int, end: int) -> None:
    """Partial pivoting in a range of columns, by halves. Rows are exchanged whole."""
    if end - first > 1:
        middle = min((first + end) // 2, len(a))
        _eliminate(a, swaps, first, middle)
        left, right = a[first:, first:middle], a[first:, middle:end]
        done = middle - first
        blas.trsm(left[:done], right[:done], left=True, lower=True, unit_diagonal=True)
        if middle < len(a):
            right[done:] -= left[done:] @ right[:done]
            _eliminate(a, swaps, middle, end)
        return
    column, limits = a[first:, first], np.finfo(a.dtype)
    row = first + int(np.argmax(abs(column.real) + abs(column.imag)))
    a[[first, row]], swaps[first] = a[[row, first]], row + 1
    if column[0]:
        # Complex division takes the divisor's reciprocal, which must not overflow.
        scaled = column / limits.eps if abs(column[0]) < limits.tiny else column
        column[1:] = scaled[1:] / scaled[0]


def _spans(parts: Sequence[Dense]) -> Iterator[slice]:
    for part, first in zip(parts, running_sums(map(len, parts), initial=0), strict=False):
        yield slice(first, first + len(part))


def _pivots(swaps: Dense) -> Dense:
    row_at: dict[int, int] = {}
    for place, other in enumerate((swaps - 1).tolist()):
        row_at[place], row_at[other] = row_at.get(other, other), row_at.get(place, place)
    return np.array([row_at[place] for place in range(len(swaps))], ROW)


def _rows_of(parts: Sequence[Dense], rows: Dense) -> Dense:
    taken = np.zeros((len(rows), parts[0].shape[1]), parts[0].dtype)
    for part, span in zip(parts, _spans(parts), strict=True):
        here = (rows >= span.start) & (rows < span.stop)
        taken[here] = part[rows[here] - span.start]
    return taken


def _hand_back(a: Dense, swaps: Dense, parts: Sequence[Dense]) -> list[Dense]:
    """Undo the swaps in ``a``, and cut it like ``parts``, in their memory if that was given up."""
    at, leading, _ = fortran.writable(a)
    routine("laswp", a.dtype, "ixiiiii")(
        integer(a.shape[1]), at, leading,
        integer(1), integer(len(swaps)), swaps.ctypes.data, integer(-1),
    )  # fmt: skip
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


def _flops(*tiles: TileType) -> float:
    short, long = sorted((sum(tile.shape[0] for tile in tiles), tiles[0].shape[1]))
    return multiply_adds(short**2 * (long - short / 3) / 2, *tiles)


def _test(results: Sequence[Dense], *parts: Dense, seed: Sequence[int], top: str) -> bool | None:
    """The factors multiply back, and the left one is a unit triangle in the rows that are named."""
    right, rows, *left = results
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
    mend(a, swaps := getrf(a), parts)
    top = a[: len(swaps)]
    U = allocator.empty(top.shape, a.dtype)
    copy_across(U, top)
    clear_above(U.T)
    clear_above(top)
    np.fill_diagonal(top, 1)
    return U, _pivots(swaps), *_hand_back(a, swaps, parts)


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
    mend(a, swaps := getrf(a), parts)
    rank, rows = len(swaps), _pivots(swaps)
    nominees = _rows_of(parts, rows)
    top, rest = a[:rank, :rank], a[rank:, :rank]
    if rest.size:
        blas.trsm(top, rest, left=False, lower=True, unit_diagonal=True)
    top[...] = 0
    np.fill_diagonal(top, 1)
    return nominees, rows, *_hand_back(a[:, :rank], swaps, parts)


@tile_op(
    pure=True,
)
def _look_up(winners: Dense, *rows: Dense, starts: tuple[int, ...]) -> Dense:
    """Where in the panel the winners among the nominees came from."""
    return np.concatenate([x + start for x, start in zip(rows, starts, strict=True)])[winners[:, 0]]
