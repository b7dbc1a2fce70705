"""Matrices as tables in CSV, TSV or Parquet: a dense one row by row, a sparse one by entries."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from madlinq.io import ambiguity, column_roles, entries, files, ids, table_writer, tables
from madlinq.io.label_types import DTYPES, notes_on, restored
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.pieces import Piece, Survey, in_parallel, look_at, looked, piece_bytes
from madlinq.io.streaming import Writing, in_bands
from madlinq.io.tables import Fields, Head, Pieces, Table
from madlinq.io.text.fields import FieldChoice, Parsed
from madlinq.io.text.headers import INDEXED, LABELLED
from madlinq.io.text.lines import NOT_TEXT, is_garbled
from madlinq.io.text.options import TextOptions, check_options
from madlinq.ops.blocks import Dense, Sparse
from madlinq.ops.programs import retiling
from madlinq.ops.programs.sources import upload
from madlinq.plan.stage import Expr

KEYWORDS = (*TextOptions.__annotations__, "dtype")


def read(path: str, tiling: Tiling, dtype: Any = None, **given: Any) -> Labelled:
    options = check_options(given)
    size = piece_bytes(tiling.cluster)
    table = Table(path, options, size, dense=True)
    head = table.first
    names = head.header if head else []
    if head and names in (INDEXED, LABELLED) and "header" not in options:
        if names == INDEXED and tiling.shape is None:
            tiling = tiling._replace(shape=_extent(Table(path, options, size), head))
        listing = entries.Listing(path, tiling, None, dtype, options)
        return _restored(entries.read_entries(listing, (0, 1, 2)), head)
    if not head or not (head.rows or head.schema or head.is_own):
        raise tables.no_rows(path)
    ambiguity.check_decimal_commas(head, options)
    naming, numbers = column_roles.of_dense(head, options.get("index"))
    if head.text and head.text.header and is_garbled("".join(names)):
        raise head.text.header.fault(NOT_TEXT)
    wanted = FieldChoice(naming, numbers, dtype, dense=True, typed=True)
    matrix = table.exactly(partial(_dense, path, head, wanted, tiling), wanted)
    if head.text and "index" not in options and not head.is_own:
        ambiguity.check_totals(path, matrix)
    files.LOG.info("%s", head.describe(labels=naming, numbers=numbers))
    return _restored(matrix, head)


def _restored(matrix: Labelled, head: Head) -> Labelled:
    rows, cols = restored(matrix.rows, head.notes, 0), restored(matrix.cols, head.notes, 1)
    return replace(matrix, rows=rows, cols=cols)


def _extent(table: Table, head: Head) -> tuple[int, ...]:
    def corner(columns: Parsed) -> list[int]:
        return [int(ids.positions(each, 1 << 62).max(initial=-1)) + 1 for each in columns.ids]

    pieces = table.pieces(FieldChoice(head.columns[:2]))
    return tuple(np.max([(0, 0), *looked(pieces, corner)], axis=0).tolist())


def _dense(path: str, head: Head, wanted: FieldChoice, tiling: Tiling, pieces: Pieces) -> Labelled:
    survey: Survey[Dense] = Survey(tiling.cluster)
    labels, dtypes = [], set()
    for columns, again in in_parallel(_loaded, pieces):
        labels += columns.ids[:1] if len(wanted.ids) < 2 else [_joined(columns.ids)]
        dtypes.add(columns.numbers.dtype)
        if len(columns.numbers):
            survey.add(columns.numbers, again)
    dtype, width = np.result_type(*dtypes), len(wanted.numbers)
    shape: tuple[int, ...] = sum(survey.heights), width
    if width == 1 and tiling.shape is not None and len(tiling.shape) < 2:
        shape = shape[: max(len(tiling.shape), shape[0] != 1)]
    kept = survey.kept
    whole = None if kept is None else np.concatenate([np.empty((0, width), dtype), *kept])

    def planned(tiling: Tiling) -> Expr:
        layout = tiling.layout(path, shape, dtype)
        if whole is not None:
            return upload(whole, layout.rows, layout.cols)
        make = partial(np.array, dtype=dtype, order="C")
        stacked = survey.stacked(width, layout.dtype, make, tiling.cluster)
        return retiling.retile(stacked, layout.rows, layout.cols)

    rows, cols = _labels(head, ids.joined(labels) if wanted.ids else None, wanted.numbers)
    return Labelled(planned(tiling), len(shape), rows, cols, anew=planned)


def _loaded(piece: Piece[Parsed]) -> tuple[Parsed, Callable[[], Dense] | None]:
    """The client keeps the labels, so whoever loads the piece again wants only its numbers."""
    return look_at(lambda columns: columns, piece), piece.then(attrgetter("numbers")).again


def _joined(levels: list[ids.Ids]) -> ids.Ids:
    return pc.binary_join_element_wise(*map(ids.as_text, levels), pa.scalar(", ", ids.TEXT))


def _labels(head: Head, rows: ids.Ids | None, numbers: Fields) -> list[Dense | None]:
    """Of the rows and of the columns. Where a format must have some, 0, 1, 2 stand for none."""
    names, own = [head.name(k) for k in numbers], head.is_own
    cols = pa.array(names, ids.TEXT) if head.names else None
    cols = ids.parsed(cols) if head.names and all(names) and DTYPES[1] not in head.notes else cols
    axes = [rows, rows if DTYPES[0] not in head.notes and _spell(cols, rows) else cols]
    numbered = [x is not None and x.equals(pa.array(np.arange(len(x)))) for x in axes]
    if own or (head.schema and rows is None):
        if names == ["value"] or (numbered[1] and not (own and numbered[0])):
            axes[1] = None
        elif numbered[0] and not numbered[1]:
            axes[0] = None
    if own and head.text:
        axes = [None if x is None else table_writer.unescaped(x) for x in axes]
    return [None if x is None else ids.as_labels(x) for x in axes]


def _spell(names: ids.Ids | None, rows: ids.Ids | None) -> bool:
    """Whether the names of the columns are the rows' floats or dates, as in a square matrix."""
    with suppress(pa.ArrowException):
        if names and rows and (pa.types.is_floating(rows.type) or pa.types.is_temporal(rows.type)):
            return bool(names.cast(rows.type).equals(rows))
    return False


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
    return None if labels is None else table_writer.as_column(labels)


