"""The frontier: the tiles that exist or are claimed, and the attempts that are under way.

Only these are objects. Every other vertex is one integer, its ``unplaced`` future.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import InitVar, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct

from madlinq import fgp
from madlinq.net.messages import Key, Priority
from madlinq.net.wire import Opaque
from madlinq.plan.block_graph import Template
from madlinq.plan.graph import Graph
from madlinq.scheduler.faults.audits import Audit

if TYPE_CHECKING:
    from madlinq.scheduler.stages import StageState
    from madlinq.scheduler.state import NodeState, Round, Sink


EVERYTHING = -1
"""The set of all blocks, however many there are."""


class TileState(Struct, eq=False):
    """Where a tile's blocks are, and who needs them."""

    stage: StageState
    name: int
    all: int
    needs: dict[int, int] = {}
    """How many readers, placed or not, need each set of blocks."""
    claims: dict[Claim, None] = {}
    holders: dict[NodeState, int] = {}
    out: int = 0
    missing: int = 0
    """Its share of its vertex's future, when the need was last closed."""
    cached: int = 0
    copying: dict[NodeState, int] | None = None

    __repr__ = object.__repr__  # Its fields lead to all the others.

    @property
    def wanted(self) -> int:
        """``children.need``. Stages that are not expanded yet may need anything."""
        stage = self.stage
        if self.name >= 0:
            unknown = stage.spec is None or (stage.blankets and stage.is_blanketed(self.name))
        else:
            unknown = stage.graph is None and (stage.wanted or stage.spec is None)
        return self.all if unknown else fgp.children_need(self.needs)

    def only_on(self, node: NodeState, counts: Callable[[NodeState], bool]) -> int:
        """A node's blocks of which no other node that ``counts`` has a copy."""
        others = (held for x, held in self.holders.items() if x is not node and counts(x))
        return self.holders[node] & ~fgp.children_need(others)

    def keys(self, blocks: int) -> tuple[Key, ...]:
        stage, name = self.stage, self.name
        return tuple(
            [(stage.id, name, i, stage.generation_of(name, i)) for i in fgp.members(blocks)]
        )


class Claim(Struct, eq=False):
    """The need of a placed vertex or a sink: one that has somewhere for the blocks to go."""

    tile: TileState
    owner: Placement | Sink
    blocks: int = 0
    starved: bool = False
    untold: int = 0
    """The blocks that exist, but for which it has yet to be given a source."""
    sources: dict[NodeState, int] | None = None


class Blueprint(NamedTuple):
    """What the placements of one template have in common."""

    id: int
    sealed: Opaque
    nbytes: int
    """Of its results."""
    kind: tuple[Any, float]
    """Vertices of one kind take about the same time, whatever their stage."""


@dataclass(slots=True, eq=False, repr=False)
class Placement:
    """One attempt to compute some of a vertex's blocks on one node."""

    attempt: int
    stage: StageState
    vertex: int
    graph: InitVar[Graph]
    node: NodeState
    round: Round
    priority: Priority
    left: int
    template: Template = field(init=False)
    blueprint: Blueprint = field(init=False)
    flops: float = field(init=False)
    steps_left: int = field(init=False)
    claims: list[Claim | None] = field(default_factory=list)
    pulled: bool = False
    """It was placed to feed another placement, whose slot it shares."""
    seconds: float = 0.0
    starved: int = 0
    counted: tuple[int, float, int, int] = (0, 0.0, 0, 0)
    origin: tuple[int, int] | None = None
    audit: Audit | None = None
    replica: bool = False
    alone: bool = False
    thorough: bool = False
    unchecked_flops: float = 0.0
    unchecked_effort: float = 0.0

    def __post_init__(self, graph: Graph) -> None:
        call = graph.call_of[self.vertex]
        self.template, self.blueprint = graph.templates[call], self.stage.blueprints[call]
        plan = self.template.plan(self.left)
        self.flops, self.steps_left = plan.flops, len(plan.steps)

    @property
    def place(self) -> str:
        """Where in its matrix the vertex works, if it was told; else its number."""
        if self.origin is None:
            return f"vertex {self.vertex}"
        (row, col), (rows, cols) = self.origin, self.template.call.results[0].shape
        return f"[{row}:{row + rows}, {col}:{col + cols}]"
