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
from madlinq.io.text.dialect import CELL_ERROR, Options, is_number
from madlinq.io.text.fields import Columns
from madlinq.ops.blocks import Dense

_FEWEST = 8  # With fewer rows or ids, a pattern may well be chance.
_PLAIN = r"^(0|-?[1-9]\d*)(\.0+)?$"
_SPOILT = (
    rf"^ *({CELL_ERROR}|(?i:-?nan|-?inf(inity)?|n/?a|null|none)|\\N|[-?]"
    r"|\d(\.\d+)?[eE][-+]?\d+|[1-9]\d{0,2}([,. \x{a0}\x{202f}]\d{3})+|[０-９]+) *$"
)
"""What becomes of an integer that is missing, or that was formatted as a quantity."""


def _bare(head: Head) -> list[list[str]]:
    """The first rows of a text file that has no header."""
    return [] if head.names else [[row.fields[k] for k in head.columns] for row in head.rows]


def check_first_row(head: Head, options: Options, dense: bool) -> None:
    """pandas heads unnamed columns 0, 1, 2, which only its neighbours can tell from data."""
    if "header" in options or len(rows := _bare(head)) < 2:
        return
    first, *rest = rows
    if first != list(map(str, range(len(first)))) or headers.consecutive(rest[0]):
        return
    strangers = {"0"} if len(first) > 2 else {"0", "1"}
    alien = len(rest) >= _FEWEST and all(strangers.isdisjoint(row[:2]) for row in rest)
    if alien or (dense and 2 < len(first) != len(rows)):
        raise headers.doubt(
            head.path, head.rows[0], "a header or data", "header=True or header=False"
        )


def numbers_its_rows(head: Head) -> bool:
    """Whether the first column could be an index: it alone of a bare table has only integers."""
    rest = (field for row in _bare(head) for field in row[1:])
    return not all(field.lstrip("-").isdecimal() for field in rest)


def check_decimal_commas(head: Head, options: Options) -> None:
    """One column of numbers such as 3,05 is also two columns of integers."""
    if "delimiter" in options or head.delimiter != "," or len(head.columns) != 2:
        return
    lines = [",".join(row) for row in _bare(head)]
    if not lines or not all(re.fullmatch(r"-?\d+,\d+([eE][-+]?\d+)?", line) for line in lines):
        return
    unlike_integers = any(re.search(r"^-0,|,0\d", line) for line in lines)
    fractions = len(lines) > 2 and all(line.startswith("0,") for line in lines)
    if unlike_integers or fractions or head.titled or options.get("decimal") == ",":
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
    if len(rows) >= 10 * _FEWEST and all(field.isdecimal() for row in rows for field in row):
        # These are only the first lines, so the neighbours may be listed further down.
        tops = [max(map(int, column)) for column in list(zip(*rows, strict=True))[1:]]
        alike = alike or max(tops) <= 2 * min(tops)
    if alike:
        what = "an edge, or a vertex and its neighbours"
        raise headers.doubt(head.path, head.rows[0], what, "adjacency=True or adjacency=False")


def check_grid(head: Head, advice: str) -> None:
    """A whole matrix, such as a pivot table, is also a list of entries with more columns."""
    cause = f"it looks like a whole matrix, not a list; save a matrix as .npy or .mtx, or {advice}"
    if headers.are_dense_labels(head.names):
        raise files.unreadable(head.path, cause)
    # The first column may name the rows.
    cells = [[row.fields[k] for k in head.columns[1:]] for row in head.rows]
    width = len(head.columns) - 1
    if width < 4 or len(cells) < 4:
        return
    if not all(is_number(cell) or not cell for row in cells for cell in row):
        return
    unset = [[re.fullmatch(r"0?([.,]0+([eE]\+0+)?)?", x) is not None for x in row] for row in cells]
    # Among ids, hardly one in five would be zero or missing.
    gaps = 5 * sum(row[0] for row in unset) >= len(cells) and 5 * sum(
        map(sum, unset)
    ) >= width * len(cells)
    if gaps or len(cells) in (width, width + 1):
        raise files.unreadable(head.path, cause)


def spoilt_ids(labels: Dense | None) -> list[str]:
    """The ids that alone keep the labels from being integers, if all look like accidents."""
    if labels is None or labels.dtype != object:
        return []
    text = pa.array(labels, ids.TEXT)
    odd = text.filter(pc.invert(pc.match_substring_regex(text, _PLAIN)))
    if len(text) - len(odd) < _FEWEST or not pc.all(pc.match_substring_regex(odd, _SPOILT)).as_py():
        return []
    return list(odd.to_pylist())


def refuse_ids(spoilt: list[str], columns: Columns) -> None:
    texts = [each for each in columns.ids if each.type == ids.TEXT]
    masks = [(pc.is_in(each, pa.array(spoilt, ids.TEXT)), each) for each in texts]
    found = [(ids.first(mask), each) for mask, each in masks if pc.any(mask).as_py()]
    if found:
        row, each = min(found, key=lambda pair: pair[0])
        cause = f"the id {each[row].as_py()!r} stands among integers"
        raise BadRow(row, f"{cause}; mend it, or list all ids in labels= if it is a name")