def _write_rows(matrix: Labelled, path: str, temporary: str) -> Writing:
    width = matrix.expr.layout.shape[1]
    labelled = matrix.rows is not None or matrix.cols is not None
    rows = _arrow(matrix.rows)
    names = table_writer.as_names(np.arange(width) if matrix.cols is None else matrix.cols, path)
    names = [LABELLED[0]] * labelled + (names if matrix.ndim == 2 else ["value"])
    with table_writer.writing(path, temporary, names, labelled, notes_on(matrix)) as put:

        def take(band: Dense, top: int) -> None:
            index = [_taken(rows, np.arange(top, top + len(band)))] if labelled else []
            put([*index, *np.ascontiguousarray(band.T)])

        yield from in_bands(matrix.expr, take)


def _write_entries(matrix: Labelled, path: str, temporary: str) -> Writing:
    """Entries of zero are added, so that empty rows and columns come back when it is read."""
    layout = matrix.expr.layout
    labelled = matrix.rows is not None or matrix.cols is not None
    labels = _arrow(matrix.rows), _arrow(matrix.cols)
    for each in filter(None, labels):
        label = ids.repeated(each)
        if each.null_count or label is not None:
            cause = f"the label {label!r} is repeated, so a list of entries would merge its lines"
            cause = "a list of entries cannot have a missing label" if each.null_count else cause
            raise files.unwritable(path, f"{cause}; write .npz, or use .with_labels()")
    # With labels every row must be listed; with indices, the last one is enough.
    firsts = [0 if labelled else max(length - 1, 0) for length in layout.shape]
    unseen = [np.ones(n - first, bool) for n, first in zip(layout.shape, firsts, strict=True)]
    names = LABELLED if labelled else INDEXED
    with table_writer.writing(path, temporary, names, True, notes_on(matrix)) as put:

        def add(i: Dense, j: Dense, values: Dense) -> None:
            for places, first, mask in zip((i, j), firsts, unseen, strict=True):
                mask[places[places >= first] - first] = False
            put([_taken(labels[0], i), _taken(labels[1], j), values])

        def take(band: Sparse, top: int) -> None:
            listed = band.tocoo()
            add(listed.row.astype(np.int64) + top, listed.col, listed.data)

        yield from in_bands(matrix.expr, take)
        i, j = (np.flatnonzero(mask) + first for mask, first in zip(unseen, firsts, strict=True))
        if all(layout.shape):
            count = max(len(i), len(j))
            i, j = (np.pad(each, (0, count - len(each))) for each in (i, j))
            add(i, j, np.zeros(count, layout.dtype))
