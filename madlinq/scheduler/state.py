"""All that the scheduler knows. It can be rebuilt from what clients and nodes tell it.

Python objects exist for the frontier only: the tiles that exist or are claimed, and the vertices
that are ready or placed. Every other vertex is one integer, its ``unplaced`` future.

Sets of objects are dicts throughout, so that a run repeats exactly under simulation.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

from madlinq import fgp
from madlinq.checks.budget import Allowance
from madlinq.net.core import Outbox
from madlinq.net.messages import Failure, Key, NodeInfo, Priority, StageSpec, Submit, Tally
from madlinq.net.wire import Opaque
from madlinq.plan.graph import Graph
from madlinq.plan.tiling import Layout
from madlinq.scheduler.cases import Audit, Scrutiny, Work
from madlinq.scheduler.history import NO_STEPS
from madlinq.scheduler.journal.book import Journal
from madlinq.scheduler.journal.grid import Cells, Grid
from madlinq.scheduler.journal.record import JobRecord
from madlinq.scheduler.queue import ReadyQueue

EVERYTHING = -1
"""The set of all blocks, however many there are."""
NO_VERTICES: list[int] = []


class Peer:
    def __init__(self, name: str, link: int) -> None:
        self.name = name
        self.link: int | None = link
        self.mail: list[Any] = []
        self.silent_ticks = 0


class Node(Peer):
    """One incarnation of a node: a node that comes back is a new object."""

    def __init__(self, info: NodeInfo, link: int) -> None:
        super().__init__(info.name, link)
        self.info = info
        self.placements: dict[int, Placement] = {}
        self.tiles: dict[Tile, None] = {}
        self.templates: set[int] = set()
        self.unvouched_ticks = 0
        self.leaving = False
        self.barred = False
        # What its placements add up to. Those that wait for input count only as `starved`.
        self.width = 0
        self.backlog_s = 0.0
        self.backlog_bytes = 0
        self.starved = 0

    @property
    def working(self) -> bool:
        return self.link is not None and not self.leaving and not self.barred


class Client(Peer):
    def __init__(self, name: str, link: int) -> None:
        super().__init__(name, link)
        self.sinks: dict[int, Sink] = {}
        self.rounds: dict[int, Round] = {}
        self.lapsed: dict[Sink, None] = {}
        """Persisted matrices whose repair failed. It is tried again with the next job."""
        self.expected_nodes: tuple[str, ...] = ()
        self.deferred: list[Any] = []
        self.deferred_ticks = 0


class Round:
    """One submission. It outlives its end while it holds sinks, whose repair it then pays for."""

    def __init__(self, number: int, client: Client, order: Submit) -> None:
        self.id = order.round
        self.number = number
        self.client = client
        self.pipelined = order.pipelined
        self.budget = order.budget
        self.share = order.share
        self.on_fault = order.on_fault
        self.allowance = Allowance()
        self.audits: dict[Audit, None] = {}
        self.work: dict[StageState, Work] = {}
        self.sinks: dict[Sink, None] = {}
        self.active = True
        self.failure: Failure | None = None
        self.queue: ReadyQueue[Node, tuple[StageState, int]] = ReadyQueue()
        self.placements: dict[Placement, None] = {}
        self.pulls: dict[tuple[StageState, int], Claim] = {}
        """Sources whose reader is placed already."""
        self.started = False
        self.service = 0.0
        # Its stages that have work to do, by how far their expansion has come.
        self.unexpanded: dict[StageState, None] = {}
        self.upcoming: list[tuple[int, int]] = []
        """A heap of the (order, id) of those, and of others that have been since."""
        self.urgent: dict[StageState, None] = {}
        self.expanding: StageState | None = None
        self.live: dict[StageState, None] = {}
        self.cached: deque[StageState] = deque()
        self.tally = Tally()
        self.done_flops = 0.0
        self.retired = 0
        self.told_s = 0.0
        self.told: tuple[float, str] = (0.0, "")
        self.trouble = ""
        self.job = order.job
        self.record: JobRecord | None = None

    @property
    def blocked(self) -> bool:
        """Whether what it needs is known too roughly to act on."""
        starting = self.expanding is not None and not (self.started or self.expanding.covers)
        return starting or bool(self.urgent)


class Sink:
    """A client's need for one output of a stage."""

    def __init__(self, id: int, round: Round, stage: StageState, output: int, copies: int) -> None:
        self.id = id
        self.round = round
        self.stage = stage
        self.output = output
        self.copies = copies
        self.claims: dict[int, Claim] = {}
        self.pending: set[int] = set()


