"""Sending lines from every block to every other, when it is known how many each pair trades.

One hop would make a piece for each pair. So among many blocks, lines go first to groups of
destinations, where pieces are merged into full blocks and dealt again.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from madlinq.ops import picking
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.operation import stored_op
from madlinq.ops.tile import Tile
from madlinq.plan.tile_type import TileType

_MOST_PIECES = 64
"""Beyond so many for each block, more hops cost less than the pieces do."""
_FAN = 24


class Load(NamedTuple):
    """A block's worth of lines, in the order of their destinations."""

    deals: Sequence[Callable[..., Sequence[Tile]]]
    """For each strip of the matrix, ``deal(sizes=)`` gives the lines in pieces of those sizes."""
    to: Dense
    counts: Dense


class Parcel(NamedTuple):
    tiles: Sequence[Tile]
    to: Dense
    counts: Dense


def exchange(loads: Sequence[Load], axis: int, most: int) -> dict[int, list[Parcel]]:
    """What each destination gets, in the order of ``loads``. No step makes over ``most`` lines."""
    for width in _widths(loads):
        groups: defaultdict[int, list[Parcel]] = defaultdict(list)
        for deals, to, counts in loads:
            starts = np.flatnonzero(np.diff(to // width, prepend=-1))
            sizes = tuple(np.add.reduceat(counts, starts).tolist())
            dealt = zip(*(deal(sizes=sizes) for deal in deals), strict=True)
            shares = np.split(to, starts[1:]), np.split(counts, starts[1:])
            for piece in map(Parcel, dealt, *shares):
                groups[int(piece.to[0]) // width].append(piece)
        if width > 1:
            loads = [_merged(x, axis) for group in groups.values() for x in batches(group, most)]
    return dict(sorted(groups.items()))


def _widths(loads: Sequence[Load]) -> list[int]:
    """How many destinations make a group, at each hop."""
    count = max((int(load.to[-1]) + 1 for load in loads), default=1)
    if sum(len(load.to) for load in loads) <= _MOST_PIECES * max(len(loads), count):
        return [1]
    hops = max(1, math.ceil(math.log(count, _FAN)))
    return [math.ceil(count ** (1 / hops)) ** k for k in reversed(range(hops))]


def batches(pieces: Sequence[Parcel], most: int) -> Iterator[list[Parcel]]:
    """Neighbouring pieces that have at most so many lines together."""
    batch: list[Parcel] = []
    total = 0
    for piece in pieces:
        size = int(piece.counts.sum())
        if batch and total + size > most:
            yield batch
            batch, total = [], 0
        batch.append(piece)
        total += size
    yield batch


def _merged(pieces: Sequence[Parcel], axis: int) -> Load:
    to, counts = np.concatenate([x.to for x in pieces]), np.concatenate([x.counts for x in pieces])
    order = np.argsort(to, kind="stable")
    starts, to, counts = (np.cumsum(counts) - counts)[order], to[order], counts[order]
    runs = np.stack([starts, counts]).astype(np.int32)
    strips = zip(*(piece.tiles for piece in pieces), strict=True)
    firsts = np.flatnonzero(np.diff(to, prepend=-1))
    deals = [partial(_regroup, *tiles, runs=runs, axis=axis) for tiles in strips]
    return Load(deals, to[firsts], np.add.reduceat(counts, firsts))


def _in_sizes(x: TileType, *_: TileType, sizes: Sequence[int], axis: int | None, **__: Any) -> Any:
    """The forms of pieces that have so many of the lines, or of the entries, of ``x``."""
    x = x.fresh(cols=(1,), sparse=False) if axis is None else x
    return tuple(x.fresh(cols=(n,)) if axis else x.fresh(rows=(n,)) for n in sizes)


@stored_op(out=_in_sizes)
def _regroup(*parts: Block, runs: Dense, sizes: Sequence[int], axis: int) -> list[Block]:
    starts, counts = runs
    at = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    x = picking.joined(parts, axis)
    return [picking.lines(x, part, axis) for part in picking.split(at, sizes)]


@stored_op(out=_in_sizes)
def deal(
    x: Block, *wanted: Dense, sizes: Sequence[int], axis: int | None, stride: int = 0
) -> list[Block]:
    """The lines or entries that are ``wanted``, in pieces."""
    at = np.concatenate(wanted, axis=None)
    return [picking.picked(x, part, axis, stride) for part in picking.split(at, sizes)]
