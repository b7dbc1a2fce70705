"""Checks of operators that give one row for each key: aggregation and distinct."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from madlinq.frames.checks import totals
from madlinq.frames.checks.base import (
    Digest,
    GlobalCheck,
    Picked,
    Sample,
    ledger,
    require,
)
from madlinq.frames.checks.keys import numbered
from madlinq.frames.checks.ordering import Order
from madlinq.frames.checks.values import (
    Column,
    Part,
    array,
    column,
    columns,
    is_null,
    levels,
)

_ONE_KEY = np.zeros(1, np.uint64)


class Beside(NamedTuple):
    """Stands for a key that is no column, but the input in this place."""

    place: int


@dataclass
class Group(GlobalCheck):
    """Without keys, the whole input is one group, and the output a scalar or a series."""

    claim = "every group once, with its totals"
    by_key = True
    keys: Sequence[Hashable]
    aggregates: Sequence[totals.Aggregate]
    drops_nulls: bool = True
    has_empty_groups: bool = False
    is_sorted: bool = False
    total_order: Order | None = None
    """Of groups that are sorted by their one total, and not by key."""

    def digest(self, sample: Sample, side: int, number: int, *parts: Part) -> Digest:
        return self._reported(sample, *parts) if side else self._tallied(sample, parts)

    def _tallied(self, sample: Sample, parts: Sequence[Part]) -> Digest:
        part = parts[0]
        if keys := [_key(key, parts) for key in self.keys]:
            picked = sample.pick(keys)
            groups = numbered(picked.keys)
            codes, distinct = groups.codes, groups.distinct
        else:
            picked = Picked(None, _ONE_KEY[: len(part)])  # An empty partition has no group.
            codes, distinct = np.zeros(len(part), np.intp), picked.keys
        note = totals.of_rows(
            codes, distinct, self.aggregates, lambda c: picked.of(column(part, c))
        )
        for null in map(is_null, keys if self.drops_nulls else ()):
            if null.any():
                note = note[~np.isin(note.index, codes[picked.of(null)])]
        return Digest(len(part), len(codes), note)

    def _reported(self, sample: Sample, part: Part) -> Digest:
        if self.keys:
            keys, values = levels(part), columns(part)
            in_order = not self.is_sorted or Order([True] * len(keys)).holds(keys)
            in_order &= not self.total_order or self.total_order.holds(values)
            require(in_order, "its groups are out of order")
            picked = sample.pick(keys)
        else:
            scalars = part if isinstance(part, pd.Series) else [part]
            values, picked = [array(pd.Series([each])) for each in scalars], Picked(None, _ONE_KEY)
        require(len(values) == len(self.aggregates), "it has other columns")
        note = {"key": picked.keys, **{str(n): picked.of(v) for n, v in enumerate(values)}}
        return Digest(0, 0, pd.DataFrame(note, copy=False))

    def condense(self, *inputs: Sequence[Digest]) -> Sequence[Sequence[Digest]]:
        [digests] = inputs
        partials = [each.note for each in digests if len(each.note)] or [digests[0].note]
        keys = numbered(np.concatenate([array(each["key"]) for each in partials]))
        places = np.split(keys.codes, np.cumsum([len(each) for each in partials[:-1]], dtype=int))
        whole = {"key": keys.distinct, **totals.merged(partials, places, len(keys))}
        rows, picked = sum(each.rows for each in digests), sum(each.picked for each in digests)
        return [[Digest(rows, picked, pd.DataFrame(whole, copy=False))]]

    def verify(self, *sides: Sequence[Digest]) -> int:
        unjudged, due = 0, sides[0][0].note
        groups = numbered(array(ledger(sides[1])["key"]))
        require(len(groups) == len(groups.codes), "a group appears twice")
        places = groups.find(array(due["key"]))
        require((places >= 0).all(), "a group is missing")
        whole = totals.merged([due], [places], len(groups))
        rows = whole[totals.ROWS]
        require(self.has_empty_groups or not self.keys or rows.all(), "a group has no rows")
        start = 0
        for each in sides[1]:  # One at a time, since stacking them might round integers.
            own = groups.codes[start : (start := start + len(each.note))]
            known = {name: values.take(own) for name, values in whole.items()}
            judged = np.ones(len(each.note), bool)
            for number, aggregate in enumerate(self.aggregates):
                judged &= aggregate.verify(array(each.note[str(number)]), known)
            unjudged += int(rows[own][~judged].sum())
        return unjudged


@dataclass
class Distinct(GlobalCheck):
    claim = "one row of the input for each key"
    by_key = True
    keys: Sequence[Hashable]
    rest: Sequence[Hashable]
    keep: str
    """Which row of a key comes out: "first", "last" or "any"."""

    def digest(self, sample: Sample, side: int, number: int, *parts: Part) -> Digest:
        [part] = parts
        keys = [column(part, key) for key in self.keys]
        picked = sample.pick(keys)
        rows = picked.hashes(column(part, label) for label in self.rest)
        note = pd.DataFrame({"key": picked.keys, "row": rows}, copy=False)
        if side:
            note = note[~_repeats_a_null(picked, keys)]
        return Digest(len(part), len(rows), note)

    def verify(self, *sides: Sequence[Digest]) -> None:
        found = ledger(sides[1])
        keys = numbered(array(found["key"]))
        require(len(keys) == len(found), "a key appears twice")
        rows = np.empty(len(keys), np.uint64)
        rows[keys.codes] = array(found["row"])
        seen, genuine = np.zeros((2, len(keys)), bool)
        step = -1 if self.keep == "last" else 1
        for each in sides[0][::step]:
            places = keys.find(array(each.note["key"])[::step])
            require((places >= 0).all(), "a key is missing")
            matches = rows[places] == array(each.note["row"])[::step]
            if self.keep != "any":
                matches &= ~seen[places] & ~pd.Index(places).duplicated()
                seen[places] = True
            genuine[places[matches]] = True
        require(genuine.all(), "a row is not the input's row to keep")


def _key(key: Hashable, parts: Sequence[Part]) -> Column:
    return array(parts[key.place]) if isinstance(key, Beside) else column(parts[0], key)


def _repeats_a_null(picked: Picked, keys: Sequence[Column]) -> Any:
    """In a lone column of objects, pandas tells None from NaN and the like, and keeps each."""
    repeats = np.zeros(len(picked.keys), bool)
    if len(keys) == 1 and keys[0].dtype == object:
        values = picked.of(keys[0])
        nulls = np.flatnonzero(is_null(values))
        repeats[nulls[1:]] = len(set(map(type, values[nulls]))) == len(nulls)
    return repeats
