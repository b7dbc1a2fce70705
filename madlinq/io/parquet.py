"""Parquet files, whose pieces are their row groups."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from madlinq.errors import InputError
from madlinq.io import files, ids, urls
from madlinq.io.label_types import DTYPES
from madlinq.io.pieces import BadRow, Piece
from madlinq.io.sources import Stamp, reopened
from madlinq.io.sources import opened as open_source
from madlinq.io.text.fields import FieldChoice, Parsed
from madlinq.ops.blocks import Dense

_UNNAMED = re.compile(r"__(index_level_\d+|null_dask_index)__").fullmatch


@dataclass(frozen=True)
class Schema:
    """The fields of a file: those that it stores, then those that its metadata and path imply."""

    path: str
    names: list[str]
    """An index may have none."""
    kinds: list[str]
    """Each is "integer", "number" or "text"."""
    sources: list[Any]
    """The name of a stored column, a range, or the one value that a folder's name gives."""
    columns: list[int]
    index: list[int]
    unplaced: list[int]
    """Columns from folders' names, if nothing says where they stood. They come last."""
    notes: dict[str, str]
    """Of the dtypes of its labels."""

    @property
    def has_labels(self) -> bool:
        source = self.sources[k := self.index[0]]
        return bool(self.names[k]) or not isinstance(source, range) or source != range(len(source))


def holds(path: str) -> bool:
    """By its name or its first bytes, since part files often have no suffix."""
    if path.lower().endswith(".parquet"):
        return True
    with files.reading(path, (OSError, ValueError)), open_source(path) as source:
        return source.file.read(5) == b"PAR1\x15"


