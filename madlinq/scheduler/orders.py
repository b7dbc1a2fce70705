"""Starting an attempt: claiming its inputs, and telling the node all that it needs to know."""

from __future__ import annotations

import math

from madlinq import fgp
from madlinq.net.messages import Define, Operand, Place, Priority
from madlinq.plan.block_graph import Template
from madlinq.plan.graph import Graph
from madlinq.scheduler import blame, caching, demand, load, replicas, tiles
from madlinq.scheduler.faults import checking
from madlinq.scheduler.faults.audits import Audit
from madlinq.scheduler.frontier import Placement
from madlinq.scheduler.stages import StageState
from madlinq.scheduler.state import NodeState, Round, State

_LAST: Priority = (2, 0, 0.0)


def priority(stage: StageState, graph: Graph, vertex: int) -> Priority:
    """Light stages first, and of those the last, since they free memory; then the critical path.

    A light stage that reads only persisted matrices frees nothing, so it goes just in time.
    A user's function that may have killed a node is tried again before the rest of its stage.
    """
    if stage.strikes and stage.external and vertex in stage.strikes:
        light = stage.spec is not None and stage.spec.light
        return (0, -stage.order, -math.inf) if light else (1, stage.order, -math.inf)
    if stage.gave_way:
        return 2, stage.order, -graph.path[vertex]
    if stage.spec is None or not stage.spec.light:
        return 1, stage.order, -graph.path[vertex]
    persisted = stage.inputs and stage.inputs[0][0].sinks and not stage.covers
    due = _first_heavy_reader(stage, graph, vertex) if persisted else None
    return due or (0, -stage.order, -graph.path[vertex])


def _first_heavy_reader(stage: StageState, graph: Graph, vertex: int) -> Priority | None:
    if not all(source.sinks for source, _ in stage.inputs):
        return None
    names = [graph.position[n] for n in graph.outputs(vertex) if n in graph.position]
    uses = (
        _next_use(reader, its_graph, number, -1)
        for name in names
        for reader, its_graph, number in tiles.appearances(stage, name)
        if reader.spec is not None and not reader.spec.light
    )
    return min(filter(None, uses), default=None)


def issue(
    state: State,
    stage: StageState,
    graph: Graph,
    vertex: int,
    node: NodeState,
    round: Round,
    rank: Priority,
    pulled: bool,
) -> Placement:
    """Give a node all of a vertex's unplaced future, and have it audited if that is due."""
    future, template = stage.unplaced[vertex], graph.template(vertex)
    node = _large_enough(state, node, template)
    placement = Placement(state.number(), stage, vertex, graph, node, round, rank, future)
    placement.pulled = pulled
    placement.origin = graph.origin(vertex)
    attempts = [placement]
    if auditor := checking.choose_auditor(state, placement):
        other, optional = _large_enough(state, auditor[0], template), auditor[1]
        rank = _LAST if optional else rank
        replica = Placement(state.number(), stage, vertex, graph, other, round, rank, future)
        replica.replica, replica.pulled = True, optional
        audit = placement.audit = replica.audit = Audit(placement, replica, future, optional)
        round.audits[audit] = None
        attempts.append(replica)
    # Both claim before either is granted anything.
    for attempt in attempts:
        _enrol(state, attempt, graph)
    for attempt in attempts:
        state.post(attempt.node, _order(state, attempt, graph))
        for claim in attempt.claims:
            if claim is not None:
                replicas.locate(state, claim, claim.blocks)
    return placement


def _large_enough(state: State, node: NodeState, template: Template) -> NodeState:
    """Another node, if a step cannot fit on this one. If it fits on none, this one will say so."""
    if template.step_bytes <= node.info.memory:
        return node
    larger = (other for other in state.working_nodes() if template.step_bytes <= other.info.memory)
    return min(larger, key=load.busyness, default=node)


def _enrol(state: State, placement: Placement, graph: Graph) -> None:
    stage, round = placement.stage, placement.round
    placement.node.placements[placement.attempt] = placement
    round.placements[placement] = None
    round.started = True
    round.service += placement.flops
    stage.placements.setdefault(placement.vertex, []).append(placement)
    stage.busy += 1
    stage.trust = min(stage.trust, round.budget)
    demand.claim_inputs(state, placement, graph)
    load.recount(state, placement)


def _order(state: State, placement: Placement, graph: Graph) -> Place:
    stage, vertex, node = placement.stage, placement.vertex, placement.node
    blueprint, round = placement.blueprint, placement.round
    if blueprint.id not in node.templates:
        node.templates.add(blueprint.id)
        state.post(node, Define(blueprint.id, blueprint.sealed))
    granted = 0
    inputs: list[Operand | None] = []
    for place, number in enumerate(graph.inputs(vertex)):
        if (claim := placement.claims[place]) is None:
            inputs.append(None)
            continue
        tile = claim.tile
        inputs.append(_operand(tile.stage, tile.name, _next_use(stage, graph, number, vertex)))
        if not (caching.keep_of(tile) or (tile.name >= 0 and tile.stage.blankets)):
            start = placement.template.input_starts[place]
            granted |= fgp.overwritable(claim.blocks, tile.needs) << start
    made = enumerate(placement.template.outputs, graph.output_starts[vertex])
    outputs = [_output(stage, graph.position.get(n, -n), all_) for n, (all_, _) in made]
    checks = checking.instructions(state, placement, graph)
    placement.thorough = checks is not None and checks.sealed
    placement.alone = blame.runs_alone(state, placement)
    return Place(
        placement.attempt,
        round.number,
        placement.priority,
        blueprint.id,
        graph.origin(vertex) or (0, 0),
        tuple(inputs),
        tuple(outputs),
        placement.left,
        granted,
        round.pipelined,
        placement.alone,
        checks,
        stage.undivided,
        round.since if round.active else placement.attempt,
    )


def _output(stage: StageState, name: int, all_: int) -> Operand:
    soonest = None
    for reader, graph, number in tiles.appearances(stage, name):
        use = _next_use(reader, graph, number, -1)
        if use is not None and (soonest is None or use < soonest):
            soonest = use
    operand = _operand(stage, name, soonest)
    operand.persisted = stage.is_persisted(name)
    if known := stage.digests:
        operand.digests = {i: known[name, i] for i in fgp.members(all_) if (name, i) in known}
    return operand


def _operand(stage: StageState, name: int, next_use: Priority | None) -> Operand:
    later = stage.generations and stage.generations.get(name)
    return Operand(stage.id, name, stage.generation, dict(later) if later else None, next_use)


def _next_use(stage: StageState, graph: Graph, number: int, after: int) -> Priority | None:
    reader = graph.next_reader(number, after)
    return None if reader is None else priority(stage, graph, reader)
