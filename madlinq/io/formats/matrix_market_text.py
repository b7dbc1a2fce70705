"""The text of a Matrix Market file. Arrow converts lines that are tidy; others are vetted first."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from madlinq.errors import InputError
from madlinq.io import files
from madlinq.io.pieces import BadRow
from madlinq.io.text import records
from madlinq.io.text.lines import Lines, Text, quoted
from madlinq.ops.blocks import Dense

_DTYPES = {"integer": "int64", "unsigned-integer": "uint64", "complex": "complex128"}

_INDEX = r"\d+"
_INTEGER = r"-?\d+"
_REAL = r"-?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?))"
_FIELDS = {
    "real": ((_REAL,), "a real number"),
    "double": ((_REAL,), "a real number"),
    "complex": ((_REAL, _REAL), "a real and an imaginary part"),
    "integer": ((_INTEGER,), "an integer"),
    "unsigned-integer": ((_INDEX,), "an unsigned integer"),
    "pattern": ((), "nothing more"),
}
_SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")


class Header(NamedTuple):
    coordinate: bool
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    """How many the file must list."""
    encoding: str | None

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(_DTYPES.get(self.field, "float64"))


def field_of(dtype: np.dtype[Any]) -> str:
    return next((name for name, kind in _DTYPES.items() if kind == dtype), "real")


def _filled(text: Text) -> Iterator[tuple[int, str]]:
    while (lines := text.peek(1 << 16)).data:
        for number, line in lines.numbered():
            if line.strip():
                yield number, line.strip()
        text.skip_to(number + 1)


def read_header(text: Text) -> Header:
    """Leaves ``text`` at the first entry, or raises ``ValueError`` with the cause."""
    filled = _filled(text)
    _, banner = next(filled, (0, ""))
    if not banner:
        raise ValueError("it is empty")
    words = banner.lower().split()
    if words[0] not in ("%%matrixmarket", "%matrixmarket") or len(words) != 5:
        raise ValueError(
            f"it starts with {quoted(banner)}, not with a banner like "
            "'%%MatrixMarket matrix coordinate real general'"
        )
    choices = (("matrix",), ("coordinate", "array"), tuple(_FIELDS), _SYMMETRIES)
    for word, known in zip(words[1:], choices, strict=True):
        if word not in known:
            raise ValueError(f"its banner has {quoted(word)} in place of {' or '.join(known)}")
    coordinate, field, symmetry = words[2] == "coordinate", words[3], words[4]
    if field == "pattern" and not coordinate:
        raise ValueError("its banner says 'array pattern', but a pattern needs coordinates")

    number, line = next((pair for pair in filled if not pair[1].startswith("%")), (0, ""))
    if not line:
        raise ValueError("it ends before the line that gives its size")
    sizes = line.partition("%")[0].split()
    if len(sizes) != 2 + coordinate or not all(re.fullmatch("[0-9]{1,30}", s) for s in sizes):
        wanted = "rows, columns and entries" if coordinate else "rows and columns"
        raise ValueError(f"line {number} is {quoted(line)}, not the numbers of {wanted}")
    rows, cols, *listed = map(int, sizes)
    if symmetry != "general" and rows != cols:
        raise ValueError(f"it is declared {symmetry}, but is {rows}×{cols}")
    triangle = rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
    entries = listed[0] if coordinate else rows * cols if symmetry == "general" else triangle
    text.skip_to(number + 1)
    return Header(coordinate, field, symmetry, (rows, cols), entries, text.encoding)


def parse(header: Header, lines: Lines) -> tuple[list[Dense], Dense]:
    """The indices as listed, if the file has any, and the values."""
    part = np.dtype(float) if header.field == "complex" else header.dtype
    kinds = [np.dtype(np.int64)] * 2 * header.coordinate + [part] * len(_FIELDS[header.field][0])
    try:
        if b"x" in lines.data or b"X" in lines.data:  # Arrow would take 0x10 for 16.
            raise pa.ArrowInvalid
        columns = _converted(records.single_spaced(lines.data), kinds)
    except pa.ArrowInvalid:
        tidy = list(_vetted(header, lines, kinds))
        columns = _converted("\n".join(tidy).encode(), kinds)
    indices, parts = columns[: 2 * header.coordinate], columns[2 * header.coordinate :]
    for found, length in zip(indices, header.shape, strict=False):
        if (outside := (found < 1) | (found > length)).any():
            rows, cols = header.shape
            cause = f"out of bounds (the matrix is {rows}×{cols}, and indices start at 1)"
            raise BadRow(int(outside.argmax()), cause)
    if header.field == "complex":
        return indices, np.column_stack(parts).view(complex)[:, 0]
    return indices, parts[0] if parts else np.ones(len(indices[0]))


def _converted(data: bytes, kinds: list[np.dtype[Any]]) -> list[Dense]:
    types, parsing = dict(enumerate(map(pa.from_numpy_dtype, kinds))), {"delimiter": " "}
    table = records.table(data, len(kinds), types, parsing | {"quote_char": False}, null_values=[])
    return [column.to_numpy() for column in table.columns]


def _vetted(header: Header, lines: Lines, kinds: list[np.dtype[Any]]) -> Iterator[str]:
    values, meaning = _FIELDS[header.field]
    if header.coordinate:
        values, meaning = (_INDEX, _INDEX, *values), f"a row, a column and {meaning}"
    well_formed = re.compile(" ".join(values), re.ASCII).fullmatch
    for row, (number, line, tidy) in enumerate(entries(lines)):
        if not well_formed(tidy):
            raise files.unreadable(lines.path, f"line {number} is {quoted(line)}, not {meaning}")
        for word, kind in zip(tidy.split(), kinds, strict=True):
            long = len(word) > 18 or word[0] == "-"
            if long and kind.kind != "f" and not _fits(word, kind):
                raise BadRow(row, f"{quoted(word)} is out of range")
        yield tidy


def _fits(word: str, kind: np.dtype[Any]) -> bool:
    return len(word) < 100 and np.iinfo(kind).min <= int(word) <= np.iinfo(kind).max


def entries(lines: Lines) -> Iterator[tuple[int, str, str]]:
    """Each line that has one: its number, itself, and without comment or Fortran's +1.5D+03."""
    for number, line in lines.numbered():
        if words := line.partition("%")[0].lower().replace("d", "e").split():
            plain = [word if word.startswith("+-") else word.removeprefix("+") for word in words]
            yield number, line, " ".join(plain)


def blame(lines: Lines, row: int, cause: str) -> InputError:
    number, line, _ = next(islice(entries(lines), row, None))
    return files.unreadable(lines.path, f"line {number} is {quoted(line)}: {cause}")
