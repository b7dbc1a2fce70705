"""Memory for large blocks: mapped straight from the system, and reused while it is still warm.

Fresh pages cost several times as much to write as used ones. ``malloc`` would reuse them too, but
small allocations splinter the holes that blocks leave, and a node then outgrows its memory limit.
"""

import contextlib
import ctypes
import math
import mmap
import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_LARGE_BYTES = 1 << 20
_REUSED_BYTES = 32 << 20
_HUGE_PAGE_BYTES = 2 << 20

_spare: deque[mmap.mmap] = deque(maxlen=2)
"""The mappings freed last. A deque's methods are atomic, and finalizers may run on any thread."""


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Like ``numpy.empty``, in C order."""
    count = math.prod(shape)
    nbytes = count * np.dtype(dtype).itemsize
    if not _LARGE_BYTES <= nbytes <= _REUSED_BYTES:
        return np.empty(shape, dtype)
    pages = _take(nbytes)
    flat: NDArray[Any] = np.frombuffer(pages, dtype, count)
    # Every view of the array keeps `flat` alive as its base.
    weakref.finalize(flat, _spare.append, pages).atexit = False
    return flat.reshape(shape)


def copy(array: NDArray[Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Like ``numpy.array``, in C order."""
    made = empty(array.shape, array.dtype if dtype is None else dtype)
    np.copyto(made, array, casting="unsafe")
    return made


def trim() -> None:
    """Give the system the pages of large temporaries, which glibc would keep for their thread."""
    with contextlib.suppress(AttributeError):
        ctypes.CDLL(None).malloc_trim(0)


def _take(nbytes: int) -> mmap.mmap:
    with contextlib.suppress(IndexError):
        while True:  # Those that do not fit are unmapped, so that spares never add to a peak.
            pages = _spare.pop()
            if nbytes <= len(pages) <= nbytes + nbytes // 16:
                return pages
    pages = mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    if nbytes >= _HUGE_PAGE_BYTES and hasattr(mmap, "MADV_HUGEPAGE"):
        with contextlib.suppress(OSError):
            pages.madvise(mmap.MADV_HUGEPAGE)
    return pages
