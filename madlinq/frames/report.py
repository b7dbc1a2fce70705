"""What a checked run reports."""

from __future__ import annotations

from concurrent.futures import Future
from dataclasses import dataclass, field


@dataclass(frozen=True)
class OperatorFault:
    """Something that a check caught. ``partition`` is None if the check covers them all."""

    operator: str
    partition: int | None
    complaint: str

    def __str__(self) -> str:
        place = "" if self.partition is None else f" in partition {self.partition}"
        return f"the result of {self.operator} was wrong{place}: {self.complaint}"


@dataclass(frozen=True)
class Finding:
    """How one operator fared."""

    operator: str
    coverage: float
    """The share of its rows that were under a check that passed."""
    note: str
    """What was checked, or why nothing was."""


@dataclass
class Report:
    """What the checks of a table program did, as ``checked`` gives it."""

    coverage: float = 0.0
    """The share of the operators' time that was under a check that passed."""
    cost: float = 0.0
    """The time that checks took, as a share of that of the program's own tasks."""
    faults: list[OperatorFault] = field(default_factory=list)
    """What the checks found wrong."""
    operators: list[Finding] = field(default_factory=list)
    """Each operator, with the share of it that was checked."""
    _ended: Future[None] = field(default_factory=Future, repr=False, compare=False)

    def __str__(self) -> str:
        if not self.done:
            return "still checking"
        width = max((len(each.operator) for each in self.operators), default=0)
        lines = [f"{self.coverage:.1%} checked, at a cost of {self.cost:.1%}"]
        lines += [f"  {x.operator:{width}}  {x.coverage:6.1%}  {x.note}" for x in self.operators]
        return "\n".join([*lines, *map(str, self.faults)])

    @property
    def unchecked(self) -> dict[str, float]:
        """The operators that were not wholly checked, and the share of their rows that was not."""
        return {each.operator: 1 - each.coverage for each in self.operators if each.coverage < 1}

    @property
    def done(self) -> bool:
        """Whether the checks have ended; those in the background may not have."""
        return self._ended.done()

    def wait(self, timeout: float | None = None) -> Report:
        """Wait for checks in the background. Raises ``FaultDetected`` if the result was wrong."""
        self._ended.result(timeout)
        return self
