"""What a client's core tells its host about jobs and the cluster."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from madlinq.client.rounds import JobState
from madlinq.net import messages as m


@dataclass(slots=True)
class JobEnded:
    """A notice. Without an ``error`` there are values: arrays, or persisted expressions."""

    job: JobState
    values: tuple[Any, ...]
    error: BaseException | None


@dataclass(slots=True)
class NodesChanged:
    """A notice, first given when the scheduler has been reached."""

    nodes: tuple[m.NodeInfo, ...]


@dataclass(slots=True)
class Unreached:
    """A notice: the link to the scheduler failed. If ``fatal``, it always will."""

    reason: str
    fatal: bool
