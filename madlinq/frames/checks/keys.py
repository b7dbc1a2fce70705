"""Numbering keys, and looking them up. Keys that are close integers need no hashing for that."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from madlinq.frames.checks.hashing import identities
from madlinq.frames.checks.values import Column, Words, cached_runs, stir

Codes = NDArray[np.intp]

# The keys of a sample, or of a range, are alike under its multiplier. So each use has its own.
_FOR_RANGES = 0xD6E8_FEB8_6659_FD93
_FOR_SLOTS = np.uint64(0xBF58_476D_1CE4_E5B9)
_SPARSEST = 8
"""Keys are close if they take one in so many of the values from the least to the greatest."""
_GLIMPSE = 4096
_CACHED_SLOTS = 2**19 - 1


def key_range(keys: Words, ranges: int) -> NDArray[np.uint8]:
    """Which of so many ranges, at most 256, each key is in."""
    tops = (keys * np.uint64(_FOR_RANGES) >> np.uint64(56)).view(np.int64)
    return (np.arange(256) % ranges).astype(np.uint8).take(tops)


def range_keys(ranges: int) -> Words:
    """One key of each range."""
    return (np.arange(ranges, dtype=np.uint64) << np.uint64(56)) * pow(_FOR_RANGES, -1, 2**64)


class Keys(ABC):
    """The distinct keys among many, and for each of those many its number, in ``codes``."""

    codes: Codes
    distinct: Words

    def __len__(self) -> int:
        return len(self.distinct)

    @abstractmethod
    def find(self, keys: Words) -> Codes:
        """The number of each key, or -1."""

    def lookup(self, values: Words) -> Callable[[Words], Words]:
        """What gives each key its value, by number. Keys that are not found get the last."""
        return lambda keys: values.take(self.find(keys))


def numbered(keys: Words) -> Keys:
    if len(keys) and (span := int(keys.max() - (least := keys.min()))) < _SPARSEST * len(keys):
        return _Close(keys, least, span + 1)
    return _Scattered(keys)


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

    def lookup(self, values: Words) -> Callable[[Words], Words]:
        table = values.take(self._numbers)  # Each key then misses the cache once, not twice.
        return lambda keys: table.take(self._places(keys))

    def _places(self, keys: Words) -> NDArray[np.int64]:
        places = keys - self._least
        np.minimum(places, self._span, out=places)
        return places.view(np.int64)


class _Scattered(Keys):
    """Most keys own the slot that their hash names. Those that collide go to a further table.

    Whole arrays are looked up at once, several times as fast as by pandas.
    """

    def __init__(self, keys: Words) -> None:
        bits = _slots_for(keys).bit_length()
        self._shift = np.uint64(64 - bits)
        slots = self._slots(keys)
        self._owners: NDArray[Any] = np.full(1 << bits, -1, np.int32 if bits < 31 else np.int64)
        self._owners[slots] = np.arange(len(keys), dtype=self._owners.dtype)
        taken = np.flatnonzero(self._owners >= 0)
        owners = keys.take(self._owners.take(taken))
        self._owners[taken] = np.arange(len(taken), dtype=self._owners.dtype)
        self.codes = self._owners.take(slots).astype(np.intp)
        crowded = np.flatnonzero(owners.take(self.codes) != keys)
        self.distinct = owners
        self._others = _Scattered(stir(keys.take(crowded))) if len(crowded) else None
        if self._others:
            self.codes[crowded] = self._others.codes + len(owners)
            self.distinct = np.concatenate([owners, self._others.distinct])
            self.distinct[self.codes[crowded]] = keys.take(crowded)

    def find(self, keys: Words) -> Codes:
        codes = self._owners.take(self._slots(keys)).astype(np.intp)
        if len(self):
            crowded = np.flatnonzero((self.distinct.take(codes) != keys) & (codes >= 0))
            codes[crowded] = -1
            if self._others and len(crowded):
                found = self._others.find(stir(keys.take(crowded)))
                codes[crowded] = np.where(found < 0, -1, found + len(self) - len(self._others))
        return codes

    def _slots(self, keys: Words) -> NDArray[np.int64]:
        slots = keys * _FOR_SLOTS
        slots >>= self._shift
        return slots.view(np.int64)


def _slots_for(keys: Words) -> int:
    """Keys that repeat get a table that fits the cache. The repeats in a glimpse tell how many."""
    roomy = max(len(keys) * 3 // 2 + 1, min(4 * len(keys), _CACHED_SLOTS))
    if len(keys) < 8 * _GLIMPSE:
        return roomy
    glimpse = np.sort(keys[:: len(keys) // _GLIMPSE])
    repeats = int(np.count_nonzero(glimpse[1:] == glimpse[:-1]))
    return min(roomy, 2 * len(glimpse) ** 2 // (repeats + 1))


class Groups(NamedTuple):
    """The number of each row's group, and what is known of each number. Some may have no rows."""

    codes: Codes
    keys: Words
    has_null: NDArray[np.bool_]


def grouped(seed: int, keys: Sequence[Column], nulls: NDArray[np.bool_] | None) -> Groups:
    """``nulls`` marks the rows that have a null key, if there are any."""
    spans = [_span(each) for each in keys]
    if all(spans) and math.prod(map(len, spans)) <= len(keys[0]):
        codes, distinct = _packed(keys, spans), identities(seed, _combinations(keys, spans))
    else:
        found = numbered(identities(seed, keys))
        codes, distinct = found.codes, found.distinct
    has_null = np.zeros(len(distinct), bool)
    if nulls is not None:
        has_null[codes[nulls]] = True
    return Groups(codes, distinct, has_null)


def _span(key: Column) -> range:
    """The values of a column of small integers, or the codes of categories. Otherwise empty."""
    if isinstance(key, pd.Categorical):
        return range(-1, len(key.categories))
    if isinstance(key, np.ndarray) and np.can_cast(key.dtype, np.int64) and len(key):
        least, greatest = int(key.min()), int(key.max())
        if greatest - least < len(key) and greatest < 2**63 - 1:
            return range(least, greatest + 1)
    return range(0)


def _packed(keys: Sequence[Column], spans: Sequence[range]) -> Codes:
    """Each key is a digit of the code. Sums may wrap round, and come back."""
    digits = [key.codes if isinstance(key, pd.Categorical) else key for key in keys]
    codes = np.empty(len(keys[0]), np.intp)
    for rows in cached_runs(len(codes)):
        code = np.subtract(digits[0][rows], spans[0].start, out=codes[rows], dtype=np.intp)
        for digit, span in zip(digits[1:], spans[1:], strict=True):
            code *= len(span)
            code += digit[rows]
            if span.start:
                code -= span.start
    return codes


def _combinations(keys: Sequence[Column], spans: Sequence[range]) -> list[Column]:
    """The keys that each code stands for."""
    grids = np.meshgrid(*(np.arange(span.start, span.stop) for span in spans), indexing="ij")
    return [
        pd.Categorical.from_codes(grid.ravel(), dtype=key.dtype)
        if isinstance(key, pd.Categorical)
        else grid.ravel()
        for key, grid in zip(keys, grids, strict=True)
    ]
