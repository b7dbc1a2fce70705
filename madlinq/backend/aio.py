"""Linux's ``io_submit``, which Python does not bind: many reads of a file in one system call.

Python takes the GIL back after each ``pread``, so threads that read short rows wait for each other.
"""

from __future__ import annotations

import ctypes
import errno
import os
import platform
import sys
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NUMBERS = {"x86_64": (206, 207, 208, 209), "aarch64": (0, 1, 4, 2)}


def _numbers() -> tuple[int, ...]:
    """A 32-bit program on a 64-bit kernel has others, and these would make it fork."""
    known = sys.platform == "linux" and sys.maxsize > 1 << 32
    return _NUMBERS.get(platform.machine() if known else "", (-1,) * 4)


_SETUP, _DESTROY, _GET_EVENTS, _SUBMIT = _numbers()
_BATCH = 256  # Each context takes so many from the whole machine's fs.aio-max-nr.

_libc = ctypes.CDLL(None, use_errno=True)
_idle: deque[int] = deque()
"""Contexts. They are kept, since to end one takes milliseconds."""


def _call(*words: int) -> int:
    while (result := int(_libc.syscall(*map(ctypes.c_long, words)))) < 0:
        if ctypes.get_errno() != errno.EINTR:
            break
    return result


def filled(descriptor: int, rows: NDArray[Any], offset: int, stride: int) -> bool:
    """Read each row of a C array from ``stride`` bytes after the last; say whether all came."""
    if not (rows.size and rows.flags.c_contiguous and rows.flags.writeable):
        return False  # The kernel would write where it is told to.
    try:
        context = _idle.pop()
    except IndexError:
        if _SETUP < 0 or _call(_SETUP, _BATCH, ctypes.addressof(new := ctypes.c_ulong())):
            return False
        context = new.value
    places, length = np.arange(len(rows)), rows[0].nbytes
    requests = np.zeros((len(rows), 8), np.int64)  # Each is a struct iocb, and command 0 reads.
    requests[:, 2], requests[:, 3] = descriptor << 32, rows.ctypes.data + places * length
    requests[:, 4], requests[:, 5] = length, offset + places * stride
    pointers = requests.ctypes.data + places * requests.strides[0]
    events = np.zeros((len(rows), 4), np.int64)  # The third word of each counts its bytes.
    sent = done = 0
    try:
        while done < len(rows):
            if done == sent:
                count = min(_BATCH, len(rows) - sent)
                if (count := _call(_SUBMIT, context, count, pointers[sent:].ctypes.data)) <= 0:
                    break
                sent += count
            count = _call(_GET_EVENTS, context, 1, sent - done, events[done:].ctypes.data, 0)
            if count <= 0:
                break
            done += count
    except BaseException:
        _call(_DESTROY, context)
        raise
    if done < sent:
        _call(_DESTROY, context)  # It waits for the reads, which must not outlive their rows.
    else:
        _idle.append(context)
    return bool((events[:, 2] == length).all())


os.register_at_fork(after_in_child=_idle.clear)
