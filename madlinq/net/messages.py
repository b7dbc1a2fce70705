"""Everything that schedulers, nodes and clients say to each other."""

from typing import Any, Literal

from madlinq.net.wire import Opaque, message

Key = tuple[int, int, int, int]
"""A block: (stage, tile, index in the tile, generation). A stage's result tiles are numbered from
0, output after output; a tile that stays inside it has its number in the trace, negated."""

Priority = tuple[int, int, float]
"""Lower runs first: (class, the stage's place in the job, minus the critical path)."""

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


# Between a node and the scheduler.


@message
class NodeInfo:
    name: str
    address: str
    pid: int
    threads: int
    memory: int


@message
class Join:
    """``epoch`` names the scheduler that this node last worked for, if any."""

    info: NodeInfo
    epoch: str
    blocks: tuple[tuple[Key, int | None], ...]


@message
class Welcome:
    epoch: str


@message
class Operand:
    """The blocks of one tile that a vertex reads or makes, and when the tile is next wanted."""

    stage: int
    tile: int
    generation: int
    later_generations: dict[int, int] | None
    next_use: Priority | None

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


@message
class Abort:
    attempt: int


@message
class Located:
    """Where to ask for blocks. With ``keep``, fetch them though nothing here reads them."""

    keys: tuple[Key, ...]
    source: str
    keep: bool = False


@message
class Free:
    keys: tuple[Key, ...]


@message
class Cache:
    """These blocks may be dropped when their room is wanted, or once more may not."""

    keys: tuple[Key, ...]
    droppable: bool


@message
class Departed:
    address: str


@message
class Report:
    """What changed on a node, as of one moment.

    ``progress`` has, for each attempt that moved: its number, the outputs it has yet to make (none
    once it has ended, well or not), the inputs it has yet to read, the steps that it finished since
    the last report, and the seconds that they took.
    """

    held: tuple[Key, ...]
    gone: tuple[Key, ...]
    digests: tuple[tuple[Key, int], ...]
    progress: tuple[tuple[int, int, int, tuple[int, ...], float], ...]
    failures: tuple[tuple[int, Failure], ...]
    received_bytes: int
    spilled_bytes: int
    peak_bytes: int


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


# From a node's supervisor to the scheduler.


@message
class Watch:
    name: str
    pid: int
    state: Literal["running", "stopped"]
    cpu_s: float


@message
class Crashed:
    """The engine died, in the way that ``cause`` says, while running steps of these attempts."""

    name: str
    pid: int
    cause: str
    attempts: tuple[int, ...]


# Between a client and the scheduler.


@message
class Hello:
    """``sinks`` are all that the client still holds; ``nodes`` are those that it last knew of."""

    name: str
    epoch: str
    sinks: tuple[int, ...]
    nodes: tuple[str, ...]


@message
class Nodes:
    nodes: tuple[NodeInfo, ...]


@message
class StageSpec:
    """A stage with no ``recipe`` is held by the client."""

    id: int
    name: str
    recipe: Opaque | None
    inputs: tuple[tuple[int, int], ...]
    layouts: tuple[Any, ...]
    light: bool
    pulled: bool


@message
class SinkSpec:
    """One output of a stage, to be kept in ``copies`` places or, if 0, delivered to the client."""

    id: int
    stage: int
    output: int
    copies: int
    delivered: tuple[Key, ...]


@message
class Submit:
    """One round of a job. Stages come after their inputs, but for those the client holds."""

    round: int
    stages: tuple[StageSpec, ...]
    sinks: tuple[SinkSpec, ...]
    pipelined: bool
    resumed: bool


@message
class Delivered:
    sink: int
    keys: tuple[Key, ...]


@message
class Release:
    sinks: tuple[int, ...]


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


@message
class Progress:
    """``waiting`` says why a round cannot go on, if it cannot."""

    round: int
    share: float
    waiting: str
    tally: Tally


@message
class Ended:
    round: int
    tally: Tally
    failure: Failure | None


# Between holders of blocks. A link carries wants one way and blocks the other, so that no control
# message waits behind data.


@message
class Offer:
    """From a client: ask for my blocks on this link."""

    name: str


@message
class Want:
    """Push these blocks, in this order. Room is reserved for them, which is the sender's credit."""

    keys: tuple[Key, ...]


@message
class Push:
    """``packed`` is missing if the sender no longer has the block."""

    key: Key
    packed: Any
    digest: int | None
