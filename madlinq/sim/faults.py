"""Saying what goes wrong in a run, and when."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from random import Random
from typing import Literal, NamedTuple, get_args

from madlinq.counts import count

Kind = Literal[
    "crash",
    "engine_crash",
    "hang",
    "engine_hang",
    "busy_engine",
    "partition",
    "slow_link",
    "broken_connection",
    "scheduler_restart",
    "join",
    "leave",
    "damaged_spill",
    "deleted_spill",
    "wire_corruption",
    "memory_corruption",
    "kernel_corruption",
    "wrong_node",
    "odd_node",
    "kernel_bug",
    "program_bug",
]

BUGS = ("kernel_bug", "program_bug")
LASTING = ("wrong_node", *BUGS)

ALL = "all"
_INSTEAD_OF_A_THIRD: dict[Kind, Kind] = {
    "engine_crash": "crash",
    "kernel_corruption": "memory_corruption",
}
"""Three of these under one step would rightly fail the job, so a drawn mix has at most two."""


@dataclass(frozen=True, repr=False)
class Fault:
    """One fault at a chosen point. Whatever is left as ``None`` is drawn from the run's seed.

    The point is one of ``event``, ``time_s``, ``progress`` and ``operation``; with none, it is the
    start of the run.
    """

    kind: Kind
    event: int | None = None
    time_s: float | None = None
    progress: float | None = None
    operation: str | None = None
    """When a step of this name first starts; and the kernel or program that is made wrong."""
    target: str | None = None
    """``"node-1"`` and so on, ``"scheduler"``, ``"client"``, or ``"all"`` for every node."""
    peer: str | None = None
    """For a fault of the network, the machine that ``target`` sends to."""
    duration_s: float | None = None
    restart: bool | None = None
    silent: bool | None = None
    """Whether a machine goes without resetting its connections."""
    breaks: bool | None = None
    """Whether a partition ends by breaking its connections rather than delivering late."""
    error: float | None = None
    """Added to one entry, as a share of the block's largest. Without it, a bit is flipped."""
    bit: int | None = None
    repeats: bool | None = None
    """Whether a wrong node is wrong in the same way each time, and so agrees with itself."""

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise ValueError(f"there is no fault {self.kind!r}; there are {get_args(Kind)}")
        points = (self.event, self.time_s, self.progress, self.operation)
        if sum(point is not None for point in points) > 1:
            raise ValueError("a fault takes only one of event, time_s, progress and operation")
        if self.kind in BUGS and self.operation is None:
            raise ValueError(f"a {self.kind} needs the operation= that it is in")
        if self.error is not None and self.bit is not None:
            raise ValueError("a corruption takes error= or bit=, not both")
        for name in ("event", "time_s", "duration_s", "bit"):
            if not 0 <= (getattr(self, name) or 0) < math.inf:
                raise ValueError(f"{name} must be finite and 0 or more, not {getattr(self, name)}")
        if not 0 <= (self.progress or 0) < 1:
            raise ValueError(f"progress must be at least 0 and below 1, not {self.progress}")

    def __repr__(self) -> str:
        given = [f"{k}={v!r}" for k, v in vars(self).items() if k != "kind" and v is not None]
        return f"Fault({', '.join([repr(self.kind), *given])})"


class Injected(NamedTuple):
    """A fault that took effect."""

    kind: Kind
    event: int
    time_s: float
    target: str
    detail: str

    def __str__(self) -> str:
        text = f"event {self.event}, {self.time_s:.3f} s: {self.kind} of {self.target}"
        return f"{text} ({self.detail})" if self.detail else text


_KINDS: dict[str, tuple[Kind, ...]] = {
    "crashes": ("crash", "crash", "engine_crash"),
    "hangs": ("hang", "engine_hang", "busy_engine"),
    "partitions": ("partition",),
    "slow_links": ("slow_link",),
    "broken_connections": ("broken_connection",),
    "scheduler_restarts": ("scheduler_restart",),
    "disk_faults": ("damaged_spill", "deleted_spill"),
    "corruptions": ("kernel_corruption", "memory_corruption"),
    "wire_corruptions": ("wire_corruption",),
    "joins": ("join",),
    "leaves": ("leave",),
    "blackouts": ("crash",),
}


@dataclass(frozen=True, kw_only=True, repr=False)
class Faults:
    """How many faults of each sort to spread over a job, and any ``chosen`` one by one."""

    crashes: int = 0
    hangs: int = 0
    partitions: int = 0
    slow_links: int = 0
    broken_connections: int = 0
    scheduler_restarts: int = 0
    disk_faults: int = 0
    corruptions: int = 0
    """In a kernel's output or in a block in memory, where no checksum sees them."""
    wire_corruptions: int = 0
    joins: int = 0
    leaves: int = 0
    blackouts: int = 0
    """Crashes of all the nodes at once."""
    chosen: Sequence[Fault] = ()

    def __post_init__(self) -> None:
        for name in _KINDS:
            count(name, getattr(self, name), 0)
        object.__setattr__(self, "chosen", tuple(self.chosen))
        for fault in self.chosen:
            if not isinstance(fault, Fault):
                raise TypeError(f"chosen must hold Fault objects, not {fault!r}")

    @classmethod
    def random(cls, seed: int) -> Faults:
        """A mix of a few sorts. Leaving most out lets each be met without the others' noise."""
        rng = Random(f"mix {seed}")
        sorts = [name for name in _KINDS if name != "corruptions"]
        names = rng.sample(sorts, rng.randint(1, 4)) + ["crashes"] * (rng.random() < 0.3)
        return cls(chosen=(), **{name: rng.choice((1, 1, 2, 3)) for name in names})

    def __repr__(self) -> str:
        given = [f"{f.name}={v!r}" for f in fields(self) if (v := getattr(self, f.name))]
        return f"Faults({', '.join(given)})"


def needs_rehearsal(faults: Faults) -> bool:
    return any(getattr(faults, name) for name in _KINDS)


def spread(faults: Faults, seed: int, events: int, error: float | None = None) -> list[Fault]:
    """Give each counted fault its kind, and a point among a faultless run's ``events``.

    The ``corruptions`` add ``error``, or else flip a bit.
    """
    rng = Random(f"points {seed}")
    placed = list(faults.chosen)
    for name, kinds in _KINDS.items():
        for _ in range(getattr(faults, name)):
            kind = rng.choice(kinds)
            if sum(f.kind == kind for f in placed) >= 2:
                kind = _INSTEAD_OF_A_THIRD.get(kind, kind)
            target = ALL if name == "blackouts" else None
            size = error if name == "corruptions" else None
            placed.append(Fault(kind, event=rng.randrange(events), target=target, error=size))
    return placed
