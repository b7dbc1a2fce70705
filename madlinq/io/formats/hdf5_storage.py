"""Reading an HDF5 data set on the nodes.

h5py lets one thread at a time into HDF5, even to decompress. So the client asks it where the bytes
lie, and the nodes read and inflate those themselves. Only rarer filters and types go through h5py.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from madlinq.errors import InputError
from madlinq.io import files, sources
from madlinq.io.arrays import Contiguous, Reader, unchunked
from madlinq.ops.blocks import Dense
from madlinq.plan.tiling import as_plane

_DEFLATE, _SHUFFLE = 1, 2
_PIPELINES = ((), (_DEFLATE,), (_SHUFFLE, _DEFLATE))
_CHUNK = np.dtype([("row", "i8"), ("col", "i8"), ("start", "i8"), ("size", "u4"), ("skips", "u1")])


def library() -> Any:
    try:
        import h5py
    except ImportError:
        cause = "HDF5 needs h5py, here and on each node: pip install 'madlinq[hdf5]'"
        raise InputError(cause) from None
    with suppress(ImportError):
        import hdf5plugin  # noqa: F401  It registers Blosc, Zstandard and other filters.
    return h5py


def numbers(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """MATLAB stores a complex number as a record."""
    if dtype.names == ("real", "imag") and dtype[0] == dtype[1] and dtype[0].char in "fd":
        pair = np.dtype(dtype[0].char.upper()).newbyteorder(dtype[0].byteorder)
        return pair if pair.itemsize == dtype.itemsize else dtype
    return np.dtype(dtype.str) if dtype.kind in "biufc" else dtype


def reader(path: str, source: sources.Source, array: Any) -> Reader:
    h5py, dtype = library(), numbers(array.dtype)
    settings = array.id.get_create_plist()
    filters = [settings.get_filter(k) for k in range(settings.get_nfilters())]
    for number, _, _, name in filters:
        if not h5py.h5z.filter_avail(number):
            which = f"{number} ({name.decode(errors='replace')[:40]})"
            raise ValueError(
                f"it needs the filter {which}: pip install hdf5plugin, on each node too"
            )
    pipeline = tuple(each[0] for each in filters)
    # Integers of 12 bits, say, need HDF5 to convert them.
    plain = array.id.get_type().equal(h5py.h5t.py_create(array.dtype, logical=True))
    listable = hasattr(array.id, "chunk_iter")  # An h5py that was built on an old HDF5 lacks it.
    grain = as_plane(array.chunks or unchunked(path, array.shape))
    if plain and listable and array.chunks and pipeline in _PIPELINES:
        fill = np.array(array.fillvalue, array.dtype).view(dtype)
        return Chunked(path, source.stamp, grain, dtype, pipeline, fill, _table(source, array))
    if plain and not array.chunks and array.id.get_storage_size() and array.id.get_offset():
        return Contiguous(path, source.stamp, grain, array.id.get_offset(), dtype, array.shape)
    return Filtered(path, source.stamp, grain, array.name)


def _table(source: sources.Source, array: Any) -> Dense:
    """The chunks that were ever written, by their first rows."""
    listed: list[tuple[int, ...]] = []
    array.id.chunk_iter(
        lambda x: listed.append((*(*x.chunk_offset, 0)[:2], x.byte_offset, x.size, x.filter_mask))
    )
    table = np.array(sorted(listed), _CHUNK)
    if listed and (base := array.file.userblock_size):
        # Releases of HDF5 differ on whether places count the block that MATLAB puts first.
        row, col, start, size, _ = listed[0]
        source.fill([(found := memoryview(bytearray(size)), start)])
        if found != array.id.read_direct_chunk((row, col)[: array.ndim])[1]:
            table["start"] += base
    return table


@dataclass(frozen=True, eq=False)
class Chunked(Reader):
    dtype: np.dtype[Any]
    pipeline: tuple[int, ...]
    fill: Dense
    table: Dense

    def _crossing(self, rows: range) -> Dense:
        ends = np.searchsorted(self.table["row"], [rows.start - self.grain[0] + 1, rows.stop])
        return self.table[ends[0] : ends[1]]

    def within(self, rows: range) -> Reader:
        return replace(self, table=self._crossing(rows).copy())

    def read(self, rows: range, cols: range) -> Dense:
        (height, width), found = self.grain, self._crossing(rows)
        found = found[(found["col"] > cols.start - width) & (found["col"] < cols.stop)]
        block = np.empty((len(rows), len(cols)), self.dtype)
        down, across = ((x[-1] // n - x[0] // n + 1) for x, n in ((rows, height), (cols, width)))
        if len(found) < down * across:
            block[...] = self.fill
        with sources.reopened(self.path, self.stamp) as source:
            for row, col, skips, data in _fetched(source, found):
                top, left = row - rows.start, col - cols.start
                part = block[max(top, 0) : top + height, max(left, 0) : left + width]
                try:
                    self._decode(data, skips, part, max(-top, 0), max(-left, 0))
                except (zlib.error, ValueError) as error:
                    cause = f"its chunk at {(row, col)} is damaged ({error})"
                    raise files.unreadable(self.path, cause) from None
        return block

    def _decode(self, data: Any, skips: int, part: Dense, top: int, left: int) -> None:
        """HDF5 skips a filter that would fail on a chunk, and sets its bit."""
        applied = [each for k, each in enumerate(self.pipeline) if not skips >> k & 1]
        size = self.dtype.itemsize
        if _DEFLATE in applied:
            data = zlib.decompress(data, bufsize=self.grain[0] * self.grain[1] * size)
        wanted = slice(top, top + part.shape[0]), slice(left, left + part.shape[1])
        if _SHUFFLE not in applied:
            part[...] = np.frombuffer(data, self.dtype).reshape(self.grain)[wanted]
            return
        places = part[..., None].view(np.uint8)
        for k, plane in enumerate(np.frombuffer(data, np.uint8).reshape(size, *self.grain)):
            places[..., k] = plane[wanted]


def _fetched(source: sources.Source, chunks: Dense) -> Iterator[tuple[int, int, int, memoryview]]:
    """Each chunk with its bytes. Neighbours in the file are read as one."""
    listed = np.sort(chunks, order="start").tolist()[::-1]
    while listed:
        spans: list[list[Any]] = []
        room = source.span_bytes
        while listed and room > 0:
            *_, start, size, _ = chunk = listed.pop()
            if not spans or not 0 <= start - spans[-1][1] <= source.gap_bytes:
                spans.append([start, start, []])
            room -= start + size - spans[-1][1]
            spans[-1][1] = start + size
            spans[-1][2].append(chunk)
        runs = [(np.empty(end - start, np.uint8).data, start) for start, end, _ in spans]
        source.fill(runs)
        for (buffer, first), (*_, within) in zip(runs, spans, strict=True):
            for row, col, start, size, skips in within:
                yield row, col, skips, buffer[start - first : start - first + size]


@dataclass(frozen=True, eq=False)
class Filtered(Reader):
    key: str

    def read(self, rows: range, cols: range) -> Dense:
        with (
            sources.reopened(self.path, self.stamp) as source,
            library().File(source.native, "r") as file,
        ):
            array = file[self.key]
            region = tuple(slice(x.start, x.stop) for x in (rows, cols))[: array.ndim]
            values: Dense = np.array(array[region], copy=None)
        return values.view(numbers(values.dtype)).reshape(len(rows), len(cols))
