"""The need as ``fgp.close`` finds it from the sinks, against what the scheduler has kept up.

Only facts are taken from the scheduler: what each sink lacks, which node holds what, and what each
attempt last reported. All the rest is worked out afresh.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from operator import attrgetter, ne

from madlinq import fgp
from madlinq.plan.graph import Graph
from madlinq.scheduler import tiles
from madlinq.scheduler.faults.invalidation import outputs_of
from madlinq.scheduler.frontier import TileState
from madlinq.scheduler.stages import StageState
from madlinq.scheduler.state import State
from madlinq.sim.invariants.violation import Violation, lowest

_NEED = "need = dep(future) − in"
_FUTURE = "future = (children.need ∩ ALL) − out"

Blocks = dict[int, int]
"""A set of blocks for each of some tiles, or vertices."""
Needs = dict[StageState, Blocks]
Closure = tuple[list[int], list[fgp.Demand], Sequence[int]]


def closed(graph: Graph, *facts: Iterable[tuple[int, int]]) -> Closure:
    """``fgp.close`` of the items of its arguments, so that it can be memoised."""
    return fgp.close(graph, *map(dict, facts))


def check_equations(state: State, close: Callable[..., Closure] = closed) -> None:
    stages = sorted(state.stages.values(), key=attrgetter("order"), reverse=True)
    needs = _claimed(stages)
    for stage in stages:  # Consumers first.
        out = {name: _held(tile) for name, tile in stage.tiles.items()}
        if stage.spec is None:
            continue
        if stage.graph is None:
            _check_whole(stage, out, needs)
        else:
            _check_vertices(stage, stage.graph, out, needs, close)
        for name, tile in stage.tiles.items():
            # The inner tiles of a stage that awaits its graph are all kept until it comes.
            if (name >= 0 or not stage.wanted) and tile.wanted != (need := needs[stage][name]):
                raise Violation(
                    _NEED,
                    f"readers need {need:#b} of a tile of {stage.name}, "
                    f"but the scheduler counts {tile.wanted:#b}",
                    (stage.id, name, lowest(tile.wanted ^ need)),
                )


def _claimed(stages: list[StageState]) -> Needs:
    """What the sinks and the placed vertices need. A sink that persists needs whole tiles."""
    needs: Needs = defaultdict(lambda: defaultdict(int))
    for stage in stages:
        for sink in stage.sinks:
            for name, claim in sink.claims.items():
                needs[stage][name] |= stage.all_of(name) if sink.copies else claim.blocks
        for placements in stage.placements.values() if stage.graph is not None else ():
            for placement in placements:
                for claim in filter(None, placement.claims):
                    needs[claim.tile.stage][claim.tile.name] |= claim.blocks
    return needs


def _check_vertices(
    stage: StageState, graph: Graph, out: Blocks, needs: Needs, close: Callable[..., Closure]
) -> None:
    """It adds to ``needs`` what the vertices read that are yet to be placed."""
    placements = [p for each in stage.placements.values() for p in each]
    promised: Blocks = defaultdict(int)
    for placement in placements:
        promised[placement.vertex] |= 0 if placement.replica else placement.left
    declared, held = (
        tuple([(tiles.number_of(name, graph), blocks) for name, blocks in facts.items() if blocks])
        for facts in (needs[stage], out)
    )
    need, demands, demand_of = close(graph, declared, held, tuple(promised.items()))
    for placement in placements:
        if not (placement.replica or placement.left & demands[demand_of[placement.vertex]].future):
            text = f"attempt {placement.attempt} goes on, but none of its blocks is wanted"
            raise Violation(_FUTURE, text, _block(stage, graph, placement.vertex, placement.left))
    futures = [demands[index].unplaced for index in demand_of]
    if futures != stage.unplaced:
        vertex = max(compress(range(len(graph)), map(ne, futures, stage.unplaced)))
        unplaced, counted = futures[vertex], stage.unplaced[vertex]
        raise Violation(
            _FUTURE,
            f"vertex {vertex} ({graph.template(vertex).name}) of {stage.name} has "
            f"{unplaced:#b} to be placed, but the scheduler counts {counted:#b}",
            _block(stage, graph, vertex, unplaced ^ counted),
        )
    for number in compress(range(graph.first_made), need):
        source, name = tiles.name_of(stage, graph, number)
        needs[source][name] |= need[number]
    needs[stage].update({name: need[tiles.number_of(name, graph)] for name in stage.tiles})


def _check_whole(stage: StageState, out: Blocks, needs: Needs) -> None:
    """A stage with no graph is one vertex, which reads every block of its inputs."""
    missing = None
    for name, need in () if stage.uploaded else needs[stage].items():
        if blocks := fgp.future(need, -1, out.get(name, 0)):
            missing = stage.id, name, lowest(blocks)
            break
    if stage.wanted != (missing is not None):
        verdict = "lacks a needed block, but is not" if missing else "lacks nothing, but is"
        raise Violation(_FUTURE, f"{stage.name} {verdict} wanted", missing)
    for source, output in stage.inputs if missing else ():
        needs[source].update({name: source.all_of(name) for name in source.positions(output)})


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


def _block(stage: StageState, graph: Graph, vertex: int, blocks: int) -> tuple[int, int, int]:
    name, part = next(iter(outputs_of(stage, graph, vertex, blocks).items()))
    return stage.id, name, lowest(part)
