"""Writing columns to CSV, TSV or Parquet, a batch of rows at a time."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from madlinq.io import files, ids
from madlinq.io.label_types import typed
from madlinq.io.pieces import BadRow, in_parallel
from madlinq.ops.blocks import Dense

_GROUP_CELLS = 1 << 20  # So that a reader can take one row group at a time.
_BATCH_CELLS = 1 << 18

Put = Callable[[Sequence[Any]], None]
"""Takes an Arrow or NumPy array for each column."""


def as_column(values: Any) -> Any:
    """An array as Arrow's. Labels that share no type become text."""
    if isinstance(values, pa.Array):
        return values
    if (kind := values.dtype.kind) in "mM":  # Arrow would take a unit such as 10s for s.
        values = values.astype(f"{kind}8[{np.datetime_data(values.dtype)[0]}]")
    with suppress(pa.ArrowException, OverflowError):
        column = pa.array(values := typed(values))
        if values.dtype != object or _holds(column, values):
            return column
    return pa.array(map(str, values))


def _holds(column: Any, objects: Dense) -> bool:
    """Arrow makes lists of tuples, and drops the nanoseconds of pandas' instants."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return list(map(str, column.to_pylist())) == list(map(str, objects))
    return not pa.types.is_nested(column.type)


def as_names(labels: Dense, path: str) -> list[str]:
    """For a header. They are spelled as they are read from a column, so that the two axes of a
    square matrix still agree."""
    column = as_column(labels)
    kind = column.type
    if pa.types.is_temporal(kind) or pa.types.is_decimal(kind) or pa.types.is_boolean(kind):
        if not is_parquet(path) or typed(labels).dtype.kind == "M":
            text = _with_unit(column).cast(pa.string())
            return list(text.fill_null("NaT" if pa.types.is_temporal(kind) else "None").to_pylist())
        with suppress(BadRow):
            labels = ids.as_labels(ids.as_ids(ids.readable(column, pa.field("", kind))))
    return list(map(str, labels if labels.dtype.kind in "mM" else labels.tolist()))


def _with_unit(column: Any) -> Any:
    """Durations as text, which Arrow would spell as bare counts."""
    if pa.types.is_duration(column.type):
        return pa.array(map(str, column.to_numpy(zero_copy_only=False)), pa.string())
    return column


def is_parquet(path: str) -> bool:
    return path.lower().endswith(".parquet")


def escaped(text: Any) -> Any:
    """With an apostrophe before whatever a spreadsheet would take for a formula."""
    return pc.replace_substring_regex(text, r"^(['=+\-@\t\r])", r"'\1")


def at_risk(labels: Any) -> str | None:
    """A label that a spreadsheet would turn into another number or a date, in spite of quotes."""
    text = as_column(labels).cast(pa.large_string())
    pattern = r"^(0\d+|\d{16,}|\d+\.\d*0|\d+(\.\d+)?[eE][-+]?\d+|\d+([-/:]\d+){1,2})$"
    found = text.filter(pc.match_substring_regex(text, pattern))
    return str(found[0].as_py()) if len(found) else None


def unescaped(labels: Any) -> Any:
    if pa.types.is_integer(labels.type):
        return labels
    return pc.replace_substring_regex(labels, r"^'(['=+\-@\t\r])", r"\1")


@contextmanager
def writing(
    path: str, temporary: str, names: Sequence[str], header: bool, notes: Any = None
) -> Iterator[Put]:
    """Fill ``temporary`` in the format that ``path`` ends in. Parquet always has the names.

    It alone has a place for ``notes``.
    """
    if is_parquet(path):
        if (name := ids.repeated(pa.array(names, ids.TEXT))) is not None:
            cause = f"several columns would have the same name, {name!r}; write .npz"
            raise files.unwritable(path, cause)
        with ExitStack() as stack:
            writers: list[Any] = []

            def put(columns: Sequence[Any]) -> None:
                table = pa.table(list(map(as_column, columns)), list(names), metadata=notes or None)
                if not writers:
                    writers.append(stack.enter_context(pq.ParquetWriter(temporary, table.schema)))
                writers[0].write_table(table, max(1024, _GROUP_CELLS // max(1, len(names))))

            yield put
        return
    delimiter = "\t" if path.lower().removesuffix(".gz").endswith(".tsv") else ","
    with files.created(path, temporary) as stream:
        bare = not header
        if header:
            safe = escaped(pa.array(names, pa.string())).to_pylist()
            stream.write(f"{delimiter.join(map(_heading, names, safe))}\n".encode())

        def put_text(columns: Sequence[Any]) -> None:
            nonlocal bare
            table = pa.table([_spelled(each) for each in columns], names=[""] * len(columns))
            if bare and len(table):
                fields = _first_row([column[0].as_py() for column in table.columns])
                stream.write(f"{delimiter.join(fields)}\n".encode())
                table, bare = table[1:], False
            batches = table.to_batches(_BATCH_CELLS // (len(columns) or 1) + 64)
            stream.writelines(in_parallel(partial(_text, delimiter), batches))

        yield put_text


def _heading(name: str, safe: str) -> str:
    """Integers and plain words stand bare. Quotes mark the rest as text, as they do ids."""
    if re.fullmatch(r"0|-?[1-9]\d*|[^\W\d]\w*", name):
        return name
    return '"' + safe.replace('"', '""') + '"'


def _text(delimiter: str, batch: Any) -> Any:
    sink = pa.BufferOutputStream()
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter)
    pyarrow.csv.write_csv(batch, sink, options)
    return sink.getvalue()


def _first_row(numbers: Sequence[float]) -> list[str]:
    """Spelled so that no reader takes it for the header 0,1,2, or for one number such as 0,5."""
    fields = list(map(str, numbers))  # Arrow would write 1.0 as 1.
    if fields[0] == "0" and (len(fields) == 2 or list(numbers) == list(range(len(fields)))):
        fields[0] = "+0"
    return fields


def _spelled(column: Any) -> Any:
    if isinstance(column, np.ndarray) and column.dtype.kind in "bf":
        # Readers take every number as a double, so a float32 is spelled as the double that it is.
        column = column.astype(float if column.dtype.kind == "f" else np.int8, copy=False)
    column = _with_unit(as_column(column))
    return escaped(column) if column.type in (pa.string(), pa.large_string()) else column
