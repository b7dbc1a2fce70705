"""Checks of operators that keep rows in order: each output row has a known place in the input."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from madlinq.checks.verdicts import Inconclusive
from madlinq.frames.checks.base import LocalCheck, Sample, T, require
from madlinq.frames.checks.values import (
    Part,
    array,
    column,
    columns,
    is_null,
    levels,
    same,
)


class Filter(LocalCheck):
    claim = "the rows whose condition is true, in order"

    def verify(self, sample: Sample, output: Part, *inputs: Part) -> None:
        source, condition = inputs
        if isinstance(condition, pd.Series) and not isinstance(source, pd.Index):
            condition = _aligned(condition, source)
        if not isinstance(condition, np.ndarray):
            condition = condition.to_numpy(bool, na_value=False)
        _require_rows(output, int(np.count_nonzero(condition)))
        for window in sample.windows(len(source)):
            kept = np.flatnonzero(condition[window])
            start = int(np.count_nonzero(condition[: window.start]))
            found = _cut(output, slice(start, start + len(kept)))
            require(_alike(found, _cut(source, window).take(kept)), "a row is not the one to keep")


@dataclass
class Projection(LocalCheck):
    """Projection and assignment. The inputs after the first are the values of ``assigned``."""

    claim = "each column equals its source"
    labels: Sequence[Hashable]
    assigned: Sequence[Hashable] = ()
    constants: Sequence[tuple[Hashable, Any]] = ()

    def verify(self, sample: Sample, output: Part, *inputs: Part) -> None:
        source, *values = inputs
        _require_rows(output, len(source))
        require(output.ndim == 1 or list(output.columns) == self.labels, "it has other columns")
        given = dict([*zip(self.assigned, values, strict=True), *self.constants])
        windows = sample.windows(len(source))
        for label in self.labels:
            value = given[label] if label in given else source[label]
            if isinstance(value, pd.DataFrame):
                value = value.squeeze(axis=1)
            if not isinstance(value, pd.Index):
                is_series = isinstance(value, pd.Series)
                value = _aligned(value, source) if is_series else pd.Series(value, source.index)
            found, wanted = column(output, label), array(value)
            require(
                found is wanted or all(same(found[w], wanted[w]) for w in windows),
                f"column {label!r} differs from its source",
            )
        require(all(_same_index(output.index[w], source.index[w]) for w in windows), _RELABELLED)


@dataclass
class Recomputed(LocalCheck):
    """For arithmetic and the like, where no test is cheaper than the operator."""

    claim = "computed again"
    function: Callable[..., Part]

    def verify(self, sample: Sample, output: Part, *inputs: Part) -> None:
        if sample.share < 1:
            # A part may rightly differ from the whole, as where a format is inferred from it.
            with contextlib.suppress(Exception):
                if self._agrees_in_part(sample, output, inputs):
                    return
        require(_alike(output, self.function(*inputs)), "it differs when computed again")

    def _agrees_in_part(self, sample: Sample, output: Part, inputs: Sequence[Part]) -> bool:
        lengths = {len(part) for part in inputs if _has_rows(part)}
        return lengths == {len(output)} and all(
            _alike(_cut(output, window), self.function(*(_cut(part, window) for part in inputs)))
            for window in sample.windows(len(output))
        )


@dataclass
class Stack(LocalCheck):
    """Gathering into one partition. A column that an input lacks is null."""

    claim = "the inputs' rows, in order"
    labels: Sequence[Hashable] | None
    """The only columns to keep, or None for all."""

    def sources(self, inputs: Sequence[Sequence[T]], number: int) -> list[T]:
        return [part for parts in inputs for part in parts]

    def verify(self, sample: Sample, output: Part, *inputs: Part) -> None:
        _require_rows(output, sum(map(len, inputs)))
        start = 0
        for source in inputs:
            for window in sample.windows(len(source)) if len(source) else ():
                found = _cut(output, slice(start + window.start, start + window.stop))
                wanted = _cut(source, window)
                if found.ndim != wanted.ndim:
                    raise Inconclusive("it stacks a series and a frame")
                if found.ndim == 2 and not found.columns.equals(wanted.columns):
                    absent = wanted.columns[~wanted.columns.isin(found.columns)]
                    lost = [x for x in absent if self.labels is None or x in self.labels]
                    require(not lost, "a column is missing")
                    shared = found.columns.isin(wanted.columns)
                    filled = columns(found.loc[:, ~shared])
                    require(all(is_null(each).all() for each in filled), "it invents a value")
                    found = found.loc[:, shared]
                    wanted = wanted[found.columns]
                require(_alike(found, wanted), "a row differs from the input's")
            start += len(source)


class Union(Stack):
    def sources(self, inputs: Sequence[Sequence[T]], number: int) -> list[T]:
        return [super().sources(inputs, number)[number]]


@dataclass
class Limit(Stack):
    claim = "the first or last rows, in order"
    count: int
    from_end: bool
    partitions: slice

    def sources(self, inputs: Sequence[Sequence[T]], number: int) -> list[T]:
        return list(inputs[0][self.partitions])

    def trim(self, part: Part) -> Part:
        """All that the check needs of an input."""
        start = max(0, len(part) - self.count) if self.from_end else 0
        return _cut(part, slice(start, start + self.count)).copy()

    def verify(self, sample: Sample, output: Part, *inputs: Part) -> None:
        wanted, room = [], self.count
        for source in inputs:
            wanted.append(_cut(source, slice(room)))
            room -= len(wanted[-1])
        super().verify(sample, output, *wanted)


_RELABELLED = "the index differs from the input's"


def _require_rows(output: Part, count: int) -> None:
    require(len(output) == count, f"it has {len(output)} rows where {count} are due")


def _has_rows(part: Part) -> bool:
    return isinstance(part, pd.DataFrame | pd.Series | pd.Index)


def _cut(part: Part, window: slice) -> Part:
    if isinstance(part, pd.Index):
        return part[window]
    return part.iloc[window] if _has_rows(part) else part


def _aligned(values: pd.Series, frame: Part) -> pd.Series:
    return values if values.index.equals(frame.index) else values.reindex(frame.index)


def _same_index(a: pd.Index, b: pd.Index) -> bool:
    if isinstance(a, pd.RangeIndex) and isinstance(b, pd.RangeIndex):
        return a.equals(b)
    return a.nlevels == b.nlevels and all(map(same, levels(a), levels(b)))


def _alike(a: Part, b: Part) -> bool:
    if not (_has_rows(a) and _has_rows(b)):
        return same(*(np.fromiter([each], object) for each in (a, b)))
    if isinstance(a, pd.Index):
        return _same_index(a, b)
    return (
        a.shape == b.shape
        and (a.ndim == 1 or a.columns.equals(b.columns))
        and _same_index(a.index, b.index)
        and all(map(same, columns(a), columns(b)))
    )
