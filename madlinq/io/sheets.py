"""Writing columns to CSV, TSV or Parquet, a batch of rows at a time."""

from __future__ import annotations

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from madlinq.io import files
from madlinq.io.pieces import in_parallel

_GROUP_CELLS = 1 << 20  # So that a reader can take one row group at a time.
_BATCH_CELLS = 1 << 18

Put = Callable[[Sequence[Any]], None]
"""Takes an Arrow or NumPy array for each column."""


def escaped(text: Any) -> Any:
    """With an apostrophe before whatever a spreadsheet would take for a formula."""
    return pc.replace_substring_regex(text, r"^(['=+\-@\t\r])", r"'\1")


def unescaped(text: Any) -> Any:
    return pc.replace_substring_regex(text, r"^'(['=+\-@\t\r])", r"\1")


@contextmanager
def writing(path: str, temporary: str, names: Sequence[str], header: bool) -> Iterator[Put]:
    """Fill ``temporary`` in the format that ``path`` ends in. Parquet always has the names."""
    if path.lower().endswith(".parquet"):
        with ExitStack() as stack:
            writers: list[Any] = []

            def put(columns: Sequence[Any]) -> None:
                table = pa.table(list(columns), names=list(names))
                if not writers:
                    writers.append(stack.enter_context(pq.ParquetWriter(temporary, table.schema)))
                writers[0].write_table(table, max(1024, _GROUP_CELLS // max(1, len(names))))

            yield put
        return
    delimiter = "\t" if path.lower().removesuffix(".gz").endswith(".tsv") else ","
    with files.created(path, temporary) as stream:
        yield _Text(stream, delimiter, names if header else None).put


class _Text:
    def __init__(self, stream: Any, delimiter: str, names: Sequence[str] | None) -> None:
        self._stream = stream
        self._delimiter = delimiter
        self._bare = names is None
        if names is not None:
            safe = escaped(pa.array(names, pa.string())).to_pylist()
            self._line(
                [a if a.lstrip("-").isdigit() else b for a, b in zip(names, safe, strict=True)]
            )

    def _line(self, fields: Sequence[Any]) -> None:
        line = io.StringIO()
        csv.writer(line, delimiter=self._delimiter, lineterminator="\n").writerow(fields)
        self._stream.write(line.getvalue().encode())

    def put(self, columns: Sequence[Any]) -> None:
        table = pa.table([_spelled(each) for each in columns], names=[""] * len(columns))
        if self._bare and len(table):
            # Arrow writes 0.0, 1.0 as 0,1, which could pass for a header.
            self._line([column[0].as_py() for column in table.columns])
            table, self._bare = table[1:], False
        for text in in_parallel(
            self._text, table.to_batches(_BATCH_CELLS // (len(columns) or 1) + 64)
        ):
            self._stream.write(text)

    def _text(self, batch: Any) -> Any:
        sink = pa.BufferOutputStream()
        options = pyarrow.csv.WriteOptions(include_header=False, delimiter=self._delimiter)
        pyarrow.csv.write_csv(batch, sink, options)
        return sink.getvalue()


def _spelled(column: Any) -> Any:
    if isinstance(column, np.ndarray) and column.dtype.kind in "bf":
        # Readers take every number as a double, so a float32 is spelled as the double that it is.
        column = column.astype(float if column.dtype.kind == "f" else np.int8, copy=False)
    column = column if isinstance(column, pa.Array) else pa.array(column)
    return escaped(column) if column.type in (pa.string(), pa.large_string()) else column
