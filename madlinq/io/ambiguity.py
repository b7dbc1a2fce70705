"""Tables that parse well, but look too much like another kind of file to be taken as they stand."""

from __future__ import annotations

import re

from madlinq.io import files
from madlinq.io.layouts import Labelled
from madlinq.io.tables import Head
from madlinq.io.text.dialect import MISSING, is_word
from madlinq.io.text.options import TextOptions

FEWEST = 8  # With fewer rows or ids, a pattern may well be chance.


def check_decimal_commas(head: Head, options: TextOptions) -> None:
    """One column of numbers such as 3,05 is also two columns of integers."""
    header = head.text and head.text.header
    # A header of one name is also R's, above a column of labels.
    lone = header and "," not in re.sub('"[^"]*"', "", header.text) and not options.get("index")
    settled = (header and not lone) or "delimiter" in options
    lines = [] if settled else [row.text for row in head.rows]
    if head.text and lines and all(re.fullmatch(r"-?\d+,\d+([eE][-+]?\d+)? *", x) for x in lines):
        unlike_integers = any(re.search(r"^-0,|,0\d", line) for line in lines)
        fractions = len(lines) > 2 and all(line.startswith("0,") for line in lines)
        titled = lone or head.text.titles
        if unlike_integers or fractions or titled or options.get("decimal") == ",":
            keywords = "delimiter=';' for one, or delimiter=',' for two"
            raise head.rows[0].doubt("one number or two", keywords)


def check_adjacency(head: Head) -> None:
    """Where every vertex has the same degree, adjacency lists are also edges with more columns."""
    if head.names or len(head.columns) < 3:
        return
    vertices, *others = columns = list(map(head.cells, head.columns))
    distinct = all(len(set(row)) == len(row) for row in (vertices, *zip(*columns, strict=True)))
    alike = all(map(set(vertices).issuperset, others))
    if len(vertices) >= 10 * FEWEST and all(x.isdecimal() for cells in columns for x in cells):
        # These are only the first lines, so the neighbours may be listed further down.
        tops = [max(map(int, cells)) for cells in others]
        alike = alike or max(tops) <= 2 * min(tops)
    if len(vertices) >= 4 and distinct and alike:
        keywords = "adjacency=True or adjacency=False"
        raise head.rows[0].doubt("an edge, or a vertex and its neighbours", keywords)


def check_grid(head: Head, advice: str) -> None:
    """A whole matrix, such as a pivot table, is also a list of entries with more columns."""
    cells = list(map(head.cells, head.columns[1:]))  # The first column may name the rows.
    width, height, whole = len(cells), len(head.rows), head.is_labelled_matrix
    if width >= 3 and not any(is_word(cell) for column in cells for cell in column):
        zeros = [sum(bool(re.fullmatch(r"0([.,]0+(e\+0+)?)?", x)) for x in c) for c in cells]
        sparse = 5 * zeros[0] >= height and 5 * sum(zeros) >= width * height  # Unlike ids.
        gaps = sum(not set(MISSING).isdisjoint(column) for column in cells)
        whole |= gaps > 1 or (min(width, height) >= 4 and (sparse or height - width in (0, 1)))
    if whole:
        cause = "it looks like a whole matrix, not a list; save a matrix as .npy or .mtx"
        raise files.unreadable(head.path, f"{cause}, or {advice}")


def check_totals(path: str, matrix: Labelled) -> None:
    """Spreadsheets end a table with them."""
    for last in () if matrix.rows is None else matrix.rows[1:][-1:]:
        if re.fullmatch(r"(?i)(grand )?totals?:?|sum:?", str(last)):
            cause = f"its last row, {last!r}, may be totals; delete it, or keep it with index=True"
            raise files.unreadable(path, cause)


def check_repeated_header(head: Head, fields: list[int], matrix: Labelled) -> None:
    for name, ids in zip(map(head.name, fields), (matrix.rows, matrix.cols), strict=False):
        if head.text and head.text.header and ids is not None and name in ids:
            cause = f"{name!r} seems to name a column, but is also an id further down"
            advice = "delete a repeated header, or pass header=True or header=False"
            raise head.text.header.fault(f"{cause}; {advice}")


def check_sizes(head: Head, others: int, matrix: Labelled) -> None:
    """Many programs start a list with its sizes, which look like one more entry."""
    for row in head.rows[:1] if not head.names and others >= 10 else ():
        sizes = [int(field) for field in row.fields if field.isdecimal()]
        counts = len(sizes) == len(head.columns) <= 3 and sizes[-1] == others
        if counts and sizes[0] + 2 >= matrix.expr.layout.shape[0]:
            raise row.doubt("sizes or data", f"skip={row.line} or skip=0")
