"""Dense arrays that lie in files, of which the nodes read any part: .npy, Zarr and HDF5."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np

from madlinq.backend import aio
from madlinq.io import sources, urls
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.packing import Packing
from madlinq.ops.blocks import Dense
from madlinq.ops.operation import tile_op
from madlinq.ops.programs.retiling import retile
from madlinq.ops.programs.sources import GENERATE, generate, sent
from madlinq.plan.layout import Layout
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.symbols import Origin
from madlinq.plan.tiling import UNDIVIDED_EDGE, as_plane
from madlinq.plan.tokenize import Tokenized, fresh_token

_PAGE_BYTES = 4096
_BLOCKS_A_THREAD = 4
_FEWEST_LINES = 256  # Of a band. With fewer, their sums would be nearly as large as they are.
_MOST_OBLONG = 3  # Blocks of whole chunks are kept unless a side is so many times the default.


@dataclass(frozen=True, eq=False)
class Reader(ABC):
    """Gets an array's numbers as they are stored, in any process. A vector is one column."""

    path: str
    stamp: Any
    """What the source was like at the call."""
    grain: tuple[int, int]
    """The least that is worth reading, such as a chunk."""

    @abstractmethod
    def read(self, rows: range, cols: range) -> Dense: ...

    def within(self, rows: range) -> Reader:
        """One for these rows alone, which may be quicker to send."""
        return self


@dataclass(frozen=True, eq=False)
class Stored(Tokenized):
    path: str
    shape: tuple[int, ...]
    """Of the matrix, which the file may hold ``transposed``."""
    stored: np.dtype[Any]
    reader: Reader
    packing: Packing | None = None
    transposed: bool = False
    token: str | None = field(default_factory=fresh_token, init=False)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.packing.dtype if self.packing else self.stored.newbyteorder("=")

    def read(self, rows: range, cols: range = range(1)) -> Dense:
        if not rows or not cols:
            return np.empty((len(rows), len(cols)), self.dtype)
        block = self.reader.read(*((cols, rows) if self.transposed else (rows, cols)))
        if not block.dtype.isnative:
            block = block.byteswap(inplace=True).view(block.dtype.newbyteorder("="))
        block = (
            self.packing.unpacked(block) if self.packing else block.astype(self.dtype, copy=False)
        )
        return block.T if self.transposed else block

    def cut(self, rows: slice, cols: slice) -> Dense:
        block = self.read(range(rows.start, rows.stop), range(cols.start, cols.stop))
        return np.ascontiguousarray(block)

    def within(self, rows: range) -> Stored:
        """Of a vector."""
        return replace(self, reader=self.reader.within(rows))


def as_matrix(array: Stored, tiling: Tiling, rows: Any = None, cols: Any = None) -> Labelled:
    def planned(tiling: Tiling) -> Expr:
        layout = tiling.layout(array.path, array.shape, array.dtype)
        grain = array.reader.grain[:: -1 if array.transposed else 1]
        if not layout.tiles or (grain == (1, 1) and not urls.is_private(array.path)):
            return generate(read_block, layout, _in_bands(array, layout, tiling), array=array)
        own, free = layout, tiling.tile is None and tiling.block is None
        aim = _enlarged(layout, tiling) if free and urls.is_url(array.path) else _block(layout)
        if (block := _whole_grains(layout, aim, grain, tiling)) != _block(layout):
            own = tiling._replace(tile=None, block=block).layout(
                array.path, array.shape, array.dtype
            )
        if urls.is_private(array.path):
            expr = sent(array.cut, own)
        else:
            params = generate(read_block, own, array=array).stage.params
            expr = Expr(Stage.call(_READ, (), params, [own]))
        ratios = [max(a / b, b / a) for a, b in zip(block, _block(layout), strict=True)]
        near = free and max(ratios) <= _MOST_OBLONG
        return expr if near else retile(expr, layout.rows, layout.cols)

    return Labelled(planned(tiling), len(array.shape), rows, cols, anew=planned)


def _block(layout: Layout) -> tuple[int, int]:
    return layout.rows.block, layout.cols.block


