"""Linux's ``renameat2``, which Python does not bind."""

import ctypes
import os

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def swapped(a: str, b: str) -> bool:
    """Swap two paths in one step, and say whether the system could."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None)
    arguments = _AT_FDCWD, os.fsencode(a), _AT_FDCWD, os.fsencode(b), _RENAME_EXCHANGE
    return swap is not None and not swap(*arguments)
