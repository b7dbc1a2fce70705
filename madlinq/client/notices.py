"""What a client's core tells its host about jobs and the cluster."""

from __future__ import annotations

from typing import Any

from madlinq.client.rounds import JobState
from madlinq.net import messages as m
from madlinq.slotted import slotted


@slotted
class JobEnded:
    """A notice. Without an ``error`` there are values: arrays, or persisted expressions."""

    job: JobState
    values: tuple[Any, ...]
    error: BaseException | None


@slotted
class NodesChanged:
    """A notice, first given when the scheduler has been reached."""

    nodes: tuple[m.NodeInfo, ...]


@slotted
class Unreached:
    """A notice: the link to the scheduler failed. If ``fatal``, it always will."""

    reason: str
    fatal: bool
