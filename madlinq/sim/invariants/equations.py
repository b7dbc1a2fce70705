"""The need as ``fgp.close`` finds it from the sinks, against what the scheduler has kept up.

Only facts are taken from the scheduler: what each sink lacks, which node holds what, and what each
attempt last reported. Nor is it asked what has changed. Each check compares every fact with a copy
from the last one, and works out again whatever follows from those that differ.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import compress
from operator import attrgetter, ne
from typing import Any

from madlinq import fgp
from madlinq.plan.graph import Graph
from madlinq.scheduler import tiles
from madlinq.scheduler.faults.invalidation import outputs_of
from madlinq.scheduler.frontier import Placement, TileState
from madlinq.scheduler.stages import StageState
from madlinq.scheduler.state import State
from madlinq.sim.invariants.reclosing import Reclosing
from madlinq.sim.invariants.violation import Violation, lowest

_NEED = "need = dep(future) − in"
_FUTURE = "future = (children.need ∩ ALL) − out"

_OF_TILE = attrgetter("out", "all", "holders", "needs")
_OF_STAGE = attrgetter("graph", "wanted", "blankets")

Blocks = dict[int, int]
"""A set of blocks for each of some tiles, or vertices."""
Asked = dict[StageState, list[Blocks]]
"""What each reader needs of each stage."""


class Equations:
    def __init__(self, state: State) -> None:
        self._state = state
        self._stages: dict[StageState, _Stage] = {}
        self._links: dict[Any, int | None] = {}
        """The link that each holder had. The copies of one that has none do not count."""

    def check(self) -> None:
        if any(node.link != link for node, link in self._links.items()):
            self._links.clear()
            self._stages.clear()
        asked: Asked = defaultdict(list)
        known, self._stages = self._stages, {}
        described = [stage for stage in self._state.stages.values() if stage.spec is not None]
        for stage in sorted(described, key=attrgetter("order"), reverse=True):
            checker = known.get(stage)
            if checker is None or checker.facts != _OF_STAGE(stage):
                checker = _Stage(stage, self._links)
            self._stages[stage] = checker
            checker.check(asked)


class _Stage:
    """One stage, for as long as it keeps its graph, or its lack of one."""

    def __init__(self, stage: StageState, links: dict[Any, int | None]) -> None:
        self.facts = (stage.graph, stage.wanted, dict(stage.blankets))
        self._stage = stage
        self._links = links
        self._tiles: dict[int, tuple[Any, ...]] = {}
        self._asked: list[Blocks] | None = None
        self._declared: Blocks = {}
        self._promised: Blocks = {}
        self._closure: Reclosing | None = None
        self._reads: list[tuple[StageState, Blocks]] = []
        """What it needs of its inputs. A dict here is replaced, and never changed."""

    def check(self, asked: Asked) -> None:
        stage, graph = self._stage, self._stage.graph
        for sink in stage.sinks:
            each = sink.claims.items()
            asked[stage].append({n: stage.all_of(n) if sink.copies else c.blocks for n, c in each})
        placements = [p for each in stage.placements.values() for p in each] if graph else []
        promised = _promised(placements, asked) if placements else {}
        out, needs = self._changed_tiles(), asked.get(stage, [])
        declared, first = {}, self._asked is None
        if needs != self._asked:
            before, self._asked, self._declared = self._declared, needs, _union(needs)
            declared = _changes(before, self._declared)
        names = [*out, *declared]
        if graph is not None:
            names += self._close(graph, declared, out, promised)
            self._check_vertices(graph, placements)
        elif names or first:
            self._check_whole()
        for name in names:
            if tile := stage.tiles.get(name):
                self._check_need(tile)
        for source, blocks in self._reads:
            asked[source].append(blocks)

    def _changed_tiles(self) -> Blocks:
        """The ``out`` of each tile that has come, gone or changed in any way."""
        now, seen, out = self._stage.tiles, self._tiles, {}
        differs = map(ne, map(_OF_TILE, now.values()), map(seen.get, now))
        for name, tile in compress(now.items(), differs):
            self._links.update({node: node.link for node in tile.holders})
            held = fgp.children_need([b for n, b in tile.holders.items() if n.link is not None])
            if held != tile.out:
                text = f"living nodes hold {held:#b} of a tile, but out is {tile.out:#b}"
                raise Violation(_FUTURE, text, (self._stage.id, name, lowest(held ^ tile.out)))
            seen[name] = (held, tile.all, dict(tile.holders), dict(tile.needs))
            out[name] = held
        for name in seen.keys() - now.keys() if len(seen) > len(now) else ():
            del seen[name]
            out[name] = 0
        return out

    def _close(self, graph: Graph, declared: Blocks, out: Blocks, promised: Blocks) -> list[int]:
        """Take in the changes, and return the stage's own tiles whose need moves with them."""
        stage = self._stage
        declared = {tiles.number_of(name, graph): blocks for name, blocks in declared.items()}
        out = {tiles.number_of(name, graph): blocks for name, blocks in out.items()}
        promised, self._promised = _changes(self._promised, promised), promised
        if self._closure is None:
            self._closure = Reclosing(graph, declared, out, promised)
            moved = [number for number, blocks in enumerate(self._closure.need) if blocks]
        elif declared or out or promised:
            moved = self._closure.update(declared, out, promised)
        else:
            return []
        if not self._reads or any(number < graph.first_made for number in moved):
            reads: Asked = defaultdict(list)
            for number, blocks in enumerate(self._closure.need[: graph.first_made]):
                if blocks:
                    source, name = tiles.name_of(stage, graph, number)
                    reads[source].append({name: blocks})
            self._reads = [(source, _union(reads[source])) for source, _ in stage.inputs]
        return [graph.position.get(n, -n) for n in moved if n >= graph.first_made]

    def _check_vertices(self, graph: Graph, placements: list[Placement]) -> None:
        stage, closure = self._stage, self._closure
        assert closure is not None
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
            if blocks := fgp.future(need, -1, self._tiles.get(name, (0,))[0]):
                missing = stage.id, name, lowest(blocks)
                break
        if stage.wanted != (missing is not None):
            verdict = "lacks a needed block, but is not" if missing else "lacks nothing, but is"
            raise Violation(_FUTURE, f"{stage.name} {verdict} wanted", missing)
        if missing and not self._reads:
            self._reads = [
                (source, {name: source.all_of(name) for name in source.positions(output)})
                for source, output in stage.inputs
            ]

    def _check_need(self, tile: TileState) -> None:
        stage, need = self._stage, self._declared.get(tile.name, 0)
        if stage.graph is not None and self._closure is not None:
            need |= self._closure.need[tiles.number_of(tile.name, stage.graph)]
        # The inner tiles of a stage that awaits its graph are all kept until it comes.
        if (tile.name >= 0 or not stage.wanted) and tile.wanted != need:
            raise Violation(
                _NEED,
                f"readers need {need:#b} of a tile of {stage.name}, "
                f"but the scheduler counts {tile.wanted:#b}",
                (stage.id, tile.name, lowest(tile.wanted ^ need)),
            )


