"""Matrices as tables in CSV, TSV or Parquet: a dense one row by row, a sparse one by entries."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from madlinq.io import doubts, entries, files, ids, sheets, tables
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.pieces import Survey, looked, piece_bytes
from madlinq.io.streaming import Writing, in_bands
from madlinq.io.tables import Head, Table
from madlinq.io.text import headers
from madlinq.io.text.dialect import Options, check_options
from madlinq.io.text.fields import Columns
from madlinq.io.text.headers import INDEXED, LABELLED
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.stages import retiling
from madlinq.ops.stages.sources import upload

KEYWORDS = (*Options.__annotations__, "dtype")

check_target = files.check_file_target


class _Sparse(Exception):
    """The table has the header under which ``write`` lists entries."""


def read(path: str, tiling: Tiling, dtype: Any = None, **given: Any) -> Labelled:
    options = check_options(given)
    table = Table(path, options, piece_bytes(tiling.block_limit_bytes))

    def choose(head: Head) -> tuple[list[int], list[int]]:
        if head.names in (INDEXED, LABELLED) and "header" not in options:
            raise _Sparse(head.names == LABELLED)
        doubts.check_decimal_commas(head, options)
        doubts.check_first_row(head, options, dense=True)
        index = options.get("index")
        if index is None and (head.naming or headers.names_rows(head.rows, head.columns)):
            return [], head.columns[head.naming or 1 :]
        spare = head.names is not None or doubts.numbers_its_rows(head)
        return [], tables.data_columns(head, index, spare)

    try:
        return tables.exactly(partial(_dense, path, table, choose, tiling), dtype)
    except _Sparse as found:
        if not found.args[0] and tiling.shape is None:
            tiling = tiling._replace(shape=_extent(table))
        return entries.read_entries(path, (0, 1, 2), tiling, None, dtype, options)


def _extent(table: Table) -> tuple[int, ...]:
    def corner(columns: Columns) -> list[int]:
        return [int(ids.positions(each, 1 << 62).max(initial=-1)) + 1 for each in columns.ids]

    pieces = table.pieces(lambda head: (head.columns[:2], ()), None)
    return tuple(np.max([(0, 0), *looked(pieces, corner)], axis=0).tolist())


def _dense(
    path: str,
    table: Table,
    choose: tables.Choice,
    tiling: Tiling,
    dtype: Any,
    step: Callable[[Columns], Columns],
) -> Labelled:
    survey: Survey[Dense] = Survey(tiling.block_limit_bytes)
    pieces = (piece.then(step).then(_numbers) for piece in table.pieces(choose, dtype))
    seen = set(survey.run(pieces, lambda numbers: (numbers.shape[1], numbers.dtype)))
    if not seen:
        raise files.unreadable(path, "it has no rows of data")
    if len(widths := sorted({width for width, _ in seen})) > 1:
        raise files.unreadable(path, f"its parts have from {widths[0]} to {widths[-1]} columns")
    dtype = np.result_type(*(kind for _, kind in seen))
    shape: tuple[int, ...] = sum(survey.heights), widths[0]
    if widths[0] == 1 and tiling.shape is not None and len(tiling.shape) < 2:
        shape = shape[: max(len(tiling.shape), shape[0] != 1)]
    layout = tiling.layout(path, shape, dtype)
    if survey.kept is not None:
        whole = np.concatenate([np.empty((0, widths[0]), dtype), *survey.kept])
        return Labelled(upload(whole, layout.rows, layout.cols), len(shape))
    stacked = survey.stacked(widths[0], layout.dtype, partial(np.array, dtype=dtype, order="C"))
    return Labelled(retiling.retile(stacked, layout.rows, layout.cols), len(shape))


def _numbers(columns: Columns) -> Dense:
    return columns.numbers


def write(matrix: Labelled, path: str, temporary: str) -> Writing:
    dtype = matrix.expr.layout.dtype
    if dtype.kind == "c" or dtype.itemsize > 8:
        raise files.unwritable(path, f"a table has no place for {dtype}; write .npz or .npy")
    (height, width), sparse = matrix.expr.layout.shape, matrix.expr.layout.sparse
    bare = matrix.rows is None and matrix.cols is None
    if bool(height) != bool(width) and (sparse or (bare and not width)):
        cause = f"a table with no entries cannot keep the shape {(height, width)}; write .npz"
        raise files.unwritable(path, cause)
    return (_write_entries if sparse else _write_rows)(matrix, path, temporary)


def _taken(labels: Any, places: Dense) -> Any:
    return pa.array(places, pa.int64()) if labels is None else labels.take(places)


def _arrow(labels: Dense | None) -> Any:
    return None if labels is None else pa.array(labels)


def _write_rows(matrix: Labelled, path: str, temporary: str) -> Writing:
    width = matrix.expr.layout.shape[1]
    labelled = matrix.rows is not None or matrix.cols is not None
    rows = _arrow(matrix.rows)
    names = list(map(str, range(width) if matrix.cols is None else matrix.cols.tolist()))
    names = [LABELLED[0]] * labelled + (names if matrix.ndim == 2 else ["value"])
    with sheets.writing(path, temporary, names, labelled) as put:

        def take(band: Dense, top: int) -> None:
            index = [_taken(rows, np.arange(top, top + len(band)))] if labelled else []
            put([*index, *np.ascontiguousarray(band.T)])

        yield from in_bands(matrix.expr, take)


def _write_entries(matrix: Labelled, path: str, temporary: str) -> Writing:
    """Entries of zero are added, so that empty rows and columns come back when it is read."""
    layout = matrix.expr.layout
    labelled = matrix.rows is not None or matrix.cols is not None
    labels = _arrow(matrix.rows), _arrow(matrix.cols)
    for each in labels:
        if each is not None and (label := ids.repeated(each)) is not None:
            cause = f"the label {label!r} is repeated, so a list of entries would merge its lines"
            raise files.unwritable(path, f"{cause}; write .npz, or use .with_labels()")
    # With labels every row must be listed; with indices, the last one is enough.
    firsts = [0 if labelled else max(length - 1, 0) for length in layout.shape]
    unseen = [np.ones(n - first, bool) for n, first in zip(layout.shape, firsts, strict=True)]
    with sheets.writing(path, temporary, LABELLED if labelled else INDEXED, True) as put:

        def add(i: Dense, j: Dense, values: Dense) -> None:
            for places, first, mask in zip((i, j), firsts, unseen, strict=True):
                mask[places[places >= first] - first] = False
            put([_taken(labels[0], i), _taken(labels[1], j), values])

        def take(band: Block, top: int) -> None:
            listed = band.tocoo()
            add(listed.row.astype(np.int64) + top, listed.col, listed.data)

        yield from in_bands(matrix.expr, take)
        i, j = (np.flatnonzero(mask) + first for mask, first in zip(unseen, firsts, strict=True))
        if all(layout.shape):
            count = max(len(i), len(j))
            i, j = (np.pad(each, (0, count - len(each))) for each in (i, j))
            add(i, j, np.zeros(count, layout.dtype))
