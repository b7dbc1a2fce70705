"""The two shapes of a check, the sample that it looks at, and what it is thought to cost."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from madlinq.checks.verdicts import CheckFailed
from madlinq.frames.checks.values import Column, Part, Words, digest, drawn, prepared

T = TypeVar("T")


class Price(NamedTuple):
    """Rough nanoseconds for a row of input. Only their ratios matter."""

    work: float
    """Of the operator itself."""
    floor: float
    """Of its check, however small the sample."""
    slope: float = 0.0
    """What checking every row adds to the floor. Zero if the check cannot be sampled."""


def width(dtypes: Iterable[Any]) -> float:
    """The cost of handling a row of these dtypes, in columns of numbers."""
    return sum(1 if t.kind in "iufbmM" or isinstance(t, pd.CategoricalDtype) else 5 for t in dtypes)


class Picked(NamedTuple):
    """The rows of a partition that are in a sample, and the hashes of their keys."""

    rows: Any
    keys: Words

    def of(self, values: Column) -> Column:
        return values if self.rows is None else values.take(self.rows)

    def hashes(self, values: Iterable[Column]) -> Words:
        return digest(self.keys, map(self.of, values))


class Sample(NamedTuple):
    share: float
    seed: int

    def pick(self, keys: Iterable[Column], rounded: Sequence[bool] = ()) -> Picked:
        """All rows with one key are picked or none is, in every partition of every table."""
        rows = None
        if self.share < 1:
            ready = prepared(keys, rounded)
            rows = drawn(ready, self.share, self.seed)
            keys = [each[rows] for each, _ in ready]
        return Picked(rows, digest(np.uint64(self.seed), keys, rounded))

    def windows(self, rows: int) -> list[slice]:
        """Where a row's key is its position: a run that may wrap round, and needs no copy."""
        if self.share >= 1 or not rows:
            return [slice(0, rows)]
        start = self.seed % rows
        stop = start + max(1, round(rows * self.share))
        return [slice(start, min(stop, rows))] + [slice(0, stop - rows)] * (stop > rows)


class Digest(NamedTuple):
    """What a check keeps of one partition."""

    rows: int
    picked: int
    note: Any


class Check(ABC):
    claim: ClassVar[str]
    """What is checked, for people."""
    price: Price


class LocalCheck(Check):
    """Compares one partition of the output with the partitions that it was made from."""

    @abstractmethod
    def verify(self, sample: Sample, output: Part, *inputs: Part) -> None:
        """Raise ``CheckFailed`` or ``Inconclusive``, unless the sample is right."""

    def sources(self, inputs: Sequence[Sequence[T]], number: int) -> list[T]:
        """Of the partitions of each input, those that make this partition of the output."""
        return [parts[number if len(parts) > 1 else 0] for parts in inputs]

    def trim(self, part: Part) -> Part:
        """All that the check needs of an input, if it overrides this."""
        return part


class GlobalCheck(Check):
    """Digests every partition on its own, and then compares the digests.

    A *side* is one of the operator's inputs or, last, its output.
    """

    inputs: ClassVar[int] = 1
    """If one, any further inputs are columns of the first, and are digested with it."""
    by_key: ClassVar[bool] = False
    """Whether notes are tables with a column ``key``, of which any range can be verified alone."""

    @abstractmethod
    def digest(self, sample: Sample, side: int, number: int, *parts: Part) -> Digest: ...

    def condense(self, *inputs: Sequence[Digest]) -> Sequence[Sequence[Digest]]:
        """Do what needs no output, while the operator still runs. Gives ``verify`` its inputs."""
        return inputs

    @abstractmethod
    def verify(self, *sides: Sequence[Digest]) -> int | None:
        """Raise unless the digests agree. May return how many picked rows it could not judge."""


def ledger(digests: Sequence[Digest]) -> pd.DataFrame:
    notes: list[pd.DataFrame] = [each.note for each in digests]
    return pd.concat(notes, ignore_index=True)


def require(holds: object, complaint: str) -> None:
    if not holds:
        raise CheckFailed(complaint)
