"""The running totals of groups, from which each aggregate follows within a rounding bound.

A total is named "<kind> <number of its column>". The totals of partitions merge into those of
the whole input, by adding them or by choosing one.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from madlinq.frames.checks.base import require
from madlinq.frames.checks.keys import Codes
from madlinq.frames.checks.values import Column, Words, array, is_null, same

ROWS = "rows 0"
CHOICES = ("min", "max", "first", "last")
SUMS = ("sum", "mean", "var", "std")
COUNTS = ("size", "count")
_EPSILON = float(np.finfo(np.float64).eps)


@dataclass(frozen=True)
class Aggregate:
    function: str
    label: Hashable
    number: int
    """The same for all aggregates of one column, which share their totals."""
    dtype: Any
    ddof: int = 1
    compensated: bool = True
    """Whether the operator's sums lose no more as they grow longer."""

    @property
    def kinds(self) -> list[str]:
        if self.function not in SUMS:
            return [] if self.function == "size" else [self.function]
        exact = ["exact"] * (self.function == "sum" and self.dtype.kind != "f")
        return ["count", "sum", "magnitude", *exact, *["squares"] * (self.function in SUMS[2:])]

    def verify(self, found: Column, totals: Mapping[str, Column]) -> NDArray[np.bool_] | bool:
        """Raise if a value is wrong. Returns which groups could be judged."""
        own = {kind: totals[f"{kind} {self.number}"] for kind in self.kinds}
        complaint = f"a group's {self.function} is wrong"
        if self.function not in SUMS:
            require(same(found, own.get(self.function, totals[ROWS])), complaint)
            return True
        if "exact" in own and found.dtype.kind in "iu" and not is_null(found).any():
            require(np.array_equal(_plain(found).astype(np.uint64), own["exact"]), complaint)
            return True
        value = pd.Series(found).to_numpy(np.float64, na_value=np.nan)
        due, bound = self._due(own)
        limits = np.finfo(self._float)
        largest = float(limits.max) / 4
        judged = own.get("squares", own["magnitude"]) < largest
        if self.function in ("var", "std"):
            judged &= (own["magnitude"] ** 2 < largest) | (own["count"] <= self.ddof)
        if self.function == "std":  # Rounding may take a variance below zero.
            value = np.where(np.isnan(value) & (due <= bound), due, value * abs(value))
        right = np.where(np.isnan(due), np.isnan(value), abs(value - due) <= bound + limits.tiny)
        require((right | ~judged).all(), complaint)
        return np.asarray(judged)

    @property
    def _float(self) -> Any:
        dtype = getattr(self.dtype, "numpy_dtype", self.dtype)
        return dtype if dtype.kind == "f" else np.float64

    def _due(self, own: Mapping[str, Column]) -> tuple[Any, Any]:
        n, epsilon = own["count"], float(np.finfo(self._float).eps)
        error = 32 * epsilon + n * (_EPSILON if self.compensated else epsilon)
        if self.function == "sum":
            return own["sum"], error * own["magnitude"]
        if self.function == "mean":
            return own["sum"] / n, error * own["magnitude"] / n
        freedom = np.where(n > self.ddof, n - self.ddof, np.nan)
        spread = own["squares"] - own["sum"] ** 2 / n
        return spread / freedom, 4 * error * own["squares"] / freedom


def of_rows(
    codes: Codes, keys: Words, aggregates: Sequence[Aggregate], column: Callable[[Hashable], Column]
) -> pd.DataFrame:
    """The totals of one partition, with a row for each key. ``codes`` number its rows' keys."""
    size = len(keys)
    totals = {"key": keys, ROWS: _counted(codes, size)}
    for number, label in {a.number: a.label for a in aggregates if a.kinds}.items():
        values, places = _present(column(label), codes)
        for kind in dict.fromkeys(k for a in aggregates if a.number == number for k in a.kinds):
            if kind == "count":
                total = totals[ROWS] if places is codes else _counted(places, size)
            elif kind == "magnitude" and _plain(values).min(initial=0) >= 0:
                total = totals[f"sum {number}"]
            elif kind in CHOICES:
                total = _chosen(kind, values, places, size)
            else:
                total = _added(_TERMS[kind](_plain(values)), places, size)
            totals[f"{kind} {number}"] = total
    return pd.DataFrame(totals, copy=False)


def merged(
    partials: Sequence[pd.DataFrame], places: Sequence[Codes], size: int
) -> dict[str, Column]:
    """The totals of ``size`` groups, given the group of each row of each partition's totals."""
    totals = {}
    for name in partials[0].columns.drop("key"):
        kind, pieces = name.split()[0], [each[name] for each in partials]
        if kind in CHOICES:
            stacked = array(pd.concat(pieces, ignore_index=True))
            totals[name] = _chosen(kind, *_present(stacked, np.concatenate(places)), size)
        else:
            totals[name] = np.zeros(size, pieces[0].dtype)
            for piece, own in zip(pieces, places, strict=True):
                np.add.at(totals[name], own, array(piece))
    return totals


_TERMS: dict[str, Callable[[Any], Any]] = {
    "exact": lambda values: values.astype(np.uint64),
    "sum": lambda values: values.astype(np.float64, copy=False),
    "magnitude": lambda values: np.abs(values, dtype=np.float64),
    "squares": lambda values: np.square(values, dtype=np.float64),
}


def _plain(values: Column) -> Any:
    return values if isinstance(values, np.ndarray) else values.to_numpy(values.dtype.numpy_dtype)


def _present(values: Column, places: Codes) -> tuple[Column, Codes]:
    null = is_null(values)
    return (values[~null], places[~null]) if null.any() else (values, places)


def _counted(places: Codes, size: int) -> Codes:
    return _added(np.broadcast_to(np.intp(1), len(places)), places, size)


def _added(terms: NDArray[Any], places: Codes, size: int) -> NDArray[Any]:
    if size == 1:
        return np.add.reduce(terms, keepdims=True)
    total = np.zeros(size, terms.dtype)
    np.add.at(total, places, terms)
    return total


def _chosen(kind: str, values: Column, places: Codes, size: int) -> Column:
    """For each group, its least, greatest, first or last value, or a null if it has none."""
    if kind in ("first", "last"):
        ranks = np.arange(len(values))
    elif values.dtype.kind in "iuf":
        ranks = _plain(values)
    else:
        ranks = pd.factorize(values, sort=True)[0]
    best = np.zeros(size, ranks.dtype)
    best[places] = ranks
    (np.minimum if kind in ("min", "first") else np.maximum).at(best, places, ranks)
    winners = np.flatnonzero(ranks == best[places])
    rows = np.full(size, -1)
    rows[places[winners]] = winners
    return pd.api.extensions.take(values, rows, allow_fill=True)
