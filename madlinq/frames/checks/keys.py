"""Numbering keys, and looking them up. Keys that are close integers need no hashing for that."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from madlinq.frames.checks.hashing import identities
from madlinq.frames.checks.values import Column, Words, cached_runs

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

    def lookup(self, values: Words) -> Callable[[Words], Words]:
        """What gives each key its value, by number. Keys that are not found get the last."""
        return lambda keys: values.take(self.find(keys))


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

    def lookup(self, values: Words) -> Callable[[Words], Words]:
        table = values.take(self._numbers)  # Each key then misses the cache once, not twice.
        return lambda keys: table.take(self._places(keys))

    def _places(self, keys: Words) -> NDArray[np.int64]:
        places = keys - self._least
        np.minimum(places, self._span, out=places)
        return places.view(np.int64)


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
