"""Distrusting blocks, and all that was computed from them.

A condemned block gets a later generation, and so does its forward slice. Copies under the old one,
wherever they still lie or travel, then count for nothing.
"""

from __future__ import annotations

from collections.abc import Iterable
from heapq import heappop, heappush

from madlinq import fgp
from madlinq.fgp.audits import unvouched
from madlinq.net.messages import Altered, Key
from madlinq.plan.graph import Graph
from madlinq.scheduler import demand, replicas, tiles
from madlinq.scheduler.faults.audits import Audit
from madlinq.scheduler.frontier import EVERYTHING
from madlinq.scheduler.stages import StageState, walk
from madlinq.scheduler.state import Sink, State

Doomed = dict[int, int] | None
"""By name, the condemned blocks of each of a stage's tiles; ``None`` for the whole stage."""

_WHOLE = 1 << 62  # Stands for all the tiles of a stage; no tile has this name.
_UNREPEATED = (
    "{} had to run again, and gave other values than those that a persisted matrix was made from; "
    "give it an rng argument if it is random, or call it anew to use new values"
)


def condemn(state: State, stage: StageState, doomed: Doomed) -> None:
    state.losses += 1
    if state.stages.get(stage.id) is stage:
        _sweep(state, stage, doomed, once=False)


def abandon(state: State, audit: Audit) -> None:
    """One of an audit's attempts has ended early. Whatever ended it has counted as the loss."""
    primary, stage = audit.primary, audit.primary.stage
    blocks = unvouched(audit.blocks, primary.thorough and not audit.optional)
    if blocks and state.stages.get(stage.id) is stage:
        doomed = outputs_of(stage, stage.graph, primary.vertex, blocks) if stage.graph else None
        _sweep(state, stage, doomed, once=False)


def outputs_of(stage: StageState, graph: Graph, vertex: int, blocks: int) -> dict[int, int]:
    each = zip(graph.outputs(vertex), graph.template(vertex).by_output(blocks), strict=True)
    return {tiles.name_of(stage, graph, number)[1]: part for number, part in each if part}


def compare_digests(
    state: State, digests: Iterable[tuple[Key, int]]
) -> list[tuple[StageState, str]]:
    """Record the hashes of blocks that need not repeat, and act where one has not.

    Returns the stages for which there is no remedy, each with the reason.
    """
    changed: list[tuple[StageState, str]] = []
    for (stage_id, name, index, generation), digest in digests:
        stage = state.stages.get(stage_id)
        if stage is None or generation != stage.generation_of(name, index):
            continue
        stage.digests = stage.digests or {}
        if stage.digests.setdefault((name, index), digest) == digest:
            continue
        graph, stage.bound = stage.graph, stage.bound and _upholds_persisted(stage)
        if graph is None:
            if not stage.bound:
                condemn(state, stage, None)
            continue
        vertex = tiles.maker_of(name, graph)
        template = graph.template(vertex)
        if template.repeat == "must not differ":
            changed.append(
                (stage, f"the source of {stage.name} has changed since it was first read")
            )
            doomed = None
        else:
            doomed = outputs_of(stage, graph, vertex, template.all)
            if stage.bound:
                changed.append((stage, _UNREPEATED.format(template.name)))
        if not stage.bound:  # The node has let nothing out that differs from a hash it was told.
            condemn(state, stage, doomed)
    return changed


def _upholds_persisted(stage: StageState) -> bool:
    """Cache may keep a stage known for longer than the persisted matrix that was made from it."""
    if stage.bound_by is not None and stage.bound_by.active:
        return True
    after = walk([stage], lambda each: each.consumers)
    return any(sink.copies for each in after if not each.covers for sink in each.sinks)


def clear_for_running(state: State, stage: StageState, graph: Graph, vertex: int) -> bool:
    """Before a vertex that may differ runs, condemn whatever a hash could not vouch for.

    Says whether nothing had to be, so that it can be placed at once.
    """
    template = graph.template(vertex)
    state.ran_unrepeatable = True
    known = _hashed(stage, graph, vertex)
    unknown = stage.unplaced[vertex] & ~known
    for placement in stage.placements.get(vertex, ()):
        known |= placement.left
    # New blocks would come from a second run of steps that older blocks also came from.
    if known and not set(template.plan(unknown).steps).isdisjoint(template.plan(known).steps):
        condemn(state, stage, outputs_of(stage, graph, vertex, template.all))
        return False
    if stage.doubted is not None and unknown:
        # It may have run under an earlier scheduler, whose hashes are lost.
        return not _sweep(state, stage, outputs_of(stage, graph, vertex, unknown), once=True)
    return True


