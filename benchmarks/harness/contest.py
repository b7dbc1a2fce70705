"""Running contestants in turn, each run in a process of its own.

A process lives for one run. So a contestant that waits for its turn holds no memory and polls
nothing, and none inherits another's heap or thread pools. Taking turns spreads the machine's drift
over all of them.
"""

import importlib.util
import itertools
import multiprocessing
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import partial
from typing import Any, Generic, TypeVar

T = TypeVar("T")
Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Options:
    """What the command line asked for."""

    rounds: int = 5
    size: int | None = None
    only: tuple[str, ...] = ("*",)
    tune: bool = False


@dataclass(frozen=True)
class Contestant(Generic[T]):
    """`run(**settings)` sets up, measures once, verifies its result and returns the measurement.

    Both `run` and the measurement are pickled. `search` lists the settings that `--tune` tries,
    and then measurements must be ordered, the least being the best.
    """

    name: str
    run: Callable[..., T]
    settings: Settings = field(default_factory=dict)
    search: Sequence[Settings] = ()


@dataclass
class Record(Generic[T]):
    """One contestant's measurements, or why it has none."""

    settings: Settings
    samples: list[T] = field(default_factory=list)
    skipped: str = ""
    failed: str = ""

    @property
    def excuse(self) -> str:
        return (
            f"FAILED: {self.failed}" if self.failed else self.skipped and f"skipped: {self.skipped}"
        )


class Skipped(Exception):
    """Raised by a contestant that cannot run on this machine."""


def require(*modules: str) -> None:
    """Skip the calling contestant unless these modules are installed."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise Skipped(f"{module} is not installed")


def grid(**choices: Iterable[Any]) -> list[Settings]:
    """Every combination of the choices, for `Contestant.search`."""
    return [dict(zip(choices, c, strict=True)) for c in itertools.product(*choices.values())]


def describe(settings: Settings) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items())


def in_subprocess(function: Callable[[], T]) -> T:
    """Call `function` in a new interpreter, which has ended by the time this returns."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function).result()


def interleave(contestants: Sequence[Contestant[T]], options: Options) -> dict[str, Record[T]]:
    """Run the chosen contestants round by round. One that is skipped or fails drops out."""
    names = [contestant.name for contestant in contestants]
    for pattern in options.only:
        if not any(fnmatch(name, pattern) for name in names):
            _log(f"{pattern!r} matches none of: {', '.join(names)}")
    chosen = [c for c in contestants if any(fnmatch(c.name, p) for p in options.only)]
    records = {c.name: Record[T](_tune(c) if options.tune else c.settings) for c in chosen}
    for number in range(1, options.rounds + 1):
        # Reversing every other round keeps a steady drift from favouring whoever goes first.
        for contestant in chosen if number % 2 else reversed(chosen):
            if not records[contestant.name].excuse:
                _run(contestant, records[contestant.name], f"round {number}/{options.rounds}")
    return records


def succeeded(records: Mapping[str, Record[T]]) -> bool:
    """Whether somebody was chosen and nobody failed."""
    return bool(records) and not any(record.failed for record in records.values())


def _tune(contestant: Contestant[Any]) -> Settings:
    trials = [Record[Any](settings) for settings in contestant.search]
    for trial in trials:
        _run(contestant, trial, "tuning")
        if trial.skipped:
            break
    measured = [trial for trial in trials if trial.samples]
    return min(measured, key=lambda t: t.samples[0]).settings if measured else contestant.settings


def _run(contestant: Contestant[T], record: Record[T], phase: str) -> None:
    try:
        record.samples.append(in_subprocess(partial(contestant.run, **record.settings)))
    except Skipped as reason:
        record.skipped = str(reason)
    except Exception as error:
        traceback.print_exc()
        record.failed = f"{type(error).__name__}: {error}".splitlines()[0]
        record.samples.clear()
    title = f"{phase}: {contestant.name} {describe(record.settings)}".rstrip()
    _log(f"{title}: {record.excuse or record.samples[-1]}")


def _log(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
