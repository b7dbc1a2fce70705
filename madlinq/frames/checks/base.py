"""The two shapes of a check, the sample that it looks at, and what it is thought to cost."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeVar

import pandas as pd

from madlinq.checks.verdicts import CheckFailed
from madlinq.frames.checks.hashing import digest, drawn, identities, prepared
from madlinq.frames.checks.values import Column, Part, Words, as_column

T = TypeVar("T")


class Price(NamedTuple):
    """Rough nanoseconds for a row of input. Only their ratios matter."""

    work: float
    """Of the operator itself."""
    whole: float
    """Of checking every row."""
    floor: float = math.inf
    """Of drawing a sample, however small. Infinite if the check cannot be sampled."""
    power: float = 1.0
    """Below 1 for a sample of scattered rows, which cost the more the further apart they lie."""

    def cost(self, share: float) -> float:
        return (
            min(self.whole, self.floor + self.whole * math.pow(share, self.power)) if share else 0.0
        )

    def share_for(self, cost: float) -> float:
        """The largest that this pays for."""
        if cost >= self.whole:
            return 1.0
        return math.pow(max(0.0, cost - self.floor) / self.whole, 1 / self.power)


class Picked(NamedTuple):
    """The rows of a partition that are in a sample, or None for all, and their keys."""

    rows: Any
    keys: Words

    def of(self, values: Column) -> Column:
        return values if self.rows is None else values.take(self.rows)

    def hashes(self, values: Iterable[Column]) -> Words:
        return digest(0, [as_column(self.keys), *map(self.of, values)])


class Sample(NamedTuple):
    share: float
    seed: int
    ranges: int = 1
    """Into how many ranges of keys the notes will be split."""

    def pick(self, keys: Iterable[Column]) -> Picked:
        """All rows with one key are drawn or none is, in every partition of every table."""
        if self.share >= 1:
            return Picked(None, identities(self.seed, list(keys)))
        ready = prepared(keys)
        rows = drawn(ready, self.share, self.seed)
        return Picked(rows, identities(self.seed, [each[rows] for each in ready]))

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


@dataclass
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
