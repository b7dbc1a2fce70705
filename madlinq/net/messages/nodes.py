"""Between a node and the scheduler."""

from madlinq.net.messages.common import (
    Failure,
    Hindrance,
    Keep,
    Key,
    NodeInfo,
    Priority,
)
from madlinq.net.wire import Message, Opaque, vetted


@vetted
class Join(Message):
    """``epoch`` names the scheduler that this node last worked for, if any."""

    info: NodeInfo
    epoch: str
    blocks: tuple[tuple[Key, int | None], ...]
    catalogue: int = 0
    """The version that it has."""
    origins: tuple[str, ...] = ()
    """That catalogue's."""


class NameTaken(Message):
    """Another node has the name, for now. The link is closed, and the newcomer tries again."""

    address: str


class Operand(Message):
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


class Define(Message):
    """The template that later placements call ``id``; ``None`` withdraws it."""

    id: int
    template: Opaque | None


class Checking(Message):
    """How closely to check a vertex."""

    share: float
    """What checks of its steps may cost, as a share of the steps' own; infinite to check all."""
    sealed: bool
    """Hash every block that it makes, and verify every block that it reads."""
    hash_outputs: bool
    sketch: bool
    replica: bool
    """Report the sketch of its outputs, and drop them."""


class Place(Message):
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


class Abort(Message):
    attempt: int


class Free(Message):
    keys: tuple[Key, ...]


class Cache(Message):
    """These blocks give way when their room is wanted; with ``None``, they are needed again."""

    keys: tuple[Key, ...]
    keep: Keep | None


class Seal(Message):
    """Hash these blocks. They are persisted, but were ordered before anyone asked for that."""

    keys: tuple[Key, ...]


class Advanced(Message):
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


class Report(Message):
    """What changed on a node, as of one moment."""

    held: tuple[Key, ...]
    gone: tuple[Key, ...]
    digests: tuple[tuple[Key, int], ...]
    progress: tuple[Advanced, ...]
    damaged: tuple[Key, ...]
    received_bytes: int
    spilled_bytes: int
    peak_bytes: int


class StepUnderWay(Message):
    attempt: int
    operation: str
    seconds: float


class Vitals(Message):
    """A node's heartbeat. ``cpu_s`` is its process's processor time so far."""

    cpu_s: float
    memory_bytes: int
    disk_bytes: int
    running: tuple[StepUnderWay, ...] = ()
    hindrance: Hindrance = ""


class Alone(Message):
    """A node is about to run this attempt alone or, with 0, has done. It waits for the echo."""

    attempt: int


class Noted(Message):
    """The digests of the node's oldest unanswered report are on record."""


class Dismiss(Message):
    pass
