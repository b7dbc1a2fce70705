"""Sparse matrices from lists of edges, and from lists of (row, column, value)."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from madlinq.errors import InputError
from madlinq.io import doubts, files, headers, ids, sheets, sniffing, tables
from madlinq.io.dialect import Dialect, Options, is_number
from madlinq.io.fields import Columns, checked_id
from madlinq.io.files import Labelled, Tiling
from madlinq.io.headers import LABELLED
from madlinq.io.pieces import Piece, looked, piece_bytes
from madlinq.io.tables import Head, Table
from madlinq.io.text import Lines, Text, at_line, quoted
from madlinq.io.triples import Side, Triples, assemble, both_ways

Column = int | str

_FEWEST_COUNTED = 10  # With fewer rows, an id may well equal their number by chance.
_NO_WEIGHTS = {"time", "timestamp", "ts", "date", "year", "type", "kind", "label"}
_ADJACENCY = "; if each line lists a vertex and then its neighbours, pass adjacency=True"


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


def _triples(escaped: bool, columns: Columns) -> Triples:
    rows, cols = columns.ids
    if escaped:
        rows, cols = (
            sheets.unescaped(each) if each.type == ids.TEXT else each for each in (rows, cols)
        )
    return Triples(rows, cols, columns.numbers[:, 0] if columns.numbers.shape[1] else None)


def _read(
    path: str,
    choose: tables.Choice,
    tiling: Tiling,
    fixed: tuple[Side, Side],
    dtype: Any,
    options: Options,
    graph: bool = False,
    directed: bool = True,
) -> Labelled:
    table = Table(path, options, piece_bytes(tiling.block_limit_bytes))

    def pieces(kind: Any, step: Callable[[Columns], Columns]) -> Iterator[Piece[Triples]]:
        for piece in table.pieces(choose, kind, _ADJACENCY * graph):
            escaped = table.spelled and table.names == LABELLED
            arcs = piece.then(step).then(partial(_triples, escaped))
            yield arcs if directed else arcs.then(both_ways)

    def read(kind: Any, step: Callable[[Columns], Columns]) -> Labelled:
        found = pieces(kind, step)
        return assemble(path, found, tiling, fixed, square=graph, spelled=table.spelled)

    matrix = tables.exactly(read, dtype)
    if "skip" not in options and "header" not in options:
        _check_first_row(table, matrix)
    if not (table.first or table.names) and fixed[0] is None:
        raise files.unreadable(path, "it has no rows of data")
    if table.spelled and table.names != LABELLED:
        for side, labels in zip(fixed, (matrix.rows, matrix.cols)[: 2 - graph], strict=False):
            if side is None and (spoilt := doubts.spoilt_ids(labels)):
                list(looked(table.pieces(choose, dtype), partial(doubts.refuse_ids, spoilt)))
    for names, (file, line) in table.guessed.items():
        for name, labels in zip(names, (matrix.rows, matrix.cols), strict=True):
            if labels is not None and labels.dtype == object and (labels == name).any():
                cause = f"{name!r} seems to name a column, but is also an id further down"
                advice = "delete a repeated header, or pass header=True or header=False"
                raise at_line(file, line, f"{cause}; {advice}")
    return matrix


def _check_first_row(table: Table, matrix: Labelled) -> None:
    """Many programs start a list with its sizes, which look like one more entry."""
    head, others = table.first, sum(table.heights) - 1
    if head is None or table.names or not head.rows or others < _FEWEST_COUNTED:
        return
    line, fields = head.rows[0]
    sizes = [int(field) for field in fields if field.isdecimal()]
    counts = len(sizes) == len(head.columns) <= 3 and sizes[-1] == others
    if counts and sizes[0] + 2 >= matrix.expr.layout.shape[0]:
        cause = f"{quoted(' '.join(fields))} may be sizes or data; pass skip={line} or skip=0"
        raise at_line(head.path, line, cause)


def _choose(head: Head, wanted: Sequence[Column], options: Options) -> tuple[list[int], list[int]]:
    doubts.check_first_row(head, options, dense=False)
    among, leading = head.columns, set(wanted[:2]) == {0, 1}
    if any(isinstance(column, int) for column in wanted):
        third = [row.fields[k] for row in head.rows for k in among[2:3] if k < len(row.fields)]
        measured = any(is_number(field) and not field.isdigit() for field in third)
        spare = len(among) > len(wanted) and leading and not measured
        among = tables.data_columns(head, options.get("index"), spare)
    found = [head.find(column, among) for column in wanted]
    if len(set(found)) < len(found):
        same = [column for column, k in zip(wanted, found, strict=True) if found.count(k) > 1]
        cause = f"{same[0]!r} and {same[1]!r} are the same column; name each of the {len(found)}"
        raise files.unreadable(head.path, cause)
    if head.names and leading and list(wanted[2:]) == [2]:
        valued = [k for k in among if headers.stem(head.names[k]) in headers.WEIGHTS]
        if valued and found[2] not in valued:
            taken, better = head.names[found[2]], head.names[valued[0]]
            cause = f"its third column is {taken!r}, yet {better!r} seems to hold the values"
            raise files.unreadable(head.path, f"{cause}; name them with row=, col= and value=")
    return found[:2], found[2:]


def read_entries(
    path: str,
    columns: tuple[Column, Column, Column | None],
    tiling: Tiling,
    labels: Any,
    dtype: Any,
    options: Options,
) -> Labelled:
    wanted = [column for column in columns if column is not None]
    choose = partial(_choose, wanted=wanted, options=options)
    return _read(path, choose, tiling, sides(tiling.shape, labels, False), dtype, options)


def _choose_edges(
    head: Head, given: Sequence[Column | None], options: Options, sure: bool
) -> tuple[list[int], list[int]]:
    """Columns that are not given are known by their names, or else come in the usual order.

    Unless it is ``sure`` that each line is one edge, a file that may be otherwise is refused.
    """
    if not sure and all(column is None for column in given):
        doubts.check_adjacency(head)
    names = [head.names[k] for k in head.columns] if head.names else []
    known = [
        [name for name in names if headers.stem(name) in words]
        for words in (headers.SOURCES, headers.TARGETS, headers.WEIGHTS)
    ]
    wanted = [k if column is None else column for k, column in enumerate(given)]
    if given[0] is given[1] is None and len(known[0]) == len(known[1]) == 1:
        wanted[:2] = known[0][0], known[1][0]
        others = [name for name in names if name and name not in wanted[:2]]
        known[2] = known[2] or others[:1] * (len(others) == 1)
    elif not sure and all(column is None for column in given):
        doubts.check_grid(head, "pass adjacency=False if each line is an edge")
    if given[2:] == (None,) and len(known[2]) == 1:
        wanted[2] = known[2][0]
    return _choose(head, wanted, options)


def read_edges(
    path: str,
    columns: tuple[Column | None, ...],
    sure: bool,
    directed: bool,
    tiling: Tiling,
    labels: Any,
    dtype: Any,
    options: Options,
) -> Labelled:
    """``columns`` are the source, the target and, if there are weights, theirs."""
    choose = partial(_choose_edges, given=columns, options=options, sure=sure)
    fixed = sides(tiling.shape, labels, True)
    return _read(path, choose, tiling, fixed, dtype, options, True, directed)


def _head(path: str, options: Options) -> Head | None:
    table = Table(path, options, piece_bytes(0))
    next(table.pieces(lambda _: ((), ()), None), None)
    return table.first


def column_names(path: str, options: Options) -> list[str]:
    """Those in the header, if there is one."""
    head = _head(path, options)
    return (head.names if head else None) or []


def check_listed(path: str, options: Options, advice: str) -> None:
    """Refuse a table that seems to be a whole matrix."""
    if head := _head(path, options):
        doubts.check_grid(head, advice)


def has_weights(path: str, options: Options, sure: bool) -> bool:
    """Whether a list of edges has a further column, and not one named as a time or a kind."""
    found: list[bool] = []

    def choose(head: Head) -> tuple[list[int], list[int]]:
        ids, numbers = _choose_edges(head, (None, None), options, sure)
        others = [k for k in head.columns if k >= min(ids) and k not in ids]
        stems = [headers.stem(head.names[k]) if head.names else "value" for k in others]
        named = not headers.WEIGHTS.isdisjoint(stems)
        found.append(named or any(word not in _NO_WEIGHTS for word in stems[:1]))
        return ids, numbers

    next(Table(path, options, piece_bytes(None)).pieces(choose, None), None)
    return any(found)


def read_adjacency(
    path: str, directed: bool, tiling: Tiling, labels: Any, options: Options
) -> Labelled:
    def pieces() -> Iterator[Piece[Triples]]:
        for file in files.part_files(path):
            with Text(file, options.get("encoding")) as text:
                dialect = sniffing.sniff(text, options, ragged=True).dialect
                size = piece_bytes(tiling.block_limit_bytes)
                parse, blame = partial(_neighbours, dialect), partial(_blame_arc, dialect)
                for piece in text.pieces(size, parse, blame):
                    yield piece if directed else piece.then(both_ways)

    fixed = sides(tiling.shape, labels, True)
    return assemble(path, pieces(), tiling, fixed, square=True, spelled=True)


def _lists(dialect: Dialect, lines: Lines) -> Iterator[tuple[int, str, list[str]]]:
    for number, (vertex, *others) in dialect.records(lines):
        try:
            others = [checked_id(field, k) for k, field in enumerate(others, 1) if field]
            yield number, checked_id(vertex.removesuffix(":"), 0), others
        except ValueError as error:
            raise at_line(lines.path, number, str(error)) from None


def _neighbours(dialect: Dialect, lines: Lines) -> Triples:
    lists = list(_lists(dialect, lines))
    vertices = ids.parsed(pa.array([vertex for _, vertex, _ in lists], ids.TEXT))
    targets = ids.parsed(pa.array([each for *_, others in lists for each in others], ids.TEXT))
    degrees = np.array([len(others) for *_, others in lists], int)
    return Triples(vertices.take(np.repeat(np.arange(len(lists)), degrees)), targets, lone=vertices)


def _blame_arc(dialect: Dialect, lines: Lines, row: int, cause: str) -> InputError:
    numbers = [number for number, _, others in _lists(dialect, lines) for _ in others]
    known = 0 <= row < len(numbers)
    return (
        at_line(lines.path, numbers[row], cause) if known else files.unreadable(lines.path, cause)
    )
