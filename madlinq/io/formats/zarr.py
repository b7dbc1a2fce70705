"""Zarr arrays in a directory, whose chunks the nodes read and write."""

from __future__ import annotations

import base64
import math
import os
from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from madlinq.errors import InputError
from madlinq.io import files, fingerprints
from madlinq.io.fingerprints import Stamp
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.streaming import Writing, block_writer, stream
from madlinq.ops.blocks import Dense
from madlinq.ops.copying import recut
from madlinq.ops.operation import tile_op
from madlinq.ops.programs.retiling import unmoved
from madlinq.ops.programs.sources import generate
from madlinq.ops.tile import Tiles
from madlinq.plan.dense_tiling import as_plane
from madlinq.plan.program import Program
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.symbols import Origin
from madlinq.plan.tiling import Axis, Layout
from madlinq.plan.tokenize import fresh_token

KEYWORDS = ()

_METADATA = ("zarr.json", ".zarray")
_LABELS = ("row_labels", "col_labels")
_UNFINISHED = ".unfinished"
"""Where a chunk is written before it gets its name."""

_LARGEST_BLOCK_BYTES = 128 << 20


def _library() -> Any:
    try:
        import zarr
    except ImportError:
        zarr = None  # type: ignore[assignment]
    if zarr is None or zarr.__version__.startswith("2."):
        raise InputError(".zarr needs Zarr 3, here and on each node: pip install 'madlinq[zarr]'")
    return zarr


def _metadata(path: str) -> str | None:
    return next(filter(os.path.isfile, (os.path.join(path, name) for name in _METADATA)), None)


def holds_array(path: str) -> bool:
    return _metadata(path) is not None


def _open(path: str) -> Any:
    zarr = _library()
    if not {*_METADATA, ".zgroup"}.intersection(os.listdir(path)):
        raise ValueError("it is not a Zarr array")
    array = zarr.open(path, mode="r")
    if not isinstance(array, zarr.Array):
        raise ValueError("it is a Zarr group; give the path of one array in it")
    return array


def _contents(path: str) -> Iterator[str]:
    for folder, _, names in os.walk(path, followlinks=True):
        yield folder
        yield from (os.path.join(folder, name) for name in names)


class Packing(NamedTuple):
    """How stored numbers stand for values, by the CF conventions that xarray follows."""

    stored: np.dtype[Any]
    missing: tuple[Any, ...]
    scale: float
    offset: float

    @classmethod
    def of(cls, array: Any) -> Packing | None:
        notes, stored = array.attrs, array.dtype
        fill = notes.get("_FillValue")
        if isinstance(fill, str):  # JSON has no NaN, so xarray gives the bytes of a double.
            fill = np.frombuffer(base64.b64decode(fill), "<f8")
        elif fill is None and "_ARRAY_DIMENSIONS" in notes:  # Its place in Zarr's format 2.
            fill = array.metadata.fill_value
        marks = [x for x in (fill, notes.get("missing_value")) if x is not None]
        if stored.kind not in "iuf":
            return None
        missing = [x for each in marks for x in np.ravel(each).tolist() if not math.isnan(x)]
        if str(notes.get("_Unsigned")).lower() == "true" and stored.kind == "i":
            stored = np.dtype(stored.str.replace("i", "u"))
        scale, offset = float(notes.get("scale_factor", 1)), float(notes.get("add_offset", 0))
        plain = (stored, missing, scale, offset) == (array.dtype, [], 1, 0)
        return None if plain else cls(stored, tuple(missing), scale, offset)

    def unpacked(self, numbers: Dense, dtype: np.dtype[Any]) -> Dense:
        values: Dense = numbers.view(self.stored).astype(dtype) * self.scale + self.offset
        for mark in self.missing:
            values = np.where(numbers == mark, np.nan, values)
        return values


