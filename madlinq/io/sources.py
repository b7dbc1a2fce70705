"""How every format reads bytes, from a path or a URL, and notices that they have changed."""

from __future__ import annotations

import io
import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from madlinq.errors import InputError
from madlinq.io import files, fingerprints, remote, urls
from madlinq.io.remote import Version

Stamp = fingerprints.Stamp | Version
Runs = Iterable[tuple[memoryview, int]]
"""Buffers, each with the place in the file that it is to be filled from."""

_REQUEST_BYTES = 8 << 20  # One connection to a store is slow, so larger reads take several.
_AHEAD_BYTES = 64 << 10, 4 << 20


class _Local:
    gap_bytes = 16 << 10
    """Reading past a gap up to this size is cheaper than another read."""
    span_bytes = 256 << 10
    """How much to read at once, where it must be copied from there."""

    def __init__(self, path: str, stamp: Any) -> None:
        self.file: IO[bytes] = open(path, "rb")  # noqa: SIM115
        self.native: str | IO[bytes] = path
        """What to give a library that can also open a path by itself."""
        self.stamp: Any = stamp or fingerprints.stamp_of(self.file.fileno())

    def fill(self, runs: Runs) -> None:
        descriptor, preadv = self.file.fileno(), os.preadv
        for buffer, offset in runs:  # Threads contend for the GIL between calls, so do little here.
            while (count := preadv(descriptor, (buffer,), offset)) < len(buffer):
                if not count:
                    raise OSError("it ends early")
                buffer, offset = buffer[count:], offset + count

    def settle(self) -> None:
        """Make sure that any change from now on will show in the stamp."""
        fingerprints.settle(self.stamp)
        # A store through a memory map moves the file's times only if its page was clean.
        with suppress(OSError):
            os.fsync(self.file.fileno())


class _Remote:
    gap_bytes, span_bytes = 512 << 10, 4 << 20

    def __init__(self, path: str, stamp: Any) -> None:
        self._path = path
        self.stamp: Any = stamp or remote.version(path)
        self.file: IO[bytes] = _Stream(path, self)  # type: ignore[assignment]
        self.native: str | IO[bytes] = self.file

    def fill(self, runs: Runs) -> None:
        requests = (
            (buffer[k : k + _REQUEST_BYTES], offset + k)
            for buffer, offset in runs
            for k in range(0, len(buffer), _REQUEST_BYTES)
        )
        remote.together(lambda run: remote.fetch(self._path, self.stamp, *run), requests)

    def settle(self) -> None:
        pass


Source = _Local | _Remote
"""An open file."""


class _Stream(io.RawIOBase):
    """An object as a file, which reads further ahead the longer it is read in order."""

    mode = "rb"

    def __init__(self, name: str, source: Source) -> None:
        self.name, self._source, self._size = name, source, source.stamp.size
        self._place, self._ahead = 0, 0
        self._kept: deque[tuple[int, memoryview]] = deque(maxlen=4)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        if (place := offset + (0, self._place, self._size)[whence]) < 0:
            raise OSError("it has no bytes before its start")
        self._place = place
        return place

    def readinto(self, buffer: Any) -> int:
        rest = memoryview(buffer).cast("B")[: max(0, self._size - self._place)]
        count = len(rest)
        while rest:
            if known := self._known()[: len(rest)]:
                rest[: len(known)] = known
            elif len(rest) >= _AHEAD_BYTES[1] // 4:
                self._source.fill([(known := rest, self._place)])
            else:
                self._read_ahead(len(rest))
            rest, self._place = rest[len(known) :], self._place + len(known)
        return count

    def _known(self) -> memoryview:
        for start, data in self._kept:
            if 0 <= self._place - start < len(data):
                return data[self._place - start :]
        return memoryview(b"")

    def _read_ahead(self, wanted: int) -> None:
        least, most = _AHEAD_BYTES
        follows = any(start + len(data) == self._place for start, data in self._kept)
        self._ahead = min(most, 4 * self._ahead) if follows else least
        data = memoryview(bytearray(min(max(wanted, self._ahead), self._size - self._place)))
        self._source.fill([(data, self._place)])
        self._kept.append((self._place, data))

    def close(self) -> None:
        self._kept.clear()
        super().close()


@contextmanager
def opened(path: str, stamp: Stamp | None = None) -> Iterator[Source]:
    """The file as it is now, unless its ``stamp`` is known. Failures are ``OSError``."""
    source: Source = _Remote(path, stamp) if urls.is_url(path) else _Local(path, stamp)
    with source.file:
        yield source


@contextmanager
def reopened(path: str, stamp: Stamp) -> Iterator[Source]:
    """The file as it was at the call, in any process. Failures are ``InputError``."""
    if isinstance(stamp, Version):
        guard = files.reading(path)  # Each request is checked.
    else:
        guard = fingerprints.reading_on_node(path, path, stamp)
    with guard, opened(path, stamp) as source:
        yield source


def is_file(path: str) -> bool:
    if not urls.is_url(path):
        return os.path.isfile(path)
    with files.reading(path):
        return remote.version_if_any(path) is not None


def part_files(path: str) -> list[str]:
    """The file itself, or those that a folder or a pattern stands for, in natural order."""
    if not urls.is_url(path):
        return files.part_files(path)
    with files.reading(path):
        if not (found := remote.parts(path)):
            raise files.unreadable(path, "no file is there")
    return sorted(found, key=files.natural)


@contextmanager
def steady(path: str) -> Iterator[None]:
    """The files of ``path`` must stay as they are while the call goes through them."""

    def look() -> dict[str, Any]:
        if urls.is_url(path):
            with files.reading(path):
                return remote.parts(path)
        try:
            return {file: fingerprints.stamp_of(file)[:3] for file in files.part_files(path)}
        except (OSError, InputError):  # The reader will name the cause.
            return {}

    before = look()
    try:
        yield
    finally:
        if look() != before:
            raise fingerprints.changed(path)
