"""Tables in text or Parquet, in one file or many, as pieces of the columns that a reader wants."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from madlinq.errors import InputError
from madlinq.io import files, parquet
from madlinq.io.pieces import Piece
from madlinq.io.text import headers, sniffing
from madlinq.io.text.dialect import Dialect, Options, is_number
from madlinq.io.text.fields import Columns, Parser
from madlinq.io.text.headers import INDEXED, LABELLED, Row
from madlinq.io.text.lines import Text, at_line

T = TypeVar("T")


class Head(NamedTuple):
    """What is known of one file before its rows are read."""

    path: str
    names: list[str] | None
    columns: list[int]
    """The fields that hold anything."""
    rows: list[Row]
    """The first few, if it is text."""
    naming: int = 0
    """How many of the columns are known to name the rows."""
    delimiter: str = ""
    titled: bool = False
    """Whether lines above the rows were taken for titles."""

    def find(self, column: int | str, among: Sequence[int]) -> int:
        """The field that a caller means by a name, or by a position ``among`` some fields."""
        if isinstance(column, str):
            if self.names is None:
                cause = (
                    f"it has no header, so no column {column!r}; pass header=True, or a position"
                )
                raise files.unreadable(self.path, cause)
            for spell in (str, str.casefold):
                found = [k for k in self.columns if spell(self.names[k]) == spell(column)]
                if len(found) == 1:
                    return found[0]
            names = ", ".join(repr(self.names[k]) for k in self.columns[:20])
            many = "several columns" if found else "no column"
            raise files.unreadable(self.path, f"it has {many} {column!r}, among {names}")
        if not -len(among) <= column < len(among):
            line = f"line {self.rows[0].line}: " if self.rows else ""
            cause = f"{line}it has {len(among)} columns, and so none at position {column}"
            advice = "; name what divides them with delimiter=" if line and len(among) == 1 else ""
            raise files.unreadable(self.path, cause + advice)
        return among[column]


Choice = Callable[[Head], tuple[Sequence[int], Sequence[int]]]
"""Gives the fields that hold ids, and those that hold numbers."""


class Table:
    def __init__(self, path: str, options: Options, piece_bytes: int) -> None:
        self.paths = files.part_files(path)
        self.spelled = not any(map(parquet.holds, self.paths))
        self.guessed: dict[tuple[str, ...], tuple[str, int]] = {}
        """The names over the ids in each line that was taken for a header, and where it is."""
        self.names: list[str] | None = None
        """Those of the text file that is being read."""
        self.first: Head | None = None
        """Of the first file that has rows."""
        self.heights: list[int] = []
        """Of the pieces that were loaded."""
        self._gapless: Dialect | None = None
        """That of a part, if rows are known only by their places."""
        self._passed: list[tuple[str, int, str]] = []
        """The file, number and text of each different line in the parts that have no rows."""
        self._header: list[str] | None = None
        """A line that is all of a leading part, and the header of a later one."""
        self._options = options
        self._piece_bytes = piece_bytes

    def pieces(
        self, choose: Choice, dtype: np.dtype[Any] | None, advice: str = ""
    ) -> Iterator[Piece[Columns]]:
        """Numbers keep the type that they have in Parquet, unless a ``dtype`` is given."""
        self.first, self.heights, self._gapless, self._passed = None, [], None, []
        for path in self.paths:
            read = self._parquet if parquet.holds(path) else partial(self._text, advice=advice)
            for piece in read(path, choose, dtype):
                yield replace(piece, load=partial(self._counted, piece.load))
            while self._gapless and self._passed:
                self._gapless.refuse_gap(*self._passed.pop(0))

    def _counted(self, load: Callable[[], Columns]) -> Columns:
        columns = load()
        self.heights.append(len(columns.numbers))
        return columns

    def _chosen(self, head: Head, choose: Choice) -> tuple[Sequence[int], Sequence[int]]:
        self.first = self.first or head
        return choose(_aligned(head, self.first))

    def _parquet(self, path: str, choose: Choice, dtype: Any) -> Iterator[Piece[Columns]]:
        with parquet.opened(path) as file:
            names, columns, index = parquet.columns(file)
            wanted = self._chosen(Head(path, names, columns, [], index), choose)
            yield from parquet.pieces(path, file, *wanted, dtype, self._piece_bytes)

    def _heads(self, path: str, fields: list[str]) -> bool:
        """Whether a part's only line is the header of the next part that has more."""

        def sniffed(part: str, options: Options) -> sniffing.Sniffed:
            with Text(part, options.get("encoding")) as text:
                return sniffing.sniff(text, options)

        if "header" in self._options or not self.spelled or all(map(is_number, fields)):
            return False
        for later in self.paths[self.paths.index(path) + 1 :]:
            rows = sniffed(later, {**self._options, "header": False}).rows
            if rows and rows[0].fields != fields:
                break
            if len(rows) > 1:
                return sniffed(later, self._options).names == fields
        return False

    def _text(self, path: str, choose: Choice, dtype: Any, advice: str) -> Iterator[Piece[Columns]]:
        with Text(path, self._options.get("encoding")) as text:
            known = self._header if self.first is None else self.first.names or ()
            sniffed = sniffing.sniff(text, self._options, known)
            dialect, names, header_line, rows, titled, passed = sniffed
            if known is None and len(rows) == 1 and not names and self._heads(path, rows[0].fields):
                self._header = rows[0].fields
                yield from self._text(path, choose, dtype, advice)
                return
            self.names = names or self.names
            if not rows and names not in (INDEXED, LABELLED):
                firsts = {line: number for number, line in reversed(passed)}
                self._passed += sorted((path, number, line) for line, number in firsts.items())
                return
            for row in rows:
                title = f"; if it is a title, pass skip={row.line}" * (row is rows[0] and not names)
                try:
                    dialect.fitted(row.fields, advice + title)
                except ValueError as error:
                    raise at_line(path, row.line, str(error)) from None
            columns = [k for k in range(dialect.width or 0) if k not in dialect.blank]
            head = Head(path, names, columns, rows, 0, dialect.delimiter, titled)
            ids, numbers = self._chosen(head, choose)
            if header_line and names:
                self.guessed.setdefault(tuple(names[k] for k in ids), (path, header_line))
            if not ids and len(numbers) == len(columns):
                sniffed = sniffing.without_gaps(path, sniffed)
                self._gapless = sniffed.dialect
            dialect = sniffing.with_decimal(path, sniffed, numbers, self._options)
            counted = any(headers.is_counted(rows, k) for k in ids[:1])
            parser = Parser(dialect, tuple(ids), tuple(numbers), np.dtype(dtype), counted, advice)
            yield from text.pieces(self._piece_bytes, parser, parser.blame)


