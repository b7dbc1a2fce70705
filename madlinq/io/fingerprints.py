"""Noticing that a source is no longer what it was at the call."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from madlinq import mounts
from madlinq.errors import InputError
from madlinq.io.files import SHARED, unreadable

_SECOND_NS = 10**9
_TICK_NS = 10**7  # The longest step of the clock that Linux dates files by.


class Stamp(NamedTuple):
    size: int
    mtime_ns: int
    ctime_ns: int
    """Unlike the mtime, this cannot be set back, as ``cp -p`` and ``rsync -a`` do."""
    newest_ns: int
    """The latest ctime among all the files of the source."""
    host: str
    taken_ns: int

    def predates(self, status: os.stat_result) -> bool:
        """Whether a file of the source has changed since."""
        return status.st_ctime_ns > self.newest_ns and not self._is_copy(status)

    def fits(self, status: os.stat_result) -> bool:
        same = (status.st_size, status.st_mtime_ns) == (self.size, self.mtime_ns)
        return same and (status.st_ctime_ns == self.ctime_ns or self._is_copy(status))

    def _is_copy(self, status: os.stat_result) -> bool:
        """Another machine may have a copy of its own, made before the call."""
        return self.host != mounts.boot_id() and status.st_ctime_ns < self.taken_ns


def status_of(file: str | int) -> os.stat_result:
    """NFS answers ``stat`` from a cache for up to a minute, but asks its server on ``open``."""
    if isinstance(file, int):
        return os.fstat(file)
    descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)
    try:
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)


def stamp_of(file: str | int, others: Iterable[str] = ()) -> Stamp:
    """The stamp of a file, which also dates the ``others``."""
    status = status_of(file)
    own = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    newest_ns = max(own[2], max((status_of(other).st_ctime_ns for other in others), default=0))
    return Stamp(*own, newest_ns, mounts.boot_id(), time.time_ns())


def settle(stamp: Stamp) -> None:
    """Wait until a further change would get a later time than the last one did."""
    tick_ns = _TICK_NS + (0 if stamp.newest_ns % _SECOND_NS else _SECOND_NS)
    time.sleep(min(tick_ns, max(0, stamp.newest_ns + tick_ns - time.time_ns())) / _SECOND_NS)


def changed(path: str, what: str = "it") -> InputError:
    return unreadable(path, f"{what} has changed since read() was called; read it again")


@contextmanager
def reading_on_node(path: str, file: str, stamp: Stamp) -> Iterator[None]:
    """Read part of ``path``, whose ``file`` must be as it was when ``read`` was called."""

    def check() -> None:
        if not stamp.fits(status_of(file)):
            raise changed(path)

    try:
        check()
        try:
            yield
        finally:
            check()  # A change is also the likeliest cause of any other failure.
    except FileNotFoundError:
        raise unreadable(path, f"it is gone, or a node cannot see it; {SHARED}") from None
    except OSError as error:
        raise unreadable(path, error) from None
