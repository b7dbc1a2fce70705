"""Telling titles, a header and an index column from data."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from madlinq.errors import InputError
from madlinq.io.text.dialect import CELL_ERROR, SPACES, Dialect, is_number
from madlinq.io.text.lines import Lines, at_line, quoted

INDEXED = ["row_index", "col_index", "value"]
LABELLED = ["row_label", "col_label", "value"]
"""The headers under which a sparse matrix is written. The first word also heads dense labels."""

SOURCES = {"source", "src", "from", "fromnode", "start", "origin", "tail"}
TARGETS = {"target", "dst", "dest", "destination", "to", "tonode", "end", "head"}
WEIGHTS = {"weight", "w", "value", "rating", "score", "count"}
_INDEXES = {"", "index", "idx", "row", "no", "nr"}
_NAMES = {"node", "vertex", "name", "label", "col", "column", "user", "item"}
_NAMES |= SOURCES | TARGETS | WEIGHTS | _INDEXES | {"parent", "child"}
_MISSING = {"", "na", "n/a", "null", "none", "-", "?"}
TOTAL = r"(?i)^((grand |sub)?totals?|sum|mean|average|count):?$"
is_total = re.compile(TOTAL).match
_QUANTITY = re.compile(r"(?i)[^\w\s]{0,2} ?\d[\d.,\s]*\D{0,4}|true|false|yes|no").fullmatch
_AMOUNT = re.compile(r"([A-Z]{1,2}\$|[^\w\s]{0,3}) ?\d[\d.,\s]*([^\w\s]{0,2}| \D{1,4})").fullmatch
"""A number as a spreadsheet may format it, such as 5%, $5, (5) or 5 kg; but not 1st or 3M."""
_INTEGER = re.compile(r"-?\d+").fullmatch


class Row(NamedTuple):
    line: int
    fields: list[str]


def stem(name: str) -> str:
    """The word in a column's name: "source" for "Source_ID"."""
    return re.sub(r"[^a-z]", "", name.lower()).removesuffix("id")


def _is_name(field: str) -> bool:
    known = len(word := stem(field)) > 1 and word in _NAMES
    return field.lower() == "id" or (known and _is_word(field))


def are_names(fields: list[str], dialect: Dialect) -> bool:
    """Whether a comment with as many fields as the rows is their header, rather than a sentence."""
    return not any(map(is_number, fields)) and (
        dialect.delimiter != SPACES or any(map(_is_name, fields))
    )


def _is_word(field: str) -> bool:
    return (
        not is_number(field) and field.lower() not in _MISSING and not re.match(CELL_ERROR, field)
    )


def _numeric(rows: Sequence[Row], width: int) -> list[int]:
    """The columns that hold numbers, but for a few faults."""
    full = [row.fields for row in rows if len(row.fields) >= width]
    counts = (
        (k, sum(is_number(f[k]) for f in full), sum(_is_word(f[k]) for f in full))
        for k in range(width)
    )
    return [k for k, numbers, words in counts if numbers > 9 * words]


def doubt(path: str, row: Row, what: str, keywords: str, gap: str = " ") -> InputError:
    return at_line(path, row.line, f"{quoted(gap.join(row.fields))} may be {what}; pass {keywords}")


