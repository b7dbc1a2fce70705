"""Text files as runs of whole lines in UTF-8, however they are packed and encoded."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import IO, Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from madlinq.errors import InputError
from madlinq.io import files, sources, urls
from madlinq.io.pieces import Piece
from madlinq.ops.blocks import Dense

T = TypeVar("T")

_LONGEST_LINE_BYTES = 64 << 20
_LONGEST_FIELD_BYTES = 1 << 20  # A quote that is open for longer is taken for an inch mark.
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_LONE_RETURNS = re.compile(rb'((?<!\w)"(?:[^"]|"")*+")|(?<!\r)\r++(?!\n)')

BOM = "\ufeff".encode()
NOT_TEXT = "it is not UTF-8 text: name its encoding, such as encoding='cp1252' or encoding='utf-16'"
_BINARY = (
    "it has a NUL byte, so it is not UTF-8 text; if it is other text, pass such as "
    "encoding='utf-16'; if it is a workbook or an archive, save it as CSV; if it is a saved "
    f"matrix, it is no list; if it is packed, end its name in one of {', '.join(_CODECS)}"
)


class Lines(NamedTuple):
    """Whole lines of a file."""

    path: str
    data: bytes
    first: int
    """The number of the first, from 1."""

    @classmethod
    def of(cls, path: str, data: bytes, first: int) -> Lines:
        """Only line feeds are counted, so a carriage return that ends a line alone becomes one."""
        if b"\n" not in data:
            data = data.replace(b"\r", b"\n")
        elif b"\r" in data and any(map(_has_lone_return, runs(data, 1))):
            data = _LONE_RETURNS.sub(lambda found: found[1] or b"\n" * len(found[0]), data)
        return cls(path, data, first)

    def since(self, number: int) -> Lines:
        rest = self.data.split(b"\n", number - self.first)[number - self.first :]
        return Lines(self.path, b"".join(rest), number)

    def until(self, number: int) -> Lines:
        return self._replace(data=self.data[: len(self.data) - len(self.since(number).data)])

    def number_at(self, offset: int) -> int:
        """That of the line which has this byte."""
        return self.first + self.data.count(b"\n", 0, offset)

    def fault(self, offset: int, cause: str) -> InputError:
        return at_line(self.path, self.number_at(offset), cause)

    def numbered(self) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(io.BytesIO(self.data), self.first):
            yield number, as_text(line.rstrip(b"\r\n").removeprefix(BOM)) + "\n"


def as_text(data: bytes) -> str:
    """A comment need not be UTF-8, so a stray byte is refused only where it would be kept."""
    return data.decode(errors="surrogateescape")


is_garbled = re.compile("[\udc80-\udcff]").search


def runs(data: bytes | Dense, overlap: int = 0) -> Iterator[Dense]:
    """Parts that are small enough for the cache, yet few: each call of NumPy yields the GIL."""
    view, step = np.frombuffer(data, np.uint8), 1 << 20
    return (view[start : start + step + overlap] for start in range(0, len(view) - overlap, step))


def _has_lone_return(run: Dense) -> bool:
    returns = run == ord("\r")
    return bool((returns[:-1] > (returns | (run == ord("\n")))[1:]).any())


def line_ends(data: bytes) -> int:
    return _occurrences(data, "\n")


def _occurrences(data: bytes | Dense, character: str) -> int:
    return sum(int(np.count_nonzero(run == ord(character))) for run in runs(data))


def codec(path: str) -> str | None:
    return _CODECS.get(os.path.splitext(path)[1].lower())


def in_utf8(file: IO[bytes], encoding: str | None = None) -> Any:
    """The stream of a file's text, unpacked as its suffix says."""
    unpacked = pa.input_stream(file, codec(file.name))
    return pa.transcoding_input_stream(unpacked, encoding or "utf-8", "utf-8")


def read_lines(path: str, encoding: str | None = None, not_text: str = NOT_TEXT) -> list[str]:
    """Those of a small file, without their ends."""
    with _naming(path), sources.opened(path) as source:
        data = in_utf8(source.file, encoding).read()
    lines = list(map(as_text, data.removeprefix(BOM).splitlines()))
    if garbled := [number for number, line in enumerate(lines, 1) if is_garbled(line)]:
        raise at_line(path, garbled[0], not_text)
    return lines


def at_line(path: str, number: int, cause: str) -> InputError:
    return files.unreadable(path, f"line {number}: {cause}")


def at_row(path: str, lines: Iterable[int], row: int, cause: str) -> InputError:
    """``lines`` has the number of each row's line. Row -1 stands for no row in particular."""
    number = None if row < 0 else next(islice(lines, row, None), None)
    return at_line(path, number, cause) if number else files.unreadable(path, cause)