@contextmanager
def opened(path: str, stamp: Stamp | None = None) -> Iterator[Any]:
    """Arrow's file, with the ``stamp`` that it has or must have."""
    with (
        files.reading(path, (pa.ArrowException, OSError)),
        reopened(path, stamp) if stamp else open_source(path) as source,
        pq.ParquetFile(source.native, buffer_size=source.span_bytes // 4, pre_buffer=False) as file,
    ):
        file.stamp = source.stamp
        yield file


def schema(table: str, path: str, file: Any) -> Schema:
    """Of the part at ``path`` of the ``table`` that was asked for."""
    stored, height = file.schema_arrow, file.metadata.num_rows
    sources: dict[str, Any] = {name: name for name in stored.names}
    if len(sources) < len(stored):
        raise files.unreadable(path, "several of its columns have the same name")
    notes = stored.pandas_metadata or {}
    listed = {each["field_name"]: each["pandas_type"] for each in notes.get("columns", ())}
    above = os.path.commonpath([table, os.path.dirname(path)])
    for folder in os.path.relpath(os.path.dirname(path), above).split(os.sep):
        name, is_column, value = map(unquote, folder.partition("="))
        if is_column:
            sources.setdefault(name, _folder_value(value, listed.get(name)))
    index = []
    for each in notes.get("index_columns", ()):
        if isinstance(each, str):
            index += [each] * (each in sources)
        elif len(counted := range(each["start"], each["stop"], each["step"])) == height:
            name = each["name"] if isinstance(each["name"], str) else ""
            index.append("__index_level_0__" if not name or name in sources else name)
            sources[index[-1]] = counted
    if not index:
        index = ["__index_level_0__"]
        sources.setdefault(index[0], range(height))
    types = dict(zip(stored.names, stored.types, strict=True))
    kinds = [_kind(types.get(name, getattr(x, "type", pa.int64()))) for name, x in sources.items()]
    places = {name: k for k, name in enumerate(sources)}
    order = {**listed, **sources} if types.keys() <= listed.keys() else sources
    columns = [places[name] for name in order if name in sources and name not in index]
    placed = {*types, *listed, *index}
    unplaced = [k for name, k in places.items() if name not in placed]
    names = ["" if _UNNAMED(name) else name for name in sources]
    rows = [places[name] for name in index]
    dtypes = _dtypes(stored)
    return Schema(path, names, kinds, list(sources.values()), columns, rows, unplaced, dtypes)


def _dtypes(stored: Any) -> dict[str, str]:
    """Those of the labels, as ``write`` notes them, or as pandas notes that of its columns."""
    match (stored.pandas_metadata or {}).get("column_indexes"):
        case [{"numpy_type": str(dtype), "pandas_type": kind}] if kind != "datetimetz":
            if dtype.startswith(("float", "datetime64")):
                return {DTYPES[1]: dtype}
    notes = stored.metadata or {}
    return {key: notes[key.encode()].decode("latin-1") for key in DTYPES if key.encode() in notes}


def _folder_value(text: str, kind: str | None) -> Any:
    if text == "__HIVE_DEFAULT_PARTITION__":
        return pa.scalar(None, pa.int64())
    value = pa.array([text], ids.TEXT)
    if text and kind not in ("object", "unicode"):
        value = value.cast(pa.float64()) if "float" in (kind or "") else ids.parsed(value)
    return value[0]


def _kind(kind: Any) -> str:
    if pa.types.is_integer(kind):
        return "integer"
    numeric = pa.types.is_floating(kind) or pa.types.is_decimal(kind) or kind == pa.bool_()
    return "number" if numeric else "text"


def as_numbers(column: Any, name: str, dtype: np.dtype[Any] | None = None) -> Dense:
    """A column of any Arrow type as numbers."""
    kind = column.type
    if pa.types.is_decimal(kind):
        column = column.cast(pa.string()).cast(pa.float64())  # A direct cast rounds twice.
    elif _kind(kind) == "text":
        raise BadRow(0, f"the column {name!r} is of type {kind}, which is not a number")
    if column.null_count:
        raise BadRow(ids.first(column.is_null()), f"the column {name!r} has no value")
    try:
        if dtype is not None:
            column = column.cast(pa.from_numpy_dtype(dtype), safe=dtype.kind != "f")
    except pa.ArrowInvalid as error:
        raise BadRow(-1, f"the column {name!r} does not fit {dtype}: {error}") from None
    numbers: Dense = column.to_numpy(zero_copy_only=False)
    return numbers


def _ids(values: Any, wanted: FieldChoice) -> ids.Ids:
    kind = values.type
    is_date = pa.types.is_date(kind) or (pa.types.is_timestamp(kind) and not kind.tz)
    if wanted.typed and (is_date or pa.types.is_floating(kind)):
        values = values if is_date else values.cast(pa.float64())
        return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    try:
        return ids.as_ids(values)
    except BadRow:
        if not wanted.dense:  # Whose labels need not be fit for ids: they may have gaps.
            raise
    return pa.array(["" if x is None else str(x) for x in values.to_pylist()], ids.TEXT)


def _converted(
    table: Any, start: int, fields: Sequence[tuple[str, Any]], wanted: FieldChoice
) -> Parsed:
    """``fields`` has names and sources: first those of the ids."""
    found, numbers, dtype = [], [], wanted.dtype
    for place, (name, source) in enumerate(fields):
        if isinstance(source, str):
            column = table[source]
            if place < len(wanted.ids):
                column = ids.readable(column, table.field(source))
        elif isinstance(source, range):
            run = source[start : start + len(table)]
            column = pa.array(np.arange(run.start, run.stop, run.step))
        else:
            column = pa.repeat(source, len(table))
        if place < len(wanted.ids):
            found.append(_ids(column, wanted))
            continue
        numeric = column.type == pa.null() or _kind(column.type) != "text"
        if wanted.dense and numeric and column.null_count and np.dtype(dtype).kind == "f":
            if not pa.types.is_floating(column.type):
                column = column.cast(pa.float64(), safe=False)
            column = column.fill_null(np.nan)
        numbers.append(as_numbers(column, name, dtype))
    return Parsed(found, np.array(numbers).reshape(len(numbers), len(table)).T, spelled=False)


def _groups(path: str, stamp: Stamp, groups: range, names: Sequence[str]) -> Any:
    with opened(path, stamp) as file:
        return file.read_row_groups(groups, list(dict.fromkeys(names)), use_threads=False)


def _blame(path: str, start: int, row: int, cause: str) -> InputError:
    return files.unreadable(path, cause if row < 0 else f"row {start + row + 1}: {cause}")


def pieces(
    schema: Schema, file: Any, wanted: FieldChoice, piece_bytes: int
) -> Iterator[Piece[Parsed]]:
    path = schema.path
    fields = [(schema.names[k], schema.sources[k]) for k in (*wanted.ids, *wanted.numbers)]
    names = [source for _, source in fields if isinstance(source, str)]
    convert = partial(_converted, fields=fields, wanted=wanted)
    stamp, start = file.stamp, 0
    height = max(1, piece_bytes // (8 * max(1, len(fields))))
    sizes = [file.metadata.row_group(k).num_rows for k in range(file.num_row_groups)]
    if max(sizes, default=0) > 4 * height:  # Nothing can seek into a group.
        for batch in file.iter_batches(height, columns=list(dict.fromkeys(names))):
            yield Piece(partial(convert, batch, start), partial(_blame, path, start))
            start += len(batch)
        return
    first, rows = 0, 0
    for end, size in enumerate(sizes or [0], 1):
        rows += size
        if rows >= height or end >= len(sizes):
            load = partial(_groups, path, stamp, range(first, min(end, len(sizes))), names)
            again = None if urls.is_private(path) else load
            yield Piece(load, partial(_blame, path, start), again).then(
                partial(convert, start=start)
            )
            first, start, rows = end, start + rows, 0
