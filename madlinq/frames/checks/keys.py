"""Numbering hashed keys, and looking them up."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from madlinq.frames.checks.values import Words, stir

RANGES = 256
"""Notes that are kept by key can be split into at most so many parts."""


def key_range(keys: Words) -> NDArray[np.uint8]:
    """By the lowest bits. Those above them choose a slot."""
    return keys.astype(np.uint8)


class Keys:
    """The distinct keys among many, and for each of those many its number, in ``codes``.

    Hashes spread evenly, so most keys own the slot that their bits name, and whole arrays are
    looked up at once, several times as fast as by pandas. Those that collide go to a smaller table.
    """

    def __init__(self, keys: Words) -> None:
        size = 1 << (len(keys) * 3 // 2).bit_length()
        self._mask = size - 1
        slots = self._slots(keys)
        self._owners: NDArray[Any] = np.full(size, -1, np.int32 if size < 2**31 else np.int64)
        self._owners[slots] = np.arange(len(keys), dtype=self._owners.dtype)
        taken = np.flatnonzero(self._owners >= 0)
        owners = keys.take(self._owners.take(taken))
        self._owners[taken] = np.arange(len(taken), dtype=self._owners.dtype)
        self.codes = self._owners.take(slots).astype(np.intp)
        crowded = np.flatnonzero(owners.take(self.codes) != keys)
        self.distinct: Words = owners
        self._others = Keys(stir(keys.take(crowded))) if len(crowded) else None
        if self._others:
            self.codes[crowded] = self._others.codes + len(owners)
            self.distinct = np.concatenate([owners, self._others.distinct])
            self.distinct[self.codes[crowded]] = keys.take(crowded)

    def __len__(self) -> int:
        return len(self.distinct)

    def find(self, keys: Words) -> NDArray[np.intp]:
        """The number of each key, or -1."""
        codes = self._owners.take(self._slots(keys)).astype(np.intp)
        if len(self):
            crowded = np.flatnonzero((self.distinct.take(codes) != keys) & (codes >= 0))
            codes[crowded] = -1
            if self._others and len(crowded):
                found = self._others.find(stir(keys.take(crowded)))
                codes[crowded] = np.where(found < 0, -1, found + len(self) - len(self._others))
        return codes

    def _slots(self, keys: Words) -> NDArray[np.int64]:
        slots = keys.view(np.int64) >> 8
        slots &= self._mask
        return slots
