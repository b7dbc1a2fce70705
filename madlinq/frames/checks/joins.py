"""The check of a join, which never forms the pairs.

Let a and b hash the left and the right half of a row, each with the key. Summed over the output,
a·b equals the sum over keys of (Σ a)·(Σ b), taken from the inputs, modulo 2⁶⁴. Where an outer join
finds no partner, a row of nulls stands in. A pair that is lost, doubled or invented breaks this.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from madlinq.frames.checks.base import Digest, GlobalCheck, Picked, Sample, ledger, require
from madlinq.frames.checks.hashing import digest
from madlinq.frames.checks.keys import key_range, numbered, range_keys
from madlinq.frames.checks.values import (
    NULL,
    Column,
    Part,
    Words,
    array,
    as_column,
    column,
    words,
)

_ONE = np.uint64(1)
_APART = 0x94D0_49BB_1331_11EB


class JoinColumn(NamedTuple):
    """A column of an input, and its label in the output."""

    source: Hashable
    target: Hashable
    rounded: bool
    """Whether the join may make floats of its integers."""


class Half(NamedTuple):
    """What one input gives to the output."""

    keys: Sequence[JoinColumn]
    fields: Sequence[JoinColumn]
    kept: bool
    """Whether its rows come out even without a partner."""


@dataclass
class JoinCheck(GlobalCheck):
    claim = "every matching pair once, and no other"
    inputs = 2
    by_key = True
    halves: tuple[Half, Half]
    as_floats: Sequence[bool]
    """For each key, whether its two sides are compared as floats."""
    semi: bool
    indicator: Hashable | None

    def digest(self, sample: Sample, side: int, number: int, *parts: Part) -> Digest:
        [part], rounded = parts, [key.rounded for key in self.halves[0].keys]
        if side < 2:
            keys = [column(part, key.source) for key in self.halves[side].keys]
            picked = sample.pick(map(_rounded, keys, rounded))
            terms = self._half(side, part, picked, "source")
            note = pd.DataFrame({"key": picked.keys, "term": terms}, copy=False)
            if rounded != self.as_floats:  # Keys that come out alike may still not match.
                note["exact"] = digest(0, map(_rounded, map(picked.of, keys), self.as_floats))
        else:
            pairs = zip(*(half.keys for half in self.halves), strict=True)
            picked = sample.pick([self._key(part, *pair) for pair in pairs])
            terms = self._half(0, part, picked, "target")
            if not self.semi:
                terms *= self._half(1, part, picked, "target")
            if self.indicator is not None:
                terms *= words(picked.of(column(part, self.indicator))) | _ONE
            note = _sums_by_range(picked.keys, terms, sample.ranges)
        return Digest(len(part), len(terms), note)

    def condense(self, *sides: Sequence[Digest]) -> Sequence[Sequence[Digest]]:
        # Only the smaller input is summed by key. The larger looks its partners up in that.
        small = int(self.semi or _size(sides[1]) <= _size(sides[0]))
        large = 1 - small
        table = ledger(sides[small])
        matched_by = "exact" if "exact" in table else "key"
        keys = numbered(array(table[matched_by]))
        sums = np.zeros(len(keys) + 1, np.uint64)  # The last is for keys that are not found.
        if self.semi:
            sums[:-1] = 1
        else:
            np.add.at(sums, keys.codes, array(table["term"]))
        met, due = np.zeros(len(sums), bool), 0
        for each in sides[large]:
            places, terms = keys.find(array(each.note[matched_by])), array(each.note["term"])
            if self.halves[small].kept:
                met[places] = True
            if self.halves[large].kept:
                due += self._unmatched(large, each.note[places < 0])
            due += int(np.dot(terms, sums.take(places))) * self._mark("both")
        if self.halves[small].kept:
            due += self._unmatched(small, table[~met[keys.codes]])
        return [[each._replace(note=due % 2**64) for side in sides for each in side]]

    def verify(self, *sides: Sequence[Digest]) -> None:
        found = int(array(ledger(sides[1])["term"]).sum())
        require(found == sides[0][0].note, "its rows are not the pairs that its inputs make")

    def _key(self, part: Part, left: JoinColumn, right: JoinColumn) -> Column:
        """An output row's key, from whichever half has it."""
        if right.target == left.target or not self.halves[1].kept:
            return _rounded(column(part, left.target), left.rounded)
        first, second = (words(column(part, key.target), key.rounded) for key in (left, right))
        return as_column(np.where(first == NULL, second, first))

    def _half(self, side: int, part: Part, picked: Picked, label: str) -> Words:
        values = (
            _rounded(picked.of(column(part, getattr(field, label))), field.rounded)
            for field in self.halves[side].fields
        )
        return self._terms(side, picked.keys, values)

    def _terms(self, side: int, keys: Words, values: Iterable[Column]) -> Words:
        # The halves start apart, or swapping them would go unseen. Odd factors lose no bits.
        terms = digest(side * _APART, [as_column(keys), *values])
        terms |= _ONE
        return terms

    def _unmatched(self, side: int, note: pd.DataFrame) -> int:
        nulls = [np.full(len(note), np.nan)] * len(self.halves[1 - side].fields)
        total = np.dot(array(note["term"]), self._terms(1 - side, array(note["key"]), nulls))
        return int(total) * self._mark("right_only" if side else "left_only")

    def _mark(self, origin: str) -> int:
        return 1 if self.indicator is None else int(words(np.array([origin], object))[0]) | 1


def _rounded(values: Column, rounded: bool) -> Column:
    """If ``rounded``, a column whose integers are hashed as their floats would be."""
    return as_column(words(values, True)) if rounded and values.dtype.kind != "f" else values


def _sums_by_range(keys: Words, terms: Words, ranges: int) -> pd.DataFrame:
    sums = np.zeros(ranges, np.uint64)
    if ranges == 1:
        sums[0] = terms.sum()
    else:
        np.add.at(sums, key_range(keys, ranges), terms)
    return pd.DataFrame({"key": range_keys(ranges), "term": sums}, copy=False)


def _size(digests: Sequence[Digest]) -> int:
    return sum(len(each.note) for each in digests)
