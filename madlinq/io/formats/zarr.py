"""Zarr arrays in a directory, whose chunks the nodes read and write."""

from __future__ import annotations

import math
import os
from functools import partial
from typing import Any

import numpy as np

from madlinq.errors import InputError
from madlinq.io import files
from madlinq.io.files import Stamp
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.streaming import Writing, block_writer, stream
from madlinq.ops.blocks import Dense
from madlinq.ops.checking.claims import RECOMPUTE
from madlinq.ops.copying import recut
from madlinq.ops.operation import operation
from madlinq.ops.stages.retiling import unmoved
from madlinq.ops.stages.sources import generate
from madlinq.ops.tile import Tiles
from madlinq.plan.defaults import as_plane
from madlinq.plan.identity import fresh_token
from madlinq.plan.recipe import Program
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.symbols import Origin
from madlinq.plan.tiling import Axis, Layout

KEYWORDS = ()

_METADATA = ("zarr.json", ".zarray")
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


def _open(path: str) -> tuple[Any, str, Stamp]:
    """The array, with its metadata file and that file's stamp."""
    zarr = _library()
    names = os.listdir(path)
    metadata = next((os.path.join(path, name) for name in _METADATA if name in names), None)
    if metadata is None and ".zgroup" not in names:
        raise ValueError("it is not a Zarr array")
    stamp = files.stamp_of(metadata or path)
    array = zarr.open(path, mode="r")
    if metadata is None or not isinstance(array, zarr.Array):
        raise ValueError("it is a Zarr group; give the path of one array in it")
    return array, metadata, stamp


def holds_array(path: str) -> bool:
    return any(os.path.isfile(os.path.join(path, name)) for name in _METADATA)


def read(path: str, tiling: Tiling) -> Labelled:
    try:
        array, metadata, stamp = _open(path)
    except Exception as error:  # Zarr raises whatever its parsing runs into.
        raise files.unreadable(path, error) from None
    layout = tiling.layout(path, array.shape, array.dtype)
    if tiling.tile is None and tiling.block is None and layout.tiles:
        block = _whole_chunks(layout, as_plane(array.chunks), tiling.block_limit_bytes)
        layout = tiling._replace(block=block).layout(path, array.shape, array.dtype)
    expr = generate(
        read_zarr, layout, path=path, metadata=metadata, stamp=stamp, source=fresh_token()
    )
    return Labelled(expr, array.ndim)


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


@operation(blockwise="elements", positional=True, repeat="must not differ", check=RECOMPUTE)
def read_zarr(
    like: Dense, *, origin: Origin, path: str, metadata: str, stamp: Stamp, source: str
) -> Dense:
    zarr = _library()
    with files.reading_on_node(path, metadata, stamp):
        try:
            array = zarr.open_array(path, mode="r")
            values = array[_region(origin, like.shape)[: array.ndim]]
        except (OSError, MemoryError):
            raise
        except Exception as error:  # Each codec has its own errors.
            raise files.unreadable(path, f"a chunk near {origin} is damaged ({error})") from None
    return np.asarray(values, like.dtype).reshape(like.shape)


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
    os.mkdir(temporary)
    os.mkdir(os.path.join(temporary, _UNFINISHED))
    yield from stream(expr, write_zarr, path=path, temporary=temporary, spec=spec)
    stored: dict[str, Any] = {}
    _create(stored, *spec)
    _put(temporary, "zarr.json", stored["zarr.json"])
    files.remove(os.path.join(temporary, _UNFINISHED))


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


def _create(stored: dict[str, Any], shape: Any, chunks: Any, dtype: str) -> Any:
    """An array that encodes into ``stored``.

    Zarr's own directory store would make the temporary again after it is removed, and never syncs.
    """
    return _library().create_array(
        stored,
        shape=shape,
        chunks=chunks,
        dtype=dtype,
        fill_value=0,
        chunk_key_encoding={"name": "default", "separator": "."},
        config={"write_empty_chunks": True},  # A step that is redone must replace what it wrote.
    )


def _put(directory: str, key: str, buffer: Any) -> None:
    unfinished = os.path.join(directory, _UNFINISHED, fresh_token())
    with open(unfinished, "xb") as file:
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