def read(path: str, tiling: Tiling) -> Labelled:
    try:
        _open(path)  # A group may be vast, so it is refused before it is listed.
        metadata = _metadata(path) or path
        stamp = fingerprints.stamp_of(metadata, _contents(path))
        fingerprints.settle(stamp)
        array = _open(path)
        packing = Packing.of(array)
        labels = list(map(_labels, map(array.attrs.get, _LABELS), array.shape))
    except Exception as error:  # Zarr raises whatever its parsing runs into.
        raise files.unreadable(path, error) from None
    dtype = np.dtype(float) if packing and array.dtype.kind != "f" else array.dtype
    layout = tiling.layout(path, array.shape, dtype)
    if tiling.tile is None and tiling.block is None and layout.tiles:
        block = _whole_chunks(layout, as_plane(array.chunks), tiling.block_limit_bytes)
        layout = tiling._replace(block=block).layout(path, array.shape, dtype)
    params = {"path": path, "metadata": metadata, "stamp": stamp, "packing": packing}
    expr = generate(read_zarr, layout, source=fresh_token(), **params)
    return Labelled(expr, array.ndim, *labels)


def _labels(listed: Any, length: int) -> Dense | None:
    """An array that another program has resized may have labels that no longer fit."""
    if listed is None:
        return None
    if not isinstance(listed, list) or len(listed) != length:
        raise ValueError(f"its attributes have labels that do not fit an axis of length {length:,}")
    labels = np.array(listed, object)
    return np.array(listed) if all(type(x) is int and abs(x) < 2**63 for x in listed) else labels


@lru_cache(maxsize=4)
def _opened(path: str, source: str) -> Any:
    """Once for each call of ``read``, since labels may make the metadata long."""
    return _library().open_array(path, mode="r")


