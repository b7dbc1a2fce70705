"""Markdown tables of measurements and of the ratios between them."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from benchmarks.harness.contest import Record, describe, succeeded

Records = Mapping[str, Record[Any]]
Measure = Callable[[Any], float]

_RELATIONS = {"<": operator.lt, "≤": operator.le, "≥": operator.ge}


@dataclass(frozen=True)
class Timing:
    """One timed run. Timings are compared by time per flop, so their sizes may differ."""

    seconds: float
    flops: float
    note: str = ""

    @property
    def gflops(self) -> float:
        return self.flops / self.seconds / 1e9

    def __lt__(self, other: "Timing") -> bool:
        return self.gflops > other.gflops

    def __str__(self) -> str:
        return f"{self.seconds:.3g} s, {self.gflops:.1f} GFLOP/s"


@dataclass(frozen=True)
class Target:
    """The speed of `subject` over that of the best of `peers`, and the least it should be."""

    subject: str
    peers: tuple[str, ...]
    least: float | None = None


@dataclass(frozen=True)
class Goal:
    """A figure, round by round, and a `target` such as "≤ 1.3" that its `summary` should meet."""

    title: str
    values: Sequence[float]
    target: str = ""
    summary: Callable[[Sequence[float]], float] = median

    def row(self, judged: bool) -> list[str]:
        target = self.target if judged else ""
        if not self.values:
            return [self.title, "", "", target, "not measured"]
        value, verdict = self.summary(self.values), ""
        if target:
            relation, bound = target.split()
            verdict = "met" if _RELATIONS[relation](value, float(bound)) else "MISSED"
        spread = f"{_number(min(self.values))} to {_number(max(self.values))}"
        return [self.title, _number(value), spread, target, verdict]


def figures(records: Records, name: str, measure: Measure) -> list[float]:
    """One figure for each round; none if the contestant did not run."""
    return [measure(sample) for sample in records[name].samples] if name in records else []


def ratios(records: Records, above: str, below: str, measure: Measure) -> list[float]:
    """One contestant's figure over another's in the same round."""
    pairs = zip(figures(records, above, measure), figures(records, below, measure), strict=False)
    return [x / y if y else math.inf for x, y in pairs]


def publish(
    title: str,
    method: str,
    records: Records,
    columns: Mapping[str, Measure],
    goals: Iterable[Goal],
    judged: bool,
) -> bool:
    """Print each contestant's medians, then the goals, and say whether every answer was right.

    Targets are stated for the usual size, so they are shown only if `judged`.
    """
    rows = []
    for name, record in records.items():
        cells = [
            _number(median(map(measure, record.samples))) if record.samples else ""
            for measure in columns.values()
        ]
        rows.append([name, *cells, record.excuse or describe(record.settings)])
    rounds = max((len(record.samples) for record in records.values()), default=0)
    print(
        f"\n## {title}",
        f"{method} Rounds: {rounds}.",
        table(["Contestant", *columns, "Notes"], rows),
        table(["Figure", "Value", "By round", "Target", "Verdict"], (g.row(judged) for g in goals)),
        sep="\n\n",
        flush=True,
    )
    return succeeded(records)


def _number(value: float) -> str:
    return "" if math.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A Markdown table that also lines up in a terminal. Short rows are filled with blanks."""
    cells = [
        [cell.replace("|", r"\|") for cell in row] + [""] * (len(header) - len(row))
        for row in [header, *rows]
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def speed_table(records: Mapping[str, Record[Timing]]) -> str:
    rows = []
    for name, record in records.items():
        if record.excuse:
            rows.append([name, "", "", "", record.excuse])
            continue
        rates = [sample.gflops for sample in record.samples]
        rows.append(
            [
                name,
                f"{median(sample.seconds for sample in record.samples):.3g}",
                f"{median(rates):.1f}",
                f"{min(rates):.1f}–{max(rates):.1f}",
                "; ".join(filter(None, [describe(record.settings), record.samples[0].note])),
            ]
        )
    return table(["Contestant", "Seconds", "GFLOP/s", "Range", "Notes"], rows)


def ratio_table(records: Mapping[str, Record[Timing]], targets: Iterable[Target]) -> str:
    """Ratios of median speeds, beside the range of the same ratio taken round by round."""
    rates = {name: [s.gflops for s in r.samples] for name, r in records.items() if r.samples}
    rows = []
    for target in targets:
        title = f"{target.subject} / {' or '.join(target.peers)}"
        goal = "" if target.least is None else f"≥ {target.least:.2f}"
        # Leaving out one of the peers could make a missed target look met.
        if not rates.keys() >= {target.subject, *target.peers}:
            rows.append([title, "", "", goal, "not measured"])
            continue
        ours, theirs = rates[target.subject], max((rates[p] for p in target.peers), key=median)
        ratio = median(ours) / median(theirs)
        by_round = [x / y for x, y in zip(ours, theirs, strict=True)]
        verdict = "" if target.least is None else "met" if ratio >= target.least else "MISSED"
        rows.append(
            [title, f"{ratio:.3f}", f"{min(by_round):.2f}–{max(by_round):.2f}", goal, verdict]
        )
    return table(["Speed over the best of", "Ratio", "By round", "Target", "Verdict"], rows)