def _aligned(head: Head, first: Head) -> Head:
    """A part file's head, with its columns in the order of the first part's."""
    if len(head.columns) != len(first.columns):
        cause = f"it has {len(head.columns)} columns, and {first.path} has {len(first.columns)}"
        raise files.unreadable(head.path, cause)
    if head.names == first.names or first.names is None:
        return head
    wanted = [first.names[k] for k in first.columns]
    if head.names is None:
        names = dict(zip(head.columns, wanted, strict=True))
        return head._replace(names=[names.get(k, "") for k in range(max(head.columns) + 1)])
    return head._replace(columns=[head.find(name, ()) for name in wanted])


def data_columns(head: Head, index: bool | None, spare: bool) -> list[int]:
    """The columns of a table but for one that only numbers or names its rows."""
    if index is None:
        names = head.names and [head.names[k] for k in head.columns]
        rows = [Row(row.line, row.fields[head.columns[0] :]) for row in head.rows]
        index = headers.has_index(head.path, names, rows, spare)
    return head.columns[index:]


class Inexact(Exception):
    """Some numbers may be integers too large for a double."""


def exactly(
    read: Callable[[np.dtype[Any] | None, Callable[[Columns], Columns]], T], dtype: Any
) -> T:
    """``read(dtype, step)``, in doubles by default, but in integers if doubles would round them."""
    if dtype is not None:
        dtype = np.dtype(dtype)
        if dtype.kind not in "iuf" or dtype.char in "eg":
            raise TypeError(f"a table is read as integers, float32 or float64, not {dtype}")
        return read(dtype, _unchanged)
    try:
        return read(None, _watched)
    except Inexact:
        for kind in (np.int64, np.uint64):
            with suppress(InputError):
                return read(np.dtype(kind), _unchanged)
        return read(None, _unchanged)


def _unchanged(columns: Columns) -> Columns:
    return columns


def _watched(columns: Columns) -> Columns:
    numbers = columns.numbers
    if columns.spelled and numbers.size and 2**53 <= max(numbers.max(), -numbers.min()) <= 2**64:
        raise Inexact
    return columns