class Tile:
    """Where a tile's blocks are, and who needs them."""

    __slots__ = (
        "all",
        "cached",
        "claims",
        "copying",
        "holders",
        "missing",
        "name",
        "needs",
        "out",
        "stage",
    )

    def __init__(self, stage: StageState, name: int, all_: int) -> None:
        self.stage = stage
        self.name = name
        self.all = all_
        self.needs: dict[int, int] = {}
        """How many readers, placed or not, need each set of blocks."""
        self.claims: dict[Claim, None] = {}
        self.holders: dict[Node, int] = {}
        self.out = 0
        self.missing = 0
        """Its share of its vertex's future, when the need was last closed."""
        self.cached = 0
        self.copying: dict[Node, int] | None = None

    @property
    def wanted(self) -> int:
        """``children.need``. Stages that are not expanded yet may need anything."""
        stage = self.stage
        if self.name >= 0:
            unknown = stage.spec is None or (stage.blankets and stage.is_blanketed(self.name))
        else:
            unknown = stage.graph is None and (stage.wanted or stage.spec is None)
        return self.all if unknown else fgp.children_need(self.needs)

    def keys(self, blocks: int) -> tuple[Key, ...]:
        stage, name = self.stage, self.name
        return tuple(
            [(stage.id, name, i, stage.generation_of(name, i)) for i in fgp.members(blocks)]
        )


class Claim:
    """The need of a placed vertex or a sink: one that has somewhere for the blocks to go."""

    __slots__ = ("blocks", "owner", "sources", "starved", "tile", "untold")

    def __init__(self, tile: Tile, owner: Placement | Sink) -> None:
        self.tile = tile
        self.owner = owner
        self.blocks = 0
        self.starved = False
        self.untold = 0
        """The blocks that exist, but for which it has yet to be given a source."""
        self.sources: dict[Node, int] | None = None


class Blueprint(NamedTuple):
    """What the placements of one template have in common."""

    id: int
    sealed: Opaque
    nbytes: int
    """Of its results."""
    kind: tuple[Any, float]
    """Vertices of one kind take about the same time, whatever their stage."""


class Placement:
    """One attempt to compute some of a vertex's blocks on one node."""

    __slots__ = (
        "attempt",
        "audit",
        "blueprint",
        "claims",
        "counted",
        "flops",
        "left",
        "node",
        "origin",
        "priority",
        "pulled",
        "replica",
        "round",
        "seconds",
        "stage",
        "starved",
        "template",
        "thorough",
        "unchecked_flops",
        "vertex",
    )

    def __init__(
        self,
        attempt: int,
        stage: StageState,
        vertex: int,
        graph: Graph,
        node: Node,
        round: Round,
        priority: Priority,
        left: int,
    ) -> None:
        self.attempt = attempt
        self.stage = stage
        self.vertex = vertex
        call = graph.call_of[vertex]
        self.template = graph.templates[call]
        self.blueprint = stage.blueprints[call]
        self.node = node
        self.round = round
        self.priority = priority
        self.left = left
        self.claims: list[Claim | None] = []
        self.flops = self.template.plan(left).flops
        self.pulled = False
        """It was placed to feed another placement, whose slot it shares."""
        self.seconds = 0.0
        self.starved = 0
        self.counted = (0, 0.0, 0, 0)
        self.origin: tuple[int, int] | None = None
        self.audit: Audit | None = None
        self.replica = False
        self.thorough = False
        self.unchecked_flops = 0.0

    @property
    def place(self) -> str:
        """Where in its matrix the vertex works, if it was told; else its number."""
        if self.origin is None:
            return f"vertex {self.vertex}"
        (row, col), (rows, cols) = self.origin, self.template.call.results[0].shape
        return f"[{row}:{row + rows}, {col}:{col + cols}]"


