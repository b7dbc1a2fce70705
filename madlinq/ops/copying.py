"""Moving entries: copies, slices, changes of tiling, and the joins of staged vertices."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, chain, pairwise, product
from math import prod
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from madlinq.backend import allocator
from madlinq.ops import blocks
from madlinq.ops.blocks import Block
from madlinq.ops.checking.claims import StepCheck
from madlinq.ops.operation import stored_op
from madlinq.ops.sparse import storage
from madlinq.ops.windows import strips
from madlinq.plan.block_graph import block_layout
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.tile_type import TileType

if TYPE_CHECKING:
    from madlinq.ops.tile import Tile, Tiles

K = TypeVar("K")
Ranges = tuple[range, ...]
Shares = list[list[tuple[K, range]]]
"""For each tile along an axis, the sources that it draws on, with the indices in each."""

_MOST_READ = 9
"""A step may read so many times its result, or its largest source. Misaligned tiles read 3 × 3."""


def _test_copy(results: Sequence[Block], x: Block, *_: Block, **__: Any) -> bool | None:
    """Comparing a copy with its original is cheaper than making a second one."""
    (made,) = results
    return blocks.equal(made, x.astype(made.dtype, copy=False))


COPY = StepCheck(_test_copy)


@stored_op(
    out=lambda x, dtype, sparse: x.fresh(dtype=dtype, sparse=sparse),
    blockwise="elements",
    overwrites=(0,),
    check=COPY,
)
def copy(x: Block, dtype: np.dtype[Any], sparse: bool) -> Block:
    if blocks.is_zero(x) and not sparse:
        return np.zeros(x.shape, dtype)  # Its pages are never touched unless they are read.
    # `execute` casts the result, and copies it unless the input was given up.
    return x if sparse else blocks.dense(x)


def _extract_blocks(*grids: Tiles, rows: Ranges, cols: Ranges, form: TileType) -> Tiles:
    width = len(cols)
    down = [
        ((i, block), part)
        for i, wanted in enumerate(rows)
        for block, part in pieces(grids[i * width].rows, wanted)
    ]
    across = [
        ((j, block), part)
        for j, wanted in enumerate(cols)
        for block, part in pieces(grids[j].cols, wanted)
    ]
    out = grids[0].blank(block_layout(form))
    return gather(lambda r, c: grids[r[0] * width + c[0]][r[1], c[1]], down, across, out)


@stored_op(out=lambda *_, rows, cols, form: form, blocks=_extract_blocks)
def extract(*tiles: Block, rows: Ranges, cols: Ranges, form: TileType) -> Block:
    """Join a rectangle of tiles, given row by row, taking from each the rows and columns named."""
    parts = [
        [tiles[i * len(cols) + j][as_slice(r), as_slice(c)] for j, c in enumerate(cols)]
        for i, r in enumerate(rows)
    ]
    if form.sparse and any(blocks.is_sparse(part) for row in parts for part in row):
        from scipy.sparse import block_array

        return block_array([list(map(storage.compressed, row)) for row in parts], format="csr")
    out = allocator.empty(form.shape, form.dtype)
    tops, lefts = (list(accumulate(map(len, side), initial=0)) for side in (rows, cols))
    for strip in strips(*(x for x in tiles if isinstance(x, np.ndarray)), into=out):
        for (top, bottom), row in zip(pairwise(tops), parts, strict=True):
            first, end = max(top, strip.start), min(bottom, strip.stop)
            for (left, right), part in (
                zip(pairwise(lefts), row, strict=True) if first < end else ()
            ):
                out[first:end, left:right] = blocks.dense(part[first - top : end - top])
    return out


def selected(A: Tiles, rows: range, cols: range, layout: Layout) -> Tiles:
    """These rows and columns of ``A``, cut as ``layout`` says."""
    down, across = pieces(A.rows, rows), pieces(A.cols, cols)
    return gather(lambda i, j: A[i, j], down, across, A.blank(layout))


def recut(A: Tiles, rows: Axis, cols: Axis) -> Tiles:
    """``A`` with other axes: itself, if it has them."""
    if (A.rows, A.cols) == (rows, cols):
        return A
    layout = replace(A.layout(), rows=rows, cols=cols, empty="none")
    return selected(A, range(rows.length), range(cols.length), layout)


def pieces(axis: Axis, wanted: range) -> Iterator[tuple[int, range]]:
    """Each tile that ``wanted`` touches, in its order, with the indices inside that tile."""
    while wanted:
        tile = bisect_right(axis.starts, wanted[0]) - 1
        start, end = axis.starts[tile : tile + 2]
        count = len(range(wanted[0], end if wanted.step > 0 else start - 1, wanted.step))
        part, wanted = wanted[:count], wanted[count:]
        yield tile, range(part.start - start, part.stop - start, part.step)


def deal(parts: Iterable[tuple[K, range]], axis: Axis) -> Shares[K]:
    """Share pieces out among the tiles of ``axis``, splitting those that straddle two."""
    shares: Shares[K] = [[] for _ in range(axis.count)]
    done = 0
    for key, part in parts:
        for tile, room in pieces(axis, range(done, done + len(part))):
            shares[tile].append((key, part[: len(room)]))
            part = part[len(room) :]
            done += len(room)
    return shares


def gather(
    source: Callable[[K, K], Tile],
    down: Iterable[tuple[K, range]],
    across: Iterable[tuple[K, range]],
    out: Tiles,
) -> Tiles:
    lines, columns = deal(down, out.rows), deal(across, out.cols)
    piece = _pieces_of(source, lines, columns)
    for (i, row), (j, column) in product(enumerate(lines), enumerate(columns)):
        found = [piece(r, c) for r in row for c in column]
        tiles = [tile for tile, _, _ in found]
        if all(tile.is_zero for tile in tiles):
            continue
        rows = tuple(part for _, part, _ in found[:: len(column)])
        cols = tuple(part for _, _, part in found[: len(column)])
        form = out[i, j].form.fresh()
        forwards = rows[0].step > 0 and cols[0].step > 0
        if len(tiles) == 1 and forwards and tiles[0].form.fresh() is form:
            out[i, j] = tiles[0]
        else:
            out[i, j] = extract(*tiles, rows=rows, cols=cols, form=form)
    return out


def _pieces_of(
    source: Callable[[K, K], Tile], lines: Shares[K], columns: Shares[K]
) -> Callable[[tuple[K, range], tuple[K, range]], tuple[Tile, range, range]]:
    """What to read for some rows and columns of a source, and where they are in it.

    Where a result takes a little from many sources, each source is first split into what its
    readers want. So it is read once, and no step holds more than a few blocks.
    """
    if not (lines and columns) or max(map(len, lines)) * max(map(len, columns)) <= _MOST_READ:
        return lambda r, c: (source(r[0], c[0]), r[1], c[1])
    heights = [[source(r, columns[0][0][0]).shape[0] for r, _ in row] for row in lines]
    widths = [[source(lines[0][0][0], c).shape[1] for c, _ in column] for column in columns]
    read, largest = (max(map(f, heights)) * max(map(f, widths)) for f in (sum, max))
    made = prod(max(sum(len(part) for _, part in x) for x in xs) for xs in (lines, columns))
    if read <= _MOST_READ * max(largest, made):
        return lambda r, c: (source(r[0], c[0]), r[1], c[1])
    wanted: tuple[dict[K, list[range]], ...] = {}, {}
    for parts, shares in zip(wanted, (lines, columns), strict=True):
        for key, part in chain(*shares):
            parts.setdefault(key, []).append(part)

    @cache
    def parts_of(r: K, c: K) -> dict[tuple[range, range], Tile]:
        tile, rows, cols = source(r, c), tuple(wanted[0][r]), tuple(wanted[1][c])
        if tile.is_zero:
            parts = [tile.zeroed(form) for form in _split_forms(tile.form, rows, cols)]
        else:
            parts = split(tile, rows=rows, cols=cols)
        return dict(zip(product(rows, cols), parts, strict=True))

    return lambda r, c: (parts_of(r[0], c[0])[r[1], c[1]], range(len(r[1])), range(len(c[1])))


def _split_forms(x: TileType, rows: Ranges, cols: Ranges) -> tuple[TileType, ...]:
    """A piece keeps the edges of the blocks that it comes from."""
    layout = block_layout(x)
    down, across = (
        [tuple(len(part) for _, part in pieces(axis, wanted)) for wanted in parts]
        for axis, parts in ((layout.rows, rows), (layout.cols, cols))
    )
    return tuple(x.fresh(rows=r, cols=c) for r, c in product(down, across))


def _split_blocks(A: Tiles, rows: Ranges, cols: Ranges) -> list[Tiles]:
    form = TileType(sum(A.rows.cuts, ()), sum(A.cols.cuts, ()), A.dtype, A.sparse)
    parts = zip(product(rows, cols), _split_forms(form, rows, cols), strict=True)
    return [selected(A, r, c, block_layout(piece)) for (r, c), piece in parts]


@stored_op(out=_split_forms, blocks=_split_blocks)
def split(x: Block, rows: Ranges, cols: Ranges) -> list[Block]:
    return [x[as_slice(r), as_slice(c)] for r, c in product(rows, cols)]


def as_slice(indices: range) -> slice:
    return slice(indices.start, indices.stop if indices.stop >= 0 else None, indices.step)
