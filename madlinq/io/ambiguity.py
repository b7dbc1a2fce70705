"""Tables that parse well, but look too much like another kind of file to be taken as they stand.

What is doubtful depends on what the reader wants. Each error names the keyword that settles it.
"""

from __future__ import annotations

import re

import pyarrow as pa
import pyarrow.compute as pc

from madlinq.io import files, ids
from madlinq.io.pieces import BadRow
from madlinq.io.tables import Head
from madlinq.io.text import headers
from madlinq.io.text.dialect import CELL_ERROR, MISSING, TextOptions, is_word
from madlinq.io.text.fields import Parsed
from madlinq.ops.blocks import Dense

FEWEST = 8  # With fewer rows or ids, a pattern may well be chance.
_PLAIN = r"^(0|-?[1-9]\d*)(\.0+)?$"
_TOTAL = r"^(?i:(grand |sub)?totals?|sum|mean|average|count):?$"
_SPOILT = (
    rf"^ *({CELL_ERROR}|(?i:-?nan|-?inf(inity)?|n/?a|null|none)|\\N|[-?]"
    r"|\d(\.\d+)?[eE][-+]?\d+|[1-9]\d{0,2}([,. \x{a0}\x{202f}]\d{3})+|[０-９]+) *$"
)
"""What becomes of an integer that is missing, or that was formatted as a quantity."""


def _bare(head: Head) -> list[list[str]]:
    """The first rows of a text file that has no header."""
    return [] if head.names else [[row.fields[k] for k in head.columns] for row in head.rows]


def check_decimal_commas(head: Head, options: TextOptions) -> None:
    """One column of numbers such as 3,05 is also two columns of integers."""
    if "delimiter" in options or not head.text or head.text.dialect.delimiter != ",":
        return
    lines = [",".join(row) for row in _bare(head)]
    if not lines or not all(re.fullmatch(r"-?\d+,\d+([eE][-+]?\d+)?", line) for line in lines):
        return
    unlike_integers = any(re.search(r"^-0,|,0\d", line) for line in lines)
    fractions = len(lines) > 2 and all(line.startswith("0,") for line in lines)
    if unlike_integers or fractions or head.text.titles or options.get("decimal") == ",":
        keywords = "delimiter=';' for one, or delimiter=',' for two"
        raise headers.doubt(head.path, head.rows[0], "one number or two", keywords, ",")


def check_adjacency(head: Head) -> None:
    """Where every vertex has the same degree, adjacency lists are also edges with more columns."""
    rows = _bare(head)
    vertices = {row[0] for row in rows}
    if len(head.columns) < 3 or not 4 <= len(vertices) == len(rows):
        return
    if any(len(set(row)) < len(row) for row in rows):
        return
    alike = all(vertices.issuperset(row) for row in rows)
    if len(rows) >= 10 * FEWEST and all(field.isdecimal() for row in rows for field in row):
        # These are only the first lines, so the neighbours may be listed further down.
        tops = [max(map(int, column)) for column in list(zip(*rows, strict=True))[1:]]
        alike = alike or max(tops) <= 2 * min(tops)
    if alike:
        what = "an edge, or a vertex and its neighbours"
        raise headers.doubt(head.path, head.rows[0], what, "adjacency=True or adjacency=False")


def check_grid(head: Head, advice: str) -> None:
    """A whole matrix, such as a pivot table, is also a list of entries with more columns."""
    # The first column may name the rows.
    width, height = len(head.columns) - 1, len(head.rows)
    cells = [head.cells(k) for k in head.columns[1:]]
    whole = headers.is_own(head.header) and head.header != headers.LABELLED
    if width >= 3 and not any(is_word(cell) for column in cells for cell in column):
        zeros = [sum(bool(re.fullmatch(r"0([.,]0+(e\+0+)?)?", x)) for x in c) for c in cells]
        sparse = 5 * zeros[0] >= height and 5 * sum(zeros) >= width * height  # Unlike ids.
        gaps = sum(not set(MISSING).isdisjoint(column) for column in cells)
        whole |= gaps > 1 or (min(width, height) >= 4 and (sparse or height - width in (0, 1)))
    if whole:
        cause = "it looks like a whole matrix, not a list; save a matrix as .npy or .mtx"
        raise files.unreadable(head.path, f"{cause}, or {advice}")


def check_totals(path: str, labels: Dense | None) -> None:
    """Spreadsheets end a table with them."""
    for last in () if labels is None else labels[1:][-1:]:
        if re.fullmatch(r"(?i)(grand )?totals?:?|sum:?", str(last)):
            cause = f"its last row, {last!r}, may be totals; delete it, or keep it with index=True"
            raise files.unreadable(path, cause)


def spoilt_ids(labels: Dense | None) -> list[str]:
    """The ids that alone keep the labels from being integers, if all look like accidents."""
    if labels is None or labels.dtype != object:
        return []
    text = pa.array(labels, ids.TEXT)
    odd = text.filter(pc.invert(pc.match_substring_regex(text, _PLAIN)))
    plain = len(text) - len(odd)
    pattern = f"{_SPOILT}|{_TOTAL}" if plain >= FEWEST else _TOTAL
    spoilt = plain > 1 and pc.all(pc.match_substring_regex(odd, pattern)).as_py()
    return list(odd.to_pylist()) if spoilt else []


def refuse_ids(spoilt: list[str], columns: Parsed) -> None:
    texts = [each for each in columns.ids if each.type == ids.TEXT]
    masks = [(pc.is_in(each, pa.array(spoilt, ids.TEXT)), each) for each in texts]
    found = [(ids.first(mask), each) for mask, each in masks if pc.any(mask).as_py()]
    if found:
        row, each = min(found, key=lambda pair: pair[0])
        cause = f"the id {each[row].as_py()!r} stands among integers"
        cause += ", like a row of totals" * bool(re.match(_TOTAL, each[row].as_py()))
        raise BadRow(row, f"{cause}; mend it, or list all ids in labels= if it is a name")
