"""Everything that schedulers, nodes and clients say to each other."""

from typing import Any, Literal

from madlinq.net.wire import Opaque, message, shared, vetted

Key = tuple[int, int, int, int]
"""A block: (stage, tile, index in the tile, generation). A stage's result tiles are numbered from
0, output after output; a tile that stays inside it has its number in the trace, negated."""

Priority = tuple[int, int, float]
"""Lower runs first: (class, the stage's place in the job, minus the critical path)."""

Digests = tuple[tuple[int, int, int], ...]
"""The hashes of a stage's blocks: (tile, index in the tile, hash)."""

Outcome = Literal["running", "done", "failed", "cancelled"]

Keep = Literal["name", "drop", "spill"]
"""How a matrix is cached: a full node drops its blocks, or spills them before any others. With
``"name"`` no block stays, but the scheduler can tell whether a second run gives the same."""

Hindrance = Literal["", "loading", "memory", "threads", "disk", "client"]
"""What keeps a node from starting the steps that it has been given."""

CLIENT_PREFIX = "client:"
"""Starts a client's name, which stands for its address: a client dials, but cannot be dialled."""


@message
class Batch:
    messages: Any


@message
class Heartbeat:
    pass


@message
class Failure:
    """An exception on its way to the user. ``error`` is missing if it could not be pickled."""

    summary: str
    traceback: str
    where: str
    error: Opaque | None
    kind: Literal["", "numerical", "step", "stage", "inconclusive", "fault"] = ""
    """Marks a ``LinAlgError``, the verdicts of checks, and the error that they end in."""


@message
class Fault:
    """Something that a check caught. ``node`` is empty if the check could not tell which."""

    operation: str
    block: str
    node: str
    caught_by: Literal["step check", "stage check", "final check", "audit", "memory"]

    def __str__(self) -> str:
        what = "a stored block of" if self.caught_by == "memory" else "the result of"
        place = (f" at {self.block}" if self.block else "") + (
            f" on {self.node}" if self.node else ""
        )
        return f"{what} {self.operation} was wrong{place}"


# Between a node and the scheduler.


@message
class NodeInfo:
    """A node, as ``Client.nodes`` lists it."""

    name: str
    address: str
    pid: int
    """The process that holds the blocks."""
    threads: int
    memory: int
    """The node's limit, in bytes."""
    disk: int = 1 << 60
    """The bytes that were free for spilling when the node started."""


@vetted
@message
class Join:
    """``epoch`` names the scheduler that this node last worked for, if any."""

    info: NodeInfo
    epoch: str
    blocks: tuple[tuple[Key, int | None], ...]
    catalogue: int = 0
    """The version that it has."""


@message
class Welcome:
    """A client is told the address of the ``dashboard``, if there is one, without its key."""

    epoch: str
    dashboard: str = ""


@message
class NameTaken:
    """Another node has the name, for now. The link is closed, and the newcomer tries again."""

    address: str


@message
class Operand:
    """The blocks of one tile that a vertex reads or makes, and when the tile is next wanted."""

    stage: int
    tile: int
    generation: int
    later_generations: dict[int, int] | None
    next_use: Priority | None
    digests: dict[int, int] | None = None
    """Of an output: what its blocks hashed to when they were made before."""
    persisted: bool = False
    """Of an output: its blocks are to keep their hashes."""

    def key(self, index: int) -> Key:
        later = self.later_generations
        generation = later.get(index, self.generation) if later else self.generation
        return self.stage, self.tile, index, generation


@message
class Define:
    """The template that later placements call ``id``; ``None`` withdraws it."""

    id: int
    template: Opaque | None


@message
class Checking:
    """How closely to check a vertex."""

    share: float
    """What checks of its steps may cost, as a share of the steps' own; infinite to check all."""
    sealed: bool
    """Hash every block that it makes, and verify every block that it reads."""
    hash_outputs: bool
    sketch: bool
    replica: bool
    """Report the sketch of its outputs, and drop them."""


@message
class Place:
    """Compute ``future``. The input blocks in ``granted`` have no other reader, now or later."""

    attempt: int
    job: int
    priority: Priority
    template: int
    origin: tuple[int, int]
    inputs: tuple[Operand | None, ...]
    outputs: tuple[Operand, ...]
    future: int
    granted: int
    pipelined: bool
    alone: bool
    checking: Checking | None = None
    undivided: bool = False
    """Each matrix of its stage is one block, so only BLAS can spread the work over threads."""
    since: int = 0
    """An input that has a hash is verified, unless an attempt from this number on has done it."""


