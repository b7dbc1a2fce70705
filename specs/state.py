"""The constants, variables and records of ``FGP.tla``. Every ``int`` but a count is a set."""

from typing import Literal, NamedTuple


class Constants(NamedTuple):
    """One configuration of the model."""

    Graph: str
    NodeCount: int = 2
    MaxCrashes: int = 0
    MaxFaults: int = 0
    MaxReports: int = 1
    SlowOrders: bool = False


class Copy(NamedTuple):
    """A block's value, somewhere. ``block`` is an index. The protocol never looks at ``good``."""

    block: int
    gen: int
    good: bool


class Id(NamedTuple):
    """What is fixed about a placement. It does the work of the attempt number."""

    vertex: str
    blocks: int
    gen: tuple[int, ...]


class Progress(NamedTuple):
    """The scheduler's side of a placement: outputs left, and inputs still to be read."""

    id: Id
    left: int
    reads: int


class Task(NamedTuple):
    """The node's side of a placement. ``grant`` is the inputs that it may overwrite."""

    id: Id
    left: int
    grant: int
    partials: int = 0
    wrong: int = 0


class News(NamedTuple):
    """What has changed since a node's last report. ``excused``: it gave up a needless check."""

    blocks: int = 0
    progress: frozenset[Progress] = frozenset()
    excused: bool = False


class Node(NamedTuple):
    """What a node really has. ``botched`` is the unchecked steps whose check will fail."""

    up: bool = True
    held: frozenset[Copy] = frozenset()
    tasks: frozenset[Task] = frozenset()
    unchecked: int = 0
    botched: int = 0
    news: News = News()


class Order(NamedTuple):
    """From the scheduler to a node."""

    start: frozenset[Task] = frozenset()
    drop: int = 0
    condemn: int = 0


class Snapshot(NamedTuple):
    """A report. Of the ``blocks`` that changed, those that are not ``held`` are gone."""

    blocks: int
    held: frozenset[Copy]
    progress: frozenset[Progress]
    unchecked: int
    failed: int


class Transfer(NamedTuple):
    """A block in flight."""

    to: int
    copy: Copy


class State(NamedTuple):
    """The variables. ``FGP.tla`` says what each means."""

    node: tuple[Node, ...]
    orders: tuple[tuple[Order, ...], ...]
    reports: tuple[tuple[Snapshot, ...], ...]
    wire: frozenset[Transfer]
    belief: tuple[int, ...]
    placed: tuple[frozenset[Progress], ...]
    owed: tuple[int, ...]
    doomed: int
    gen: tuple[int, ...]
    result: Literal["none", "right", "wrong"]
    crashes: int
    faults: int
    ran: int
