"""What the other messages are made of, and those that both nodes and clients use."""

from dataclasses import dataclass
from typing import Any, Literal

from madlinq.net.wire import Message, Opaque, message, vetted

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


class Batch(Message):
    messages: Any


class Heartbeat(Message):
    pass


class Failure(Message):
    """An exception on its way to the user. ``error`` is missing if it could not be pickled."""

    summary: str
    traceback: str
    where: str
    error: Opaque | None
    kind: Literal["", "numerical", "step", "stage", "inconclusive", "fault"] = ""
    """Marks a ``LinAlgError``, the verdicts of checks, and the error that they end in."""


@message
@dataclass(slots=True)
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


@vetted
@message
@dataclass(slots=True)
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


class Welcome(Message):
    """A client is told the address of the ``dashboard``, if there is one, without its key."""

    epoch: str
    dashboard: str = ""


class Located(Message):
    """Where to ask for blocks. With ``keep_bytes``, the size of the largest, fetch them anyway."""

    keys: tuple[Key, ...]
    source: str
    keep_bytes: int = 0


class Departed(Message):
    address: str


class Unreachable(Message):
    """The holder of these blocks has missed its deadline."""

    source: str
    keys: tuple[Key, ...]


class Leave(Message):
    """From a node or a client: let these nodes hand their blocks over, and go."""

    names: tuple[str, ...]
