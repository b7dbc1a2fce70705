"""Which columns of a table hold labels or ids, and which hold values."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile

from madlinq.io import ambiguity, files
from madlinq.io.tables import Column, Head
from madlinq.io.text import headers
from madlinq.io.text.dialect import is_number, is_word
from madlinq.io.text.headers import SOURCES, TARGETS, WEIGHTS, stem

NO_WEIGHTS = {"time", "timestamp", "ts", "date", "dt", "year", "month", "day", "hour"}
NO_WEIGHTS |= {"type", "kind", "label"}

_MAYBE_INDEX = "its first column may be data, or only name the rows; pass index=True or index=False"


def _named(head: Head, fields: Sequence[int], stems: set[str]) -> list[str]:
    return [name for name in map(head.name, fields) if stem(name) in stems]


def _levels(head: Head, index: bool | None) -> int:
    """How many columns only name the rows: the first ones, if the header gives them no name."""
    unnamed = len(list(takewhile(re.compile(r"|Unnamed: ?0(\.\d+)?").fullmatch, head.header)))
    return 0 if index is False else max(unnamed, int(index or head.is_labelled_matrix))


def _kind(head: Head, k: int) -> str:
    """As Parquet has them. In a text file, "text" and "integer" must differ in each row."""
    if head.schema:
        return head.schema.kinds[k]
    if len(cells := set(head.cells(k))) < len(head.rows):
        return "number"
    values = {x for x in cells if x.lower() in ("true", "false") or headers.is_amount(x)}
    if headers.surplus(x for x in cells if x not in values or not is_word(x)) < 0:
        return "text"
    return "integer" if all(map(headers.is_integer, cells)) else "number"


def of_dense(head: Head, index: bool | None) -> tuple[list[int], list[int]]:
    """The fields that hold the labels of the rows, and those that hold numbers."""
    kind = _kind(head, head.columns[0]) if head.columns[1:] else "number"
    indexed = head.schema and head.schema.has_labels and not index
    if indexed and (head.name(head.index[0]) or kind != "text"):
        return head.index, head.columns
    levels = _levels(head, (kind == "text" or None) if index is None else index)
    ids = kind == "integer" and headers.names_ids(head.name(head.columns[0]))
    if ids and index is None and not levels:
        raise head.fault(_MAYBE_INDEX)
    return head.columns[:levels], head.columns[levels:]


def counted(head: Head, index: bool | None = None) -> list[int]:
    """The columns of a list that positions count: not an index, unless it must hold ids."""
    others = len(head.columns) - len(_named(head, head.columns, WEIGHTS | NO_WEIGHTS))
    named = list(filter(head.name, head.index))
    if named and (index is False or (index is None and others < 2)):
        return named + head.columns
    return head.columns[_levels(head, index) :]


def of_entries(head: Head, wanted: Sequence[Column], index: bool | None) -> list[int]:
    """The fields of the two ids and, if it is wanted, of the value."""
    among, leading = counted(head, index), set(wanted[:2]) == {0, 1}
    if leading and index is None and among == head.columns and len(among) > len(wanted):
        likely = stem(head.name(among[0])) in {"", *headers.INDEXES}
        likely &= len(head.rows) >= (2 if head.names else ambiguity.FEWEST)
        measured = any(is_number(x) and not x.isdigit() for x in head.cells(among[2]))
        if likely and not measured and headers.counts(head.cells(among[0]), 0, 1):
            raise head.fault(_MAYBE_INDEX)
    names = list(map(head.name, found := head.find_each(wanted, among)))
    if head.schema and any(isinstance(x, int) for x in wanted) and not headers.are_usual(names):
        for name in map(head.name, head.schema.unplaced):
            if stem(name) not in NO_WEIGHTS:
                cause = f"its column {name!r} is in folders' names, which give it no position"
                raise head.fault(f"{cause}; choose the columns by name")
    valued = _named(head, among, WEIGHTS)
    if leading and list(wanted[2:]) == [2] and valued and names[2] not in valued:
        cause = f"its third column is {names[2]!r}, yet {valued[0]!r} seems to hold the values"
        raise files.unreadable(head.path, f"{cause}; name them with row=, col= and value=")
    return found


def of_edges(
    head: Head, given: list[Column | None], weighted: bool | None, index: bool | None, sure: bool
) -> list[int]:
    """Columns that are not given are known by their names, or else come in the usual order.

    Unless it is ``sure`` that each line is one edge, a file that may be otherwise is refused.
    """
    sources, targets = (_named(head, head.index + head.columns, x) for x in (SOURCES, TARGETS))
    ends = [k if column is None else column for k, column in enumerate(given[:2])]
    if given[0] is given[1] is None and len(sources) == len(targets) == 1:
        ends = [*sources, *targets]
    elif not (sure or weighted) and all(column is None for column in given):
        ambiguity.check_adjacency(head)
        ambiguity.check_grid(head, "pass adjacency=False if each line is an edge")
    if given[2] is not None or weighted is False:
        return of_entries(head, [*ends, *(x for x in given[2:] if x is not None)], index)
    taken = head.find_each(ends, among := counted(head, index))
    others = [k for k in among if k not in taken]
    weights = _named(head, others, {"weight"}) or _named(head, others, WEIGHTS)
    if len(weights) > 1:
        cause = f"{weights[0]!r} or {weights[1]!r} may hold the weights"
        raise files.unreadable(head.path, f"{cause}; pass weight=, or weighted=False")
    if weighted and not weights:
        return of_entries(head, [*ends, (len(others) == 1 and head.name(others[0])) or 2], index)
    if not weights and len(others) == 1 and set(head.cells(others[0])) == {"0", "1"}:
        keywords = "weighted=True or weighted=False"
        raise head.rows[0].doubt("an edge, or a pair with 0 or 1 for it", keywords)
    return of_entries(head, [*ends, *weights], index)
