"""From lines of a text table to columns of ids and numbers, by Arrow's CSV reader."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from madlinq.errors import InputError
from madlinq.io import ids
from madlinq.io.ids import TEXT, Ids
from madlinq.io.pieces import BadRow
from madlinq.io.text import records
from madlinq.io.text.dialect import MISSING, Dialect
from madlinq.io.text.lines import NOT_TEXT, Lines, at_row, is_garbled, line_ends, quoted
from madlinq.ops.blocks import Dense

_REAL = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)$"
_LATE_COLUMN = "; the last is empty in the first lines, so if it is a column, write NA in one"


def _are_bare(text: Any) -> bool:
    """Whether no field is empty, has several lines, or may have a space at one of its ends."""
    if not len(text):
        return False
    _, offsets, data = text.buffers()
    ends = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    if (ends[1:] == ends[:-1]).any():
        return False
    view = np.frombuffer(data, np.int8)[: ends[-1]]  # Signed, so all beyond ASCII is below a space.
    if view.min() > ord(" "):
        return True
    edges = view.take(ends[:-1]).min(), view.take(ends[1:] - 1).min()
    return bool(min(edges) > ord(" ") and not (view == ord("\n")).any())


class Parsed(NamedTuple):
    ids: list[Ids]
    numbers: Dense
    """In two dimensions."""
    spelled: bool = True
    """Whether they were text."""


@dataclass(frozen=True)
class FieldChoice:
    """The fields that a reader takes from a table."""

    ids: Sequence[int]
    numbers: Sequence[int] = ()
    dtype: Any = None
    """Without one, text gives doubles, and Parquet its own types."""
    dense: bool = False
    """Whether numbers may be missing, and ids are labels, which may be any text."""
    typed: bool = False
    """Whether ids may be fractions or dates, where a column has such a type."""
    advice: str = ""
    """What to add if a line has the wrong number of fields."""


@dataclass(frozen=True, kw_only=True)
class Parser(FieldChoice):
    dialect: Dialect
    names: Sequence[str]
    blank: Sequence[int]
    """Fields that are no columns, since the first lines have nothing in them."""
    decimal: str
    grouped: bool
    """Whether the other mark may stand between thousands."""

    def __call__(self, lines: Lines) -> Parsed:
        data, padded = self.dialect.tidied(lines)
        try:
            table = self._table(lines, data)
            for k in self.blank:
                filled = pc.not_equal(pc.utf8_trim_whitespace(table[str(k)]), "")
                self._refuse(filled, table[str(k)], k, "but is empty further up")
            found = [self._ids(table[str(k)], k, padded) for k in self.ids]
            return Parsed(found, self._numbers(table))
        except BadRow as bad:
            raise self.blame(lines, bad.row, bad.cause) from None

    def blame(self, lines: Lines, row: int, cause: str) -> InputError:
        return at_row(lines.path, (each.line for each in self.dialect.rows(lines)), row, cause)

    @property
    def _missing(self) -> list[str]:
        return list(MISSING) if self.dense and self.dtype.kind == "f" else []

    def _table(self, lines: Lines, data: bytes) -> Any:
        """Arrow converts the numbers as it reads, unless one is spelled in a way of its own."""
        dialect, has_quotes = self.dialect, b'"' in data
        parsing = {"delimiter": dialect.separator, "newlines_in_values": has_quotes}
        converting = {"null_values": self._missing, "decimal_point": self.decimal}
        texts = *self.ids, *self.blank
        for kind in (pa.from_numpy_dtype(self.dtype), TEXT):
            types = dict.fromkeys(self.numbers, kind) | dict.fromkeys(texts, TEXT)
            try:
                table = records.table(data, dialect.width, types, parsing, **converting)
            except pa.ArrowInvalid as error:
                cause = str(error)
                continue
            if has_quotes and len(table) < line_ends(data) + (data[-1:] != b"\n"):
                self._refuse_open_quote(lines._replace(data=data))
            return table
        self._refuse_open_quote(lines._replace(data=data))
        for row in dialect.rows(lines):
            if (count := len(row.fields)) != dialect.width:
                cause = f"has {count} field{'s' * (count != 1)}, not {dialect.width}"
                late = dialect.trailing and count == dialect.width + 1
                advice = _LATE_COLUMN if late else self.advice
                raise row.fault(f"{quoted(row.text)} {cause}{advice}")
            if any(is_garbled(row.fields[k]) for k in types):
                raise row.fault(NOT_TEXT)
        raise BadRow(-1, cause)

    def _refuse_open_quote(self, lines: Lines) -> None:
        """It would swallow the lines after it."""
        edge = re.escape(self.dialect.separator.encode()) + rb"\r\n"
        field = rb'"(?<![^%s]")(?:[^"]|"")*+("(?![^%s]))?' % (edge, edge)
        for found in re.finditer(field, lines.data):
            if not found[1] and b"\n" in found[0]:
                raise lines.fault(found.start(), "a quote is not closed properly")

    def _refuse(self, wrong: Any, cells: Any, k: int, cause: str) -> None:
        if pc.any(wrong).as_py():
            cell = cells[row := ids.first(wrong)].as_py().strip()
            name = f" ({self.names[k]})" if self.names and self.names[k] else ""
            raise BadRow(
                row, f"field {k + 1}{name} is {quoted(cell) if cell else 'empty'}, {cause}"
            )

    def _ids(self, column: Any, k: int, padded: bool) -> Ids:
        text = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()  # No copy.
        if _are_bare(text):
            return ids.parsed(text)
        trimmed = pc.utf8_trim_whitespace(text)
        if not padded and not trimmed.equals(text):  # Around a number, spaces are always padding.
            trimmed = pc.if_else(pc.match_substring_regex(trimmed, _REAL), trimmed, text)
        empty = pc.equal(trimmed, "")
        if not self.dense:
            self._refuse(empty, text, k, "where an id should be")
            if len(text) and b"\n" in bytes(text.buffers()[2]):
                broken = pc.match_substring(text, "\n")
                self._refuse(broken, text, k, "over several lines; is a quote not closed?")
        return trimmed if pc.any(empty).as_py() else ids.parsed(trimmed)

    def _numbers(self, table: Any) -> Dense:
        if not (len(table) and self.numbers):
            return np.empty((len(table), len(self.numbers)), self.dtype)
        table = table.select(names := list(map(str, self.numbers)))
        if table[0].type == TEXT:
            table = pa.table(list(map(self._respelled, table.columns, self.numbers)), names)
        (batch,) = table.combine_chunks().to_batches()
        return np.asarray(batch.to_tensor(null_to_nan=self.dtype.kind == "f", row_major=False))

    def _respelled(self, cells: Any, k: int) -> Any:
        """Numbers with marks between thousands, a minus sign, or Fortran's exponent."""
        text = pc.utf8_trim_whitespace(cells)
        text = pc.if_else(pc.is_in(text, pa.array(self._missing, TEXT)), "nan", pc.utf8_lower(text))
        other = "," if self.decimal == "." else "."
        # A space that does not break can only stand between thousands.
        marks = f"[\xa0\u202f{other * self.grouped}]"
        pattern = rf"^[-+−]?[1-9]\d{{0,2}}({marks}\d{{3}})+(\{self.decimal}\d*)?$"
        joined = pc.replace_substring_regex(text, marks, "")
        text = pc.if_else(pc.match_substring_regex(text, pattern), joined, text)
        advice = "not a number; name the decimal mark with decimal='.' or decimal=','"
        self._refuse(
            pc.match_substring_regex(text, rf"^[-+\d.,]*\{other}[\d.,]+$"), cells, k, advice
        )
        for old, new in (("−", "-"), ("d", "e"), (self.decimal, ".")):
            text = pc.replace_substring(text, old, new)
        advice = "; if that column names the rows, pass index=True" * (self.dense and not k)
        wrong = pc.invert(pc.match_substring_regex(text, _REAL))
        self._refuse(wrong, cells, k, f"not a number{advice}")
        if self.dtype.kind != "f":
            text = pc.replace_substring_regex(text, r"^\+|\.0*$", "")
            whole = pc.match_substring_regex(text, r"^-?\d{1,30}$")
            self._refuse(pc.invert(whole), cells, k, f"which is no {self.dtype}")
            text, limits = text.cast(pa.decimal128(38)), np.iinfo(self.dtype)
            low, high = (pa.scalar(str(x)).cast(text.type) for x in (limits.min, limits.max))
            outside = pc.or_(pc.less(text, low), pc.greater(text, high))
            self._refuse(outside, cells, k, f"which is no {self.dtype}")
        return text.cast(pa.from_numpy_dtype(self.dtype))
