"""Telling from a text table's first lines how it is spelled, and where its data starts.

The rules are in docs/guide/files.md. Where the lines allow two readings, the error names
the keyword that chooses one.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from madlinq.io.text import headers
from madlinq.io.text.dialect import COMMENTS, SPACES, Dialect, Row, TextOptions, is_number, is_word
from madlinq.io.text.lines import Lines, Text, at_line

_HEAD_BYTES = 1 << 20
_SAMPLE_LINES = 200
_SAMPLE_BYTES = 1 << 16
_DELIMITERS = ("\t", ";", "|", "::", ",", SPACES)
_ANNOTATED = re.compile(r"\d+ \d+ [^\d\s,;|-]|[^\s,]+ [^\s,]+ \{").match
_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}\{mark}\d{{3}}").fullmatch for mark in ".,"}


class Sniffed(NamedTuple):
    dialect: Dialect
    rows: list[Row]
    """The first ones of data."""
    header: Row | None = None
    titles: int = 0
    start: int = 1
    """The number of the line from which on all is data or comment."""


def sniff(
    text: Text,
    options: TextOptions,
    kind: str,
    known: Sequence[str] | None = None,
    named: bool = False,
) -> Sniffed:
    """The layout of a table whose ``kind`` is "dense", "list" or "ragged".

    ``known`` are the names in another part of it.
    If its columns are ``named`` by the caller, it has a header.
    """
    text.skip_to(1 + options.get("skip", 0))
    delimiter = options.get("delimiter")
    for number, line in text.peek(64).numbered():
        if declared := re.fullmatch(r'"?sep=(.)"?\s*', line):  # Excel's note.
            delimiter = delimiter or declared[1]
            text.skip_to(number + 1)
    comments = tuple(filter(None, [options["comment"]])) if "comment" in options else COMMENTS
    dialect = Dialect(SPACES, comments, "comment" in options)
    head, sample = _sample(text, dialect)
    dialect = replace(dialect, delimiter=delimiter or _delimiter(sample, dialect, kind))
    if not (rows := list(dialect.rows(sample))):
        return Sniffed(dialect, [], start=head.first)
    if kind == "ragged":
        usual = len(rows[0].fields) > 1 and headers.are_usual(rows[0].fields)
        header = rows.pop(0) if options.get("header", usual) else None
        return Sniffed(dialect, rows, header, 0, header.line + 1 if header else head.first)

    dense, width = kind == "dense", _width(rows)
    above = [Row(n, [x]) for n, x in sample.numbered() if n < rows[0].line and dialect.mark(x)]
    # A delimiter that ends each line adds no column, unless a header names one there.
    lines = [row.fields for row in rows] + [dialect.split(row.fields[0]) for row in above[-1:]]
    if width > 2 and not any(fields[-1] for fields in lines if len(fields) == width):
        dialect, width = replace(dialect, trailing=True), width - 1
        rows = list(dialect.rows(sample))
    if dense and width > 1 and not any(is_number(row.fields[0]) for row in rows):
        labelled = replace(dialect, width=width, numeric=tuple(range(1, width)))
        rows = list(labelled.rows(sample.since(rows[0].line)))  # Labels may start like comments.
    top = headers.Top(head, rows, dialect.delimiter, width, dense, known)
    dialect = replace(dialect, width=width, numeric=tuple(top.numeric))
    told = options.get("header", named or None)
    if header := None if told is False else _commented(above, top, dialect):
        top.rows[:0], top.titles = top.titles, []
    elif not (header := top.header(told, "skip" in options)) and not top.titles:
        for number, (line,) in above:
            if dialect.fits(line) and not dialect.is_prose(line):
                keywords = f"comment={dialect.mark(line)!r} or comment=''"
                raise headers.doubt(text.path, Row(number, [line]), "a comment or data", keywords)
    if header and len(header.fields) != width:
        cause = f"the header has {len(header.fields)} fields, and the rows below it have {width}"
        raise at_line(text.path, header.line, f"{cause}; mend it, or pass skip={header.line}")
    if header and not header.fields[0] and dense:  # A label may be any text.
        dialect = replace(dialect, numeric=tuple(k for k in top.numeric if k))
    start = top.rows[0].line if top.titles and not header else head.first
    start = max([start, *(row.line + 1 for row in above)])
    if header:
        start = max(start, header.line + 1 + "".join(header.fields).count("\n"))
    below = dialect.rows(sample.since(start)) if start <= _last(sample) else ()
    rows = [row for row in below if len(row.fields) == width]
    return Sniffed(dialect, rows, header, len(top.titles), start)


def _last(lines: Lines) -> int:
    return lines.first + lines.data.removesuffix(b"\n").count(b"\n")


def _sample(text: Text, dialect: Dialect) -> tuple[Lines, Lines]:
    """The start of the file, and as much of that as tells its layout."""
    size = _HEAD_BYTES
    while (head := text.peek(size)).data.count(b"\n") < 4 and size < 16 * _HEAD_BYTES:
        size *= 4
    if b"matrixmarket" in head.data[:20].lower():
        cause = "it is a Matrix Market file, which read() takes if its name ends in .mtx"
        raise at_line(text.path, head.first, cause)
    count = chars = 0
    for number, line in head.numbered():
        if line.strip(" \t\n,;|") and not dialect.mark(line):
            count, chars = count + 1, chars + len(line)
        if count == _SAMPLE_LINES or (chars > _SAMPLE_BYTES and count >= 12):
            lines = head.data.split(b"\n", number + 1 - head.first)[: number + 1 - head.first]
            return head, head._replace(data=b"\n".join(lines))
    if count < 2 and len(text.peek(2 * size).data) > len(head.data):
        cause = "there is no row of data up to here; pass over the lines above the data with skip="
        raise at_line(text.path, _last(head), cause)
    return head, head


def _width(rows: Sequence[Row]) -> int:
    """The commonest number of fields in the later half, which lies past any titles."""
    late = Counter(len(row.fields) for row in rows[len(rows) // 2 :])
    return max(late, key=lambda n: (late[n], sum(len(row.fields) == n for row in rows), n))


def _delimiter(sample: Lines, dialect: Dialect, kind: str) -> str:
    """The one that gives most lines one width. Among equals, the one that is rarer in a field."""
    ragged = kind == "ragged"
    found = [d for d in _DELIMITERS if d == SPACES or d.encode() in sample.data]
    tables = {d: list(replace(dialect, delimiter=d).rows(sample)) for d in found}
    widths = {d: _width(rows) for d, rows in tables.items() if rows}

    def fitting(d: str) -> int:
        lengths = [len(row.fields) for row in tables[d]]
        return sum(n > 1 and (ragged or n == widths[d]) for n in lengths)

    if not (able := [d for d in widths if fitting(d) and (ragged or widths[d] > 1)]):
        return SPACES if ragged else next((d for d in tables if d not in widths), "\t")
    best = max(able, key=fitting)
    words = tables[SPACES][len(tables[SPACES]) // 2 :]
    cells = [cell for row in words for cell in row.fields]
    if best == SPACES or not cells or fitting(SPACES) < fitting(best):
        return best
    if all(is_number(cell) and cell[-1] != "," for cell in cells):
        # Commas between digits are then decimal. Tabs differ from spaces only by empty cells.
        alike = kind == "list" and tables[SPACES] == tables[best]
        return SPACES if best == "," or ragged or alike or widths[SPACES] > widths[best] else best
    decimal = all(is_number(cell) and cell[-1] != "," for cell in cells if best in cell)
    if best != "\t" and (decimal or all(_ANNOTATED(" ".join(row.fields)) for row in words)):
        keywords = f"delimiter={best!r} or delimiter=' '"
        raise headers.doubt(sample.path, words[0], f"divided by {best!r} or by spaces", keywords)
    return best


def _commented(above: list[Row], top: headers.Top, dialect: Dialect) -> Row | None:
    """The last comment above the data, if it names the columns as SNAP and savetxt have it."""
    if not above or top.words(top.rows[0]) or headers.are_usual(top.rows[0].fields):
        return None
    number, (line,) = above[-1]
    # The mark may be part of a label, such as "% fat".
    is_name = top.dense and dialect.delimiter != SPACES and not re.match(r"#\W", line)
    names = dialect.split(line if is_name else line.strip().lstrip(dialect.mark(line)).lstrip(" "))
    if len(names) != top.width or top.titles or not all(map(is_word, filter(None, names))):
        return None
    plain = top.has_numbers(top.rows[0]) and (top.dense or dialect.delimiter != SPACES)
    return Row(number, names) if plain or headers.are_usual(names) else None


def decimal_mark(path: str, sniffed: Sniffed, numbers: Sequence[int]) -> tuple[str, bool]:
    """The one that these columns use, and whether the other stands between thousands."""
    cells = [(row.line, row.fields[k]) for row in sniffed.rows for k in numbers]
    # The mark that goes with the delimiter is beyond doubt; the other may divide thousands.
    usual, other = (",", ".") if sniffed.dialect.delimiter == ";" else (".", ",")
    having = {mark: [c for c in cells if mark in c[1] and is_number(c[1])] for mark in ".,"}
    if both := [field for _, field in having["."] if "," in field]:
        return max(".,", key=both[0].rindex), True
    if having[usual] or not having[other]:
        return usual if having[usual] else ".", False
    if all(_THOUSANDS[other](field) for _, field in having[other]):
        number, field = having[other][0]
        cause = f"{field!r} may have decimals or thousands; pass decimal='.' or decimal=','"
        raise at_line(path, number, cause)
    return other, False