def _hashed(stage: StageState, graph: Graph, vertex: int) -> int:
    """The outputs of a vertex whose hashes are on record."""
    known, first = 0, graph.output_starts[vertex]
    for number, (all_, start) in enumerate(graph.template(vertex).outputs, first):
        name = graph.position.get(number, -number)
        for index in fgp.members(all_):
            known |= ((name, index) in (stage.digests or ())) << start + index
    return known


def _sweep(state: State, first: StageState, doomed: Doomed, once: bool) -> bool:
    """Condemn a forward slice, stage by stage; with ``once``, skip what was so swept before."""
    generation = state.number()
    direct: dict[StageState, Doomed] = {first: doomed}
    through_inputs: dict[StageState, dict[int, int]] = {}
    due = [(first.order, first.id)]
    swept = False
    while due:
        stage = state.stages[heappop(due)[1]]
        doomed = direct.get(stage, {})
        if stage.graph is None and stage is not first:
            doomed = None
        memory = stage.doubted if once else None
        if memory is not None and memory.get(_WHOLE):
            continue
        if doomed is not None and stage.graph is not None:
            tainted = through_inputs.get(stage, {})
            doomed = _forward(stage, stage.graph, doomed, tainted, memory)
        elif memory is not None:
            memory[_WHOLE] = EVERYTHING
        if doomed == {}:
            continue
        swept = True
        _raise(state, stage, doomed, generation)
        for consumer in stage.consumers:
            if consumer not in through_inputs:
                through_inputs[consumer] = {}
                heappush(due, (consumer.order, consumer.id))
        names = range(stage.starts[-1]) if doomed is None else [n for n in doomed if n >= 0]
        for name in names:
            for consumer, _, number in tiles.appearances(stage, name):
                if consumer is not stage:
                    blocks = stage.all_of(name) if doomed is None else doomed[name]
                    through_inputs[consumer][number] = blocks
    return swept


def _forward(
    stage: StageState,
    graph: Graph,
    doomed: dict[int, int],
    tainted: dict[int, int],
    memory: dict[int, int] | None,
) -> dict[int, int]:
    """The forward slice, within one stage, of some of its own blocks and some of its inputs'."""
    swept, names = {} if memory is None else memory, graph.position
    wrong = tainted | {tiles.number_of(name, graph): blocks for name, blocks in doomed.items()}
    slice_, readers = fgp.condemned(graph, wrong, lambda n: swept.get(names.get(n, -n), 0))
    for vertex in stage.scrutiny.cases.keys() & readers:
        stage.scrutiny.cases[vertex].reopen()
    found = {names.get(n, -n): blocks for n, blocks in slice_.items() if n >= graph.first_made}
    swept.update({name: swept.get(name, 0) | blocks for name, blocks in found.items()})
    return found


def _raise(state: State, stage: StageState, doomed: Doomed, generation: int) -> None:
    """Give blocks a new generation, after dropping their copies and all attempts that use them."""
    affected = dict.fromkeys(stage.tiles, EVERYTHING) if doomed is None else doomed
    stopped = [p for placements in stage.placements.values() for p in placements]
    if doomed is not None and stage.graph is not None:
        graph = stage.graph
        stopped = [
            placement
            for placement in stopped
            if any(name in doomed for name in outputs_of(stage, graph, placement.vertex, -1))
        ]
    for name, blocks in affected.items():
        tile = stage.tiles.get(name)
        if tile is None:
            continue
        for claim in list(tile.claims):
            if not isinstance(claim.owner, Sink) and claim.blocks & blocks:
                demand.end_placement(state, claim.owner, abort=True)
        replicas.free(state, tile, blocks)
    for placement in stopped:
        demand.end_placement(state, placement, abort=True)
    if doomed is None:
        stage.generation, stage.generations, stage.digests = generation, None, None
        for case in stage.scrutiny.cases.values():
            case.reopen()
    else:
        stage.generations = stage.generations or {}
        for name, blocks in doomed.items():
            for index in fgp.members(blocks):
                stage.generations.setdefault(name, {})[index] = generation
                if stage.digests:
                    stage.digests.pop((name, index), None)
    for sink in stage.sinks:
        for name, claim in sink.claims.items():
            again = stage.all_of(name) if doomed is None else doomed.get(name, 0)
            if again:
                claim.tile = tiles.named(stage, name)
                demand.set_claim(state, claim, claim.blocks | again)
                if not (sink.round.active or sink.pending):
                    state.post(sink.round.client, Altered(stage.name))
                sink.pending.add(name)
