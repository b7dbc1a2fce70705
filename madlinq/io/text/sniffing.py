"""Telling from a text table's first lines how it is spelled, and where its data starts.

Where the lines allow two readings, the error names the keyword that chooses one.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, takewhile
from typing import NamedTuple

from madlinq.io.text import headers
from madlinq.io.text.dialect import COMMENTS, SPACES, Dialect, Options, is_number, split
from madlinq.io.text.headers import Row
from madlinq.io.text.lines import Lines, Text, at_line, quoted

_HEAD_BYTES = 1 << 20
_SAMPLE_LINES = 200
_SAMPLE_CHARS = 1 << 16
_DELIMITERS = "\t;|,"
_ANNOTATED = re.compile(r"\d+ +\d+ +[^\d\s,;|-]|[^\s,]+ [^\s,]+ \{").match
_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}\{mark}\d{{3}}").fullmatch for mark in ".,"}


class Sniffed(NamedTuple):
    dialect: Dialect
    names: list[str] | None
    header_line: int | None
    """The line that was taken for a header without being told to."""
    rows: list[Row]
    """The first records of data."""
    titled: bool = False
    """Whether lines above them were taken for titles."""
    passed: Sequence[tuple[int, str]] = ()
    """The lines between the header, or else the top of a table with no title, and the data."""


def sniff(
    text: Text, options: Options, names: Sequence[str] | None = None, ragged: bool = False
) -> Sniffed:
    """Leaves ``text`` at its first line of data.

    ``names`` are those of an earlier part file. If ``ragged``, lines may have any number of fields.
    """
    text.skip_to(1 + options.get("skip", 0))
    head = _head(text)
    comments = tuple(filter(None, [options["comment"]])) if "comment" in options else COMMENTS
    lines, remark = _sample(head, Dialect(SPACES, comments))
    delimiter = options.get("delimiter")
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\s*', lines[0][1])):  # Excel's note.
        delimiter, lines = delimiter or declared[1], lines[1:]
    if not lines:
        if not ragged:
            _require_end(text, head)
        dialect = Dialect(delimiter or ",", comments)
        return Sniffed(dialect, None, None, [], passed=list(head.numbered()))
    dialect = _dialect(text.path, lines, Dialect(delimiter or "", comments), "comment" in options)
    rows = [Row(*each) for each in islice(dialect.records(head.since(lines[0][0])), len(lines))]
    if not (ragged or rows):
        _require_end(text, head)
    if ragged or not rows:
        text.skip_to(rows[0].line + 1 if rows and options.get("header") else lines[0][0])
        return Sniffed(dialect, None, None, rows, passed=[] if rows else list(head.numbered()))

    width, top = _width(rows), rows[0].line
    if "skip" not in options:
        rows = headers.without_titles(text.path, rows, width, dialect, options.get("header"))
    titled = rows[0].line > top
    found, rows, header_line = headers.find(head, rows, width, options.get("header"), names)
    if not rows:
        _require_end(text, head)
    if found is None and remark and len(noted := split(remark, dialect.delimiter)) == width:
        found = noted if headers.are_names(noted, dialect) else None  # As SNAP and savetxt have it.
    body = [row.fields for row in rows if len(row.fields) >= width]
    filled = [*body, found] if found else body
    blank = tuple(k for k in range(width) if body and not any(fields[k] for fields in filled))
    doubtful = "comment" not in options and not all(is_number(fields[0]) for fields in body)
    dialect = replace(dialect, width=width, blank=blank, doubtful=doubtful)
    if doubtful:  # What was passed over as comments may have been data; if so, this raises.
        next(dialect.records(head.since(header_line + 1) if header_line else head))
    text.skip_to(rows[0].line if rows else head.first + head.data.count(b"\n") + 1)
    above = takewhile(lambda each: not rows or each[0] < rows[0].line, head.numbered())
    passed = [each for each in above if (each[0] > header_line if header_line else not titled)]
    guessed = None if "header" in options else header_line
    return Sniffed(dialect, found, guessed, rows, titled, passed)


def _head(text: Text) -> Lines:
    size = _HEAD_BYTES
    while (head := text.peek(size)).data.count(b"\n") < 4 and size < 16 * _HEAD_BYTES:
        size *= 4
    if b"\0" in head.data:
        number = head.first + head.data.count(b"\n", 0, head.data.index(b"\0"))
        raise at_line(text.path, number, "it is not UTF-8 text; if it is text, pass encoding=")
    if head.data[:16].lower().lstrip(b"%").startswith(b"matrixmarket"):
        cause = "it is a Matrix Market file, which read() takes if its name ends in .mtx"
        raise at_line(text.path, head.first, cause)
    return head


def _require_end(text: Text, head: Lines) -> None:
    """A file whose head has no rows counts as empty, so nothing may follow."""
    if len(text.peek(len(head.data) + _HEAD_BYTES).data) > len(head.data):
        last = head.first + head.data.count(b"\n") - 1
        cause = "there is no row of data up to here; pass over the lines above the data with skip="
        raise at_line(text.path, last, cause)


def _sample(head: Lines, plain: Dialect) -> tuple[list[tuple[int, str]], str]:
    """The first lines with anything in them, and the comment just before, which may be a header."""
    lines: list[tuple[int, str]] = []
    remark, chars = "", 0
    for number, line in head.numbered():
        if mark := plain.comment_mark(line):
            remark = remark if lines else line.strip().lstrip(mark)
        elif line.strip().strip(_DELIMITERS + " "):
            lines.append((number, line))
            chars += len(line)
            if len(lines) == _SAMPLE_LINES or (chars > _SAMPLE_CHARS and len(lines) >= 12):
                break
    return lines, remark


def _dialect(path: str, lines: list[tuple[int, str]], given: Dialect, told: bool) -> Dialect:
    """With a delimiter, and with comments after fields if it was ``told`` or no text is at risk."""
    # The later half lies past any titles.
    late = [(number, given.without_comment(line)) for number, line in lines[len(lines) // 2 :]]
    delimiter = given.delimiter or _delimiter(path, late, lines[: len(lines) // 2] + late)
    numeric = all(is_number(field) for _, line in late for field in split(line, delimiter) if field)
    return replace(given, delimiter=delimiter, inline="all" if told else "numbers" * numeric)


def _width(rows: Sequence[Row]) -> int:
    """The commonest number of fields; among equals the last, since titles come first."""
    numeric = [row for row in rows if any(map(is_number, row.fields))]
    counts = Counter(len(row.fields) for row in (numeric or reversed(rows)))
    return counts.most_common(1)[0][0]


def _delimiter(path: str, late: list[tuple[int, str]], lines: list[tuple[int, str]]) -> str:
    words = [split(line, SPACES) for _, line in late]
    marked = [(d, [len(split(line, d)) for _, line in late]) for d in _DELIMITERS]
    marked = [(d, widths) for d, widths in marked if 2 * sum(w > 1 for w in widths) >= len(late)]
    if all("::" in line for _, line in late) and len(words[0]) == 1 and not marked:
        return ":"  # As in MovieLens. The field between the two is always empty.
    if not marked:
        everywhere = (d for d in _DELIMITERS if all(len(split(s, d)) > 1 for _, s in lines[:1]))
        return next(everywhere, SPACES) if all(len(each) == 1 for each in words) else SPACES
    delimiter, widths = max(
        marked, key=lambda pair: Counter(pair[1]).most_common(1)[0][1] * (min(pair[1]) > 1)
    )
    number, line = late[0]
    choices = f"{delimiter!r} or by spaces; pass delimiter={delimiter!r} or delimiter=' '"
    doubt = at_line(path, number, f"{quoted(line)} may be divided by {choices}")
    if delimiter != "\t" and all(_ANNOTATED(line) for _, line in late):
        raise doubt
    if len(set(map(len, words))) > 1 or len(words[0]) == 1 or delimiter in ";|":
        return delimiter
    numbers = all(is_number(word) and word[-1] != "," for each in words for word in each)
    if delimiter == "\t":
        mixed = set(widths) != {len(words[0])} and not any("\t\t" in line for _, line in late)
        alike = all(split(line, delimiter) == split(line, SPACES) for _, line in lines)
        loose = (mixed and min(widths) == 1) or (numbers and (mixed or alike))
        return SPACES if loose else delimiter
    # The commas may be decimal ones, in a file that spaces divide.
    if not all(re.fullmatch(r"[^,]*|[-+]?\d+,\d+([eE][-+]?\d+)?", w) for e in words for w in e):
        return delimiter
    if numbers or len(set(widths)) > 1:
        return SPACES
    raise doubt


def without_gaps(path: str, sniffed: Sniffed) -> Sniffed:
    """For a table whose rows are known only by their places, so that none may be passed over."""
    for number, line in sniffed.passed:
        sniffed.dialect.refuse_gap(path, number, line)
    return sniffed._replace(dialect=replace(sniffed.dialect, gapless=True))


def with_decimal(path: str, sniffed: Sniffed, numbers: Sequence[int], options: Options) -> Dialect:
    """The dialect with the decimal mark that these columns use."""
    dialect = sniffed.dialect
    if "decimal" in options:
        return replace(dialect, decimal=options["decimal"], grouped=True)
    cells = [
        (row.line, row.fields[k]) for row in sniffed.rows for k in numbers if k < len(row.fields)
    ]
    # The mark that goes with the delimiter is beyond doubt; the other may divide thousands.
    usual = {";": ","}.get(dialect.delimiter, ".")
    other = "." if usual == "," else ","
    having = {mark: [c for c in cells if mark in c[1] and is_number(c[1])] for mark in ".,"}
    if both := [field for _, field in having["."] if "," in field]:
        return replace(dialect, decimal=max(".,", key=both[0].rindex), grouped=True)
    if having[usual] or not having[other]:
        return replace(dialect, decimal=usual if having[usual] else ".")
    if all(_THOUSANDS[other](field) for _, field in having[other]):
        number, field = having[other][0]
        cause = f"{field!r} may have decimals or thousands; pass decimal='.' or decimal=','"
        raise at_line(path, number, cause)
    return replace(dialect, decimal=other)
