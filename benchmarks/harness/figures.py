"""What a benchmark declares, and how its samples become rows of the table."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from statistics import median
from typing import NamedTuple

from benchmarks.harness.contest import Options, Records

_RELATIONS = {"<": operator.lt, "≤": operator.le, "≥": operator.ge, ">": operator.gt}
_UNITS = {"s", "ms", "µs", "kB", "MB", "%", "GFLOP/s", "vertices/s"}


class Row(NamedTuple):
    benchmark: str
    figure: str
    medians: str = ""
    value: str = ""
    range: str = ""
    rounds: str = ""
    target: str = ""
    verdict: str = "not measured"


@dataclass(frozen=True)
class Figure:
    """The quantity `of` in the samples of `ours`, or its ratio to a peer's in the same round."""

    title: str
    """`{size}` stands for the benchmark's size."""
    ours: str
    peers: tuple[str, ...] = ()
    """Of several, the one that gives the lowest figure counts."""
    _: KW_ONLY
    of: str = "s"
    per: str = ""
    """Divide by this other quantity of our own, such as a limit."""
    inverse: bool = False
    target: str = ""
    """Such as "≤ 1.3"."""
    summary: Callable[[Sequence[float]], float] = median
    simulated: bool = False

    @property
    def contestants(self) -> tuple[str, ...]:
        return (self.ours, *self.peers)

    def measure(self, row: Row, records: Records) -> Row:
        involved = [records[name] for name in self.contestants]
        if any(record.failed for record in involved):
            return row._replace(verdict="failed")
        # Leaving out one of the peers could make a missed target look met.
        if not all(record.samples for record in involved):
            return row

        def series(name: str, quantity: str) -> list[float]:
            return [sample[quantity] for sample in records[name].samples]

        values = ours = series(self.ours, self.of)
        behind = [ours]
        bases = [series(self.ours, self.per)] if self.per else []
        if bases := bases or [series(peer, self.of) for peer in self.peers]:
            base = min(bases, key=lambda base: median(self._ratios(ours, base)))
            values, behind = self._ratios(ours, base), [ours, base]
        value, unit = self.summary(values), self.of.split()[-1]
        medians = " and ".join(_number(median(each)) for each in behind)
        return row._replace(
            medians=f"{medians} {unit}" if unit in _UNITS else medians,
            value=_judged_number(value, row.target),
            range=f"{_number(min(values))}–{_number(max(values))}" if len(values) > 1 else "",
            rounds=str(len(values)),
            verdict=verdict(value, row.target),
        )

    def _ratios(self, ours: list[float], base: list[float]) -> list[float]:
        pairs = zip(*((base, ours) if self.inverse else (ours, base)), strict=False)
        return [x / y if y else math.inf for x, y in pairs]


def speed(title: str, ours: str, *peers: str, target: str = "", simulated: bool = False) -> Figure:
    """The fastest peer's seconds over ours."""
    return Figure(title, ours, peers, inverse=True, target=target, simulated=simulated)


@dataclass(frozen=True)
class Benchmark:
    """`run` gives a record for every contestant that the figures name."""

    name: str
    about: str
    run: Callable[[Options], Records]
    figures: Sequence[Figure]
    size: int
    rounds: int = 5

    def declared(self, size: int) -> list[Row]:
        """The rows before any run. Targets are stated for the usual size alone."""
        usual = size == self.size
        command = self.name if usual else f"{self.name} --size {size}"
        return [
            Row(
                command,
                figure.title.format(size=size) + " (simulated)" * figure.simulated,
                target=figure.target if usual else "",
            )
            for figure in self.figures
        ]

    def rows(self, records: Records, size: int) -> list[Row]:
        pairs = zip(self.figures, self.declared(size), strict=True)
        return [figure.measure(row, records) for figure, row in pairs]


def verdict(value: float, target: str) -> str:
    if not target:
        return ""
    relation, bound = target.split()
    return "met" if _RELATIONS[relation](value, float(bound)) else "missed"


def _judged_number(value: float, target: str) -> str:
    """With as many digits as it takes not to round across the target."""
    texts = (_number(value, digits) for digits in range(3, 18))
    return next(text for text in texts if verdict(float(text), target) == verdict(value, target))


def _number(value: float, digits: int = 3) -> str:
    if 10**digits - 0.5 <= abs(value) < math.inf or float(value).is_integer():
        return f"{value:.0f}"
    return f"{value:#.{digits}g}".rstrip(".")
