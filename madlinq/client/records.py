"""What a job is asked to do, and what it reports."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, Literal

from madlinq.net.messages import Tally


@dataclass(frozen=True)
class Options:
    pipelined: bool = True
    check: float | Literal["all"] = 0.05
    progress: bool | None = None

    @classmethod
    def parse(cls, given: dict[str, Any]) -> Options:
        known = [option.name for option in fields(cls)]
        for name in given:
            if name not in known:
                raise TypeError(f"there is no option {name!r}; there are {', '.join(known)}")
        options = cls(**given)
        check = options.check
        if check != "all" and not (isinstance(check, int | float) and check >= 0):
            raise ValueError(f'check must be a share such as 0.05, or "all", not {check!r}')
        return options


@dataclass
class JobReport:
    """What a job has cost so far. Bytes and memory are the cluster's while the job ran."""

    seconds: float = 0.0
    vertices: int = 0
    steps: int = 0
    steps_redone: int = 0
    """Steps that had run before, and ran again because their results were lost."""
    bytes_sent: int = 0
    """Of blocks, over the network: between nodes, and to and from the client."""
    bytes_spilled: int = 0
    peak_memory: int = 0
    """The most bytes that any one node held."""
    check_coverage: float = 0.0
    check_cost: float = 0.0
    faults: list[Any] = field(default_factory=list)

    def add(self, tally: Tally) -> None:
        self.vertices += tally.vertices
        self.steps += tally.steps
        self.steps_redone += tally.steps_redone
        self.bytes_sent += tally.bytes_sent
        self.bytes_spilled += tally.bytes_spilled
        self.peak_memory = max(self.peak_memory, tally.peak_memory)