def without_titles(
    path: str, rows: list[Row], width: int, dialect: Dialect, header: bool | None
) -> list[Row]:
    """The rows from the header on, or from the first of data."""

    def is_odd(row: Row) -> bool:
        filled = [field for field in row.fields if field]
        if width > 1 and len(filled) == 1 and row.fields[0]:
            return True
        return len(row.fields) != width and any(row.fields[width:] or ["short"])

    def is_wordy(row: Row) -> bool:
        return any(map(_is_word, row.fields)) and not any(map(is_number, row.fields))

    start = len(list(takewhile(is_odd, rows[:-1])))
    wordy = list(takewhile(is_wordy, rows[start:]))
    rest = rows[start + len(wordy) :]
    numeric = _numeric(rest, width) if rest else []
    if len(wordy) > 1 and len(numeric) == width and len(rest) >= len(wordy):
        last = wordy[-1]  # A title may have as many words as there are columns.
        if not is_odd(last) and len(wordy) < 8 and not any(map(_is_name, last.fields)):
            raise doubt(path, wordy[0], "a title or data", "skip= and header=")
        start += len(wordy) - (not is_odd(last))
    elif len(wordy) > 1 and numeric and len(wordy) < 8:
        start += len(wordy) - (not is_odd(wordy[-1]))
    if start and len(rows[start - 1].fields) == width - 1 and _names_all_but_index(rows, start - 1):
        return [Row(rows[start - 1].line, ["", *rows[start - 1].fields]), *rows[start:]]
    first = rows[start]
    known = {field for row in rows[start:] for field in row.fields}
    headed = (
        header or all(map(_is_name, filter(None, first.fields))) or (numeric and is_wordy(first))
    )
    for title in rows[:start]:
        lead = title.fields[0]
        if all(is_number(x) or _AMOUNT(x) for x in title.fields[:2] if x) and not headed:
            return rows  # It is a faulty row of data, and will be reported as one.
        alone = dialect.delimiter != SPACES and " " in lead and not any(title.fields[1:])
        apart = first.line > rows[start - 1].line + 1
        if not headed and (lead in known or not (alone or apart or 0 in numeric)):
            raise doubt(path, title, "a title or a faulty row", f"skip={first.line - 1} if a title")
    return rows[start:]


def _names_all_but_index(rows: list[Row], at: int) -> bool:
    """R gives the column of row names no place in the header."""
    names, body = rows[at].fields, rows[at + 1 :]
    return (
        len(names) > 1
        and all(map(_is_word, names))
        and len(body) > 2
        and counts_up(body, 0)
        and (all(map(_is_name, names[:2])) or all(re.fullmatch(r"[VX]\d+", name) for name in names))
    )


def counts_up(rows: Sequence[Row], column: int) -> bool:
    """Whether a column numbers the rows, from 0 or from 1."""
    cells = [row.fields[column] for row in rows if column < len(row.fields)]
    return any(cells == [str(k + start) for k in range(len(cells))] for start in (0, 1))


def find(
    head: Lines, rows: list[Row], width: int, header: bool | None, names: Sequence[str] | None
) -> tuple[list[str] | None, list[Row], int | None]:
    """The names of the columns if there are any, the rows of data, and the header's line."""
    first, rest = rows[0], rows[1:]
    if header is None:
        header = _is_header(head, first, rest, width, names)
    if not header:
        return None, rows, None
    fields = first.fields
    if len(fields) == width - 1 and len(rest) and any(row.fields[-1] for row in rest):
        fields = ["", *fields]
    if any(fields[width:]):
        cause = f"the header has {len(fields)} fields, and the rows below it have {width}"
        raise at_line(head.path, first.line, cause)
    return (fields + [""] * width)[:width], rest, first.line


def _is_header(
    head: Lines, first: Row, rest: list[Row], width: int, names: Sequence[str] | None
) -> bool:
    cells = (first.fields + [""] * width)[:width]
    filled = list(filter(None, cells))
    if cells[0] in (LABELLED[0], INDEXED[0]):
        return True
    if names and sorted(cells) == sorted(names):
        return True
    unsure = doubt(head.path, first, "a header or data", "header=True or header=False")
    if not rest:
        return any(map(_is_name, filled)) and all(map(_is_word, filled))
    if not cells[0] and all(row.fields[0] for row in rest) and len(filled) == width - 1:
        # The corner above an index column, unless it is a missing number.
        index = counts_up(rest, 0) or all(_is_word(row.fields[0]) for row in rest)
        if all(map(_is_word, filled)) or (index and (len(rest) > 2 or consecutive(filled))):
            return True
        if consecutive(filled) or filled == [row.fields[0] for row in rest]:
            raise unsure
    numeric = _numeric(rest, width)
    words = [cells[k] for k in numeric if _is_word(cells[k])]
    numbers = [cells[k] for k in numeric if is_number(cells[k])]
    recurs = _recurs(head, rest, [cell for cell in cells[:4] if _is_word(cell)])
    if numbers:
        named = not recurs and any(map(_is_name, cells))
        if named or _are_column_numbers(cells, rest, numeric):
            raise unsure
        return False
    if words and not recurs:
        if all(map(_AMOUNT, words)) and not any(map(_is_name, cells)):
            raise unsure
        return True
    if _are_column_numbers(cells, rest, numeric):
        raise unsure
    if all(map(_is_name, filled[:2])) and (words or len(set(map(stem, filled))) > 1 or not recurs):
        return True
    if recurs or names is not None or (numeric and not words):
        return False
    shapes = {_shape(field) for row in rest for field in row.fields[:2]}
    if all(_shape(cell) in shapes for cell in cells[:2]) and any(
        len(cell) == 1 or "9" in _shape(cell) for cell in cells[:2]
    ):
        return False
    raise unsure


