"""Parquet files, whose pieces are their row groups."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from madlinq.errors import InputError
from madlinq.io import files, ids, stamps
from madlinq.io.pieces import BadRow, Piece
from madlinq.io.text.fields import Columns
from madlinq.io.text.headers import LABELLED
from madlinq.ops.blocks import Dense


def holds(path: str) -> bool:
    """By its name or its first bytes, since part files often have no suffix."""
    try:
        with open(path, "rb") as file:
            return path.lower().endswith(".parquet") or file.read(5) == b"PAR1\x15"
    except (OSError, ValueError) as error:
        raise files.unreadable(path, error) from None


@contextmanager
def opened(path: str) -> Iterator[Any]:
    try:
        with pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False) as file:
            yield file
    except (pa.ArrowException, OSError) as error:
        raise files.unreadable(path, error) from None


def columns(file: Any) -> tuple[list[str], list[int], int]:
    """The names, the places of the columns, and how many of the first ones name the rows."""
    schema = file.schema_arrow
    names: list[str] = schema.names
    stored = (schema.pandas_metadata or {}).get("index_columns", [])
    index = [names.index(name) for name in stored if isinstance(name, str) and name in names]
    named = [k for k in index if not names[k].startswith("__index_level_")]
    places = named + [k for k in range(len(names)) if k not in index]
    text = len(places) > 1 and "string" in str(schema.types[0])
    return names, places, len(named) or int(text or names[:1] == [LABELLED[0]])


def as_numbers(column: Any, name: str, dtype: np.dtype[Any] | None = None) -> Dense:
    """A column of any Arrow type as numbers."""
    kind = column.type
    if pa.types.is_decimal(kind):
        column = column.cast(pa.string()).cast(pa.float64())  # A direct cast rounds twice.
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()):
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


def _converted(table: Any, names: Sequence[str], count: int, dtype: Any) -> Columns:
    found = [ids.as_ids(ids.readable(table[name], table.field(name))) for name in names[:count]]
    numbers = [as_numbers(table[name], name, dtype) for name in names[count:]]
    return Columns(found, np.array(numbers).reshape(len(numbers), len(table)).T, spelled=False)


def _groups(path: str, stamp: stamps.Stamp, groups: range, names: Sequence[str]) -> Any:
    with stamps.reading_on_node(path, path, stamp), opened(path) as file:
        return file.read_row_groups(groups, list(dict.fromkeys(names)), use_threads=False)


def _blame(path: str, start: int, row: int, cause: str) -> InputError:
    return files.unreadable(path, cause if row < 0 else f"row {start + row + 1}: {cause}")


def pieces(
    path: str,
    file: Any,
    id_columns: Sequence[int],
    number_columns: Sequence[int],
    dtype: np.dtype[Any] | None,
    piece_bytes: int,
) -> Iterator[Piece[Columns]]:
    every = file.schema_arrow.names
    names = [every[k] for k in (*id_columns, *number_columns)]
    if len(set(every)) < len(every):
        raise files.unreadable(path, "several of its columns have the same name")
    convert = partial(_converted, names=names, count=len(id_columns), dtype=dtype)
    stamp, start = stamps.stamp_of(path), 0
    height = max(1, piece_bytes // (8 * max(1, len(names))))
    sizes = [file.metadata.row_group(k).num_rows for k in range(file.num_row_groups)]
    if max(sizes, default=0) > 4 * height:  # Nothing can seek into a group.
        for batch in file.iter_batches(height, columns=list(dict.fromkeys(names))):
            yield Piece(partial(convert, batch), partial(_blame, path, start))
            start += len(batch)
        return
    first, rows = 0, 0
    for end, size in enumerate(sizes or [0], 1):
        rows += size
        if rows >= height or end >= len(sizes):
            load = partial(_groups, path, stamp, range(first, min(end, len(sizes))), names)
            yield Piece(load, partial(_blame, path, start), load).then(convert)
            first, start, rows = end, start + rows, 0