@message
class Abort:
    attempt: int


@message
class Located:
    """Where to ask for blocks. With ``keep_bytes``, the size of the largest, fetch them anyway."""

    keys: tuple[Key, ...]
    source: str
    keep_bytes: int = 0


@message
class Free:
    keys: tuple[Key, ...]


@message
class Cache:
    """These blocks give way when their room is wanted; with ``None``, they are needed again."""

    keys: tuple[Key, ...]
    keep: Keep | None


@message
class Seal:
    """Hash these blocks. They are persisted, but were ordered before anyone asked for that."""

    keys: tuple[Key, ...]


@message
class Departed:
    address: str


@message
class Advanced:
    """What an attempt has done since the last report."""

    attempt: int
    left: int
    """The outputs that it has yet to make; none once it has ended, well or not."""
    reads: int
    steps: tuple[int, ...]
    seconds: float
    completed: bool
    failure: Failure | None = None
    checked: tuple[int, ...] = ()
    check_s: float = 0.0
    sketch: tuple[float, float, float, int] | None = None
    gave_way: bool = False
    """It has ended rather than wait for something outside the cluster."""


@message
class Report:
    """What changed on a node, as of one moment."""

    held: tuple[Key, ...]
    gone: tuple[Key, ...]
    digests: tuple[tuple[Key, int], ...]
    progress: tuple[Advanced, ...]
    damaged: tuple[Key, ...]
    received_bytes: int
    spilled_bytes: int
    peak_bytes: int


@message
class StepUnderWay:
    attempt: int
    operation: str
    seconds: float
    threads: int


@message
class Vitals:
    """A node's heartbeat. ``cpu_s`` is its process's processor time so far."""

    cpu_s: float
    memory_bytes: int
    disk_bytes: int
    running: tuple[StepUnderWay, ...] = ()
    hindrance: Hindrance = ""


@message
class Alone:
    """A node is about to run this attempt alone or, with 0, has done. It waits for the echo."""

    attempt: int


@message
class Noted:
    """The digests of the node's oldest unanswered report are on record."""


@message
class Unreachable:
    """The holder of these blocks has missed its deadline."""

    source: str
    keys: tuple[Key, ...]


@message
class Leave:
    """From a node or a client: let these nodes hand their blocks over, and go."""

    names: tuple[str, ...]


@message
class Dismiss:
    pass


# Between a node's supervisor and the scheduler.


@vetted
@message
class Watch:
    name: str
    pid: int
    state: Literal["running", "stopped"]
    cpu_s: float
    attempts: tuple[int, ...] = ()
    """Those of the steps that the engine's threads have been handed."""


@message
class Replace:
    """Kill this engine, and start another."""

    pid: int
    cause: str


@vetted
@message
class Crashed:
    """The engine died, in the way that ``cause`` says, while running steps of these attempts."""

    name: str
    pid: int
    cause: str
    attempts: tuple[int, ...]


# Between a client and the scheduler.


@vetted
@message
class Hello:
    """``sinks`` are all that the client still holds; ``nodes`` are those that it last knew of."""

    name: str
    epoch: str
    sinks: tuple[int, ...]
    nodes: tuple[str, ...]
    jobs: tuple[int, ...] = ()
    """Those that have not ended."""
    holds: tuple[tuple[int, int], ...] = ()
    """The publications that it has got, each after the number of its request."""


@message
class Nodes:
    nodes: tuple[NodeInfo, ...]


@shared
@message
class StageSpec:
    """What a stage does, which many may share. One with no ``recipe`` is held by the client."""

    name: str
    recipe: Opaque | None
    layouts: tuple[Any, ...]
    light: bool
    pulled: bool


@message
class StageCall:
    id: int
    spec: StageSpec
    inputs: tuple[tuple[int, int], ...]
    covers: tuple[int, ...] = ()
    """The stages that this one checks."""
    digests: Digests = ()
    """What it gave when a persisted matrix was made from it, and so must give again."""


@message
class SinkSpec:
    """One output of a stage, to be kept in ``copies`` places or, if 0, delivered to the client."""

    id: int
    stage: int
    output: int
    copies: int
    delivered: tuple[Key, ...]
    keep: Keep | None = None
    """If given, its blocks stay as cache. It then needs ``copies`` only while its round runs."""


@message
class JobTag:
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


