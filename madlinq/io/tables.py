"""Tables in text or Parquet, in one file or many, as pieces of the columns that a reader wants."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from madlinq.errors import InputError
from madlinq.io import files, parquet, sources
from madlinq.io.pieces import Piece
from madlinq.io.text import sniffing
from madlinq.io.text.dialect import SPACES
from madlinq.io.text.fields import FieldChoice, Parsed, Parser
from madlinq.io.text.headers import LABELLED
from madlinq.io.text.lines import Text
from madlinq.io.text.options import TextOptions
from madlinq.io.text.records import Row
from madlinq.io.text.sniffing import Sniffed

T = TypeVar("T")
Column = int | str
Fields = Sequence[int]
Pieces = Iterator[Piece[Parsed]]

_FEWEST_PIECES = 16
_COLUMN_BYTES = 16 << 10  # Each column of a piece has a fixed cost.


@dataclass(frozen=True)
class Head:
    """What is known of one file before its rows are read."""

    path: str
    names: list[str] | None
    columns: list[int]
    """The fields that are columns, in their order."""
    text: Sniffed | None = None
    schema: parquet.Schema | None = None

    @property
    def rows(self) -> list[Row]:
        """The first few, if it is text."""
        return self.text.rows if self.text else []

    @property
    def index(self) -> list[int]:
        """The fields that are no columns, since Parquet's metadata says that they name the rows."""
        return self.schema.index if self.schema else []

    @property
    def notes(self) -> dict[str, str]:
        return self.schema.notes if self.schema else {}

    @property
    def header(self) -> list[str]:
        return [self.names[k] for k in self.columns] if self.names else []

    @property
    def is_own(self) -> bool:
        """Whether ``write`` made the header, and so escaped the labels."""
        return self.header[:1] == LABELLED[:1]

    @property
    def is_labelled_matrix(self) -> bool:
        return self.is_own and self.header != LABELLED

    def cells(self, k: int) -> list[str]:
        return [row.fields[k] for row in self.rows]

    def name(self, k: int) -> str:
        return self.names[k] if self.names else ""

    def fault(self, cause: str) -> InputError:
        return self.rows[0].fault(cause) if self.rows else files.unreadable(self.path, cause)

    def find_each(self, columns: Sequence[Column], among: Fields) -> list[int]:
        found = [self.find(column, among) for column in columns]
        if same := [x for x, k in zip(columns, found, strict=True) if found.count(k) > 1]:
            cause = f"{same[0]!r} and {same[1]!r} are the same column; name each of the"
            raise files.unreadable(self.path, f"{cause} {len(found)}")
        return found

    def find(self, column: Column, among: Fields) -> int:
        """The field that a caller means by a name, or by a position ``among`` some fields."""
        if isinstance(column, str):
            if self.names is None:
                cause = (
                    f"it has no header, so no column {column!r}; pass header=True, or a position"
                )
                raise files.unreadable(self.path, cause)
            for spell in (str, str.casefold):
                every = self.index + self.columns
                found = [k for k in every if spell(self.names[k]) == spell(column)]
                if len(found) == 1:
                    return found[0]
            names = ", ".join(repr(self.names[k]) for k in self.columns[:20])
            many = "several columns" if found else "no column"
            raise files.unreadable(self.path, f"it has {many} {column!r}, among {names}")
        if not -len(among) <= column < len(among):
            cause = f"it has {len(among)} columns, and so none at position {column}"
            lone = bool(self.rows) and len(among) == 1
            raise self.fault(cause + "; name what divides them with delimiter=" * lone)
        return among[column]

    def describe(self, **roles: Fields) -> str:
        """How it is read, in a few words."""
        words = ["Parquet"]
        if self.text:
            delimiter, header = self.text.dialect.delimiter, self.text.header
            gaps = {SPACES: "spaces", "\t": "tabs"}.get(delimiter, repr(delimiter))
            words = [f"divided by {gaps}"] * (self.text.dialect.width > 1)
            words += ["no column after the last delimiter"] * self.text.dialect.trailing
            words += [f"{self.text.titles} title line(s)"] * bool(self.text.titles)
            words += [f"header in line {header.line}" if header else "no header"]
        for role, fields in roles.items():
            found = [repr(self.name(k)) if self.name(k) else self._unnamed(k) for k in fields]
            found = found if len(found) < 4 else [f"{len(found):,} columns"]
            words += [f"{role} from {' and '.join(found)}"] * bool(found)
        return f"{self.path}: {', '.join(words)}"

    def _unnamed(self, k: int) -> str:
        return "the index" if self.schema else f"field {k + 1}"


