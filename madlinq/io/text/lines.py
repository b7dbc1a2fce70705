"""Text files as runs of whole lines in UTF-8, however they are packed and encoded."""

from __future__ import annotations

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from madlinq.errors import InputError
from madlinq.io import files, stamps
from madlinq.io.pieces import Piece

T = TypeVar("T")

_LONGEST_LINE_BYTES = 64 << 20
_LONGEST_FIELD_BYTES = 1 << 20  # A quote that is open for longer is taken for an inch mark.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


class Lines(NamedTuple):
    """Whole lines of a file."""

    path: str
    data: bytes
    first: int
    """The number of the first, from 1."""

    def since(self, number: int) -> Lines:
        return Lines(self.path, self.data.split(b"\n", number - self.first)[-1], number)

    def numbered(self) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(io.BytesIO(self.data), self.first):
            yield number, line.rstrip(b"\r\n").decode(errors="surrogateescape") + "\n"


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
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise files.unreadable(path, f"its gzip data is damaged or cut short ({error})") from None
    except UnicodeError as error:
        raise files.unreadable(path, f"{error}; name its encoding with encoding=") from None
    except OSError as error:
        raise files.unreadable(path, error) from None


class Text:
    """An open file, read from start to end. Its first bytes tell compression and encoding."""

    def __init__(self, path: str, encoding: str | None = None) -> None:
        self.path = path
        self._line = 1
        self._ahead = b""
        self._stack = ExitStack()
        with _naming(path), ExitStack() as stack:
            stream: Any = stack.enter_context(open(path, "rb", 1 << 16))
            self._stamp = stamps.stamp_of(stream.fileno())
            self._offset: int | None = 0
            """Where the unread text starts in the file, if it lies there as it is."""
            if stream.peek(2).startswith(b"\x1f\x8b"):  # Browsers unpack a .gz and keep its name.
                stream = io.BufferedReader(stack.enter_context(gzip.GzipFile(fileobj=stream)))
                self._offset = None
            start = stream.peek()
            marked = next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)
            encoding = codecs.lookup(encoding or marked or "utf-8").name.removesuffix("-sig")
            self._read: Callable[[int], bytes] = stream.read
            if encoding != "utf-8" or (b"\r" in start[:-1] and b"\n" not in start):
                errors = "surrogateescape" if encoding == "utf-8" else "strict"
                text = stack.enter_context(io.TextIOWrapper(stream, encoding, errors))
                self._read = lambda size: text.read(size).encode(errors="surrogateescape")
                self._offset = None
            if (mark := self._read(3)).startswith(codecs.BOM_UTF8):
                mark = mark[3:]
                self._offset = None if self._offset is None else 3
            self._ahead = mark
            self._stack = stack.pop_all()

    def __enter__(self) -> Text:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def peek(self, size: int) -> Lines:
        """The next lines: about ``size`` bytes of them, not ending within a quoted field."""
        while True:
            with _naming(self.path):
                self._ahead += self._read(max(0, size + 1 - len(self._ahead)))
            if len(self._ahead) <= size:
                return Lines(self.path, self._ahead, self._line)
            if end := _cut(self._ahead, size):
                return Lines(self.path, self._ahead[:end], self._line)
            if (size := 2 * size) > _LONGEST_LINE_BYTES:
                raise at_line(self.path, self._line, "it does not end")

    def skip_to(self, line: int) -> None:
        while self._line < line and (data := self.peek(1 << 16).data):
            self._advance(b"".join(islice(io.BytesIO(data), line - self._line)))

    def _advance(self, data: bytes) -> None:
        self._ahead = self._ahead[len(data) :]
        self._line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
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
            if not self._ahead:
                return


def _cut(data: bytes, size: int) -> int:
    """The last end of a line within ``size`` bytes, or 0."""
    end = data.rfind(b"\n", 0, size) + 1
    if b'"' not in data or not data.count(b'"', 0, end) % 2:
        return end
    view = np.frombuffer(data, np.uint8, end)
    ends = np.flatnonzero(view == ord("\n"))
    outside = ends[np.searchsorted(np.flatnonzero(view == ord('"')), ends) % 2 == 0]
    return int(outside[-1]) + 1 if len(outside) else end * (size >= _LONGEST_FIELD_BYTES)


def _again(
    parse: Callable[[Lines], T], path: str, stamp: stamps.Stamp, start: int, length: int, first: int
) -> T:
    with stamps.reading_on_node(path, path, stamp), open(path, "rb") as file:
        file.seek(start)
        return parse(Lines(path, file.read(length), first))
