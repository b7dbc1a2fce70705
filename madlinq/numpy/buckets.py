"""Searching a short sorted table for many values, without a branch for each.

Arithmetic that keeps the order puts values and entries alike into buckets. A value whose bucket
holds no entry has a place that is known beforehand. Only the other values are searched for.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.ops import Dense

_BUCKETS_AN_ENTRY = 128
_MOST_BUCKETS = 1 << 16
_LONGEST_TABLE = 1 << 13
UNKNOWN = 0


class Buckets:
    def __init__(self, table: Dense) -> None:
        self._table = table
        count = min(_BUCKETS_AN_ENTRY * len(table), _MOST_BUCKETS)
        self._low = float(table[0])
        self._scale = count / (float(table[-1]) - self._low)
        entries = np.bincount(self._of(table).clip(0, count), minlength=count + 1)
        self._places = np.where(entries, UNKNOWN, np.cumsum(entries))
        # NaN and what lies outside the table end up here, whatever the processor makes of them.
        self._places[[0, -1]] = UNKNOWN

    @staticmethod
    def suit(table: Dense, x: Dense) -> bool:
        if not (table.dtype.kind in "iuf" and x.dtype.kind in "iuf" and len(table) > 1):
            return False
        many = x.size >= min(_BUCKETS_AN_ENTRY * len(table), _MOST_BUCKETS)
        span = float(table[-1]) - float(table[0])
        return many and len(table) <= _LONGEST_TABLE and 1e-290 < span < np.inf

    def places(self, x: Dense) -> Dense:
        """How many entries lie below each value, or ``UNKNOWN``."""
        return np.asarray(self._places.take(self._of(x), mode="clip"))

    def search(self, x: Dense, side: Any) -> Dense:
        found = self.places(x)
        rest = np.flatnonzero(found == UNKNOWN)
        found.put(rest, np.searchsorted(self._table, x.take(rest), side))
        return found

    def _of(self, x: Dense) -> Dense:
        scaled = np.subtract(x, self._low, dtype=float, casting="unsafe")
        scaled *= self._scale
        return np.asarray(scaled.astype(np.intp))


def search(table: Dense, x: Dense, side: Any) -> Dense:
    """``np.searchsorted``."""
    if Buckets.suit(table, x):
        return Buckets(table).search(x, side)
    return np.asarray(np.searchsorted(table, x, side))
