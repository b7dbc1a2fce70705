"""From a list of entries in any order to sparse tiles, on the nodes.

The list is a matrix of int64: a row, a column and the bits of a value. Each tile of it is dealt
into a bucket for each sparse tile, and then each tile's buckets are merged. A bucket is its tile
flattened into one row, so that it takes memory for its entries alone.

Buckets would grow as the square of the list. So for a large grid it is dealt into rows of tiles
first, and those buckets, several at a time, into tiles.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from madlinq.errors import InputError
from madlinq.ops import blocks
from madlinq.ops.blocks import Dense, Sparse
from madlinq.ops.dtypes import widened
from madlinq.ops.operation import FLOPS_PER_ENTRY, tile_op
from madlinq.ops.sparse.storage import index_type
from madlinq.ops.tile import Tile, Tiles, recomputed
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tile_type import TileType

_MOST_BUCKETS = 32  # Beyond so many for one piece, a second round costs less than they do.


class Box(NamedTuple):
    """The tiles that some entries may lie in."""

    rows: range
    cols: range


def width(dtype: np.dtype[Any] | None) -> int:
    """Of a list with such values. A pattern has none."""
    return 2 if dtype is None else 2 + -(-dtype.itemsize // 8)


def listed(i: Dense, j: Dense, values: Dense | None) -> Dense:
    entries = np.zeros((len(i), width(None if values is None else values.dtype)), np.int64)
    entries[:, 0], entries[:, 1] = i, j
    if values is not None:
        entries[:, 2:].view(values.dtype)[:, 0] = values
    return entries


def check_sums(exact: Dense, rough: Dense) -> int | None:
    """The first sum of integers that has wrapped, by the same sums in floating point."""
    # It is half the range of its type or more from the truth, which rounding cannot hide.
    wrapped = np.flatnonzero(abs(rough - exact) > 2.0 ** (8 * exact.itemsize - 1))
    return int(wrapped[0]) if len(wrapped) else None


def _summed(keys: Dense, values: Dense | None, name: str) -> tuple[Dense, Dense]:
    """Each key once, in order, with the sum of its values."""
    if values is None:
        keys = np.sort(keys)
    elif int(keys.max(initial=0)).bit_length() + (bits := len(keys).bit_length()) < 64:
        tagged = np.sort(keys << bits | np.arange(len(keys)))  # Much faster than argsort.
        keys, values = tagged >> bits, values.take(tagged & (1 << bits) - 1)
    else:
        order = np.argsort(keys, kind="stable")
        keys, values = keys[order], values[order]
    fresh = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    if not fresh.all():
        keys = keys[fresh]
        if values is not None:
            starts = np.flatnonzero(fresh)
            sums = np.add.reduceat(values, starts, dtype=widened(values.dtype))
            if values.dtype.kind in "iu":
                rough = np.add.reduceat(values, starts, dtype=float)
                if check_sums(sums, rough) is not None:
                    raise InputError(f"cannot read {name}: repeated entries overflow {sums.dtype}")
            values = sums.astype(values.dtype, copy=False)
    return keys, np.ones(len(keys), bool) if values is None else values


def _buckets(*_: TileType, rows: Dense, cols: Dense, dtype: Any, name: str) -> tuple[TileType, ...]:
    areas = np.outer(np.diff(rows), np.diff(cols)).ravel().tolist()
    return tuple(TileType((1,), (area,), bool if dtype is None else dtype, True) for area in areas)


@tile_op(pure=True, out=_buckets, flops=lambda entries, **_: 20 * FLOPS_PER_ENTRY * entries.size)
def deal(entries: Dense, *, rows: Dense, cols: Dense, dtype: Any, name: str) -> list[Sparse]:
    """A bucket for each tile between these edges."""
    values = None if dtype is None else entries[:, 2:].view(dtype)[:, 0]
    return _dealt(entries[:, 0], entries[:, 1], values, rows, cols, name)


@tile_op(pure=True, out=_buckets, sparse=True)
def redeal(*buckets: Sparse, rows: Dense, cols: Dense, dtype: Any, name: str) -> list[Sparse]:
    """From buckets for one whole row of tiles, a bucket for each of them."""
    keys, values = _emptied(buckets, dtype is None)
    i = keys // cols[-1]
    return _dealt(i + rows[0], keys - i * cols[-1], values, rows, cols, name)


def _emptied(buckets: Sequence[Sparse], pattern: bool) -> tuple[Dense, Dense | None]:
    keys = np.concatenate([bucket.indices for bucket in buckets], dtype=np.int64)
    return keys, None if pattern else np.concatenate([bucket.data for bucket in buckets])


def _dealt(
    i: Dense, j: Dense, values: Dense | None, rows: Dense, cols: Dense, name: str
) -> list[Sparse]:
    down, across = (np.searchsorted(e[1:-1], x, "right") for e, x in ((rows, i), (cols, j)))
    heights, widths = np.diff(rows), np.diff(cols)
    keys = (i - rows[down]) * widths[across] + (j - cols[across])
    count = len(heights) * len(widths)
    tiles = (down * len(widths) + across).astype(np.min_scalar_type(count))
    order = np.argsort(tiles, kind="stable")  # A radix sort, for a type this narrow.
    buckets = []
    shares = np.split(order, np.cumsum(np.bincount(tiles, minlength=count))[:-1])
    for area, share in zip(np.outer(heights, widths).ravel().tolist(), shares, strict=True):
        found, sums = _summed(keys[share], None if values is None else values[share], name)
        buckets.append(blocks.csr((sums, found, np.array([0, len(found)])), shape=(1, area)))
    return buckets


@tile_op(pure=True, out=lambda *_, form, pattern, name: form, sparse=True)
def merge(*buckets: Sparse, form: TileType, pattern: bool, name: str) -> Sparse:
    height, length = form.shape
    keys, sums = _summed(*_emptied(buckets, pattern), name)
    if not sums.all():
        keys, sums = keys[sums != 0], sums[sums != 0]
    index = index_type(len(keys), height, length)
    starts = np.searchsorted(keys, np.arange(height + 1) * length).astype(index)
    parts = sums.astype(form.dtype, copy=False), (keys % length).astype(index), starts
    return blocks.csr(parts, shape=form.shape)


def _edges(starts: Dense, tiles: range) -> Dense:
    return starts[tiles.start : tiles.stop + 1]


@recomputed("light")
def _shuffle(
    entries: Tiles, layout: Layout, boxes: Sequence[Box], pattern: bool, name: str
) -> Tiles:
    rows, cols = np.array(layout.rows.starts), np.array(layout.cols.starts)
    buckets: dict[tuple[int, int], list[Tile]] = defaultdict(list)
    strips: dict[int, list[Tile]] = defaultdict(list)
    common: dict[str, Any] = {"dtype": None if pattern else layout.dtype, "name": name}

    def fill(op: Any, parts: Sequence[Tile], box: Box) -> None:
        dealt = op(*parts, rows=_edges(rows, box.rows), cols=_edges(cols, box.cols), **common)
        for index, bucket in zip(product(*box), dealt, strict=True):
            buckets[index].append(bucket)

    every = range(layout.cols.count)
    fits = int(np.diff(rows).max()) * layout.cols.length < 1 << 62
    for k, box in enumerate(boxes):
        wide = box.cols == every and min(map(len, box)) > 2
        if fits and wide and len(box.rows) * len(every) > _MOST_BUCKETS:
            dealt = deal(entries[k], rows=_edges(rows, box.rows), cols=cols[[0, -1]], **common)
            for i, bucket in zip(box.rows, dealt, strict=True):
                strips[i].append(bucket)
        else:
            fill(deal, [entries[k]], box)
    for i, parts in strips.items():
        # In a sorted file neighbouring pieces fill one row of tiles, so they are taken apart.
        groups = -(-len(parts) // layout.rows.count)
        for k in range(groups):
            fill(redeal, parts[k::groups], Box(range(i, i + 1), every))
    A = Tiles.of(layout)
    for index, parts in buckets.items():
        height, length = A[index].shape
        form = TileType((height,), (length,), layout.dtype, True)
        A[index] = merge(*parts, form=form, pattern=pattern, name=name)
    return A


def covering(axis: Axis, low: int, high: int) -> range:
    """The tiles that hold the indices from ``low`` to ``high``."""
    start, stop = np.searchsorted(axis.starts, [low, high], "right").tolist()
    return range(start - 1, stop)


def shuffled(entries: Expr, layout: Layout, boxes: Sequence[Box], pattern: bool, name: str) -> Expr:
    """The sparse matrix of a list with a box for each tile. In a pattern, repeats count once."""
    empty = np.ones(layout.grid, bool)
    for rows, cols in boxes:
        empty[rows.start : rows.stop, cols.start : cols.stop] = False
    layout = layout.with_empty(empty)
    params = {"layout": layout, "boxes": list(boxes), "pattern": pattern, "name": name}
    return Expr(Stage.call(_shuffle, [entries], params, [layout]))