def _recurs(head: Lines, rest: list[Row], words: list[str]) -> bool:
    """Whether any of these is also a field further down."""
    below = head.since(rest[0].line).data
    escaped = (re.escape(word.encode(errors="surrogateescape")) for word in words)
    edge = rb'\s,;:|"'
    return any(
        found.start() == 0 or re.match(b"[%s]" % edge, below[found.start() - 1 :][:1])
        for word in escaped
        for found in re.finditer(word + b"(?![^%s])" % edge, below)
    )


def _shape(field: str) -> str:
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", field)) if len(field) > 1 else "."


def consecutive(cells: Sequence[str]) -> bool:
    return all(map(_INTEGER, cells)) and all(
        int(c) == int(cells[0]) + k for k, c in enumerate(cells)
    )


def _are_column_numbers(cells: list[str], rest: list[Row], numeric: list[int]) -> bool:
    """Whether a row is like pandas' 0, 1, 2 or a run of years, and unlike the rows below."""
    start = int(_is_word(cells[0]))
    run = cells[start:]
    if not run or not consecutive(run):
        return False
    years = 1800 <= int(run[0]) <= 2200 and len(run) > 1
    if run[0] != "0" and not years:
        return False
    columns = [
        [row.fields[k] for row in rest if k < len(row.fields)] for k in range(start, len(cells))
    ]
    unlike = [not any(map(_INTEGER, column)) for column in columns]
    return (years and start == 1) or all(unlike) or (any(unlike) and len(rest) > 2 and not start)


def is_counted(rows: list[Row], column: int) -> bool:
    """Whether a column has numbers, but for a line of totals."""
    cells = [row.fields[column] for row in rows if not is_total(row.fields[column])]
    return len(cells) > 1 and all(map(is_number, cells))


def names_rows(rows: list[Row], columns: list[int]) -> bool:
    """Whether the first of these columns has a different name for each row."""
    cells = {row.fields[columns[0]] for row in rows}
    words = sum(_is_word(cell) and not _QUANTITY(cell) for cell in cells)
    return (
        len(columns) > 1
        and len(rows) > 1
        and len(cells) == len(rows)
        and 4 * words >= 3 * len(rows)
    )


def are_dense_labels(names: Sequence[str] | None) -> bool:
    """Whether this is the header under which a dense matrix with labels is written."""
    return names is not None and names[:1] == LABELLED[:1] and names[1:2] != LABELLED[1:2]


def has_index(path: str, names: Sequence[str] | None, rows: list[Row], spare: bool) -> bool:
    """Whether the first column only numbers or names the rows.

    ``spare`` says that the columns after it could be the whole of the data.
    """
    if are_dense_labels(names) or (names and re.fullmatch(r"|Unnamed: ?0", names[0])):
        return True
    if not spare or not rows or not counts_up(rows, 0):
        return False
    if len(rows) > 1 and (stem(names[0]) in _INDEXES if names else len(rows) >= 8):
        cause = "its first column may be data, or only number the rows; pass index=True or False"
        raise at_line(path, rows[0].line, cause)
    return False