class StageState:
    """A stage. Until its ``spec`` comes it is only a name that some node's blocks carry."""

    __slots__ = (
        "blankets",
        "blueprints",
        "busy",
        "cells",
        "consumers",
        "covers",
        "digests",
        "doubted",
        "evidence",
        "gave_way",
        "generation",
        "generations",
        "graph",
        "grid",
        "id",
        "input_starts",
        "inputs",
        "keeps_cache",
        "layouts",
        "losses_at_end",
        "order",
        "placements",
        "repeatable",
        "round",
        "scrutiny",
        "sinks",
        "spec",
        "starts",
        "steps_seen",
        "strikes",
        "tiles",
        "trailing",
        "unplaced",
        "unplaced_flops",
        "wanted",
    )

    def __init__(self, id: int) -> None:
        self.id = id
        self.spec: StageSpec | None = None
        self.order = 0
        self.layouts: tuple[Layout, ...] = ()
        self.starts: tuple[int, ...] = (0,)
        self.inputs: tuple[tuple[StageState, int], ...] = ()
        self.input_starts: tuple[int, ...] = (1,)
        self.consumers: dict[StageState, None] = {}
        self.sinks: dict[Sink, None] = {}
        self.tiles: dict[int, Tile] = {}
        self.round: Round | None = None
        self.wanted = False
        """It has work to do but no graph, so it holds a *blanket* need for all its inputs."""
        self.blankets: dict[int, int] = {}
        """For each of its outputs that any such stage reads, how many do."""
        self.keeps_cache = False
        self.covers: tuple[StageState, ...] = ()
        """If it is a guard: the stages that it checks, the main one last."""
        self.trailing = False
        """A guard reads sources when others pull them, lest it make them all at the start."""
        self.gave_way = False
        """It waits for something outside the cluster, which may wait for other stages."""
        # Distrust: see condemn.py and faults.py.
        self.scrutiny = Scrutiny()
        self.generation = 0
        self.generations: dict[int, dict[int, int]] | None = None
        self.digests: dict[tuple[int, int], int] | None = None
        self.repeatable: bool | None = None
        self.evidence = 0
        self.doubted: dict[int, int] | None = None
        self.strikes: dict[int, int] | None = None
        self.losses_at_end: int | None = None
        """How many losses there had been when it last ran out of work, if it ever has."""
        # While it is expanded.
        self.graph: Graph | None = None
        self.blueprints: tuple[Blueprint, ...] = ()
        self.unplaced = NO_VERTICES
        self.steps_seen = NO_STEPS
        self.placements: dict[int, list[Placement]] = {}
        self.busy = 0
        self.unplaced_flops = 0.0
        self.cells: Cells | None = None
        self.grid: Grid | None = None

    def describe(
        self, spec: StageSpec, inputs: tuple[tuple[StageState, int], ...], order: int
    ) -> None:
        self.layouts = _layouts(spec.layouts)
        self.spec = spec
        self.order = order
        self.starts = _starts(0, *[layout.tiles for layout in self.layouts])
        self.inputs = inputs
        self.input_starts = _starts(1, *[stage.layouts[output].tiles for stage, output in inputs])
        for stage, _ in inputs:
            stage.consumers[self] = None

    @property
    def name(self) -> str:
        return self.spec.name if self.spec else "an unknown stage"

    @property
    def uploaded(self) -> bool:
        return self.spec is not None and self.spec.recipe is None

    @property
    def pulled(self) -> bool:
        return self.spec is not None and self.spec.pulled

    def all_of(self, position: int) -> int:
        """``ALL`` for the result tile at a position."""
        output = bisect_right(self.starts, position) - 1
        return (1 << self.layouts[output].blocks(position - self.starts[output])) - 1

    def positions(self, output: int) -> range:
        return range(self.starts[output], self.starts[output + 1])

    def is_blanketed(self, position: int) -> bool:
        return bisect_right(self.starts, position) - 1 in self.blankets

    def generation_of(self, name: int, index: int) -> int:
        later = self.generations and self.generations.get(name)
        return later.get(index, self.generation) if later else self.generation


@lru_cache(maxsize=256)
def _layouts(plain: tuple[Any, ...]) -> tuple[Layout, ...]:
    """The stages of a long job mostly repeat a few layouts, and share them."""
    return tuple(map(Layout.from_plain, plain))


@lru_cache(maxsize=256)
def _starts(*sizes: int) -> tuple[int, ...]:
    return tuple(accumulate(sizes))


class State:
    def __init__(self, outbox: Outbox, epoch: str, embedded: bool) -> None:
        self.outbox = outbox
        self.epoch = epoch
        self.embedded = embedded
        self.journal = Journal(outbox)
        self.dashboard = ""
        """Its address, if the host serves one."""
        self.nodes: dict[str, Node] = {}
        self.clients: dict[str, Client] = {}
        self.stages: dict[int, StageState] = {}
        self.rounds: dict[Round, None] = {}
        """Those that have stages to work on, or a client waiting."""
        self.losses = 0
        self.ran_unrepeatable = False
        self.charges: dict[str, int] = {}
        """By name, how many faults each node has been found to blame for."""
        self.orphaned_ticks = 0
        self.step_seconds: dict[Any, float] = {}
        self._counter = 0
        self._mailed: dict[Peer, None] = {}
        # Work left for the next idle moment.
        self.unsettled: dict[Tile, None] = {}
        self.unreviewed: dict[StageState, None] = {}
        self.changed: dict[Tile, None] = {}
        self.unexamined: dict[tuple[StageState, int], None] = {}
        self.unwanted: dict[Placement, None] = {}
        self.quiet: dict[StageState, None] = {}
        self.roomy: dict[Node, None] = {}
        self.spreading: dict[Tile, None] = {}
        """The tiles that have readers waiting to be given a source."""
        self.spreading_ticks = 0

    def number(self, above: int = 0) -> int:
        """A number larger than any before: for attempts, generations and the order of stages."""
        self._counter = max(self._counter, above) + 1
        return self._counter

    def post(self, peer: Peer, message: Any) -> None:
        if peer.link is not None:
            peer.mail.append(message)
            self._mailed[peer] = None

    def take_mail(self) -> list[Peer]:
        peers, self._mailed = list(self._mailed), {}
        return peers

    def working_nodes(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.working]
