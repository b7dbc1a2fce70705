"""Starting an attempt: claiming its inputs, and telling the node all that it needs to know."""

from __future__ import annotations

from madlinq import fgp
from madlinq.net.messages import Define, Operand, Place, Priority
from madlinq.plan.graph import Graph
from madlinq.plan.template import Template
from madlinq.scheduler import checking, load, needs, tiles, whereabouts
from madlinq.scheduler.cases import Audit
from madlinq.scheduler.state import Claim, Node, Placement, Round, StageState, State

_LAST: Priority = (2, 0, 0.0)


def priority(stage: StageState, graph: Graph, vertex: int) -> Priority:
    """Light stages first, and of those the last, since they free memory; then the critical path.

    A light stage that reads only persisted matrices frees nothing, so it goes just in time.
    """
    if stage.gave_way:
        return 2, stage.order, -graph.path[vertex]
    if stage.spec is None or not stage.spec.light:
        return 1, stage.order, -graph.path[vertex]
    if stage.inputs and not stage.covers and all(source.sinks for source, _ in stage.inputs):
        names = [graph.position[n] for n in graph.outputs(vertex) if n in graph.position]
        readers = (
            (reader, its_graph, its_graph.next_reader(number, -1))
            for name in names
            for reader, its_graph, number in tiles.appearances(stage, name)
            if reader.spec is not None and not reader.spec.light
        )
        due = [priority(reader, its, first) for reader, its, first in readers if first is not None]
        if due:
            return min(due)
    return 0, -stage.order, -graph.path[vertex]


def issue(
    state: State,
    stage: StageState,
    graph: Graph,
    vertex: int,
    node: Node,
    round: Round,
    rank: Priority,
    pulled: bool,
) -> Placement:
    """Give a node all of a vertex's unplaced future, and have it audited if that is due."""
    future, template = stage.unplaced[vertex], graph.template(vertex)
    node = _large_enough(state, node, template)
    placement = Placement(state.number(), stage, vertex, template, node, round, rank, future)
    placement.pulled = pulled
    placement.origin = graph.origin(vertex)
    attempts = [placement]
    if auditor := checking.choose_auditor(state, placement):
        other, optional = _large_enough(state, auditor[0], template), auditor[1]
        rank = _LAST if optional else rank
        replica = Placement(state.number(), stage, vertex, template, other, round, rank, future)
        replica.replica, replica.pulled = True, optional
        audit = placement.audit = replica.audit = Audit(placement, replica, future, optional)
        round.audits[audit] = None
        attempts.append(replica)
    # Both claim before either is granted anything.
    for attempt in attempts:
        _enrol(state, attempt, graph)
    needs.set_unplaced(state, stage, graph, vertex, 0)
    for attempt in attempts:
        state.post(attempt.node, _order(state, attempt, graph))
        for claim in attempt.claims:
            if claim is not None:
                whereabouts.locate(state, claim, claim.blocks)
    return placement


def _large_enough(state: State, node: Node, template: Template) -> Node:
    """Another node, if a step cannot fit on this one. If it fits on none, this one will say so."""
    if template.step_bytes <= node.info.memory:
        return node
    larger = (other for other in state.working_nodes() if template.step_bytes <= other.info.memory)
    return min(larger, key=load.busyness, default=node)


def _enrol(state: State, placement: Placement, graph: Graph) -> None:
    stage, round, template = placement.stage, placement.round, placement.template
    placement.nbytes = sum(x.entries * x.dtype.itemsize for x in template.call.results)
    placement.node.placements[placement.attempt] = placement
    round.placements[placement] = None
    round.started = True
    round.service += placement.flops
    stage.placements.setdefault(placement.vertex, []).append(placement)
    stage.busy += 1
    reads = template.plan(placement.left).reads_each
    for number, blocks in zip(graph.inputs(placement.vertex), reads, strict=True):
        claim = Claim(tiles.numbered(stage, graph, number), placement) if blocks else None
        placement.claims.append(claim)
        if claim is not None:
            needs.set_claim(state, claim, blocks)
    load.recount(state, placement)


def _order(state: State, placement: Placement, graph: Graph) -> Place:
    stage, vertex, node = placement.stage, placement.vertex, placement.node
    id, sealed = stage.templates[graph.call_of[vertex]]
    if id not in node.templates:
        node.templates.add(id)
        state.post(node, Define(id, sealed))
    granted = 0
    inputs: list[Operand | None] = []
    starts = placement.template.input_starts
    for claim, number, start in zip(placement.claims, graph.inputs(vertex), starts, strict=False):
        if claim is None:
            inputs.append(None)
            continue
        tile = claim.tile
        inputs.append(_operand(tile.stage, tile.name, _next_use(stage, graph, number, vertex)))
        if tile.needs[claim.blocks] == 1 and not whereabouts.is_cached(tile):
            others = fgp.children_need(blocks for blocks in tile.needs if blocks != claim.blocks)
            if tile.name < 0 or not tile.stage.blankets:
                granted |= fgp.overwritable(claim.blocks, others) << start
    outputs = []
    for number, (all_, _) in zip(graph.outputs(vertex), placement.template.outputs, strict=True):
        name = graph.position.get(number, -number)
        uses = (_next_use(*seen, -1) for seen in tiles.appearances(stage, name))
        outputs.append(_operand(stage, name, min(filter(None, uses), default=None)))
        if known := stage.digests:
            outputs[-1].digests = {
                i: known[name, i] for i in fgp.members(all_) if (name, i) in known
            }
    checks = checking.instructions(state, placement, graph)
    placement.thorough = checks is not None and checks.sealed
    return Place(
        attempt=placement.attempt,
        job=placement.round.number,
        priority=placement.priority,
        template=id,
        origin=graph.origin(vertex) or (0, 0),
        inputs=tuple(inputs),
        outputs=tuple(outputs),
        future=placement.left,
        granted=granted,
        pipelined=placement.round.pipelined,
        alone=stage.strikes is not None and vertex in stage.strikes,
        checking=checks,
    )


def _operand(stage: StageState, name: int, next_use: Priority | None) -> Operand:
    later = stage.generations and stage.generations.get(name)
    return Operand(stage.id, name, stage.generation, dict(later) if later else None, next_use)


def _next_use(stage: StageState, graph: Graph, number: int, after: int) -> Priority | None:
    reader = graph.next_reader(number, after)
    return None if reader is None else priority(stage, graph, reader)
