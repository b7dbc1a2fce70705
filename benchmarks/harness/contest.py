"""Running contestants in turn, each run in a process of its own.

A process lives for one run. So a contestant that waits for its turn holds no memory and polls
nothing, and none inherits another's heap or thread pools. Taking turns spreads the machine's drift
over all of them.
"""

import importlib.util
import math
import multiprocessing
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")
Settings = Mapping[str, Any]
Sample = dict[str, Any]
"""What one run measured, by names that end in their unit: "s", "clean s", "peak MB"."""


@dataclass(frozen=True)
class Options:
    """What the command line asked for, or else what is usual for the benchmark."""

    rounds: int
    size: int
    only: tuple[str, ...] = ("*",)
    tune: bool = False

    def chooses(self, name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in self.only)


@dataclass(frozen=True)
class Contestant:
    """`run(**settings)` sets up, measures once, verifies its result and returns a sample.

    Both `run` and the sample are pickled. `search` has, by setting, what `--tune` tries.
    """

    name: str
    run: Callable[..., Sample]
    settings: Settings = field(default_factory=dict)
    search: Mapping[str, Sequence[Any]] = field(default_factory=dict)


@dataclass
class Record:
    """One contestant's samples, or why it has none."""

    samples: list[Sample] = field(default_factory=list)
    skipped: str = ""
    failed: str = ""

    def __str__(self) -> str:
        """Its last run."""
        if self.samples:
            return _describe(self.samples[-1])
        return f"FAILED: {self.failed}" if self.failed else f"skipped: {self.skipped}"

    def fail(self, cause: str) -> None:
        self.failed = cause
        self.samples.clear()


Records = Mapping[str, Record]


class Skipped(Exception):
    """Raised by a contestant that cannot run on this machine."""


def require(*modules: str) -> None:
    """Skip the calling contestant unless these modules are installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise Skipped(f"{module} is not installed")


def log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def in_subprocess(function: Callable[[], T]) -> T:
    """Call `function` in a new interpreter, which has ended by the time this returns."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function).result()


def interleave(contestants: Sequence[Contestant], options: Options) -> dict[str, Record]:
    """Run the chosen contestants round by round. One that is skipped or fails drops out."""
    records = {contestant.name: Record() for contestant in contestants}
    chosen = [contestant for contestant in contestants if options.chooses(contestant.name)]
    if not chosen:
        log(f"--only matches none of: {', '.join(records)}")
    settings = {c.name: _tune(c) if options.tune and c.search else c.settings for c in chosen}
    for number in range(1, options.rounds + 1):
        # Reversing every other round keeps a steady drift from favouring whoever goes first.
        for contestant in chosen if number % 2 else reversed(chosen):
            record = records[contestant.name]
            if not (record.skipped or record.failed):
                phase = f"round {number}/{options.rounds}"
                _run(contestant, settings[contestant.name], record, phase)
    return records


def _tune(contestant: Contestant) -> Settings:
    """Vary one setting at a time, and go on from the fastest that gave a right answer."""

    def seconds(settings: Settings) -> float:
        _run(contestant, settings, trial := Record(), "tuning")
        return trial.samples[0]["s"] if trial.samples else math.inf

    best, least_s = contestant.settings, seconds(contestant.settings)
    for name, values in contestant.search.items():
        for settings in [{**best, name: value} for value in values if value != best[name]]:
            if (trial_s := seconds(settings)) < least_s:
                best, least_s = settings, trial_s
    usual = "as usual" if best == contestant.settings else "NOT its usual settings"
    if least_s < math.inf:
        log(f"tuned: {contestant.name} does best with {_describe(best)} ({usual})")
    return best


def _run(contestant: Contestant, settings: Settings, record: Record, phase: str) -> None:
    try:
        record.samples.append(in_subprocess(partial(contestant.run, **settings)))
    except Skipped as reason:
        record.skipped = str(reason)
    except Exception as error:
        traceback.print_exc()
        record.fail(f"{type(error).__name__}: {error}".splitlines()[0])
    log(f"{phase}: {contestant.name} {_describe(settings)}".rstrip() + f": {record}")


def _describe(values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in values.items()
        if isinstance(value, float | int | str | tuple)
    )