def quoted(line: str) -> str:
    line = line.strip()
    return repr(line if len(line) <= 60 else line[:60] + "…")


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, LookupError) as error:
        raise files.unreadable(path, f"{error}; name its encoding with encoding=") from None
    except OSError as error:
        damaged = f"it is named as {codec(path)}, but is not, or is damaged or cut short ({error})"
        raise files.unreadable(
            path, damaged if codec(path) and not error.errno else error
        ) from None


class Text(ExitStack):
    """An open file, read from start to end."""

    def __init__(self, path: str, encoding: str | None = None) -> None:
        super().__init__()
        self.path, self.encoding = path, encoding
        self._line = 1
        plain = not codec(path) and encoding in (None, "utf-8")
        self._offset = 0 if plain and not urls.is_private(path) else None
        """Where the unread text starts in the file, if a node can find it there as it is."""
        with _naming(path), ExitStack() as stack:
            source = stack.enter_context(sources.opened(path))
            self._stamp, self.size = source.stamp, source.stamp.size
            self._stream: Any = source.file  # Arrow's stream would copy what it reads.
            if not plain:
                self._stream = stack.enter_context(in_utf8(source.file, encoding))
            self._step = min(4 * source.span_bytes, max(self.size, 1 << 16))
            self._buffer, self._count = bytearray(), 0
            """The text that was read ahead is so many bytes at its start."""
            self._fill(1 << 12)
            if (nul := self._buffer.find(b"\0", 0, self._count)) >= 0:
                raise at_line(path, 1 + self._buffer.count(b"\n", 0, nul), _BINARY)
            self.push(stack.pop_all())

    def _fill(self, count: int) -> None:
        """One buffer serves for all pieces, since fresh memory costs more than reading does."""
        with _naming(self.path):
            while (wanted := min(count - self._count, self._step)) > 0:
                end = self._count + wanted
                self._buffer += bytes(max(0, end - len(self._buffer)))
                with memoryview(self._buffer)[self._count : end] as room:
                    if not (added := self._stream.readinto(room)):
                        break
                self._count += added

    def peek(self, size: int) -> Lines:
        """The next lines: about ``size`` bytes of them, not ending within a quoted field."""
        while True:
            self._fill(size + 1)
            end = self._count if self._count <= size else _cut(self._buffer, self._count, size)
            if end or not self._count:
                return Lines.of(self.path, bytes(memoryview(self._buffer)[:end]), self._line)
            if (size := 2 * size) > _LONGEST_LINE_BYTES:
                raise at_line(self.path, self._line, "it does not end")

    def skip_to(self, line: int) -> None:
        while self._line < line and (data := self.peek(1 << 16).data):
            self._advance(b"".join(islice(io.BytesIO(data), line - self._line)))

    def _advance(self, data: bytes) -> None:
        rest = self._buffer[len(data) : self._count]
        self._buffer[: len(rest)], self._count = rest, len(rest)
        self._line += line_ends(data)
        self._offset = None if self._offset is None else self._offset + len(data)

    def pieces(
        self,
        size: int,
        parse: Callable[[Lines], T],
        blame: Callable[[Lines, int, str], InputError],
    ) -> Iterator[Piece[T]]:
        """The rest of the file, in one piece at least."""
        while True:
            lines, again = self.peek(size), None
            if self._offset is not None:
                place = self.path, self._stamp, self._offset, len(lines.data), lines.first
                again = partial(_again, parse, *place)
            self._advance(lines.data)
            yield Piece(partial(parse, lines), partial(blame, lines), again)
            if not self._count:
                return


def _cut(data: bytearray, count: int, size: int) -> int:
    """The last end of a line within ``size`` bytes, or 0. The data has ``count`` bytes."""
    data = data if data.find(b"\n", 0, count) >= 0 else data[:count].replace(b"\r", b"\n")
    end = data.rfind(b"\n", 0, size) + 1
    while data.endswith((b"\n\n", b"\n\r\n"), 0, end):  # Blank lines go with the row below them.
        end = data.rfind(b"\n", 0, end - 1) + 1
    view = np.frombuffer(data, np.uint8, end)
    if data.find(b'"', 0, end) < 0 or not _occurrences(view, '"') % 2:
        return end
    ends = np.flatnonzero(view == ord("\n"))
    outside = ends[np.searchsorted(np.flatnonzero(view == ord('"')), ends) % 2 == 0]
    return int(outside[-1]) + 1 if len(outside) else end * (size >= _LONGEST_FIELD_BYTES)


def _again(
    parse: Callable[[Lines], T],
    path: str,
    stamp: sources.Stamp,
    start: int,
    length: int,
    first: int,
) -> T:
    with sources.reopened(path, stamp) as source:
        source.file.seek(start)
        return parse(Lines.of(path, source.file.read(length), first))
