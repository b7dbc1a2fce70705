"""Memory for large blocks: mapped straight from the system, and reused while it is still warm.

Fresh pages cost several times as much to write as used ones. ``malloc`` would reuse them too, but
small allocations splinter the holes that blocks leave, and a node then outgrows its memory limit.

Freed mappings are kept as *spares*, for a few seconds, in the room that a node is not using.
"""

import contextlib
import ctypes
import math
import mmap
import time
import weakref
from functools import cache
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_LARGE_BYTES = 1 << 20
_REUSED_BYTES = 80 << 20
_HUGE_PAGE_BYTES = 2 << 20
_SPARE_S = 5.0
_OFFERED_S = 0.5
"""After this the system may take a spare's pages if it is short. They are then slower to write."""
_FEWEST_SPARES, _FEWEST_SPARE_BYTES = 2, 64 << 20
"""These stay however full a node is, for the steps whose room has been reserved."""

_spares: dict[mmap.mmap, tuple[float, bool]] = {}
"""When each was freed, and whether it has been offered to the system. Finalizers run on any thread
at any moment, so there is no lock: a mapping belongs to whoever pops it."""
_room_bytes = 0
_ahead_bytes = 0
"""What has been unmapped for new mappings, and was more than they took."""


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Like ``numpy.empty``, in C order."""
    count = math.prod(shape)
    nbytes = count * np.dtype(dtype).itemsize
    if not _LARGE_BYTES <= nbytes <= _REUSED_BYTES:
        return np.empty(shape, dtype)
    pages = _take(nbytes)
    flat: NDArray[Any] = np.frombuffer(pages, dtype, count)
    # Every view of the array keeps `flat` alive as its base.
    weakref.finalize(flat, _give_back, pages).atexit = False
    return flat.reshape(shape)


def copy(array: NDArray[Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Like ``numpy.array``, in C order."""
    made = empty(array.shape, array.dtype if dtype is None else dtype)
    np.copyto(made, array, casting="unsafe")
    return made


def keep_spares(room_bytes: int) -> None:
    """From now on, let spares take this much. Those that are old, or beyond it, are unmapped."""
    global _room_bytes
    _room_bytes = room_bytes
    if _spares:
        _shed(_FEWEST_SPARES)
        due_s = time.monotonic() - _OFFERED_S
        for pages, (freed_s, offered) in _spares.copy().items():
            if freed_s < due_s and not offered and _spares.pop(pages, None) is not None:
                _advise(pages, "MADV_FREE")
                _spares[pages] = freed_s, True


@cache
def reuse_temporaries(nbytes: int) -> None:
    """Have glibc keep the pages of temporaries that together take up to this much.

    It gives back what exceeds twice the largest allocation that has been freed.
    """
    np.empty(nbytes // 2, np.uint8)


def trim() -> None:
    """Give the system the pages of large temporaries, which glibc would keep for their thread."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def _give_back(pages: mmap.mmap) -> None:
    _spares[pages] = time.monotonic(), False
    _shed(_FEWEST_SPARES)


def _shed(fewest: int, wanted_bytes: int = 0) -> int:
    """Unmap the oldest spares: those that have no room, and at least ``wanted_bytes`` of them.

    Gives how much has gone.
    """
    spares, stale_s = _spares.copy(), time.monotonic() - _SPARE_S
    count, nbytes = len(spares), sum(map(len, spares))
    had_bytes, most_bytes = nbytes, min(_room_bytes, nbytes - wanted_bytes)
    for pages, (freed_s, _) in sorted(spares.items(), key=itemgetter(1)):
        fits = nbytes <= most_bytes or (count <= fewest and nbytes <= _FEWEST_SPARE_BYTES)
        if fits and freed_s > stale_s:
            break
        count, nbytes = count - 1, nbytes - len(pages)
        _spares.pop(pages, None)
    return had_bytes - nbytes


def _make_up_for(fresh_bytes: int) -> None:
    """Unmap as much as is about to be mapped, so that spares never add to the peak of blocks."""
    global _ahead_bytes
    wanted_bytes = fresh_bytes - _ahead_bytes
    _ahead_bytes = min(max(_shed(0, wanted_bytes) - wanted_bytes, 0), _REUSED_BYTES)


def _take(nbytes: int) -> mmap.mmap:
    if (pages := _claim(nbytes, nbytes + nbytes // 16)) is not None:
        return pages
    if (pages := _claim(nbytes // 4, nbytes * 4)) is not None:
        # It cannot be resized while its array is still being destroyed, or without mremap.
        with contextlib.suppress(BufferError, SystemError, OSError):
            _make_up_for(nbytes - len(pages))
            pages.resize(nbytes)
            return _with_huge_pages(pages)
    _make_up_for(nbytes)
    # Linux starts a mapping on a huge page only if its length is a multiple of one.
    rounded = nbytes + -nbytes % _HUGE_PAGE_BYTES
    pages = mmap.mmap(-1, rounded, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with contextlib.suppress(SystemError):
        pages.resize(nbytes)
    return _with_huge_pages(pages)


def _claim(least_bytes: int, most_bytes: int) -> mmap.mmap | None:
    """The latest spare of such a length. Until it is popped, another thread may resize it."""
    for pages in reversed(list(_spares)):
        mine = least_bytes <= len(pages) <= most_bytes and _spares.pop(pages, None) is not None
        if mine and least_bytes <= len(pages) <= most_bytes:
            return pages
    return None


def _with_huge_pages(pages: mmap.mmap) -> mmap.mmap:
    if len(pages) >= _HUGE_PAGE_BYTES:
        _advise(pages, "MADV_HUGEPAGE")
    return pages


def _advise(pages: mmap.mmap, advice: str) -> None:
    with contextlib.suppress(AttributeError, OSError):
        pages.madvise(getattr(mmap, advice))