def _in_bands(array: Stored, layout: Layout, tiling: Tiling) -> Layout | None:
    """Large blocks that run along the file, if they are fewer than those of the ``layout``."""
    area = _area(layout, tiling, 2 * _BLOCKS_A_THREAD)
    along = max(1, min(layout.shape[not array.transposed], area // _FEWEST_LINES))
    lines = max(1, area // along)
    block = (along, lines) if array.transposed else (lines, along)
    free = tiling.tile is None and tiling.block is None
    if not free or math.prod(block) <= math.prod(_block(layout)):
        return None
    return tiling._replace(block=block).layout(array.path, array.shape, array.dtype)


def _area(layout: Layout, tiling: Tiling, blocks_a_thread: int) -> int:
    """Of the largest block that leaves each thread so many."""
    share = math.prod(layout.shape) // (blocks_a_thread * tiling.cluster.threads)
    most = tiling.cluster.block_bytes // max(8, layout.dtype.itemsize)
    return min(share, most, UNDIVIDED_EDGE**2)


def _enlarged(layout: Layout, tiling: Tiling) -> tuple[int, int]:
    """A step waits for a store just once, so a block of more chunks keeps more requests going."""
    height, width = _block(layout)
    area = _area(layout, tiling, _BLOCKS_A_THREAD)
    factor = min(2.0, max(1.0, math.sqrt(area / (height * width))))
    return int(factor * height), int(factor * width)


def _whole_grains(
    layout: Layout, aim: tuple[int, int], grain: tuple[int, ...], tiling: Tiling
) -> tuple[int, int]:
    """A block near the ``aim`` that is made of whole grains, so that each is read once."""
    down, across = map(min, grain, layout.shape)
    height, width = aim
    if down * across > (most := max(1, tiling.cluster.block_bytes // layout.dtype.itemsize)):
        return max(1, most // across), min(across, most)
    area = height * width

    def whole(edge: int, step: int, length: int) -> int:
        return length if edge >= length else step * max(1, edge // step)

    height, width = min(height, area // across), min(width, area // down)
    return whole(height, down, layout.shape[0]), whole(width, across, layout.shape[1])


@tile_op(pure=True, blockwise="elements", repeat="must not differ")
def read_block(like: Dense, *, origin: Origin, array: Stored) -> Dense:
    rows, cols = (range(start, start + n) for start, n in zip(origin, like.shape, strict=True))
    return array.read(rows, cols).astype(like.dtype, copy=False)


_READ = replace(GENERATE, name="read", named_after="")
"""Unlike a generator, this keeps its tiling when the matrix is retiled."""


def unchunked(path: str, shape: tuple[int, ...]) -> tuple[int, int]:
    """The grain where there are no chunks. At a URL, each part of a row would take a request."""
    return 1, (as_plane(shape)[1] or 1) if urls.is_url(path) else 1


@dataclass(frozen=True, eq=False)
class Contiguous(Reader):
    """Rows that lie one after another, from ``start``."""

    start: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def read(self, rows: range, cols: range) -> Dense:
        block, width = np.empty((len(rows), len(cols)), self.dtype), as_plane(self.shape)[1]
        offset = self.start + (rows.start * width + cols.start) * block.itemsize
        with sources.reopened(self.path, self.stamp) as source:
            read_rows(source, as_bytes(block), offset, width * block.itemsize)
        return block


def as_bytes(block: Dense) -> Dense:
    return block.reshape(-1).view(np.uint8).reshape(len(block), -1)


def runs(rows: Dense, offset: int, stride: int) -> list[tuple[memoryview, int]]:
    """The parts of a block that are contiguous in the file, and where each starts."""
    data = rows.reshape(-1).data
    length = len(data) if rows.shape[1] == stride else rows.shape[1]
    parts = [data[k : k + length] for k in range(0, len(data), length)]
    return list(zip(parts, count(offset, stride)))


def read_rows(source: sources.Source, rows: Dense, offset: int, stride: int) -> None:
    length = rows.shape[1]
    scattered = stride - length > _PAGE_BYTES and isinstance(source.native, str)
    # If that fails, plain reads do the work or name the cause.
    if scattered and aio.filled(source.file.fileno(), rows, offset, stride):
        return
    together = source.span_bytes // stride
    if together < 2 or not 0 < stride - length <= source.gap_bytes:
        source.fill(runs(rows, offset, stride))
        return
    scratch = np.empty((together, stride), np.uint8)
    for first in range(0, len(rows), together):
        part = rows[first : first + together]
        span = scratch.reshape(-1).data[: (len(part) - 1) * stride + length]
        source.fill([(span, offset + first * stride)])
        part[:] = scratch[: len(part), :length]
