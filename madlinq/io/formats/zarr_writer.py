"""Writing a Zarr array, each chunk by the node that has it."""

from __future__ import annotations

import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from madlinq.io import files, remote, sources, targets, urls
from madlinq.io.formats.zarr_storage import library, metadata_of
from madlinq.io.label_types import LABELS, notes_on
from madlinq.io.layouts import Labelled
from madlinq.io.streaming import Writing, block_writer, cut_into, stream
from madlinq.ops.blocks import Dense
from madlinq.plan.layout import Axis
from madlinq.plan.stage import Expr
from madlinq.plan.symbols import Origin
from madlinq.plan.tokenize import fresh_token

_UNFINISHED = ".unfinished"
"""Where a chunk is written before it gets its name."""
_LOCK = ".madlinq-lock-"
_KEYS = {"default": r"c(\.\d+)*", "v2": r"\d+(\.\d+)*"}
"""Zarr's two ways to name chunks."""


def _chunked(matrix: Labelled, path: str) -> tuple[Expr, dict[str, Any]]:
    """The matrix in blocks that are chunks, and the shape, chunks and dtype of the array."""
    if matrix.expr.layout.dtype.char in "gG":
        raise files.unwritable(path, f"Zarr has no type {matrix.expr.layout.dtype}; write .npy")
    expr = _regular(matrix.expr)
    layout, ndim = expr.layout, matrix.ndim
    chunks = max(layout.rows.block, 1), max(layout.cols.block, 1)
    return expr, {"shape": layout.shape[:ndim], "chunks": chunks[:ndim], "dtype": layout.dtype.str}


def _metadata(matrix: Labelled, spec: Any, naming: str = "default") -> Any:
    labels = zip(LABELS, (matrix.rows, matrix.cols), strict=True)
    notes = {key: _as_json(x) for key, x in labels if x is not None} | notes_on(matrix)
    return _create(naming, attributes=notes, **spec)[1]["zarr.json"]


def write(matrix: Labelled, path: str, temporary: str) -> Writing:
    expr, spec = _chunked(matrix, path)
    files.create(os.path.join(temporary, _UNFINISHED), temporary, folder=True)
    # Every file gets the permissions of this one.
    files.create(os.path.join(temporary, "zarr.json"), metadata_of(path) or "")
    yield from stream(expr, write_zarr, path=path, temporary=temporary, spec=spec)
    _put(temporary, "zarr.json", _metadata(matrix, spec))
    files.remove(os.path.join(temporary, _UNFINISHED))


def store(matrix: Labelled, url: str, staging: str) -> Writing:
    """A store cannot swap two folders. So the new chunks go in beside the old ones, named in the
    other of Zarr's two ways, and one new ``zarr.json`` switches from those to these."""
    expr, spec = _chunked(matrix, url)
    count = yield from stream(expr, write_zarr, path=url, temporary=staging, spec=spec)
    chunks = [key for key in remote.contents(staging) if re.fullmatch(_KEYS["default"], key)]
    if len(chunks) != count:
        raise OSError(f"{len(chunks):,} of its {count:,} chunks are in the temporary beside it")
    with _locked(url) as old:
        naming = _unused_naming(url, old)
        names = {key: key if naming == "default" else key[2:] or "0" for key in chunks}
        # What a killed writer left would be taken for chunks of the new array.
        targets.delete(f"{url}/{key}" for key in old if re.fullmatch(_KEYS[naming], key))
        targets.put(f"{staging}/zarr.json", _metadata(matrix, spec, naming).to_bytes())
        try:
            remote.together(
                lambda key: targets.move(f"{staging}/{key}", f"{url}/{names[key]}"), chunks
            )
        except BaseException:
            with suppress(OSError):
                targets.delete(f"{url}/{name}" for name in names.values())
            raise
        targets.move(f"{staging}/zarr.json", f"{url}/zarr.json")
        with suppress(OSError):  # The new array is whole, and the next write will try again.
            gone = sorted(old - {"zarr.json", *names.values()})
            targets.delete(f"{url}/{key}" for key in gone if key.startswith("."))
            targets.delete(f"{url}/{key}" for key in gone if not key.startswith("."))


def is_left_over(key: str) -> bool:
    """Whether a killed writer may have left it, where there was no array."""
    return key.startswith(_LOCK) or re.fullmatch(_KEYS["default"], key) is not None


