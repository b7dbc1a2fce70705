"""Telling titles and a header from data. Where either could be meant, the file is refused."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import takewhile

from madlinq.io.text.dialect import COMMENT_OR_DATA, SPACES, Dialect, is_number, is_word
from madlinq.io.text.lines import Lines, as_text, quoted
from madlinq.io.text.records import Row

Names = list[str] | None
INDEXED = ["row_index", "col_index", "value"]
LABELLED = ["row_label", "col_label", "value"]
"""The headers under which a sparse matrix is written. The first word also heads dense labels."""

SOURCES = {"source", "src", "from", "fromnode", "start", "origin"}
TARGETS = {"target", "dst", "dest", "destination", "to", "tonode", "end"}
WEIGHTS = {"weight", "weights", "edgeweight", "w", "value", "rating", "score", "count"}
INDEXES = {"index", "idx", "row", "no", "nr"}
IDS = INDEXES | {"node", "vertex", "name", "label", "col", "user", "item", "parent", "child"}

is_amount = re.compile(r"([A-Z]{1,2}\$|[^\w\s]{0,3}) ?\d[\d.,\s]*([^\w\s]{0,2}| \D{1,4})").fullmatch
"""A number as a spreadsheet may format it, such as 5%, $5, (5) or 5 kg; but not 1st or 3M."""
is_integer = re.compile(r"-?\d{1,30}", re.ASCII).fullmatch


def stem(name: str) -> str:
    """The word in a column's name: "source" for "Source_ID", and "weight" for "Weight (kg)"."""
    return re.sub(r"(?<=.)[(\[].*|[^a-z]", "", name.lower()).removesuffix("id")


def names_ids(name: str) -> bool:
    return stem(name) in IDS or bool(re.search(r"(?i:(\b|_)id)$|[a-z]I[dD]$", name))


def are_usual(fields: Sequence[str]) -> bool:
    """Whether the first two name the columns of a list."""
    first = list(filter(None, fields))[:2]
    return bool(first) and all(stem(x) in SOURCES | TARGETS or names_ids(x) for x in first)


def counts(cells: Sequence[str], *starts: int) -> bool:
    return any(list(cells) == [str(start + k) for k in range(len(cells))] for start in starts)


def surplus(cells: Iterable[str]) -> int:
    """How many more of them are numbers than words."""
    return sum(1 if (x.isdigit() and x.isascii()) or is_number(x) else -is_word(x) for x in cells)


