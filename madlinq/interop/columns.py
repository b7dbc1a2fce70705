"""One table in memory, of pandas, Polars or Arrow, as triples or as numbers; and back again."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from madlinq.io import ids
from madlinq.io.parquet import as_numbers
from madlinq.io.pieces import BadRow
from madlinq.io.triples import Triples
from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense


class Slab(NamedTuple):
    """A dense part of a matrix, with the labels of its rows."""

    numbers: Dense
    labels: Dense | None = None


def _is_arrow(table: Any) -> bool:
    return isinstance(table, pa.Table)


def names_of(table: Any) -> list[Any]:
    return list(table.column_names if _is_arrow(table) else table.columns)


def rows_of(table: Any, start: int, stop: int) -> Any:
    return table[start:stop] if _is_arrow(table) else table.iloc[start:stop]


def _column(table: Any, place: int) -> Any:
    return table.column(place) if _is_arrow(table) else table.iloc[:, place]


def _as_arrow(column: Any, name: Hashable) -> Any:
    try:
        values = column if isinstance(column, pa.ChunkedArray) else pa.array(column)
    except (pa.ArrowException, OverflowError) as error:
        raise BadRow(-1, f"the column {name!r} is not of one plain type: {error}") from None
    return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values


def _as_ids(table: Any, place: int, name: Hashable) -> Any:
    """Arrow would give pandas' periods and durations as bare counts, and its intervals as pairs."""
    column = _column(table, place)
    if _is_arrow(table):
        return ids.readable(_as_arrow(column, name), table.field(place))
    dtype = getattr(column, "dtype", None)
    dtype = getattr(getattr(dtype, "categories", None), "dtype", dtype)
    if str(dtype).startswith(("period", "interval", "timedelta")):
        codes, distinct = column.factorize()  # astype(str) would spell each partition its own way.
        return pa.array(list(map(str, distinct)), ids.TEXT).take(pa.array(codes, mask=codes < 0))
    return _as_arrow(column, name)


def _fitted(column: Any, name: Hashable, dtype: np.dtype[Any] | None) -> Dense:
    """As numbers; and in ``dtype`` if that is one of integers, which must hold them exactly."""
    numbers = _numbers(column, name)
    if dtype is None or dtype.kind not in "iu" or numbers.dtype.kind == "c":
        return numbers
    if numbers.dtype.kind == "f":
        numbers = numbers.astype(float, copy=False)  # Arrow casts no other width with care.
    return as_numbers(pa.array(numbers), str(name), dtype)


def _numbers(column: Any, name: Hashable) -> Dense:
    dtype = getattr(column, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind in "biufc":
        return np.asarray(column)  # Arrow would take NaN for a null, and has no complex type.
    values = _as_arrow(column, name)
    if not len(values) and pa.types.is_null(values.type):
        return np.empty(0, bool)  # An empty partition has no say in the type.
    return as_numbers(values, str(name))


def as_triples(places: Sequence[int], dtype: np.dtype[Any] | None, table: Any) -> Triples:
    """The columns at these places are the row ids, the column ids and, if any, the values."""
    names = names_of(table)
    rows, cols = (ids.as_ids(_as_ids(table, k, names[k])) for k in places[:2])
    return Triples(rows, cols, *(_fitted(_column(table, k), names[k], dtype) for k in places[2:]))


def as_slab(
    naming: int | None, places: Sequence[int], dtype: np.dtype[Any] | None, table: Any
) -> Slab:
    """The rows are named by the column at ``naming``, or else by the index if there is one."""
    names = names_of(table)
    columns = [_fitted(_column(table, k), names[k], dtype) for k in places]
    numbers = np.stack(columns, axis=1) if columns else np.empty((len(table), 0))
    if naming is None:
        return Slab(numbers, _index_of(table))
    labels = _as_ids(table, naming, names[naming])
    if labels.null_count:
        raise BadRow(ids.first(labels.is_null()), "an id is missing")
    return Slab(numbers, labels.to_numpy(zero_copy_only=False))


def _index_of(table: Any) -> Dense | None:
    """Arrow keeps pandas' RangeIndex only as a note, which a sort or a filter leaves as it was."""
    if not _is_arrow(table):
        return np.asarray(table.index.to_numpy())
    match (table.schema.pandas_metadata or {}).get("index_columns"):
        case [{"kind": "range", "start": start, "step": step}] if (start, step) != (0, 1):
            raise BadRow(
                -1,
                "its index is only a note, which may no longer fit its rows; make the table with "
                "preserve_index=True, or drop the note with .replace_schema_metadata()",
            )
    return None


def listed(kind: str, names: Sequence[str], part: Block, rows: Dense, cols: Dense) -> Any:
    """A table of the non-zero entries of a sparse part, or of all those of a dense one."""
    if blocks.is_sparse(part):
        entries = part.sorted_indices().tocoo()
        i, j, values = (x[entries.data != 0] for x in (*entries.coords, entries.data))
    else:
        i, j, values = (x.ravel() for x in (*np.indices(part.shape), part))
    if kind == "pandas":
        import pandas as pd

        # Through an Index, so that text has its type even where there are no entries.
        columns = pd.Index(rows).take(i), pd.Index(cols).take(j), values
        return pd.DataFrame(dict(zip(names, columns, strict=True)))
    return _table(kind, [pa.array(rows).take(i), pa.array(cols).take(j), values], names)


def spread(kind: str, title: str | None, part: Block, rows: Dense | None, cols: Dense) -> Any:
    """A table with a column for each of the part's. ``title`` is the name of the row labels."""
    part = blocks.dense(part)
    if kind == "pandas":
        import pandas as pd

        index = None if rows is None else pd.Index(rows, name=title)
        return pd.DataFrame(part, index, cols)
    index_name, index_column = ([], []) if rows is None else ([title or "row"], [rows])
    return _table(kind, [*index_column, *part.T], [*index_name, *map(str, cols)])


def _table(kind: str, columns: Sequence[Any], names: Sequence[str]) -> Any:
    if len(set(names)) < len(names):
        raise ValueError(f"several columns would have the same name, which {kind} cannot take")
    table = pa.table(list(columns), list(names))
    if kind == "arrow":
        return table
    import polars

    return polars.from_arrow(table)
