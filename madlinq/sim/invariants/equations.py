"""The two equations, worked out afresh from the sinks and compared with the scheduler's own.

Only facts are taken from the scheduler: what each sink lacks, which node holds what, and what each
attempt last reported.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from madlinq.plan.graph import Graph
from madlinq.plan.template import Template
from madlinq.scheduler import tiles
from madlinq.scheduler.stages import StageState
from madlinq.scheduler.state import State
from madlinq.sim.invariants.violation import Violation, lowest

_NEED = "need = dep(future) − in"
_FUTURE = "future = (children.need ∩ ALL) − out"

Needs = dict[StageState, dict[int, int]]


class _Row(NamedTuple):
    vertex: int
    template: Template
    outputs: list[tuple[int, int, int]]
    """Each tile's name, all its blocks, and their offset in the vertex's future."""
    inputs: list[tuple[StageState, int]]


class Equations:
    def __init__(self, state: State) -> None:
        self._state = state
        self._rows: dict[StageState, tuple[Graph, list[_Row]]] = {}

    def check(self) -> None:
        needs: Needs = defaultdict(dict)
        described = [stage for stage in self._state.stages.values() if stage.spec is not None]
        for stage in sorted(described, key=lambda stage: -stage.order):
            need = needs[stage]
            for sink in stage.sinks:
                for name, claim in sink.claims.items():
                    blocks = stage.all_of(name) if sink.copies else claim.blocks
                    need[name] = need.get(name, 0) | blocks
            out = _out(stage)
            if stage.graph is None:
                self._rows.pop(stage, None)
                _check_whole(stage, needs, out)
            else:
                self._check_vertices(stage, stage.graph, needs, out)
            for name, tile in stage.tiles.items():
                # The inner tiles of a stage that awaits its graph are all kept until it comes.
                if (name >= 0 or not stage.wanted) and tile.wanted != need.get(name, 0):
                    raise Violation(
                        _NEED,
                        f"readers need {need.get(name, 0):#b} of a tile of {stage.name}, "
                        f"but the scheduler counts {tile.wanted:#b}",
                        (stage.id, name, lowest(tile.wanted ^ need.get(name, 0))),
                    )

    def _check_vertices(
        self, stage: StageState, graph: Graph, needs: Needs, out: dict[int, int]
    ) -> None:
        if stage not in self._rows or self._rows[stage][0] is not graph:
            self._rows[stage] = graph, [_row(stage, graph, v) for v in reversed(range(len(graph)))]
        need = needs[stage]
        for vertex, template, outputs, inputs in self._rows[stage][1]:
            future = 0
            for name, all_, start in outputs:
                if name in need:
                    future |= (need[name] & all_ & ~out.get(name, 0)) << start
            unplaced = future
            for placement in stage.placements.get(vertex, ()):
                if not (placement.replica or placement.left & future):
                    text = f"attempt {placement.attempt} goes on, but none of its blocks is wanted"
                    raise Violation(_FUTURE, text, _block(stage, outputs, placement.left))
                unplaced &= -1 if placement.replica else ~placement.left
                for (source, name), claim in zip(inputs, placement.claims, strict=True):
                    if claim is not None and claim.blocks:
                        needs[source][name] = needs[source].get(name, 0) | claim.blocks
            if unplaced != stage.unplaced[vertex]:
                raise Violation(
                    _FUTURE,
                    f"vertex {vertex} ({template.name}) of {stage.name} has {unplaced:#b} to be "
                    f"placed, but the scheduler counts {stage.unplaced[vertex]:#b}",
                    _block(stage, outputs, unplaced ^ stage.unplaced[vertex]),
                )
            if unplaced:
                reads = template.plan(unplaced).reads_each
                for (source, name), blocks in zip(inputs, reads, strict=True):
                    if blocks:
                        needs[source][name] = needs[source].get(name, 0) | blocks


def _out(stage: StageState) -> dict[int, int]:
    out = {}
    for name, tile in stage.tiles.items():
        held = 0
        for node, blocks in tile.holders.items():
            held |= blocks if node.link is not None else 0
        if held != tile.out:
            text = f"living nodes hold {held:#b} of a tile, but out is {tile.out:#b}"
            raise Violation(_FUTURE, text, (stage.id, name, lowest(held ^ tile.out)))
        out[name] = held
    return out


def _check_whole(stage: StageState, needs: Needs, out: dict[int, int]) -> None:
    """A stage with no graph is one vertex, which reads every block of its inputs."""
    missing = None
    for name, blocks in () if stage.uploaded else needs[stage].items():
        if blocks & ~out.get(name, 0):
            missing = (stage.id, name, lowest(blocks & ~out.get(name, 0)))
            break
    if stage.wanted != (missing is not None):
        verdict = "lacks a needed block, but is not" if missing else "lacks nothing, but is"
        raise Violation(_FUTURE, f"{stage.name} {verdict} wanted", missing)
    for source, output in stage.inputs if missing else ():
        needs[source].update((name, source.all_of(name)) for name in source.positions(output))


def _row(stage: StageState, graph: Graph, vertex: int) -> _Row:
    template = graph.template(vertex)
    names = [tiles.name_of(stage, graph, number)[1] for number in graph.outputs(vertex)]
    outputs = zip(names, template.by_output(template.all), template.output_starts, strict=False)
    # A zero tile has no blocks, so the name that it is given is never used.
    inputs = [tiles.name_of(stage, graph, n) if n else (stage, 0) for n in graph.inputs(vertex)]
    return _Row(vertex, template, list(outputs), inputs)


def _block(
    stage: StageState, outputs: list[tuple[int, int, int]], blocks: int
) -> tuple[int, int, int] | None:
    found = ((name, blocks >> start & all_) for name, all_, start in outputs)
    return next(((stage.id, name, lowest(part)) for name, part in found if part), None)
