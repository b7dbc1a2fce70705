"""Between a client and the scheduler."""

from typing import Any

from madlinq.net.messages.common import (
    Digests,
    Failure,
    Fault,
    Keep,
    Key,
    NodeInfo,
    Outcome,
)
from madlinq.net.wire import Message, Opaque, shared, vetted


@vetted
class Hello(Message):
    """``sinks`` are all that the client still holds; ``nodes`` are those that it last knew of."""

    name: str
    epoch: str
    sinks: tuple[int, ...]
    nodes: tuple[str, ...]
    jobs: tuple[int, ...] = ()
    """Those that have not ended."""
    holds: tuple[tuple[int, int], ...] = ()
    """The publications that it has got, each after the number of its request."""


class Nodes(Message):
    nodes: tuple[NodeInfo, ...]


@shared
class StageSpec(Message):
    """What a stage does, which many may share. One with no ``recipe`` is held by the client."""

    name: str
    recipe: Opaque | None
    layouts: tuple[Any, ...]
    light: bool
    pulled: bool
    stand_in: bool = False
    """It is of a published matrix, and can only fail. The real stage takes its place."""


class StageCall(Message):
    id: int
    spec: StageSpec
    inputs: tuple[tuple[int, int], ...]
    covers: tuple[int, ...] = ()
    """The stages that this one checks."""
    digests: Digests = ()
    """What it gave when a persisted matrix was made from it, and so must give again."""


class SinkSpec(Message):
    """One output of a stage, to be kept in ``copies`` places or, if 0, delivered to the client."""

    id: int
    stage: int
    output: int
    copies: int
    delivered: tuple[Key, ...]
    keep: Keep | None = None
    """If given, its blocks stay as cache. It then needs ``copies`` only while its round runs."""


class JobTag(Message):
    """The job that a round is of. The round takes its progress from ``done`` on by ``reach``."""

    id: int
    name: str
    last: bool
    done: float
    reach: float
    proving: bool = False
    """The round tests an iteration's answer, so it verifies persisted blocks afresh."""
    convergence: tuple[int, float, float] | None = None
    """An iteration's number, residual and goal."""
    errand: str = ""
    """What the job waits for while the round runs, if that is no part of its own work."""
    seconds: float = 0.0
    """Since its client began it."""
    rounds: int = 0
    past: "Past | None" = None


class Past(Message):
    """What a client that has been cut off knows of a job, for a scheduler that may not know it."""

    record: Opaque | None
    tally: "Tally"
    """All that it has cost."""
    nodes: tuple[NodeInfo, ...]


class Submit(Message):
    """One round of a job. Stages come after their inputs, but for those the client holds."""

    round: int
    stages: tuple[StageCall, ...]
    sinks: tuple[SinkSpec, ...]
    pipelined: bool
    resumed: bool
    budget: float = 0.0
    """The share of its cost that may go on checks; infinite for all of them."""
    share: float = 0.0
    """What the guards among its stages leave of that."""
    on_fault: str = "repair"
    job: JobTag | None = None
    """Missing once the job has ended, when the round is sent only for what it persisted."""
    opening: "Tally | None" = None
    """What an iteration's test of its answer has changed in the accounts of earlier rounds."""
    restarts: int = 0
    """How many schedulers have gone while they had this round."""
    ran: Opaque | None = None
    """If it is resumed: by stage, the ``StepSets`` of the steps that have run."""


class GivenUp(Message):
    """A job has failed or was cancelled. The scheduler may not know, and only records it."""

    job: JobTag
    outcome: Outcome
    failure: Failure | None


class Recall(Message):
    """Send this job's record."""

    job: JobTag


class Recorded(Message):
    """The scheduler's record of a job, and all that the job has cost. ``final`` if it has ended."""

    job: int
    tally: "Tally"
    record: Opaque
    final: bool


class Ran(Message):
    """For a client that may have missed some ``Progress``: what ``Submit.ran`` would now be."""

    round: int
    steps: Opaque


class Delivered(Message):
    sink: int
    keys: tuple[Key, ...]


class Release(Message):
    sinks: tuple[int, ...]


class Unreadable(Message):
    """A stage that the client holds can no longer be read."""

    stage: int
    failure: Failure


class Goodbye(Message):
    pass


class Tally(Message):
    """What a round has cost since the client was last told."""

    vertices: int = 0
    steps: int = 0
    steps_redone: int = 0
    bytes_sent: int = 0
    bytes_spilled: int = 0
    peak_memory: int = 0
    work_s: float = 0.0
    check_s: float = 0.0
    guard_s: float = 0.0
    faults: tuple[Fault, ...] = ()
    coverage: tuple[tuple[str, float, float], ...] = ()
    """At the end: each operation's flops, and how many of them were under a check."""
    blocks_cached: int = 0


class Progress(Message):
    """``waiting`` says why a round cannot go on, if it cannot."""

    round: int
    share: float
    waiting: str
    tally: Tally
    ran: tuple[tuple[int, int, int, bool], ...] = ()
    """The tally's steps: (stage, vertex, set of steps, whether the attempt ended with them)."""


class OnTrial(Message):
    """What of the client's runs alone on the scheduler's own node, if anything does."""

    round: int = 0
    operation: str = ""


class Altered(Message):
    """A persisted result of this operation was condemned, and may come out differently."""

    name: str


class Ended(Message):
    round: int
    tally: Tally
    failure: Failure | None
    record: Opaque | None = None
    """If the job ends with this round, the scheduler's record of it."""
    digests: tuple[tuple[int, Digests], ...] = ()
    """If it has persisted something: by stage, what users' functions and files gave for that."""


class Inquire(Message):
    """From a peer that is neither client nor node, and wants an ``Overview``."""


class Overview(Message):
    values: dict[str, Any]
