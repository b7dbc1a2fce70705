"""Telling titles and a header from data. Where either could be meant, the file is refused."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from madlinq.errors import InputError
from madlinq.io.text.dialect import SPACES, Row, is_number, is_word
from madlinq.io.text.lines import Lines, as_text, at_line, quoted

INDEXED = ["row_index", "col_index", "value"]
LABELLED = ["row_label", "col_label", "value"]
"""The headers under which a sparse matrix is written. The first word also heads dense labels."""

SOURCES = {"source", "src", "from", "fromnode", "start", "origin"}
TARGETS = {"target", "dst", "dest", "destination", "to", "tonode", "end"}
WEIGHTS = {"weight", "weights", "edgeweight", "w", "value", "rating", "score", "count"}
INDEXES = {"index", "idx", "row", "no", "nr"}
IDS = INDEXES | {"node", "vertex", "name", "label", "col", "user", "item", "parent", "child"}
EITHER = "a header or data", "header=True or header=False"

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


def is_own(names: list[str]) -> bool:
    """Whether ``write`` made this header, and so escaped the labels."""
    return names[:1] == LABELLED[:1]


def counts(cells: Sequence[str], start: int) -> bool:
    return list(cells) == [str(start + k) for k in range(len(cells))]


def doubt(path: str, row: Row, what: str, keywords: str, gap: str = " ") -> InputError:
    return at_line(path, row.line, f"{quoted(gap.join(row.fields))} may be {what}; pass {keywords}")


@dataclass
class Top:
    """The first rows of a file, from which titles and the header are taken."""

    head: Lines
    rows: list[Row]
    delimiter: str
    width: int
    dense: bool
    known: Sequence[str] | None
    """The names in another part of the table, if there is one."""

    def __post_init__(self) -> None:
        def is_odd(row: Row) -> bool:
            padded = self.width > 1 and is_word(row.fields[0]) and not any(row.fields[1:])
            return padded or len(row.fields) != self.width

        self.titles = list(takewhile(is_odd, self.rows[:-1]))
        self.rows = self.rows[len(self.titles) :]
        below = [row.fields for row in self.rows[1:] or self.rows if len(row.fields) == self.width]
        self.below = [list(cells) for cells in zip(*below, strict=True)] or [[]] * self.width
        self.numeric = [
            k
            for k, cells in enumerate(self.below)
            if (self.dense and (k or self.width == 1 or not any(map(is_word, cells))))
            or sum(map(bool, map(is_number, cells))) > sum(map(is_word, cells))
        ]

    def words(self, row: Row) -> list[str]:
        """Its text that stands above numbers."""
        return [row.fields[k] for k in self.numeric if is_word("".join(row.fields[k : k + 1]))]

    def has_numbers(self, row: Row) -> bool:
        return any(is_number("".join(row.fields[k : k + 1])) for k in self.numeric)

    def header(self, told: bool | None, skipped: bool) -> Row | None:
        """Take it off the rows, and leave in ``titles`` the lines above it."""
        worded = list(takewhile(self.words, self.rows[:-1]))
        cut = max((k for k in range(1, len(worded)) if _apart(*worded[k - 1 : k + 1])), default=0)
        self.titles, self.rows = self.titles + self.rows[:cut], self.rows[cut:]
        first, found = self.rows[0], None
        evident = (self.words(first) or are_usual(first.fields)) and not self.has_numbers(first)
        if told is not False and not evident and self._is_short_header(told or skipped):
            line, fields = self.titles.pop()
            found = Row(line, ["", *fields])
        elif told or (told is None and self._is_header()):
            found = self.rows.pop(0)
        for row in self.rows[:1] if found and told is None else ():
            fits = len(row.fields) == self.width
            if fits and (words := self.words(row)) and not self.has_numbers(row):
                cause = f"{quoted(words[0])} is not a number; mend it, or if this is the header"
                raise at_line(self.head.path, row.line, f"{cause}, pass skip={row.line - 1}")
        for title in self.titles if found else ():
            numbers = sum(map(bool, map(is_number, title.fields)))
            if found and (skipped or numbers > max(1, sum(map(is_word, title.fields)))):
                what = "a title, or a row of another table"
                raise doubt(self.head.path, title, what, f"skip={found.line - 1} if a title")
        if not found and (skipped or not all(map(self._is_title, self.titles))):
            self.titles, self.rows = [], self.titles + self.rows
        return found

    def _is_title(self, title: Row) -> bool:
        """With no header below it, a line is a title only if it cannot be a row, even a bad one."""
        lead, *rest = title.fields
        if self.dense and len(title.fields) == self.width and 0 not in self.numeric:
            return False
        phrase = self.delimiter != SPACES and " " in lead and not any(rest)
        whole = self.delimiter == SPACES or not any(rest)  # Or it may be a header that is short.
        aside = phrase or (whole and 0 in self.numeric) or _apart(self.titles[-1], self.rows[0])
        if not aside or not is_word(lead) or is_amount(lead) or self._recurs([lead], 0):
            advice = f"skip={self.rows[0].line - 1} if a title"
            advice += ", or adjacency=True if lines list neighbours" * (not self.dense)
            raise doubt(self.head.path, title, "a title or a faulty row", advice)
        return True

    def _is_short_header(self, told: bool) -> bool:
        """R gives the column of row names no place in the header."""
        short = self.titles[-1] if self.titles else Row(0, [])
        if not 1 - self.dense < len(short.fields) == self.width - 1:
            return False
        labels = [row.fields[0] for row in self.rows]
        if (told and any(map(is_word, short.fields))) or self.known == ["", *short.fields]:
            return True
        if _apart(short, self.rows[0]):
            return False
        if self._is_quoted(short) or (self.dense and 0 not in self.numeric):
            return True
        if len(set(labels)) < len(labels) or not all(is_word(x) or is_integer(x) for x in labels):
            return False
        if not all(map(is_word, short.fields)):
            return told
        if self.width > 2 and (counts(labels, 1) or are_usual(short.fields)):
            return True
        keywords = f"header=True, or skip={short.line} if a title"
        keywords += ", or delimiter=';' if commas are decimal" * (self.delimiter == ",")
        raise doubt(self.head.path, short, "a title, or a header with no name for labels", keywords)

    def _is_header(self) -> bool:
        first, *rest = self.rows
        cells, words = first.fields, self.words(first)
        if cells[0] in (LABELLED[0], INDEXED[0]) or sorted(cells) == sorted(self.known or ()):
            return True
        unsure = doubt(self.head.path, first, *EITHER)
        if self.has_numbers(first):
            if rest and is_integer(cells[-1]) and self._is_quoted(first) > self._is_quoted(rest[0]):
                return True
            if rest and not cells[0] and all(cells[1:]) and all(self.below[0]):
                # The corner above row labels, unless it is a missing number.
                numbered = counts(self.below[0], 0) or counts(self.below[0], 1)
                fractions = not any(map(is_integer, self.below[-1]))
                signs = numbered + counts(cells[1:], 0) + (fractions or len(rest) > 2)
                if (
                    words
                    or 0 not in self.numeric
                    or (signs > 1 and all(map(is_integer, cells[1:])))
                ):
                    return True
                if all(map(is_integer, cells[1:])) or all(map(is_integer, self.below[0])):
                    raise unsure
            named = is_word(cells[0]) and names_ids(cells[0]) and self.dense
            if rest and (named or words or self._are_column_numbers()) and not self._recurs(words):
                raise unsure
            return False
        if words and not (cells[0] and all(map(is_amount, words))):
            if are_usual(cells) or self.dense or not cells[0] or not self._recurs(words):
                return True
        elif are_usual(cells) and (len(set(map(stem, cells))) > 1 or not self._recurs(cells)):
            return True
        elif words:
            raise unsure
        if not rest and len(cells) > 2 and stem(cells[2]) in WEIGHTS:
            return True
        if self.numeric or not rest or self.known is not None or self._recurs(cells[:4]):
            return False
        shapes = {_shape(cell) for column in self.below[:2] for cell in column}
        ours = set(map(_shape, filter(None, cells[:2])))
        if ours <= shapes and any(shape == "." or "9" in shape for shape in ours):
            return False
        raise unsure

    def _are_column_numbers(self) -> bool:
        """Whether the first row rises like pandas' 0, 1, 2 or like years, unlike those below."""
        start = int(0 not in self.numeric)
        run, below = self.rows[0].fields[start:], self.below[start:]
        if not all(map(is_integer, run)) or sorted(set(run), key=int) != run:
            return False
        unlike = [not any(map(is_integer, cells)) for cells in below]
        years = len(run) > 1 and counts(run, int(run[0])) and 1800 <= int(run[0]) <= 2200
        many = len(self.rows) > 3
        if not (years or counts(run, 0)):
            return self.dense and many and len(run) > 1 and all(unlike)
        if all(unlike) or (years and start) or (any(unlike) and many and not start):
            return True
        follows = [cells[0] for cells in below if cells]
        if years or start or (is_integer(follows[0]) and counts(follows, int(follows[0]))):
            return False
        strangers = {"0"} if len(run) > 2 else {"0", "1"}
        alien = len(self.rows) > 8 and all(map(strangers.isdisjoint, below[:2]))
        return alien or (self.dense and 2 < len(run) != len(self.rows))

    def _is_quoted(self, row: Row) -> bool:
        """Whether its last field is: R quotes names, and no numbers."""
        _, line = next(self.head.since(row.line).numbered())
        return line.rstrip().endswith('"') and bool(row.fields[-1])

    def _recurs(self, cells: Sequence[str], start: int = 1) -> bool:
        """Whether any of these is also a field further down, and so an id."""
        words = [re.escape(cell) for cell in cells if is_word(cell)]
        if not words or len(self.rows) <= start:
            return False
        below, edge = as_text(self.head.since(self.rows[start].line).data), r'[^\s,;:|"]'
        return any(re.search(f"{word}(?<!{edge}{word})(?!{edge})", below) for word in words)


def _apart(upper: Row, lower: Row) -> bool:
    return lower.line > upper.line + 1


def _shape(field: str) -> str:
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", field)) if len(field) > 1 else "."