@contextmanager
def _locked(url: str) -> Iterator[set[str]]:
    """The objects that are there. Two writers at once would mix their chunks, so each one signs
    first and then looks for the other."""
    own = _LOCK + fresh_token()
    targets.make_folder(url)
    try:
        targets.put(f"{url}/{own}", b"")
        found = remote.contents(url).keys() - {own}
        if other := next((key for key in found if key.startswith(_LOCK)), None):
            cause = f"another job is replacing it; if none is running, delete {url}/{other}"
            raise files.unwritable(url, cause)
        yield found
    finally:
        with suppress(OSError):
            targets.delete([f"{url}/{own}"])


def _unused_naming(url: str, old: set[str]) -> str:
    notes = {}
    if "zarr.json" in old:
        with sources.opened(f"{url}/zarr.json") as source:
            notes = json.loads(source.file.read(source.stamp.size))
    if ".zgroup" in old or notes.get("node_type") == "group":  # The job may have been long.
        raise files.unwritable(url, "it exists, and is not a Zarr array to replace")
    naming = notes.get("chunk_key_encoding", "v2")
    return "default" if "v2" in (naming, isinstance(naming, dict) and naming["name"]) else "v2"


def _region(origin: Origin, shape: tuple[int, ...]) -> tuple[slice, ...]:
    return tuple(slice(start, start + length) for start, length in zip(origin, shape, strict=True))


def _as_json(labels: Dense) -> list[Any]:
    """Numbers that JSON has, and text, stay as they are. Dates, NaN and the like become text."""

    def plain(x: Any) -> Any:
        if isinstance(x, int | np.integer):
            return int(x)
        return x if isinstance(x, float) and math.isfinite(x) else str(x)

    if labels.dtype.kind == "m":  # astype(str) cuts them off after 21 characters.
        return list(map(str, labels))
    listed = (labels if labels.dtype.kind in "iufO" else labels.astype(str)).tolist()
    return list(map(plain, listed))


def _regular(expr: Expr) -> Expr:
    """The matrix with equal blocks but for the last, so that each block is exactly one chunk."""

    def even(axis: Axis) -> Axis:
        lengths = [length for cut in axis.cuts for length in cut]
        if all(length == axis.block for length in lengths[:-1]):
            return axis
        return Axis.regular(axis.length, axis.block * math.ceil(axis.tile / axis.block), axis.block)

    layout = expr.layout
    rows, cols = even(layout.rows), even(layout.cols)
    return expr if (rows, cols) == (layout.rows, layout.cols) else cut_into(expr, rows, cols)


def _create(naming: str = "default", **spec: Any) -> tuple[Any, dict[str, Any]]:
    """An array, and the dictionary that it encodes into.

    Zarr's own directory store would make the temporary again after it is removed, and never syncs.
    """
    stored: dict[str, Any] = {}
    keys = {"name": naming, "separator": "."}
    config = {"write_empty_chunks": True}  # A step that is redone must replace what it wrote.
    create = library().create_array
    return create(stored, fill_value=0, chunk_key_encoding=keys, config=config, **spec), stored


def _put(directory: str, key: str, buffer: Any) -> None:
    unfinished = os.path.join(directory, _UNFINISHED, fresh_token())
    files.create(unfinished, os.path.join(directory, "zarr.json"))
    with open(unfinished, "wb") as file:
        file.write(buffer.as_numpy_array())
        file.flush()
        os.fsync(file.fileno())
    os.replace(unfinished, os.path.join(directory, key))


def _read_back(block: Dense, *, origin: Origin, path: str, temporary: str, spec: Any) -> Any:
    array, stored = _create(**spec)
    chunk = tuple(start // length for start, length in zip(origin, array.chunks, strict=False))
    key = array.metadata.encode_chunk_key(chunk)
    with files.writing_on_node(path), sources.opened(f"{temporary}/{key}") as source:
        stored[key] = type(stored["zarr.json"]).from_bytes(source.file.read(source.stamp.size))
    return np.reshape(array[_region(origin, block.shape)[: array.ndim]], block.shape)


@partial(block_writer, read_back=_read_back)
def write_zarr(block: Dense, *, origin: Origin, path: str, temporary: str, spec: Any) -> int:
    array, stored = _create(**spec)
    array[_region(origin, block.shape)[: array.ndim]] = block.reshape(block.shape[: array.ndim])
    del stored["zarr.json"]
    ((key, chunk),) = stored.items()
    if urls.is_url(path):
        targets.put_part(path, temporary, key, chunk.to_bytes())
    else:
        with files.writing_on_node(path):
            _put(temporary, key, chunk)
    return block.size