def _whole_chunks(
    layout: Layout, chunks: tuple[int, int], limit_bytes: int | None
) -> tuple[int, int] | None:
    """A block near the default one that is made of whole chunks, so each is decoded once."""
    default = layout.rows.block, layout.cols.block
    height, width = (
        min(length, chunk * max(1, edge // chunk))
        for length, chunk, edge in zip(layout.shape, chunks, default, strict=True)
    )
    fits = height * width * layout.dtype.itemsize <= (limit_bytes or _LARGEST_BLOCK_BYTES)
    return (height, width) if fits else None


@tile_op(pure=True, blockwise="elements", repeat="must not differ")
def read_zarr(
    like: Dense,
    *,
    origin: Origin,
    path: str,
    metadata: str,
    stamp: Stamp,
    packing: Packing | None,
    source: str,
) -> Dense:
    _library()
    with fingerprints.reading_on_node(path, metadata, stamp):
        try:
            array = _opened(path, source)
            region = _region(origin, like.shape)[: array.ndim]
            try:
                values = array[region]
            finally:
                _check_chunks(path, array, region, stamp)
        except (OSError, MemoryError, InputError):
            raise
        except Exception as error:  # Each codec has its own errors.
            raise files.unreadable(path, f"a chunk near {origin} is damaged ({error})") from None
    values = packing.unpacked(np.asarray(values), like.dtype) if packing else values
    return np.asarray(values, like.dtype).reshape(like.shape)


def _check_chunks(path: str, array: Any, region: tuple[slice, ...], stamp: Stamp) -> None:
    """A chunk that is absent stands for the fill value. Deleting one dates its folder."""
    edges = zip(region, array.shards or array.chunks, strict=True)
    for index in product(*(range(s.start // n, (s.stop - 1) // n + 1) for s, n in edges)):
        name = key = array.metadata.encode_chunk_key(index)
        while True:
            try:
                status = fingerprints.status_of(os.path.join(path, name))
                break
            except FileNotFoundError:
                if not name:
                    raise
                name = os.path.dirname(name)
        if stamp.predates(status):
            what = f"its chunk {key}" if name == key else f"the folder of its absent chunk {key}"
            raise fingerprints.changed(path, what)
        while name := os.path.dirname(name):  # Older chunks may have been moved in with it.
            if stamp.predates(fingerprints.status_of(os.path.join(path, name))):
                raise fingerprints.changed(path, f"its folder {name}")


def _region(origin: Origin, shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(start, start + length) for start, length in zip(origin, shape, strict=True))


def check_target(path: str) -> None:
    _library()
    files.check_directory(path)
    if not os.path.exists(path) or (os.path.isdir(path) and not os.listdir(path)):
        return
    try:
        _open(path)
    except Exception:
        raise files.unwritable(path, "it exists, and is not a Zarr array to replace") from None


def write(matrix: Labelled, path: str, temporary: str) -> Writing:
    expr, ndim = matrix.expr, matrix.ndim
    if expr.layout.dtype.char in "gG":
        raise files.unwritable(path, f"Zarr has no type {expr.layout.dtype}; write .npy")
    expr = _regular(expr)
    layout = expr.layout
    chunks = max(layout.rows.block, 1), max(layout.cols.block, 1)
    spec = layout.shape[:ndim], chunks[:ndim], layout.dtype.str
    files.create(os.path.join(temporary, _UNFINISHED), temporary, folder=True)
    # Every file gets the permissions of this one.
    files.create(os.path.join(temporary, "zarr.json"), _metadata(path) or "")
    yield from stream(expr, write_zarr, path=path, temporary=temporary, spec=spec)
    stored: dict[str, Any] = {}
    labels = zip(_LABELS, (matrix.rows, matrix.cols), strict=True)
    _create(stored, *spec, {key: _as_json(each) for key, each in labels if each is not None})
    _put(temporary, "zarr.json", stored["zarr.json"])
    files.remove(os.path.join(temporary, _UNFINISHED))


def _as_json(labels: Dense) -> list[Any]:
    """Integers and text stay as they are. Dates and the like become text."""
    plain = (labels if labels.dtype.kind in "iuO" else labels.astype(str)).tolist()
    return [int(x) if isinstance(x, int | np.integer) else str(x) for x in plain]


_CUT_INTO_CHUNKS = Program(recut, Tiles, "map", "cut_into_chunks", check=unmoved)


def _regular(expr: Expr) -> Expr:
    """The matrix with equal blocks but for the last, so that each block is exactly one chunk."""

    def even(axis: Axis) -> Axis:
        lengths = [length for cut in axis.cuts for length in cut]
        if all(length == axis.block for length in lengths[:-1]):
            return axis
        return Axis.regular(axis.length, axis.block * math.ceil(axis.tile / axis.block), axis.block)

    layout = expr.layout
    rows, cols = even(layout.rows), even(layout.cols)
    if (rows, cols) == (layout.rows, layout.cols):
        return expr
    return Expr(Stage.call(_CUT_INTO_CHUNKS, [expr], {"rows": rows, "cols": cols}))


def _create(
    stored: dict[str, Any], shape: Any, chunks: Any, dtype: str, attributes: Any = None
) -> Any:
    """An array that encodes into ``stored``.

    Zarr's own directory store would make the temporary again after it is removed, and never syncs.
    """
    return _library().create_array(
        stored,
        shape=shape,
        chunks=chunks,
        dtype=dtype,
        fill_value=0,
        attributes=attributes,
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},  # A step that is redone must replace what it wrote.
    )


def _put(directory: str, key: str, buffer: Any) -> None:
    unfinished = os.path.join(directory, _UNFINISHED, fresh_token())
    files.create(unfinished, os.path.join(directory, "zarr.json"))
    with open(unfinished, "wb") as file:
        file.write(buffer.as_numpy_array())
        file.flush()
        os.fsync(file.fileno())
    os.replace(unfinished, os.path.join(directory, key))


def _read_back(block: Dense, *, origin: Origin, path: str, temporary: str, spec: Any) -> Any:
    stored: dict[str, Any] = {}
    array = _create(stored, *spec)
    chunk = tuple(start // length for start, length in zip(origin, array.chunks, strict=False))
    key = array.metadata.encode_chunk_key(chunk)
    with files.writing_on_node(path), open(os.path.join(temporary, key), "rb") as file:
        stored[key] = type(stored["zarr.json"]).from_bytes(file.read())
    return np.reshape(array[_region(origin, block.shape)[: array.ndim]], block.shape)


@partial(block_writer, read_back=_read_back)
def write_zarr(block: Dense, *, origin: Origin, path: str, temporary: str, spec: Any) -> int:
    stored: dict[str, Any] = {}
    array = _create(stored, *spec)
    array[_region(origin, block.shape)[: array.ndim]] = block.reshape(block.shape[: array.ndim])
    del stored["zarr.json"]
    ((key, chunk),) = stored.items()
    with files.writing_on_node(path):
        _put(temporary, key, chunk)
    return block.size
