"""Numbering keys, and looking them up. Keys that are close integers need no hashing for that."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from madlinq.frames.checks.values import Words

Codes = NDArray[np.intp]

# The keys of a sample are alike under its multiplier, so ranges have their own.
_FOR_RANGES = 0xD6E8_FEB8_6659_FD93
_SPARSEST = 8
"""Keys are close if they take one in so many of the values from the least to the greatest."""


def key_range(keys: Words, ranges: int) -> NDArray[np.uint8]:
    """Which of so many ranges, at most 256, each key is in."""
    tops = (keys * np.uint64(_FOR_RANGES) >> np.uint64(56)).view(np.int64)
    return (np.arange(256) % ranges).astype(np.uint8).take(tops)


def range_keys(ranges: int) -> Words:
    """One key of each range."""
    return (np.arange(ranges, dtype=np.uint64) << np.uint64(56)) * pow(_FOR_RANGES, -1, 2**64)


class Keys:
    """The distinct keys among many, and for each of those many its number, in ``codes``."""

    def __init__(self, keys: Words) -> None:
        self.codes, self.distinct = pd.factorize(keys)
        self._index = pd.Index(self.distinct, copy=False)

    def __len__(self) -> int:
        return len(self.distinct)

    def find(self, keys: Words) -> Codes:
        """The number of each key, or -1."""
        return self._index.get_indexer(pd.Index(keys, copy=False))


def numbered(keys: Words) -> Keys:
    if len(keys) and (span := int(keys.max() - (least := keys.min()))) < _SPARSEST * len(keys):
        return _Close(keys, least, span + 1)
    return Keys(keys)


class _Close(Keys):
    """A table with a place for every value in the keys' span, and one for all the others."""

    def __init__(self, keys: Words, least: np.uint64, span: int) -> None:
        self._least, self._span = least, np.uint64(span)
        places, present = self._places(keys), np.zeros(span, bool)
        present[places] = True
        taken = np.flatnonzero(present)
        self._numbers = np.full(span + 1, -1)
        self._numbers[taken] = np.arange(len(taken))
        self.codes, self.distinct = self._numbers.take(places), taken.view(np.uint64) + least

    def find(self, keys: Words) -> Codes:
        return self._numbers.take(self._places(keys))

    def _places(self, keys: Words) -> NDArray[np.int64]:
        places = keys - self._least
        np.minimum(places, self._span, out=places)
        return places.view(np.int64)
