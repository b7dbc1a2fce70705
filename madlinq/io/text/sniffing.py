"""Telling from a text table's first lines how it is spelled. See docs/guide/files.md."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import NamedTuple

from madlinq.io.text import headers
from madlinq.io.text.dialect import SPACES, Dialect, is_number
from madlinq.io.text.lines import Lines, Text, at_line, line_ends
from madlinq.io.text.options import TextOptions
from madlinq.io.text.records import Row

_HEAD_BYTES = 1 << 20
_SAMPLE_LINES, _SAMPLE_BYTES = 200, 1 << 16
_DELIMITERS = ("\t", ";", "|", "::", ",", SPACES)
_ANNOTATED = re.compile(r"\d+ \d+ [^\d\s,;|-]|[^\s,]+ [^\s,]+ \{").match


class Sniffed(NamedTuple):
    dialect: Dialect
    start: int
    """The number of the line from which on all is data or comment."""
    header: Row | None
    rows: list[Row]
    columns: list[int]
    titles: int = 0


def sniff(text: Text, options: TextOptions, kind: str, known: list[str] | None = None) -> Sniffed:
    """Of a "dense", "list" or "ragged" table. ``known`` are the names in another part of it."""
    text.skip_to(1 + options.get("skip", 0))
    delimiter = options.get("delimiter")
    for number, line in text.peek(64).numbered():
        if declared := re.fullmatch(r'"?sep=(.)"?\s*', line):  # Excel's note.
            delimiter = delimiter or declared[1]
            text.skip_to(number + 1)
    dialect, dense = Dialect(SPACES, options.get("comment")), kind == "dense"
    head, sample = _sample(text, dialect)
    by = cache(lambda gap: list(Dialect(gap, options.get("comment")).rows(sample)))
    dialect = replace(dialect, delimiter=delimiter or _delimiter(sample, by, kind))
    if not (rows := by(dialect.delimiter)) or kind == "ragged":
        usual = rows and len(rows[0].fields) > 1 and headers.are_usual(rows[0].fields)
        header = rows[0] if rows and options.get("header", usual) else None
        return Sniffed(dialect, header.end if header else head.first, header, [], [])

    width, above, below = _width(rows), sample.until(rows[0].line), sample.since(rows[0].line)
    # A delimiter that ends each line adds no column, unless a header names one there.
    lines = [*dialect.split(above)][-1:] + rows
    trailing = width > 2 and not any(x.fields[-1] for x in lines if len(x.fields) == width)
    dialect = replace(dialect, width=width - trailing, trailing=trailing)
    labelled = dense and width > 1 and not any(is_number(row.fields[0]) for row in rows)
    if labelled or trailing:  # Labels may start like comments.
        rows = list(replace(dialect, numeric=range(labelled, width)).rows(below))
    top, comments = headers.Top(head, rows, dialect, dense, known), list(dialect.split(above))
    header, dialect = top.divide(comments, options.get("header"), "skip" in options), top.dialect
    start = comments[-1].end if comments else head.first
    start = header.end if header else top.rows[0].line if top.titles else start
    if width == 1 or re.search(rb"[#%/]", sample.data):  # Now it is known which of these are rows.
        rows = list(dialect.rows(sample.since(start)))
    rows = [row for row in rows if row.line >= start and len(row.fields) == dialect.width]
    # A field with no name and nothing in it is no column, unless only its place could name it.
    names = header.fields if header else [dense] * dialect.width
    columns = [k for k, name in enumerate(names) if name or any(row.fields[k] for row in rows)]
    return Sniffed(dialect, start, header, rows, columns, len(top.titles))


def _sample(text: Text, dialect: Dialect) -> tuple[Lines, Lines]:
    """The start of the file, and as much of that as tells its layout."""
    size = _HEAD_BYTES
    while (ends := line_ends((head := text.peek(size)).data)) < 4 and size < 16 * _HEAD_BYTES:
        size *= 4
    if b"matrixmarket" in head.data[:20].lower():
        cause = "it is a Matrix Market file, which read() takes if its name ends in .mtx"
        raise at_line(text.path, head.first, cause)
    count = min(_SAMPLE_LINES, max(12, _SAMPLE_BYTES * ends // (1 + len(head.data))))
    idle = re.compile(rf"{dialect.mark}|[\s,;|]*$").match
    filled = list(islice((number for number, line in head.numbered() if not idle(line)), count))
    if len(filled) < 2 and len(text.peek(2 * size).data) > len(head.data):
        cause = "there is no row of data up to here; pass over the lines above the data with skip="
        raise at_line(text.path, head.first + ends - 1, cause)
    return head, head.until(filled[-1] + 1) if len(filled) == count else head


def _width(rows: Sequence[Row]) -> int:
    """The commonest number of fields in the later half, which lies past any titles."""
    widths = [len(row.fields) for row in rows]
    late = Counter(widths[len(rows) // 2 :])
    return max(late, key=lambda n: (late[n], widths.count(n), n), default=0)


def _delimiter(sample: Lines, by: Callable[[str], list[Row]], kind: str) -> str:
    """The one that gives most lines one width. Among equals, the one that is rarer in a field."""
    found = [d for d in _DELIMITERS if d.encode() in sample.data.replace(b"\t", b"\t ")]
    widths, ragged = {d: _width(by(d)) for d in found}, kind == "ragged"
    divided = ((d, len(row.fields)) for d in found for row in by(d) if row.fields[1:])
    fitting = Counter(d for d, width in divided if ragged or width == widths[d])
    if not fitting[best := max(found, key=fitting.__getitem__, default="")]:
        return SPACES if ragged else next((d for d in found if not widths[d]), "\t")
    if best == SPACES or fitting[SPACES] < fitting[best]:
        return best
    words = by(SPACES)[len(by(SPACES)) // 2 :]
    others = [x for row in words for x in row.fields if not is_number(x) or x[-1] == ","]
    if not others:  # Commas are then decimal. Tabs differ from spaces only by empty cells.
        same = [row.fields for row in by(best)] == [row.fields for row in by(SPACES)]
        alike = ragged or (same and kind == "list")
        return SPACES if best == "," or alike or widths[SPACES] > widths[best] else best
    decimal = not any(best in cell for cell in others)
    if best != "\t" and (decimal or all(_ANNOTATED(row.text) for row in words)):
        keywords = f"delimiter={best!r} or delimiter=' '"
        raise words[0].doubt(f"divided by {best!r} or by spaces", keywords)
    return best


def decimal_mark(sniffed: Sniffed, numbers: Sequence[int]) -> tuple[str, bool]:
    """The one that these columns use, and whether the other stands between thousands."""
    cells = [(row, row.fields[k]) for row in sniffed.rows for k in numbers]
    # The mark that goes with the delimiter is beyond doubt; the other may divide thousands.
    usual, other = (",", ".") if sniffed.dialect.delimiter == ";" else (".", ",")
    odd = [(row, field) for row, field in cells if other in field and is_number(field)]
    if both := [field for _, field in odd if usual in field]:
        return max(".,", key=both[0].rindex), True
    if (seen := any(usual in field and is_number(field) for _, field in cells)) or not odd:
        return usual if seen else ".", False
    if all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", field) for _, field in odd):
        (row, field), keywords = odd[0], "decimal='.' or decimal=','"
        raise row._replace(text=field).doubt("decimals or thousands", keywords)
    return other, False