@message
class Past:
    """What a client that has been cut off knows of a job, for a scheduler that may not know it."""

    record: Opaque | None
    tally: "Tally"
    """All that it has cost."""
    nodes: tuple[NodeInfo, ...]


@message
class Submit:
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


@message
class GivenUp:
    """A job has failed or was cancelled. The scheduler may not know, and only records it."""

    job: JobTag
    outcome: Outcome
    failure: Failure | None


@message
class Recall:
    """Send this job's record."""

    job: JobTag


@message
class Recorded:
    """The scheduler's record of a job, and all that the job has cost. ``final`` if it has ended."""

    job: int
    tally: "Tally"
    record: Opaque
    final: bool


@message
class Ran:
    """For a client that may have missed some ``Progress``: what ``Submit.ran`` would now be."""

    round: int
    steps: Opaque


@message
class Delivered:
    sink: int
    keys: tuple[Key, ...]


@message
class Release:
    sinks: tuple[int, ...]


@message
class Unreadable:
    """A stage that the client holds can no longer be read."""

    stage: int
    failure: Failure


@message
class Goodbye:
    pass


@message
class Tally:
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


@message
class Progress:
    """``waiting`` says why a round cannot go on, if it cannot."""

    round: int
    share: float
    waiting: str
    tally: Tally
    ran: tuple[tuple[int, int, int, bool], ...] = ()
    """The tally's steps: (stage, vertex, set of steps, whether the attempt ended with them)."""


@message
class OnTrial:
    """What of the client's runs alone on the scheduler's own node, if anything does."""

    round: int = 0
    operation: str = ""


@message
class Altered:
    """A persisted result of this operation was condemned, and may come out differently."""

    name: str


@message
class Ended:
    round: int
    tally: Tally
    failure: Failure | None
    record: Opaque | None = None
    """If the job ends with this round, the scheduler's record of it."""
    digests: tuple[tuple[int, Digests], ...] = ()
    """If it has persisted something: by stage, what users' functions and files gave for that."""


@message
class Inquire:
    """From a peer that is neither client nor node, and wants an ``Overview``."""


@message
class Overview:
    values: dict[str, Any]


# About published matrices. A client numbers its requests, and each has one reply.


@message
class PublishedInfo:
    """A published matrix or factor, as ``Client.published`` lists it."""

    name: str
    kind: str
    """``"matrix"``, ``"sparse matrix"`` or ``"factor"``."""
    shape: tuple[int, ...]
    dtype: str
    bytes: int
    """About how much one copy takes."""
    copies: int
    """On how many nodes each of its blocks is, at least."""
    state: Literal["whole", "repairing", "lost"] = "whole"
    trouble: str = ""
    """Why it is lost."""


@message
class Publication:
    id: int
    info: PublishedInfo
    outputs: tuple[tuple[int, int], ...]
    """The matrices that it consists of: (stage, output)."""
    description: Opaque
    """What a client needs to make the value from those."""
    budget: float
    stages: Opaque | None = None
    """Its lineage, as ``StageCall``s, which the scheduler adds."""
    depth: int = 0
    """How many those are."""


@message
class Publish:
    number: int
    publication: Publication
    override: bool


@message
class Get:
    """The client holds the publication from now on, until it sends ``LetGo`` with this number."""

    number: int
    name: str


@message
class LetGo:
    number: int


@message
class Unpublish:
    number: int
    name: str
    again: bool = False
    """It may have been carried out before the link broke."""


@message
class ListPublished:
    number: int


@message
class Reply:
    number: int
    value: Any
    failure: Failure | None = None


@message
class Lent:
    """Of the uploads behind what the client has published: whether it still has each."""

    stages: dict[int, bool]


@message
class Catalogue:
    """For a node to keep, with the publications in ``ids``, which came before it."""

    version: int
    nodes: tuple[str, ...]
    names: dict[str, int]
    ids: tuple[int, ...]


@message
class Shelved:
    version: int


@message
class Unshelve:
    """Send the publications, and then the catalogue."""


# Between holders of blocks. A link carries wants one way and blocks the other, so that no control
# message waits behind data.


@vetted
@message
class Offer:
    """From a client: ask for my blocks on this link."""

    name: str


@vetted
@message
class Want:
    """Push these blocks, in this order. Room is reserved for them, which is the sender's credit."""

    keys: tuple[Key, ...]


@vetted
@message
class Push:
    """``packed`` is missing if the sender no longer has the block."""

    key: Key
    packed: Any
    digest: int | None
