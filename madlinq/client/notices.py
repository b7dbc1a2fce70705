"""What a client's core tells its host, beside the news of ``Nodes`` and of a ``Closed`` uplink."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from madlinq.client.rounds import JobState


class JobEnded(Struct):
    """A notice. Without an ``error`` there are values: arrays, or persisted expressions."""

    job: JobState
    values: tuple[Any, ...]
    error: BaseException | None
