"""Which columns of a table hold labels or ids, and which hold values."""

from __future__ import annotations

import operator
import re
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from madlinq.errors import InputError
from madlinq.io import ambiguity, files
from madlinq.io.tables import Head
from madlinq.io.text import headers
from madlinq.io.text.dialect import is_number
from madlinq.io.text.headers import WEIGHTS, stem

Column = int | str

NO_WEIGHTS = {"time", "timestamp", "ts", "date", "dt", "year", "month", "day", "hour"}
NO_WEIGHTS |= {"type", "kind", "label"}


def checked(name: str, column: Any) -> Column:
    """A column as a caller gave it. A position may be any kind of integer."""
    try:
        return column if isinstance(column, str) else operator.index(column)
    except TypeError:
        raise TypeError(f"{name}= takes a column's name or position, not {column!r}") from None


def _levels(head: Head, index: bool | None) -> int:
    """How many columns only name the rows: the first ones, if the header gives them no name."""
    unnamed = len(list(takewhile(re.compile(r"|Unnamed: ?0(\.\d+)?").fullmatch, head.header)))
    own = headers.is_own(head.header) and head.header != headers.LABELLED
    return 0 if index is False else max(unnamed, int(index or own))


def _maybe_index(head: Head) -> InputError:
    line = f"line {head.rows[0].line}: " if head.rows else ""
    cause = "its first column may be data, or only name the rows; pass index=True or index=False"
    return files.unreadable(head.path, line + cause)


def of_dense(head: Head, index: bool | None) -> tuple[list[int], list[int]]:
    """The fields that hold the labels of the rows, and those that hold numbers."""
    first, more = head.columns[:1], len(head.columns) > 1
    texts = more and head.holds_names(first[0])
    indexed = head.schema and head.schema.has_labels and (head.name(head.index[0]) or not texts)
    if indexed and not index:
        return head.index, head.columns
    levels = _levels(head, (texts or None) if index is None else index)
    ids = more and headers.names_ids(head.name(first[0])) and head.holds_integers(first[0])
    if ids and index is None and not levels:
        raise _maybe_index(head)
    return head.columns[:levels], head.columns[levels:]


def counted(head: Head, index: bool | None = None) -> list[int]:
    """The columns of a list that positions count: not an index, unless it must hold ids."""
    others = [k for k in head.columns if stem(head.name(k)) not in WEIGHTS | NO_WEIGHTS]
    named = [k for k in head.index if head.name(k)]
    if named and (index is False or (index is None and len(others) < 2)):
        return named + head.columns
    return head.columns[_levels(head, index) :]


def of_entries(head: Head, wanted: Sequence[Column], index: bool | None) -> list[int]:
    """The fields of the two ids and, if it is wanted, of the value."""
    among, leading = counted(head, index), set(wanted[:2]) == {0, 1}
    if leading and index is None and among == head.columns and len(among) > len(wanted):
        cells, third = head.cells(among[0]), head.cells(among[2])
        likely = stem(head.name(among[0])) in {"", *headers.INDEXES} and len(cells) > 1
        likely &= bool(head.names) or len(cells) >= ambiguity.FEWEST
        measured = any(is_number(cell) and not cell.isdigit() for cell in third)
        if likely and not measured and (headers.counts(cells, 0) or headers.counts(cells, 1)):
            raise _maybe_index(head)
    found = [head.find(column, among) for column in wanted]
    names = [head.name(k) for k in found]
    if len(set(found)) < len(found):
        same = [column for column, k in zip(wanted, found, strict=True) if found.count(k) > 1]
        cause = f"{same[0]!r} and {same[1]!r} are the same column; name each of the {len(found)}"
        raise files.unreadable(head.path, cause)
    if head.schema and any(isinstance(x, int) for x in wanted) and not headers.are_usual(names):
        for name in map(head.name, head.schema.unplaced):
            if stem(name) not in NO_WEIGHTS:
                cause = f"its column {name!r} is in folders' names, which give it no position"
                raise files.unreadable(head.path, f"{cause}; choose the columns by name")
    valued = [k for k in among if stem(head.name(k)) in WEIGHTS]
    if leading and list(wanted[2:]) == [2] and valued and found[2] not in valued:
        cause = f"its third column is {names[2]!r}, yet {head.name(valued[0])!r} seems to hold"
        raise files.unreadable(
            head.path, f"{cause} the values; name them with row=, col= and value="
        )
    return found


def of_edges(
    head: Head,
    given: Sequence[Column | None],
    weighted: bool | None,
    index: bool | None,
    sure: bool,
) -> list[int]:
    """Columns that are not given are known by their names, or else come in the usual order.

    Unless it is ``sure`` that each line is one edge, a file that may be otherwise is refused.
    """
    names = [name for k in head.index + head.columns if (name := head.name(k))]
    sources, targets = (
        [x for x in names if stem(x) in s] for s in (headers.SOURCES, headers.TARGETS)
    )
    ends = [k if column is None else column for k, column in enumerate(given[:2])]
    if given[0] is given[1] is None and len(sources) == len(targets) == 1:
        ends = [*sources, *targets]
    elif not (sure or weighted) and all(column is None for column in given):
        ambiguity.check_adjacency(head)
        ambiguity.check_grid(head, "pass adjacency=False if each line is an edge")
    if given[2] is not None or weighted is False:
        return of_entries(head, [*ends, *(x for x in given[2:] if x is not None)], index)
    taken = [head.find(end, counted(head, index)) for end in ends]
    others = [k for k in counted(head, index) if k not in taken]
    weights = [head.name(k) for k in others if stem(head.name(k)) in WEIGHTS]
    if len(weights := [name for name in weights if stem(name) == "weight"] or weights) > 1:
        cause = f"{weights[0]!r} or {weights[1]!r} may hold the weights"
        raise files.unreadable(head.path, f"{cause}; pass weight=, or weighted=False")
    if weighted and not weights:
        return of_entries(
            head, [*ends, head.name(others[0]) or 2 if len(others) == 1 else 2], index
        )
    if not weights and len(others) == 1 and set(head.cells(others[0])) == {"0", "1"}:
        what, keywords = "an edge, or a pair with 0 or 1 for it", "weighted=True or weighted=False"
        raise headers.doubt(head.path, head.rows[0], what, keywords)
    return of_entries(head, [*ends, *weights], index)
