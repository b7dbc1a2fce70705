"""The text of a Matrix Market file, vetted line by line before SciPy converts its numbers.

SciPy's parser stops at the first character that it does not expect and skips the rest of the line,
so it takes ``1,5`` for 1 and ``1.5D+03`` for 1.5; on some truncated files it crashes the process.
It is therefore given only whole lines that are known to be well formed.
"""

from __future__ import annotations

import codecs
import gzip
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, TextIO

_BATCH_CHARS = 1 << 22
_LONGEST_LINE = 1 << 20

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


class Malformed(ValueError):
    """What is wrong with a file, without its name."""


class Header(NamedTuple):
    coordinate: bool
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    """How many the file must list."""
    lines: int


@contextmanager
def opened(path: str) -> Iterator[TextIO]:
    """The text, with any line ending. The first bytes tell compression and encoding."""
    with ExitStack() as stack:
        stream: Any = stack.enter_context(open(path, "rb"))
        if stream.peek(2).startswith(b"\x1f\x8b"):  # Browsers unpack a .gz and keep its name.
            stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
        wide = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        yield io.TextIOWrapper(stream, "utf-16" if wide else "utf-8-sig", errors="replace")


def read_header(text: TextIO) -> Header:
    lines = enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1)
    filled = ((number, line.strip()) for number, line in lines if line.strip())
    _, banner = next(filled, (0, ""))
    if not banner:
        raise Malformed("it is empty")
    words = banner.lower().split()
    if words[0] not in ("%%matrixmarket", "%matrixmarket") or len(words) != 5:
        raise Malformed(
            f"it starts with {_quoted(banner)}, not with a banner like "
            "'%%MatrixMarket matrix coordinate real general'"
        )
    choices = (("matrix",), ("coordinate", "array"), tuple(_FIELDS), _SYMMETRIES)
    for word, known in zip(words[1:], choices, strict=True):
        if word not in known:
            raise Malformed(f"its banner has {_quoted(word)} in place of {' or '.join(known)}")
    coordinate, field, symmetry = words[2] == "coordinate", words[3], words[4]
    if field == "pattern" and not coordinate:
        raise Malformed("its banner says 'array pattern', but a pattern needs coordinates")

    number, line = next((pair for pair in filled if not pair[1].startswith("%")), (0, ""))
    if not line:
        raise Malformed("it ends before the line that gives its size")
    sizes = line.partition("%")[0].split()
    if len(sizes) != 2 + coordinate or not all(re.fullmatch("[0-9]{1,30}", s) for s in sizes):
        wanted = "rows, columns and entries" if coordinate else "rows and columns"
        raise Malformed(f"line {number} is {_quoted(line)}, not the numbers of {wanted}")
    rows, cols, *listed = map(int, sizes)
    if symmetry != "general" and rows != cols:
        raise Malformed(f"it is declared {symmetry}, but is {rows}×{cols}")
    triangle = rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
    entries = listed[0] if coordinate else rows * cols if symmetry == "general" else triangle
    return Header(coordinate, field, symmetry, (rows, cols), entries, number)


def read_entries(text: TextIO, header: Header) -> Iterator[Any]:
    """The entries as listed, in batches: a COO matrix or a column each.

    Memory follows what the file holds, never what its header claims.
    """
    values, meaning = _FIELDS[header.field]
    if header.coordinate:
        values, meaning = (_INDEX, _INDEX, *values), f"a row, a column and {meaning}"
    entry = r"[ \t]+".join(values)
    all_tidy = re.compile(rf"(?:[ \t]*{entry}[ \t]*\n)*+", re.ASCII).fullmatch
    one_tidy = re.compile(entry, re.ASCII).fullmatch

    first, count = header.lines + 1, 0
    while batch := text.read(_BATCH_CHARS):
        batch += text.readline(_LONGEST_LINE)
        batch += "" if batch.endswith("\n") else "\n"
        numbers: Sequence[int] = range(first, first + batch.count("\n"))
        first += len(numbers)
        if not all_tidy(batch):
            tidied = {}
            for number, line in zip(numbers, batch.split("\n"), strict=False):
                if tidy := _tidied(line):
                    if not one_tidy(tidy):
                        raise Malformed(f"line {number} is {_quoted(line)}, not {meaning}")
                    tidied[number] = tidy + "\n"
            numbers, batch = list(tidied), "".join(tidied.values())
        if count + len(numbers) > header.entries:
            raise Malformed(
                f"line {numbers[header.entries - count]} is beyond the {header.entries:,} "
                "entries that its header declares"
            )
        count += len(numbers)
        if numbers:
            yield _converted(batch, numbers, header)
    if count < header.entries:
        raise Malformed(
            f"it is cut short: it has {count:,} of the {header.entries:,} entries "
            "that its header declares"
        )


def _tidied(line: str) -> str:
    """A line without its comment, in the spelling that SciPy knows. Fortran writes +1.5D+03."""
    words = line.partition("%")[0].lower().replace("d", "e").split()
    return " ".join([word if word.startswith("+-") else word.removeprefix("+") for word in words])


def _converted(batch: str, numbers: Sequence[int], header: Header) -> Any:
    from scipy.io import mmread

    rows, cols = header.shape
    form, size = ("coordinate", f"{rows} {cols} {len(numbers)}")
    if not header.coordinate:
        form, size = "array", f"{len(numbers)} 1"
    text = f"%%MatrixMarket matrix {form} {header.field} general\n{size}\n{batch}"
    try:
        return mmread(io.BytesIO(text.encode()))
    except (ValueError, OverflowError) as error:
        found = re.fullmatch(r"Line (\d+): (.*?)\.?", str(error))
        if found is None or not 0 <= (place := int(found[1]) - 3) < len(numbers):
            raise Malformed(str(error)) from None
        line, cause = batch.split("\n")[place], found[2].lower()
        if "bounds" in cause:
            cause += f" (the matrix is {rows}×{cols}, and indices start at 1)"
        raise Malformed(f"line {numbers[place]} is {_quoted(line)}: {cause}") from None


def _quoted(line: str) -> str:
    line = line.strip()
    return repr(line if len(line) <= 60 else line[:60] + "…")
