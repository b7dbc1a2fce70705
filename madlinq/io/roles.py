"""Which columns of a list hold the ids, and which the values."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

from madlinq.io import doubts, files, tables
from madlinq.io.files import Path
from madlinq.io.pieces import piece_bytes
from madlinq.io.tables import Head, Table
from madlinq.io.text import headers
from madlinq.io.text.dialect import Options, check_options, is_number

Column = int | str

_NO_WEIGHTS = {"time", "timestamp", "ts", "date", "year", "type", "kind", "label"}


def checked(name: str, column: Any) -> Column:
    """A column as a caller gave it. A position may be any kind of integer."""
    try:
        return column if isinstance(column, str) else operator.index(column)
    except TypeError:
        raise TypeError(f"{name}= takes a column's name or position, not {column!r}") from None


def of_entries(
    head: Head, wanted: Sequence[Column], options: Options
) -> tuple[list[int], list[int]]:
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


def of_edges(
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
    return of_entries(head, wanted, options)


def _head(path: Path, options: Options) -> Head | None:
    table = Table(files.absolute(path), options, piece_bytes(1))
    next(table.pieces(lambda _: ((), ()), None), None)
    return table.first


def column_names(path: Path, **keywords: Any) -> list[str]:
    """Those in the header, if there is one, by their positions: an index has none."""
    options = check_options(keywords)
    if (head := _head(path, options)) is None or not head.names:
        return []
    return [head.names[k] for k in tables.data_columns(head, options.get("index"), spare=False)]


def check_listed(path: Path, advice: str, **keywords: Any) -> None:
    """Refuse a table that seems to be a whole matrix."""
    if head := _head(path, check_options(keywords)):
        doubts.check_grid(head, advice)


def has_weights(path: Path, adjacency: bool | None, **keywords: Any) -> bool:
    """Whether a list of edges has a further column, and not one named as a time or a kind."""
    options = check_options(keywords)
    if adjacency or (head := _head(path, options)) is None:
        return False
    ids, _ = of_edges(head, (None, None), options, sure=adjacency is False)
    others = [k for k in head.columns if k >= min(ids) and k not in ids]
    stems = [headers.stem(head.names[k]) if head.names else "value" for k in others]
    named = not headers.WEIGHTS.isdisjoint(stems)
    return named or any(word not in _NO_WEIGHTS for word in stems[:1])
