"""What the scheduler keeps of a stage. A long job has thousands, and few of them are expanded."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct, field

from madlinq.net.messages import NodeInfo, StageSpec
from madlinq.plan.graph import Graph
from madlinq.plan.layout import Layout
from madlinq.scheduler.faults.audits import Standing
from madlinq.scheduler.stats.grid import Cells, ProgressGrid
from madlinq.scheduler.stats.history import NO_STEPS, StepSets

if TYPE_CHECKING:
    from madlinq.scheduler.frontier import Blueprint, Placement, TileState
    from madlinq.scheduler.state import Round, Sink


class Strikes(NamedTuple):
    """The losses of nodes that a vertex or an operation may have caused: see ``blame``."""

    losses: int
    since: int
    """Attempts before this number were made before the last of them."""
    proven: bool
    """It is known to have been running at one."""
    last: NodeInfo | None


class StageState(Struct, eq=False):
    """A stage. Until its ``spec`` comes it is only a name that some node's blocks carry."""

    id: int
    spec: StageSpec | None = None
    order: int = 0
    layouts: tuple[Layout, ...] = ()
    starts: tuple[int, ...] = (0,)
    inputs: tuple[tuple[StageState, int], ...] = ()
    input_starts: tuple[int, ...] = (1,)
    consumers: dict[StageState, None] = {}
    readers: dict[StageState, None] = {}
    """Those of its consumers that have a graph."""
    sinks: dict[Sink, None] = {}
    tiles: dict[int, TileState] = {}
    round: Round | None = None
    wanted: bool = False
    """It has work to do but no graph, so it holds a *blanket* need for all its inputs."""
    blankets: dict[int, int] = {}
    """For each of its outputs that any such stage reads, how many do."""
    senders: tuple[str, ...] = ()
    """If it is uploaded: the clients that have it."""
    bound_by: Round | None = None
    """The last round that brought its hashes along, from a matrix that was persisted elsewhere."""
    keeps_cache: bool = False
    trust: float = math.inf
    """The least check budget of the rounds that have made its blocks."""
    covers: tuple[StageState, ...] = ()
    """If it is a guard: the stages that it checks, the main one last."""
    trailing: bool = False
    """A guard reads sources when others pull them, lest it make them all at the start."""
    undivided: bool = False
    """Each matrix that it reads or makes is one block."""
    gave_way: bool = False
    """It waits for something outside the cluster, which may wait for other stages."""
    # Distrust: see faults/.
    scrutiny: Standing = field(default_factory=Standing)
    generation: int = 0
    generations: dict[int, dict[int, int]] | None = None
    digests: dict[tuple[int, int], int] | None = None
    repeatable: bool | None = None
    external: bool = False
    """Its values come from a user's function, or from a file."""
    bound: bool = False
    """A persisted matrix rests on its ``digests``, so a run that differs fails."""
    evidence: int = 0
    doubted: dict[int, int] | None = None
    strikes: dict[int | str, Strikes] | None = None
    """By vertex, and by the name of an operation."""
    losses_at_end: int | None = None
    """How many losses there had been when it last ran out of work, if it ever has."""
    # While it is expanded.
    graph: Graph | None = None
    blueprints: tuple[Blueprint, ...] = ()
    unplaced: list[int] = []
    steps_seen: StepSets = NO_STEPS
    placements: dict[int, list[Placement]] = {}
    busy: int = 0
    unplaced_flops: float = 0.0
    cells: Cells | None = None
    grid: ProgressGrid | None = None

    __repr__ = object.__repr__  # Its fields lead to all the others.

    def describe(
        self, spec: StageSpec, inputs: tuple[tuple[StageState, int], ...], order: int
    ) -> None:
        self.layouts = _layouts(spec.layouts)
        self.spec = spec
        self.order = order
        self.starts = _starts(0, *[layout.tiles for layout in self.layouts])
        self.inputs = inputs
        self.input_starts = _starts(1, *[stage.layouts[output].tiles for stage, output in inputs])
        layouts = (*self.layouts, *(stage.layouts[output] for stage, output in inputs))
        self.undivided = all(x.rows.blocks * x.cols.blocks <= 1 for x in layouts)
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

    @property
    def sources(self) -> list[StageState]:
        return [source for source, _ in self.inputs]

    def all_of(self, position: int) -> int:
        """``ALL`` for the result tile at a position."""
        output = bisect_right(self.starts, position) - 1
        return (1 << self.layouts[output].blocks(position - self.starts[output])) - 1

    def positions(self, output: int) -> range:
        return range(self.starts[output], self.starts[output + 1])

    def is_persisted(self, name: int) -> bool:
        """Or cached. Either way, its blocks wait for long, and so get hashes."""
        return any(
            name in self.positions(sink.output)
            if sink.keep
            else sink.copies and name in sink.claims
            for sink in self.sinks
        )

    def is_blanketed(self, position: int) -> bool:
        return bisect_right(self.starts, position) - 1 in self.blankets

    def generation_of(self, name: int, index: int) -> int:
        later = self.generations and self.generations.get(name)
        return later.get(index, self.generation) if later else self.generation


def walk(
    first: Iterable[StageState], onward: Callable[[StageState], Iterable[StageState]]
) -> Iterator[StageState]:
    """These stages, and all that can be reached from them by going ``onward``, each once."""
    stack = list(seen := dict.fromkeys(first))
    while stack:
        yield (stage := stack.pop())
        new = {other: None for other in onward(stage) if other not in seen}
        seen |= new
        stack += new


@lru_cache(maxsize=256)
def _layouts(plain: tuple[Any, ...]) -> tuple[Layout, ...]:
    """The stages of a long job mostly repeat a few layouts, and share them."""
    return tuple(map(Layout.from_plain, plain))


@lru_cache(maxsize=256)
def _starts(*sizes: int) -> tuple[int, ...]:
    return tuple(accumulate(sizes))
