"""The need as ``fgp.close`` finds it from the sinks, against what the scheduler has kept up.

Only facts are taken from the scheduler: what each sink lacks, which node holds what, and what each
attempt last reported. Each check works out again whatever follows from those that have changed.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from itertools import compress
from operator import attrgetter, ne

from madlinq import fgp
from madlinq.plan.graph import Graph
from madlinq.scheduler import tiles
from madlinq.scheduler.faults.invalidation import outputs_of
from madlinq.scheduler.frontier import Claim, Placement, TileState
from madlinq.scheduler.stages import StageState
from madlinq.scheduler.state import State
from madlinq.sim.invariants.facts import Changes, Reader
from madlinq.sim.invariants.reclosing import Reclosing
from madlinq.sim.invariants.violation import Violation, lowest

_NEED = "need = dep(future) − in"
_FUTURE = "future = (children.need ∩ ALL) − out"
_ORDER = attrgetter("order")
_WHOLE = -1

Blocks = dict[int, int]
"""A set of blocks for each of some tiles, or vertices."""
Reads = dict[tuple[StageState, int], int]
"""The blocks that one reader needs, by the stage and name of their tile."""


class Equations:
    def __init__(self, state: State) -> None:
        self._state = state
        self._stages: dict[StageState, _Stage] = {}
        self._due: dict[StageState, _Stage] = {}
        self._reads: dict[object, Reads] = {}

    def check(self, changes: Changes) -> None:
        for stage, reshaped in changes.stages.items():
            checker = self._checker(stage)
            if reshaped:
                checker.reshape(
                    stage.spec is not None and self._state.stages.get(stage.id) is stage
                )
        for tile in changes.dropped:
            self._checker(tile.stage).note_out(tile.name, 0)
        for tile in changes.tiles:
            self._checker(tile.stage).note_out(tile.name, _held(tile))
        for reader, claims in changes.readers.items():
            self._checker(reader.stage)
            self._read(reader, _claimed(reader, claims))
        while self._due:  # Consumers first.
            self._due.pop(max(self._due, key=_ORDER)).check()

    def _checker(self, stage: StageState) -> _Stage:
        """Asking for it makes it due."""
        checker = self._stages.get(stage)
        if checker is None:
            checker = self._stages[stage] = _Stage(stage, self._read)
        self._due[stage] = checker
        return checker

    def _read(self, reader: object, reads: Reads) -> None:
        """Replace all that a sink, a placement or a stage's unplaced vertices need."""
        before = self._reads.pop(reader, {})
        if reads:
            self._reads[reader] = reads
        for place, blocks in reads.items():
            if before.pop(place, 0) != blocks:
                self._checker(place[0]).note_need(place[1], reader, blocks)
        for stage, name in before:
            self._checker(stage).note_need(name, reader, 0)


