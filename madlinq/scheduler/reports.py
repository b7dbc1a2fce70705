"""Taking in a node's report, which describes it at one moment."""

from __future__ import annotations

from madlinq.errors import InputError
from madlinq.fgp import accepts
from madlinq.net.failures import describe
from madlinq.net.messages import Advanced, Free, Noted, Report
from madlinq.scheduler import blame, demand, jobs, load, replicas
from madlinq.scheduler.faults import checking, invalidation, repair
from madlinq.scheduler.frontier import Placement
from madlinq.scheduler.state import NodeState, State
from madlinq.scheduler.stats.record import CHECKS, MAX_UNSETTLED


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
            _count(placement, news, state.outbox.now_s)
            _advance(state, placement, news)
    for key in report.damaged:
        repair.damaged(state, node, key)
    state.journal.reported(node.name, report)
    for round in state.rounds:
        tally = round.tally
        tally.bytes_sent += report.received_bytes
        tally.bytes_spilled += report.spilled_bytes
        tally.peak_memory = max(tally.peak_memory, report.peak_bytes)


def _count(placement: Placement, news: Advanced, now_s: float) -> None:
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
        checking.account_checks(placement, news.checked, news.check_s)
    own, again = not (placement.replica or stage.covers), 0
    if own:
        again = stage.steps_seen.add(placement.vertex, done, last=not news.left).bit_count()
        round.tally.steps += len(news.steps)
        round.tally.steps_redone += again
        round.tally.vertices += news.completed
    record = round.record
    if record is None or record.state != "running" or not news.steps:
        return
    name, grid, cell = CHECKS, None, 0
    if own and stage.cells is not None:
        if stage.grid is None:
            stage.grid = record.open_grid(stage.name, stage.order, stage.cells)
        name, grid = placement.template.name, stage.grid
        cell = stage.cells.of_vertex[placement.vertex]
    node, busy_s = placement.node.info, news.seconds + news.check_s
    record.unsettled.append((node, name, now_s, busy_s, len(news.steps), again, grid, cell))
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
