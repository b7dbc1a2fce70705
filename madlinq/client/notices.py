"""What a client's core tells its host about jobs and the cluster."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from madlinq.client.rounds import JobState
from madlinq.net import messages as m


class JobEnded(Struct):
    """A notice. Without an ``error`` there are values: arrays, or persisted expressions."""

    job: JobState
    values: tuple[Any, ...]
    error: BaseException | None


class NodesChanged(Struct):
    """A notice, first given when the scheduler has been reached."""

    nodes: tuple[m.NodeInfo, ...]


class Unreached(Struct):
    """A notice: the link to the scheduler failed. If ``fatal``, it always will."""

    reason: str
    fatal: bool