class _Stage:
    def __init__(self, stage: StageState, read: Callable[[object, Reads], None]) -> None:
        self._stage = stage
        self._read = read
        self._described = False
        self._graph: Graph | None = None
        self._closure: Reclosing | None = None
        self._readers: dict[int, dict[object, int]] = defaultdict(dict)
        self._declared: Blocks = {}
        self._out: Blocks = {}
        self._promised: Blocks = {}
        self._asking: set[int] = set()
        self._touched: set[int] = set()
        """The tiles of which anything has changed since the last check."""

    def reshape(self, described: bool) -> None:
        self._described = described
        self._touched.update(self._declared, self._out)
        graph = self._stage.graph if described else None
        if graph is None or graph is not self._graph:
            self._graph, self._closure, self._promised = graph, None, {}
            while self._asking:
                self._read((self, self._asking.pop()), {})

    def note_out(self, name: int, blocks: int) -> None:
        self._out[name] = blocks
        self._touched.add(name)

    def note_need(self, name: int, reader: object, blocks: int) -> None:
        readers = self._readers[name]
        if blocks:
            readers[reader] = blocks
        else:
            readers.pop(reader, None)
        declared = fgp.children_need(readers.values())
        if declared != self._declared.get(name, 0):
            self._declared[name] = declared
            self._touched.add(name)

    def check(self) -> None:
        if not self._described:
            return
        stage, graph, names = self._stage, self._graph, self._touched
        self._touched = set()
        if graph is not None:
            placements = [p for each in stage.placements.values() for p in each]
            self._check_vertices(graph, self._close(graph, names, placements), placements)
        else:
            self._check_whole()
        for name in names:
            if tile := stage.tiles.get(name):
                self._check_need(tile)

    def _close(self, graph: Graph, names: set[int], placements: list[Placement]) -> Reclosing:
        """Take in the changes, and add to ``names`` the own tiles whose need moves with them."""
        declared, out, promised, closure = {}, {}, _promised(placements), self._closure
        for name in names:
            number = tiles.number_of(name, graph)
            if name in self._declared:
                declared[number] = self._declared[name]
            if name in self._out:
                out[number] = self._out[name]
        before, self._promised = self._promised, promised
        if closure is None:
            closure = self._closure = Reclosing(graph, declared, out, promised)
            moved = [number for number, blocks in enumerate(closure.need) if blocks]
        else:
            changed = before.items() ^ promised.items() if before != promised else ()
            moved = closure.update(declared, out, {v: promised.get(v, 0) for v, _ in changed})
        for number in moved:
            if number >= graph.first_made:
                names.add(graph.position.get(number, -number))
            else:
                self._ask(number, {tiles.name_of(self._stage, graph, number): closure.need[number]})
        return closure

    def _ask(self, argument: int, reads: Reads) -> None:
        """Each input tile of the graph is a reader of its own, since two may be the same tile."""
        self._asking.add(argument)
        self._read((self, argument), reads)

    def _check_vertices(
        self, graph: Graph, closure: Reclosing, placements: list[Placement]
    ) -> None:
        stage = self._stage
        for placement in placements:
            if not (placement.replica or placement.left & closure.demands[placement.vertex].future):
                text = f"attempt {placement.attempt} goes on, but none of its blocks is wanted"
                block = _block(stage, graph, placement.vertex, placement.left)
                raise Violation(_FUTURE, text, block)
        if closure.unplaced != stage.unplaced:
            vertex = max(compress(range(len(graph)), map(ne, closure.unplaced, stage.unplaced)))
            unplaced, counted = closure.unplaced[vertex], stage.unplaced[vertex]
            raise Violation(
                _FUTURE,
                f"vertex {vertex} ({graph.template(vertex).name}) of {stage.name} has "
                f"{unplaced:#b} to be placed, but the scheduler counts {counted:#b}",
                _block(stage, graph, vertex, unplaced ^ counted),
            )

    def _check_whole(self) -> None:
        """A stage with no graph is one vertex, which reads every block of its inputs."""
        stage, missing = self._stage, None
        for name, need in () if stage.uploaded else self._declared.items():
            if need and (blocks := fgp.future(need, -1, self._out.get(name, 0))):
                missing = stage.id, name, lowest(blocks)
                break
        if stage.wanted != (missing is not None):
            verdict = "lacks a needed block, but is not" if missing else "lacks nothing, but is"
            raise Violation(_FUTURE, f"{stage.name} {verdict} wanted", missing)
        if missing and not self._asking:
            places = [(x, name) for x, output in stage.inputs for name in x.positions(output)]
            self._ask(_WHOLE, {(source, name): source.all_of(name) for source, name in places})

    def _check_need(self, tile: TileState) -> None:
        stage, need = self._stage, self._declared.get(tile.name, 0)
        if self._graph is not None and self._closure is not None:
            need |= self._closure.need[tiles.number_of(tile.name, self._graph)]
        # The inner tiles of a stage that awaits its graph are all kept until it comes.
        if (tile.name >= 0 or not stage.wanted) and tile.wanted != need:
            raise Violation(
                _NEED,
                f"readers need {need:#b} of a tile of {stage.name}, "
                f"but the scheduler counts {tile.wanted:#b}",
                (stage.id, tile.name, lowest(tile.wanted ^ need)),
            )


def _held(tile: TileState) -> int:
    """The copies of a node that has no link do not count."""
    held = 0
    for node, blocks in tile.holders.items():
        if node.link is not None:
            held |= blocks
    if held != tile.out:
        text = f"living nodes hold {held:#b} of a tile, but out is {tile.out:#b}"
        raise Violation(_FUTURE, text, (tile.stage.id, tile.name, lowest(held ^ tile.out)))
    return held


def _claimed(reader: Reader, claims: list[Claim]) -> Reads:
    reads: Reads = {}
    if isinstance(reader, Placement) and reader.stage.graph is None:
        return reads
    persists = not isinstance(reader, Placement) and reader.copies
    for claim in claims:
        place = stage, name = claim.tile.stage, claim.tile.name
        if blocks := stage.all_of(name) if persists else claim.blocks:
            reads[place] = reads.get(place, 0) | blocks
    return reads


def _promised(placements: list[Placement]) -> Blocks:
    """What each vertex's placements have left to make."""
    promised: Blocks = {}
    for placement in placements:
        if not placement.replica:
            promised[placement.vertex] = promised.get(placement.vertex, 0) | placement.left
    return promised


def _block(stage: StageState, graph: Graph, vertex: int, blocks: int) -> tuple[int, int, int]:
    name, part = next(iter(outputs_of(stage, graph, vertex, blocks).items()))
    return stage.id, name, lowest(part)
