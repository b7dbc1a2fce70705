"""From lines of a text table to columns of ids and numbers.

Arrow parses lines that are tidy, or can be tidied all at once. Whatever it refuses, or might take
wrongly, is parsed again one record at a time, which either mends it or names the line.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from madlinq.errors import InputError
from madlinq.io import ids
from madlinq.io.ids import TEXT, Ids
from madlinq.io.text.dialect import CELL_ERROR, SPACES, Dialect
from madlinq.io.text.headers import TOTAL, is_total
from madlinq.io.text.lines import Lines, at_line, at_row, quoted
from madlinq.ops.blocks import Dense

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.ASCII).fullmatch
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", re.ASCII).fullmatch
_GAP = re.compile(rb"\n\t[\t\r ]*(\n|\Z)").search
_SWAP_MARKS = str.maketrans(".,", ",.")


class Columns(NamedTuple):
    ids: list[Ids]
    numbers: Dense
    """In two dimensions."""
    spelled: bool = True
    """Whether they were text."""


@dataclass(frozen=True)
class Parser:
    dialect: Dialect
    ids: tuple[int, ...]
    numbers: tuple[int, ...]
    dtype: np.dtype[Any]
    counted: bool = False
    """Whether the first ids are integers at the start of the file."""
    advice: str = ""
    """What to add if a line has the wrong number of fields."""

    def __call__(self, lines: Lines) -> Columns:
        try:
            return self._quickly(lines.data) or self._carefully(lines)
        except pa.ArrowInvalid:
            return self._carefully(lines)

    def blame(self, lines: Lines, row: int, cause: str) -> InputError:
        return at_row(lines.path, (number for number, _ in self.dialect.records(lines)), row, cause)

    def _quickly(self, data: bytes) -> Columns | None:
        dialect = self.dialect
        if (tidy := _tidied(data, dialect)) is None or not tidy or dialect.width is None:
            return None
        names = [str(k) for k in range(dialect.width)]
        wanted = {k: pa.from_numpy_dtype(self.dtype) for k in self.numbers}
        wanted |= dict.fromkeys((*self.ids, *dialect.blank), TEXT)
        if len(wanted) < len({*self.ids, *dialect.blank}) + len(self.numbers):
            return None
        table = pyarrow.csv.read_csv(
            pa.BufferReader(tidy),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(tidy) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=dialect.delimiter, newlines_in_values=b'"' in tidy),
            pyarrow.csv.ConvertOptions(
                column_types={str(k): kind for k, kind in wanted.items()},
                include_columns=[str(k) for k in wanted],
                null_values=[],
                decimal_point=dialect.decimal,
            ),
        )
        # An open quote swallows the lines after it.
        if b'"' in tidy and len(table) != tidy.rstrip().count(b"\n") + 1:
            return None
        if any(pc.max(pc.binary_length(table[str(k)])).as_py() for k in dialect.blank):
            return None
        found = [_as_ids(table[str(k)].combine_chunks(), tidy, dialect.delimiter) for k in self.ids]
        if any(each is None for each in found) or self._has_strays(found):
            return None
        numbers = np.empty((len(self.numbers), len(table)), self.dtype)
        for place, k in enumerate(self.numbers):
            numbers[place] = table[str(k)].to_numpy()
        return Columns(found, numbers.T)

    def _has_strays(self, found: list[Ids]) -> bool:
        """Whether a line of totals may have been taken for ids."""
        if not self.counted or found[0].type != TEXT:
            return False
        return bool(pc.any(pc.match_substring_regex(found[0], TOTAL)).as_py())

    def _carefully(self, lines: Lines) -> Columns:
        found: list[list[str]] = [[] for _ in self.ids]
        numbers = []
        for number, fields in self.dialect.records(lines, exact=True):
            try:
                fields = self.dialect.fitted(fields, self.advice)
                if self.counted and is_total(fields[self.ids[0]].strip()):
                    raise ValueError(f"{quoted(' '.join(fields))} looks like totals; delete it")
                for column, k in zip(found, self.ids, strict=True):
                    column.append(checked_id(fields[k], k))
                numbers.append([self._number(fields[k], k) for k in self.numbers])
            except ValueError as error:
                raise at_line(lines.path, number, str(error)) from None
        values = np.array(numbers, self.dtype).reshape(len(numbers), len(self.numbers))
        return Columns([ids.parsed(pa.array(column, TEXT)) for column in found], values)

    def _number(self, field: str, column: int) -> float:
        if not field:
            raise ValueError(f"field {column + 1} is empty; write nan for a missing number")
        plain = field.lower().replace("−", "-").replace("d", "e")
        if self.dialect.decimal == ",":
            plain = plain.translate(_SWAP_MARKS)
        # A space that does not break can only stand between thousands.
        spaced = re.sub("[\xa0\u202f]", ",", plain) if "," not in plain else plain
        if (self.dialect.grouped or spaced != plain) and _GROUPED(spaced):
            plain = spaced.replace(",", "")
        if not _NUMBER(plain):
            marks = re.fullmatch(r"[-+]?[\d.,]+", plain)
            advice = "; name the decimal mark with decimal='.' or decimal=','" if marks else ""
            if not (column or marks or self.ids):
                advice = "; if that column names the rows, pass index=True"
            raise ValueError(f"field {column + 1} is {quoted(field)}, not a number{advice}")
        if self.dtype.kind == "f":
            return float(plain)
        whole, limits = re.fullmatch(r"([-+]?\d{1,30})(\.0*)?", plain), np.iinfo(self.dtype)
        if not whole or not limits.min <= int(whole[1]) <= limits.max:
            raise ValueError(f"field {column + 1} is {quoted(field)}, which is no {self.dtype}")
        return int(whole[1])


def checked_id(field: str, column: int) -> str:
    if not field:
        raise ValueError(f"field {column + 1} is empty, where an id should be")
    if "\n" in field:
        raise ValueError(f"field {column + 1} runs over several lines; is a quote not closed?")
    if not field.isascii() and re.search("[\udc80-\udcff]", field):
        raise ValueError("it is not UTF-8; name its encoding, such as encoding='cp1252'")
    return field.removeprefix("\ufeff")


def _as_ids(text: Ids, data: bytes, delimiter: str) -> Ids | None:
    """``None`` if any is empty, is quoted after a space, or may have spaces inside its quotes."""
    if not pc.min(pc.binary_length(text)).as_py():
        return None
    if (found := ids.parsed(text)).type != TEXT:
        return found
    padded, text = text, pc.utf8_trim_whitespace(text)
    if b'"' in data and not text.equals(padded):
        mark = re.escape(delimiter.encode())
        opening, closing = rb'(?<=[\n%s]")[^!-~]' % mark, rb'(?<=[^!-~]")([^!-~]|%s)' % mark
        if re.search(b'"(%s|%s)' % (opening, closing), b"\n%s\n" % data):
            return None
    if not pc.min(pc.binary_length(text)).as_py() or pc.any(pc.starts_with(text, '"')).as_py():
        return None
    return ids.parsed(text)


def _tidied(data: bytes, dialect: Dialect) -> bytes | None:
    """The lines without comments, and with one delimiter between fields; ``None`` if in doubt."""
    if b"\xef" in data and b"\xef\xbb\xbf" in data:  # Files that were joined keep their marks.
        return None
    for mark in map(str.encode, dialect.comments):
        if mark[:1] in data and mark in data:
            escaped = re.escape(mark)
            if dialect.doubtful and re.search(rb"\n[ \t]*%s[^ \t]" % escaped, b"\n" + data):
                return None
            if re.search(CELL_ERROR.encode(), data):
                return None
            data = re.sub(rb"\n[ \t]*%s[^\n]*" % escaped, b"", b"\n" + data)[1:]
            if dialect.inline and mark in data:
                return None
    if dialect.delimiter != SPACES:
        return data
    if dialect.gapless and b"\t" in data and _GAP(b"\n" + data):
        return None
    return None if b'"' in data else single_spaced(data)


def single_spaced(data: bytes) -> bytes:
    """Lines with one space between their fields, and none around them."""
    if b"\t" in data:
        data = data.replace(b"\t", b" ")
    view = np.frombuffer(data, np.uint8)
    gaps = view <= ord(" ")
    spaces = view == ord(" ")
    # A space goes if another, or the end of a line, follows it; then, if it starts a line.
    spare = spaces & np.append(gaps[1:], True)
    if spare.any():
        view = view[~spare]
        spaces, gaps = view == ord(" "), view <= ord(" ")
    spare = spaces & np.append(True, gaps[:-1])[: len(view)]
    if spare.any():
        view = view[~spare]
    return data if len(view) == len(data) else view.tobytes()