def _promised(placements: list[Placement], asked: Asked) -> Blocks:
    """What each vertex's placements have left to make. What they claim is added to ``asked``."""
    promised: Blocks = {}
    claimed: dict[StageState, Blocks] = defaultdict(dict)
    for placement in placements:
        if not placement.replica:
            promised[placement.vertex] = promised.get(placement.vertex, 0) | placement.left
        for claim in placement.claims:
            if claim is not None and claim.blocks:
                of_stage, name = claimed[claim.tile.stage], claim.tile.name
                of_stage[name] = of_stage.get(name, 0) | claim.blocks
    for source, blocks in claimed.items():
        asked[source].append(blocks)
    return promised


def _union(needs: list[Blocks]) -> Blocks:
    union: Blocks = {}
    for need in needs:
        both = {name: union[name] | need[name] for name in union.keys() & need.keys()}
        union |= need
        union |= both
    return union


def _changes(before: Blocks, after: Blocks) -> Blocks:
    return {key: after.get(key, 0) for key, _ in before.items() ^ after.items()}


def _block(stage: StageState, graph: Graph, vertex: int, blocks: int) -> tuple[int, int, int]:
    name, part = next(iter(outputs_of(stage, graph, vertex, blocks).items()))
    return stage.id, name, lowest(part)