class Table:
    def __init__(
        self, path: str, options: TextOptions, size: int, dense: bool = False, named: bool = False
    ) -> None:
        """Pieces take ``size`` bytes. If the caller has ``named`` columns, there is a header."""
        self.path, self.paths = path, sources.part_files(path)
        self.spelled = not any(map(parquet.holds, self.paths))
        self.heights: list[int] = []
        """Of the pieces that were loaded."""
        self._options, self._piece_bytes, self._dense, self._named = options, size, dense, named

    @cached_property
    def first(self) -> Head | None:
        """The part that tells what the columns are: the first with enough lines to judge by."""
        best, most = None, (False, False, False)
        for path in self.paths:
            if parquet.holds(path):
                with parquet.opened(path) as file:
                    return self._of_parquet(path, file)
            with Text(path, self._options.get("encoding")) as text:
                head = self._of_text(text, None)
            count = len(head.rows) + bool(head.names)
            if (worth := (bool(head.rows), count > 1, count > 0)) > most:
                best, most = head, worth
            if all(worth):
                break
        return best

    def _of_parquet(self, path: str, file: Any) -> Head:
        schema = parquet.schema(self.path, path, file)
        return Head(path, schema.names, schema.columns, schema=schema)

    def _of_text(self, text: Text, known: list[str] | None) -> Head:
        options = self._options
        if self._named and known is None:
            options = {"header": True, **options}
        found = sniffing.sniff(text, options, "dense" if self._dense else "list", known)
        return Head(text.path, found.header.fields if found.header else None, found.columns, found)

    def pieces(self, wanted: FieldChoice) -> Pieces:
        """Of the columns that are these fields in the first part."""
        self.heights = []
        for path in self.paths:
            for piece in self._part(path, wanted):
                yield replace(piece, load=piece.then(self._counted).load)

    def exactly(self, read: Callable[[Pieces], T], wanted: FieldChoice) -> T:
        """``read(pieces)``, in doubles by default, but in integers if doubles would round them."""
        if wanted.dtype is not None:
            dtype = np.dtype(wanted.dtype)
            if dtype.kind not in "iuf" or dtype.char in "eg":
                raise TypeError(f"a table is read as integers, float32 or float64, not {dtype}")
            return read(self.pieces(replace(wanted, dtype=dtype)))
        try:
            return read(piece.then(_watched) for piece in self.pieces(wanted))
        except Inexact:
            for kind in (np.int64, np.uint64):
                with suppress(InputError):
                    return read(self.pieces(replace(wanted, dtype=np.dtype(kind))))
            return read(self.pieces(wanted))

    def _counted(self, columns: Parsed) -> Parsed:
        self.heights.append(len(columns.numbers))
        return columns

    def _part(self, path: str, wanted: FieldChoice) -> Pieces:
        if (first := self.first) is None:
            return
        if parquet.holds(path):
            with parquet.opened(path) as file:
                head = self._of_parquet(path, file)
                assert head.schema
                wanted = _aligned(head, first, wanted)
                yield from parquet.pieces(head.schema, file, wanted, self._piece_bytes)
            return
        with Text(path, self._options.get("encoding")) as text:
            head = first if path == first.path else self._of_text(text, first.names or [])
            text.skip_to(head.text.start if head.text else 1)
            if not head.rows:  # What is left of it may yet be rows, as the first part spells them.
                head = first
            if not (found := head.text):
                return
            wanted = replace(_aligned(head, first, wanted), dtype=np.dtype(wanted.dtype))
            decimal, grouped = self._options.get("decimal", ""), True
            if not decimal:
                decimal, grouped = sniffing.decimal_mark(found, wanted.numbers)
            dialect = found.dialect
            if self._dense:
                gapless = not wanted.ids and bool(head.names or dialect.width > 1)
                dialect = replace(dialect, numeric=frozenset(wanted.numbers), gapless=gapless)
            parser = Parser(
                **vars(wanted),
                dialect=dialect,
                names=head.names or (),
                blank=sorted(set(range(dialect.width)) - set(head.columns)),
                decimal=decimal,
                grouped=grouped,
            )
            size = self._piece_bytes
            if self._dense:  # Small pieces stay in the cache, and keep all threads busy.
                share = text.size * len(self.paths) // _FEWEST_PIECES
                size = min(size, max(share, 1 << 20, _COLUMN_BYTES * dialect.width))
            yield from text.pieces(size, parser, parser.blame)


def _aligned(head: Head, first: Head, wanted: FieldChoice) -> FieldChoice:
    """Where a part has these fields of the first part: by name if both have names."""
    if len(head.columns) != len(first.columns):
        cause = f"it has {len(head.columns)} columns, and {first.path} has {len(first.columns)}"
        raise files.unreadable(head.path, cause)
    columns = head.columns
    if head.names and first.names and head.header != first.header:
        columns = [head.find(name, ()) for name in first.header]
    places = dict(zip(first.columns + first.index, columns + head.index, strict=False))

    def found(fields: Fields) -> list[int]:
        return [places[k] if k in places else head.find(first.name(k), ()) for k in fields]

    return replace(wanted, ids=found(wanted.ids), numbers=found(wanted.numbers))


def no_rows(path: str) -> InputError:
    return files.unreadable(path, "it has no rows of data, apart from any header or comments")


class Inexact(Exception):
    """Some numbers may be integers too large for a double."""


def _watched(columns: Parsed) -> Parsed:
    numbers = columns.numbers
    if columns.spelled and numbers.size and 2**53 <= max(numbers.max(), -numbers.min()) <= 2**64:
        raise Inexact
    return columns
