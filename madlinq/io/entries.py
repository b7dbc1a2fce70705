"""Sparse matrices from lists of edges, and from lists of (row, column, value)."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from madlinq.io import (
    ambiguity,
    column_roles,
    files,
    ids,
    sources,
    spoilt_ids,
    table_writer,
    tables,
)
from madlinq.io.layouts import Labelled, Tiling
from madlinq.io.pieces import looked, piece_bytes
from madlinq.io.tables import Column, Head, Pieces, Table
from madlinq.io.text.fields import FieldChoice, Parsed
from madlinq.io.text.headers import INDEXED, LABELLED
from madlinq.io.text.options import TextOptions
from madlinq.io.triples import Side, Triples, assemble, both_ways

_ADJACENCY = "; if each line lists a vertex and then its neighbours, pass adjacency=True"


class Listing(NamedTuple):
    """A list in one file or several, with what the caller says of it."""

    path: str
    tiling: Tiling
    labels: Any
    dtype: Any
    options: TextOptions


def sides(shape: tuple[int, ...] | None, labels: Any, square: bool) -> tuple[Side, Side]:
    """The axes that a caller has fixed: by ``shape`` if ids are indices, else by ``labels``."""
    if shape is not None and len(shape) == 1 and square:
        shape *= 2
    if shape is not None and (len(shape) != 2 or (square and shape[0] != shape[1])):
        raise ValueError(f"shape= takes two {'equal ' * square}lengths, not {shape}")
    fixed: list[Any]
    if labels is None or square:
        fixed = [None if labels is None else ids.given(labels)] * 2
    elif isinstance(labels, tuple | list) and len(labels) == 2:
        fixed = [None if each is None else ids.given(each) for each in labels]
    else:
        raise ValueError("labels= takes a pair: those of the rows and of the columns, or None")
    for k, length in enumerate(shape or ()):
        if fixed[k] is None:
            fixed[k] = length
        elif len(fixed[k]) != length:
            raise ValueError(f"shape={shape} does not fit the {len(fixed[k])} labels given")
    return fixed[0], fixed[1]


def _triples(escaped: bool, columns: Parsed) -> Triples:
    rows, cols = map(table_writer.unescaped, columns.ids) if escaped else columns.ids
    return Triples(rows, cols, columns.numbers[:, 0] if columns.numbers.shape[1] else None)


def _read(
    listing: Listing,
    columns: Sequence[Column | None],
    choose: Callable[[Head], list[int]],
    graph: bool = False,
    directed: bool = True,
) -> Labelled:
    path, tiling, labels, dtype, options = listing
    fixed = sides(tiling.shape, labels, graph)
    named = any(isinstance(column, str) for column in columns)
    table = Table(path, options, piece_bytes(tiling.cluster), named=named)
    head = table.first
    own = head is not None and head.header in (INDEXED, LABELLED)
    if head and head.text and not (head.rows or own):
        head = None
    if not head and fixed[0] is None:
        raise tables.no_rows(path)
    fields = choose(head) if head else []
    escaped = bool(head and head.text and head.header == LABELLED)

    def read(pieces: Pieces) -> Labelled:
        arcs = (piece.then(partial(_triples, escaped)) for piece in (pieces if head else ()))
        found = arcs if directed else (piece.then(both_ways) for piece in arcs)
        return assemble(path, found, tiling, fixed, square=graph, spelled=table.spelled)

    typed = bool(head and head.header == LABELLED and not graph and fixed[0] is fixed[1] is None)
    wanted = FieldChoice(fields[:2], fields[2:], dtype, typed=typed, advice=_ADJACENCY * graph)
    matrix = table.exactly(read, wanted)
    if not head:
        return matrix
    if "skip" not in options and "header" not in options:
        ambiguity.check_sizes(head, sum(table.heights) - 1, matrix)
    if table.spelled and not escaped:
        for side, labels in zip(fixed, (matrix.rows, matrix.cols)[: 2 - graph], strict=False):
            if side is None and (spoilt := spoilt_ids.among(labels)):
                again = table.pieces(FieldChoice(fields[:2]))
                list(looked(again, partial(spoilt_ids.refuse, spoilt)))
    if "header" not in options and not own:
        ambiguity.check_repeated_header(head, fields, matrix)
    parts = ("sources", "targets", "weights") if graph else ("rows", "columns", "values")
    files.LOG.info("%s", head.describe(**{x: [k] for x, k in zip(parts, fields, strict=False)}))
    return matrix


def _checked(name: str, column: Any) -> Column:
    """A column as a caller gave it. A position may be any kind of integer."""
    try:
        return column if isinstance(column, str) else operator.index(column)
    except TypeError:
        raise TypeError(f"{name}= takes a column's name or position, not {column!r}") from None


def read_entries(listing: Listing, columns: tuple[Column, Column, Column | None]) -> Labelled:
    names = ("row", "col") if columns[2] is None else ("row", "col", "value")
    wanted = list(map(_checked, names, columns))
    choose = partial(column_roles.of_entries, wanted=wanted, index=listing.options.get("index"))
    with sources.steady(listing.path):
        return _read(listing, wanted, choose)


def read_edges(
    listing: Listing, columns: Sequence[Any], weighted: bool | None, sure: bool, directed: bool
) -> Labelled:
    """``columns`` are the source, the target and the weight."""
    named = zip(("source", "target", "weight"), columns, strict=True)
    given = [None if x is None else _checked(name, x) for name, x in named]
    index = listing.options.get("index")
    choose = partial(column_roles.of_edges, given=given, weighted=weighted, index=index, sure=sure)
    with sources.steady(listing.path):
        return _read(listing, given, choose, True, directed)
