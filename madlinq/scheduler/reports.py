"""Taking in a node's report, which describes it at one moment."""

from __future__ import annotations

from madlinq.errors import InputError
from madlinq.fgp import accepts
from madlinq.net.failures import describe
from madlinq.net.messages import Advanced, Free, Noted, Report
from madlinq.scheduler import activity, blame, demand, jobs, load, replicas
from madlinq.scheduler.faults import checking, invalidation, repair
from madlinq.scheduler.frontier import Placement
from madlinq.scheduler.state import NodeState, State
from madlinq.scheduler.stats.record import CHECKS, MAX_UNSETTLED
from madlinq.scheduler.stats.running import grid_of


def take(state: State, node: NodeState, report: Report) -> None:
    for stage, reason in invalidation.compare_digests(state, report.digests):
        jobs.fail(state, stage, describe(InputError(reason)))
    if report.digests:
        state.post(node, Noted())
    held, stale = replicas.by_tile(state, report.held)
    if stale:
        state.post(node, Free(tuple(stale)))
    for tile, blocks in held.items():
        replicas.add_copies(state, tile, node, blocks)
    for stage_id, name, index, generation in report.gone:
        owner = state.stages.get(stage_id)
        if owner and name in owner.tiles and accepts(generation, owner.generation_of(name, index)):
            replicas.drop_copies(state, owner.tiles[name], node, 1 << index)
    for news in report.progress:
        placement = node.placements.get(news.attempt)
        if placement is not None:
            _count(state, placement, news)
            _advance(state, placement, news)
    for key in report.damaged:
        repair.damaged(state, node, key)
    state.journal.reported(node.name, report)
    for round in state.rounds:
        tally = round.tally
        tally.bytes_sent += report.received_bytes
        tally.bytes_spilled += report.spilled_bytes
        tally.peak_memory = max(tally.peak_memory, report.peak_bytes)


def _count(state: State, placement: Placement, news: Advanced) -> None:
    stage, round = placement.stage, placement.round
    flops, done = 0.0, 0
    for step in news.steps:
        flops += placement.template.steps[step].flops
        done |= 1 << step
    placement.flops -= flops
    placement.seconds += news.seconds
    round.done_flops += flops
    round.trouble, round.quiet_ticks = "", 0
    checking.account(placement, flops, news.seconds)
    if news.check_s:
        checking.account_checks(placement, news)
    if not news.steps:
        round.tally.vertices += news.completed and not (placement.replica or stage.covers)
        return
    now_s, busy_s, steps = state.outbox.now_s, news.seconds + news.check_s, len(news.steps)
    if placement.node.running:
        activity.note_ended(placement, now_s - busy_s)
    own, again, cell = not (placement.replica or stage.covers), 0, 0
    if own:
        again = stage.steps_seen.add(placement.vertex, done, not news.left).bit_count()
        round.tally.steps += steps
        round.tally.steps_redone += again
        round.tally.vertices += news.completed
        if round.active and not state.embedded:
            round.ran.append((stage.id, placement.vertex, done, not news.left))
    placement.steps_left -= steps
    if not placement.replica and (cells := stage.cells) is not None:
        cell = cells.of_vertex[placement.vertex]
        cells.steps[cell] -= steps
    record = round.record
    if record is None or record.state != "running":
        return
    name, grid = (placement.template.name, grid_of(record, stage)) if own else (CHECKS, None)
    record.unsettled.append((placement.node.info, name, now_s, busy_s, steps, again, grid, cell))
    if len(record.unsettled) == MAX_UNSETTLED:
        record.settle()


def _advance(state: State, placement: Placement, news: Advanced) -> None:
    stage = placement.stage
    if news.completed or news.failure is not None:
        blame.acquit(placement)
    if news.failure is not None:
        repair.failed(state, placement, news.failure)
    elif news.completed:
        load.note_time(state, placement)
        audit = repair.sketched(state, placement, news.sketch) if news.sketch else None
        demand.end_placement(state, placement)
        if placement.round.budget:
            repair.succeeded(state, placement)
        if audit is not None:
            repair.judge(state, audit)
    elif not news.left:
        stage.gave_way |= news.gave_way
        demand.end_placement(state, placement)
    else:
        reads = placement.template.by_input(news.reads)
        for claim, blocks in zip(placement.claims, reads, strict=True):
            if claim is not None and claim.blocks != blocks:
                demand.set_claim(state, claim, blocks)
        if news.left != placement.left and stage.graph is not None:
            placement.left = news.left
            load.recount(state, placement)
            demand.rethink(state, stage, stage.graph, placement.vertex)
