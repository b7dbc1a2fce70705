"""The constants, variables and records of ``FGP.tla``. A set of steps or blocks is an ``int``."""

from typing import Literal, NamedTuple

from madlinq.fgp.audits import VertexRun


class Constants(NamedTuple):
    """One configuration of the model."""

    Graph: str
    NodeCount: int = 2
    MaxCrashes: int = 0
    MaxFaults: int = 0
    MaxFaulty: int = 1
    Audited: tuple[str, ...] = ()
    MaxReports: int = 1
    SlowOrders: bool = False


class Key(NamedTuple):
    """What a copy is stored and asked for under. ``block`` is an index."""

    block: int
    gen: int


class Copy(NamedTuple):
    """A block's value, somewhere. ``flaws`` has a bit for each (step, node) that misled it.

    The protocol never looks at flaws. It only finds whether two runs have the same.
    """

    key: Key
    flaws: int


class Id(NamedTuple):
    """What is fixed about a placement. A replica has its primary's."""

    vertex: str
    blocks: int
    gen: tuple[int, ...]
    attempt: int


class Progress(NamedTuple):
    """The scheduler's side of a placement: outputs left, and inputs still to be read."""

    id: Id
    replica: bool
    left: int
    reads: int
    failed: bool = False
    sketch: int = 0


class Task(NamedTuple):
    """The node's side of a placement. ``grant`` is the inputs that it may overwrite."""

    id: Id
    replica: bool
    left: int
    grant: int
    partials: int
    flaws: tuple[int, ...]


class News(NamedTuple):
    """What has changed since a node's last report."""

    keys: frozenset[Key] = frozenset()
    progress: frozenset[Progress] = frozenset()


class Node(NamedTuple):
    """What a node really has."""

    up: bool = True
    held: frozenset[Copy] = frozenset()
    tasks: frozenset[Task] = frozenset()
    news: News = News()


class Order(NamedTuple):
    """From the scheduler to a node."""

    start: frozenset[Task] = frozenset()
    abort: frozenset[Id] = frozenset()
    drop: frozenset[Key] = frozenset()


class Snapshot(NamedTuple):
    """A report."""

    held: frozenset[Key]
    gone: frozenset[Key]
    progress: frozenset[Progress]


class Transfer(NamedTuple):
    """A block in flight."""

    to: int
    copy: Copy


class Audit(NamedTuple):
    """One vertex on two nodes, with the runs that have been reported."""

    id: Id
    primary: int
    auditor: int
    runs: frozenset[VertexRun]


class Case(NamedTuple):
    """A vertex whose runs have disagreed ``count`` times. They made these ``blocks``."""

    blocks: int = 0
    runs: tuple[VertexRun, ...] = ()
    count: int = 0


class State(NamedTuple):
    """The variables. ``FGP.tla`` says what each means."""

    node: tuple[Node, ...]
    orders: tuple[tuple[Order, ...], ...]
    reports: tuple[tuple[Snapshot, ...], ...]
    wire: frozenset[Transfer]
    belief: tuple[int, ...]
    placed: tuple[frozenset[Progress], ...]
    audits: frozenset[Audit]
    cases: tuple[Case, ...]
    blamed: frozenset[int]
    gen: tuple[int, ...]
    result: Literal["none", "right", "wrong", "failed"]
    crashes: int
    faults: int
    erred: frozenset[int]
    ran: int