class Top:
    """The first rows of a file, from which titles and the header are taken."""

    def __init__(self, head: Lines, rows: list[Row], dialect: Dialect, dense: bool, known: Names):
        def is_odd(row: Row) -> bool:
            padded = width > 1 and is_word(row.fields[0]) and not any(row.fields[1:])
            return padded or len(row.fields) != width

        self.head, self.dense, self.known, width = head, dense, known, dialect.width
        self.titles = list(takewhile(is_odd, rows[:-1]))
        self.rows = rows[len(self.titles) :]
        below = [row.fields for row in self.rows[1:] or self.rows if len(row.fields) == width]
        self.below = [[fields[k] for fields in below] for k in range(width)]
        named = surplus(self.below[0]) <= 0 and any(map(is_word, self.below[0]))
        self.labelled = dense and width > 1 and named
        listed = (k for k, cells in enumerate(self.below) if surplus(cells) > 0)
        self.dialect = replace(dialect, numeric=range(self.labelled, width) if dense else {*listed})

    def divide(self, comments: list[Row], told: bool | None, skipped: bool) -> Row | None:
        """Take the header off the rows, and leave in ``titles`` the lines above it."""
        worded = list(takewhile(self._words, self.rows[:-1]))
        apart = max((k for k, x in enumerate(worded) if x.line > worded[k - 1].end), default=0)
        self.titles, self.rows = self.titles + self.rows[:apart], self.rows[apart:]
        header = None if told is False else self._header(comments, told, skipped)
        for row in self.rows[:1] if header and not told else ():
            if self._fits(row) and (words := self._words(row)) and not self._numbers(row):
                advice = f"mend it, or if this is the header, pass skip={row.line - 1}"
                raise row.fault(f"{quoted(words[0])} is not a number; {advice}")
        if not header and (skipped or self.labelled) and all(map(self._fits, self.titles)):
            self.titles = []  # They are rows of missing numbers.
        for row in self.titles:
            if skipped or not self._is_title(row, header):
                keywords = f"skip={(header or self.rows[0]).line - 1} if a title"
                keywords += ", or adjacency=True if lines list neighbours" * (not self.dense)
                raise row.doubt("a title, or a row of this or another table", keywords)
        if header and not self._fits(header):
            cause = f"the header has {len(header.fields)} fields, and the rows below it have"
            raise header.fault(f"{cause} {len(self.below)}; mend it, or pass skip={header.line}")
        for row in filter(self.dialect.fits, [] if header or self.titles else comments):
            raise row.doubt(*COMMENT_OR_DATA)
        return header

    def _header(self, comments: list[Row], told: bool | None, skipped: bool) -> Row | None:
        """The first row that fits; or the line above, if that is a comment or a field short."""
        first = self.rows[0]
        named = self._words(first) or are_usual(first.fields)
        if comments and not (named or self.titles) and (found := self._commented(comments[-1])):
            return found
        if self.titles and (self._numbers(first) or not named):
            short = self.titles[-1]._replace(fields=["", *self.titles[-1].fields])
            if short.fields == self.known or self._is_short_header(short, told or skipped):
                self.titles.pop()
                return short
        if (verdict := told or self._is_header()) is None:
            raise first.doubt("a header or data", "header=True or header=False")
        return self.rows.pop(0) if verdict else None

    def _is_title(self, row: Row, header: Row | None) -> bool:
        """With no header below it, a line is a title only if it cannot be a row, even a bad one."""
        if header:
            return surplus(row.fields) < 1 or len(list(filter(is_number, row.fields))) < 2
        (lead, *rest), spaced = row.fields, self.dialect.delimiter == SPACES
        lone = spaced or not any(rest)  # Or it may be a header that is short.
        unlike = 0 in self.dialect.numeric or (" " in lead and not spaced)
        aside = (lone and unlike) or self.rows[0].line > self.titles[-1].end
        return aside and is_word(lead) and not is_amount(lead) and not self._recurs([lead], 0)

    def _commented(self, row: Row) -> Row | None:
        """The last comment above the data may name the columns, as SNAP and savetxt have it."""
        spaced = (delimiter := self.dialect.delimiter) == SPACES
        if spaced or not self.dense or re.match(r"#\W", row.text):  # Else such as "% fat".
            bare = re.sub(f"^{self.dialect.mark}[#%/]* *", "", row.text)
            row = next(Dialect(delimiter).split(row.respelled(bare)), row._replace(fields=[]))
        fits = self._fits(row) and all(map(is_word, filter(None, row.fields)))
        plain = self.dense or (self._numbers(self.rows[0]) and not spaced)
        return row if fits and (plain or are_usual(row.fields)) else None

    def _is_short_header(self, short: Row, told: bool) -> bool:
        """R gives the column of row names no place in the header."""
        names, labels = short.fields[1:], [row.fields[0] for row in self.rows]
        fits = self._fits(short) and (self.dense or len(names) > 1)
        asked = told and any(map(is_word, names))
        if not fits or (self.rows[0].line > short.end and not asked):
            return False
        if asked or self.labelled or _is_quoted(short):
            return True
        distinct = len({x for x in labels if is_word(x) or is_integer(x)}) == len(labels)
        if not distinct or not all(map(is_word, names)):
            return distinct and told
        if len(names) > 1 and (counts(labels, 1) or are_usual(names)):
            return True
        keywords = f"header=True, or skip={short.line} if a title"
        keywords += ", or delimiter=';' if commas are decimal" * (self.dialect.delimiter == ",")
        raise short.doubt("a title, or a header with no name for labels", keywords)

    def _is_header(self) -> bool | None:
        """Whether the first row is unlike those below. ``None`` if it may be either."""
        first, *rest = self.rows
        cells, words = first.fields, self._words(first)
        if cells[0] in (LABELLED[0], INDEXED[0]) or sorted(cells) == sorted(self.known or ()):
            return True
        if self._numbers(first):
            return bool(rest) and self._is_header_with_numbers()
        if are_usual(cells) and (words or len({*map(stem, cells)}) > 1 or not self._recurs(cells)):
            return True
        if words and cells[0] and all(map(is_amount, words)):
            return None
        if words:
            return self.dense or not cells[0] or not self._recurs(words)
        if not rest:
            return len(cells) > 2 and stem(cells[2]) in WEIGHTS
        if self.dialect.numeric or self.known is not None or self._recurs(cells[:4]):
            return False
        shape = re.compile(r"(?<=\D)\d+|^\D$").sub  # u1 is like u2, and x like y.
        pairs = ((x, y) for x, ids in zip(cells[:2], self.below, strict=False) for y in ids if x)
        return False if any(shape("#", x) == shape("#", y) for x, y in pairs) else None

    def _is_header_with_numbers(self) -> bool | None:
        first, labels = self.rows[0], self.below[0]
        (corner, *names), words = first.fields, self._words(first)
        if is_integer(first.fields[-1]) and _is_quoted(first) > _is_quoted(self.rows[1]):
            return True
        if not corner and all(names) and all(labels):  # Above labels, or else a missing number.
            whole = all(map(is_integer, names))
            many = len(self.rows) > 3 or not any(map(is_integer, self.below[-1]))
            signs = counts(labels, 0, 1) + counts(names, 0) + many
            if words or 0 not in self.dialect.numeric or (whole and signs > 1):
                return True
            if whole or all(map(is_integer, labels)):
                return None
        named = self.dense and is_word(corner) and names_ids(corner)
        named |= 0 not in self.dialect.numeric and counts(first.fields, 0)  # pandas' own names.
        return None if (named or words or self._rises()) and not self._recurs(words) else False

    def _rises(self) -> bool:
        """Whether the first row rises like pandas' 0, 1, 2 or like years, unlike those below."""
        start, many = 0 not in self.dialect.numeric, len(self.rows) > 3
        run, below = self.rows[0].fields[start:], self.below[start:]
        if not all(map(is_integer, run)) or sorted(set(run), key=int) != run:
            return False
        unlike = [not any(map(is_integer, cells)) for cells in below]
        years = len(run) > 1 and counts(run, int(run[0])) and 1800 <= int(run[0]) <= 2200
        if not (years or counts(run, 0)):
            return self.dense and many and len(run) > 1 and all(unlike)
        if all(unlike) or (years if start else any(unlike) and many):
            return True
        if years or start or counts(run + [cells[0] for cells in below], 0):
            return False
        strangers = {"0"} if len(run) > 2 else {"0", "1"}
        alien = len(self.rows) > 8 and all(map(strangers.isdisjoint, below[:2]))
        return alien or (self.dense and 2 < len(run) != len(self.rows))

    def _fits(self, row: Row) -> bool:
        return len(row.fields) == self.dialect.width

    def _words(self, row: Row) -> list[str]:
        """Its text that stands above numbers."""
        return list(filter(is_word, self.dialect.values(row)))

    def _numbers(self, row: Row) -> bool:
        return any(map(is_number, self.dialect.values(row)))

    def _recurs(self, cells: Sequence[str], start: int = 1) -> bool:
        """Whether any of these is also a field further down, and so an id."""
        words = [re.escape(cell) for cell in cells if is_word(cell) and self.rows[start:]]
        below = as_text(self.head.since(self.rows[start].line).data) if words else ""
        return any(re.search(rf'{x}(?<![^\s,;:|"]{x})(?![^\s,;:|"])', below) for x in words)


def _is_quoted(row: Row) -> bool:
    """Whether its last field is: R quotes names, and no numbers."""
    return row.text.rstrip().endswith('"') and bool(row.fields[-1])
