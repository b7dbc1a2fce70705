"""The need as ``fgp.close`` finds it from the sinks, against what the scheduler has kept up.

Only facts are taken from the scheduler: what each sink lacks, which node holds what, and what each
attempt last reported.
"""

from collections import defaultdict

from madlinq import fgp
from madlinq.plan.graph import Graph
from madlinq.scheduler import tiles
from madlinq.scheduler.faults.invalidation import outputs_of
from madlinq.scheduler.stages import StageState
from madlinq.scheduler.state import State
from madlinq.sim.invariants.violation import Violation, lowest

_NEED = "need = dep(future) − in"
_FUTURE = "future = (children.need ∩ ALL) − out"

Needs = dict[StageState, dict[int, int]]


def check_equations(state: State) -> None:
    needs: Needs = defaultdict(lambda: defaultdict(int))
    described = [stage for stage in state.stages.values() if stage.spec is not None]
    for stage in sorted(described, key=lambda stage: -stage.order):
        need = needs[stage]
        for sink in stage.sinks:
            for name, claim in sink.claims.items():
                need[name] |= stage.all_of(name) if sink.copies else claim.blocks
        if stage.graph is None:
            _check_whole(stage, needs, _out(stage))
        else:
            _check_vertices(stage, stage.graph, needs, _out(stage))
        for name, tile in stage.tiles.items():
            # The inner tiles of a stage that awaits its graph are all kept until it comes.
            if (name >= 0 or not stage.wanted) and tile.wanted != need[name]:
                raise Violation(
                    _NEED,
                    f"readers need {need[name]:#b} of a tile of {stage.name}, "
                    f"but the scheduler counts {tile.wanted:#b}",
                    (stage.id, name, lowest(tile.wanted ^ need[name])),
                )


def _check_vertices(stage: StageState, graph: Graph, needs: Needs, out: dict[int, int]) -> None:
    placements = [placement for each in stage.placements.values() for placement in each]
    promised: dict[int, int] = defaultdict(int)
    for placement in placements:
        promised[placement.vertex] |= 0 if placement.replica else placement.left
        for claim in filter(None, placement.claims):
            needs[claim.tile.stage][claim.tile.name] |= claim.blocks
    declared = {tiles.number_of(name, graph): each for name, each in needs[stage].items()}
    out = {tiles.number_of(name, graph): blocks for name, blocks in out.items()}
    need, demands, demand_of = fgp.close(graph, declared, out, promised)
    for placement in placements:
        if not (placement.replica or placement.left & demands[demand_of[placement.vertex]].future):
            text = f"attempt {placement.attempt} goes on, but none of its blocks is wanted"
            raise Violation(_FUTURE, text, _block(stage, graph, placement.vertex, placement.left))
    for vertex, counted in reversed(list(enumerate(stage.unplaced))):
        if (unplaced := demands[demand_of[vertex]].unplaced) != counted:
            raise Violation(
                _FUTURE,
                f"vertex {vertex} ({graph.template(vertex).name}) of {stage.name} has "
                f"{unplaced:#b} to be placed, but the scheduler counts {counted:#b}",
                _block(stage, graph, vertex, unplaced ^ counted),
            )
    for number, blocks in enumerate(need):
        if blocks:
            source, name = tiles.name_of(stage, graph, number)
            needs[source][name] |= blocks


def _out(stage: StageState) -> dict[int, int]:
    out = {}
    for name, tile in stage.tiles.items():
        held = fgp.children_need(each for n, each in tile.holders.items() if n.link is not None)
        if held != tile.out:
            text = f"living nodes hold {held:#b} of a tile, but out is {tile.out:#b}"
            raise Violation(_FUTURE, text, (stage.id, name, lowest(held ^ tile.out)))
        out[name] = held
    return out


def _check_whole(stage: StageState, needs: Needs, out: dict[int, int]) -> None:
    """A stage with no graph is one vertex, which reads every block of its inputs."""
    futures = {name: fgp.future(need, -1, out.get(name, 0)) for name, need in needs[stage].items()}
    lacking = ((stage.id, name, lowest(blocks)) for name, blocks in futures.items() if blocks)
    missing = None if stage.uploaded else next(lacking, None)
    if stage.wanted != (missing is not None):
        verdict = "lacks a needed block, but is not" if missing else "lacks nothing, but is"
        raise Violation(_FUTURE, f"{stage.name} {verdict} wanted", missing)
    for source, output in stage.inputs if missing else ():
        needs[source].update((name, source.all_of(name)) for name in source.positions(output))


def _block(stage: StageState, graph: Graph, vertex: int, blocks: int) -> tuple[int, int, int]:
    name, part = next(iter(outputs_of(stage, graph, vertex, blocks).items()))
    return stage.id, name, lowest(part)
