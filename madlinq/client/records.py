"""What a job is asked to do, and what it reports."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from madlinq.client.story import Story
from madlinq.scheduler.stats.account import Account


@dataclass(frozen=True)
class Options:
    """The keywords that every call which runs a job takes as its ``**options``."""

    pipelined: bool = True
    """Whether an operation starts on its inputs' first blocks, or waits for whole tiles."""
    check: float | Literal["all"] = 0.05
    """The share of the job's cost to spend on checks: 0 for none, ``"all"`` for every one."""
    on_fault: Literal["repair", "raise"] = "repair"
    """``"repair"`` computes again what a check finds wrong, and warns. ``"raise"`` fails the job.
    """
    progress: bool | None = None
    """Whether to draw a bar. By default there is one on a terminal or in a notebook."""
    name: str | None = None
    """What the dashboard and reports call the job. By default, its main operations and shape."""

    @classmethod
    def parse(cls, given: dict[str, Any]) -> Options:
        if not given:
            return _DEFAULTS
        known = [option.name for option in fields(cls)]
        for name in given:
            if name not in known:
                raise TypeError(f"there is no option {name!r}; there are {', '.join(known)}")
        options = cls(**given)
        check = options.check
        share = isinstance(check, int | float) and check is not True and check >= 0
        if not (share or check == "all"):
            raise ValueError(f'check must be a share such as 0.05, or "all", not {check!r}')
        if options.on_fault not in ("repair", "raise"):
            raise ValueError(f'on_fault must be "repair" or "raise", not {options.on_fault!r}')
        if not isinstance(options.name, str | None):
            raise TypeError(f"name must be a string, not {type(options.name).__name__}")
        return options

    @property
    def budget(self) -> float:
        return math.inf if self.check == "all" else float(self.check)


_DEFAULTS = Options()


@dataclass
class JobReport(Account):
    """What a job has cost so far. Bytes and memory are the cluster's while the job ran."""

    methods: list[str] = field(default_factory=list)
    """Each way that a solver has tried, in order, where it chose by the data."""
    cached: list[str] = field(default_factory=list)
    """The operations whose cached results it started from."""
    _story: Story = field(default_factory=Story, repr=False, compare=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the dashboard's views of the job as one HTML file, atomically."""
        from madlinq.client.saved_report import save

        save([self], path)
