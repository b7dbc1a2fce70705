"""Checks of operators that move rows: the same rows come out, each in its place."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from madlinq.checks.verdicts import Inconclusive
from madlinq.frames.checks.base import Digest, GlobalCheck, Picked, Sample, require
from madlinq.frames.checks.hashing import digest
from madlinq.frames.checks.values import (
    Column,
    Part,
    column,
    columns,
    is_null,
    levels,
)

_BASE = 0xD134_2543_DE82_EF95
_MISORDERED = "its rows are out of order"


class Order(NamedTuple):
    ascending: Sequence[bool]
    nulls_first: bool = False

    def holds(self, keys: Sequence[Column]) -> bool:
        """Compares neighbours, and by each further key only those that are still tied."""
        before: Any = slice(0, -1)
        after: Any = slice(1, None)
        for values, ascending in zip(keys, self.ascending, strict=True):
            null = is_null(values)
            if null.all():
                continue
            if isinstance(values, pd.Categorical):
                values = values.codes
            if null.any():
                values = values.copy()
                values[null] = values[np.argmin(null)]
            a, b, a_null, b_null = values[before], values[after], null[before], null[after]
            level = a_null == b_null
            wrong = np.asarray(a > b if ascending else a < b, bool) & level
            if (wrong | ~level & (b_null if self.nulls_first else a_null)).any():
                return False
            tied = np.flatnonzero(np.asarray(a == b, bool) & level)
            before = tied if isinstance(before, slice) else before[tied]
            after = before + 1
        return True


class Partitioning(NamedTuple):
    """Where one side of an operator has its keys, and the rest of a row."""

    keys: Sequence[Hashable]
    rest: Sequence[Hashable]


@dataclass
class Permutation(GlobalCheck):
    """A sum of row hashes does not depend on their order. If ``in_order``, it is weighted."""

    claim = "the same rows"
    layouts: tuple[Partitioning, Partitioning]
    in_order: bool

    def digest(self, sample: Sample, side: int, number: int, *parts: Part) -> Digest:
        [part], layout = parts, self.layouts[side]
        picked = sample.pick(column(part, key) for key in layout.keys)
        hashes = picked.hashes(column(part, label) for label in layout.rest)
        if self.in_order:
            hashes *= np.full(len(hashes), _BASE, np.uint64).cumprod()
        placing = self.placing(number, part, picked) if side and len(hashes) else None
        return Digest(len(part), len(hashes), (int(hashes.sum()), placing))

    def placing(self, number: int, part: Part, picked: Picked) -> Any:
        """Check that a partition's rows are in their place. Returns what ``verify`` needs."""

    def verify(self, *sides: Sequence[Digest]) -> None:
        before, after = (sum(each.rows for each in side) for side in sides)
        require(before == after, f"it has {after} rows where {before} are due")
        require(self._total(sides[0]) == self._total(sides[1]), "its rows differ from the input's")

    def _total(self, digests: Sequence[Digest]) -> int:
        total, weight = 0, 1
        for each in digests:
            total += weight * each.note[0]
            weight = weight * pow(_BASE, each.picked * self.in_order, 2**64) % 2**64
        return total % 2**64


@dataclass
class Shuffle(Permutation):
    claim = "the same rows, each in the partition of its key"
    destinations: Callable[[Part], Any]

    def placing(self, number: int, part: Part, picked: Picked) -> None:
        homes = self.destinations(picked.of(part))
        require((homes == number).all(), f"a row in partition {number} belongs in another")


@dataclass
class Sort(Permutation):
    claim = "the same rows, sorted within and across partitions"
    order: Order

    def placing(self, number: int, part: Part, picked: Picked) -> pd.DataFrame:
        keys = [picked.of(column(part, key)) for key in self.layouts[1].keys]
        require(self.order.holds(keys), _MISORDERED)
        return _table([values.take([0, len(values) - 1]) for values in keys])

    def verify(self, *sides: Sequence[Digest]) -> None:
        super().verify(*sides)
        if ends := [each.note[1] for each in sides[1] if each.picked]:
            require(self.order.holds(columns(_stacked(ends))), "its partitions are out of order")


@dataclass
class TopK(GlobalCheck):
    """A limit of sorted rows. Of rows that tie for the last places, any may be taken."""

    claim = "rows of the input, in order, and none left out that comes sooner"
    keys: Sequence[Hashable]
    ascending: Sequence[bool]
    count: int
    from_end: bool
    sorts_nulls: bool

    def digest(self, sample: Sample, side: int, number: int, *parts: Part) -> Digest:
        [part] = parts
        rows = len(part)
        if not side:
            part = part.take(self._contenders(part))
        elif self.from_end:
            part = part.iloc[::-1]
        keys = _table([column(part, key) for key in self.keys])
        hashes = digest(sample.seed, [*columns(part), *levels(part)])
        return Digest(rows, rows, keys.set_axis(pd.Index(hashes)))

    def verify(self, *sides: Sequence[Digest]) -> None:
        contenders, found = (_stacked([each.note for each in side]) for side in sides)
        if not self.sorts_nulls and contenders.isna().any(axis=None):
            raise Inconclusive("the place of nulls is not defined")
        best = self._sorted(contenders).head(self.count)
        require(len(found) == len(best), f"it has {len(found)} rows where {len(best)} are due")
        require(np.array_equal(_hashes(found), _hashes(best)), "they are not the first in order")
        require(Counter(found.index) <= Counter(contenders.index), "a row is not in the input")

    def _contenders(self, part: Part) -> Any:
        keys = _table([column(part, key) for key in self.keys])
        keys = self._sorted(keys[self._may_lead(column(keys, 0))])
        if len(keys) <= self.count or not self.count:
            return keys.index[: self.count]
        hashes = _hashes(keys)
        return keys.index[: np.flatnonzero(hashes == hashes[self.count - 1])[-1] + 1]

    def _may_lead(self, first: Column) -> Any:
        """By the first key alone, which spares sorting the many rows that cannot."""
        is_plain = isinstance(first, np.ndarray) and first.dtype.kind in "iuf"
        if not (is_plain and 0 < self.count < len(first)) or is_null(first).any():
            return slice(None)
        if self.ascending[0] != self.from_end:
            return first <= np.partition(first, self.count - 1)[self.count - 1]
        return first >= np.partition(first, -self.count)[-self.count]

    def _sorted(self, keys: pd.DataFrame) -> pd.DataFrame:
        return keys.sort_values(
            list(keys.columns),
            ascending=[up != self.from_end for up in self.ascending],
            na_position="first" if self.from_end else "last",
        )


def _table(keys: Sequence[Column]) -> pd.DataFrame:
    return pd.DataFrame({n: pd.Series(k, dtype=k.dtype, copy=False) for n, k in enumerate(keys)})


def _hashes(keys: pd.DataFrame) -> Any:
    return digest(0, columns(keys))


def _stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    tables = [table for table in tables if len(table)] or tables[:1]
    for alike in zip(*map(columns, tables), strict=True):
        if len({tuple(c.categories) for c in alike if isinstance(c, pd.Categorical)}) > 1:
            raise Inconclusive("its partitions have different categories, so no common order")
    return pd.concat(tables)
