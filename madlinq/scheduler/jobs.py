"""The life of a round that has been submitted: progressing, then done, failed or cancelled."""

from __future__ import annotations

from collections.abc import Iterable

from madlinq.net.messages import Digests, Ended, Failure, Free, Key, Tally
from madlinq.scheduler import demand, expansion, progress, replicas, tiles
from madlinq.scheduler.faults import checking, invalidation
from madlinq.scheduler.frontier import Claim
from madlinq.scheduler.stages import StageState, walk
from madlinq.scheduler.state import ClientState, Round, Sink, State
from madlinq.scheduler.stats import running


def deliver(state: State, sink: Sink, keys: Iterable[Key]) -> None:
    sink.round.quiet_ticks = 0
    for tile, blocks in replicas.by_tile(state, keys)[0].items():
        state.unsettled[tile] = None
        claim = sink.claims.get(tile.name)
        if claim is not None and claim.blocks:
            demand.set_claim(state, claim, claim.blocks & ~blocks)
            if not claim.blocks:
                sink.pending.discard(tile.name)


def report(state: State, round: Round, tick: bool) -> None:
    """Tell the client that a round is done, or how far it has come."""
    if not round.active:
        if not (round.live or round.unexpanded or round.placements or round.expanding):
            del state.rounds[round]
        return
    if not any(sink.pending for sink in round.sinks) and all(a.optional for a in round.audits):
        _end(state, round, None)
        round.work.clear()
        return
    progress.report(state, round, tick)


def _end(state: State, round: Round, failure: Failure | None) -> None:
    round.active = False
    round.failure = failure
    for sink in [sink for sink in round.sinks if sink.keep]:
        withdraw(state, sink)
        sink.copies, sink.late = 0, False
    round.tally.coverage = checking.coverage(round, passed=failure is None)
    for audit in list(round.audits):
        demand.end_placement(state, audit.replica, abort=True)
    ended = Ended(round.id, round.tally, failure)
    if failure is None:
        ended.digests = bind(state, round)
    if round.record is not None and round.job is not None:
        state.journal.count(round.record, round.tally)
        if failure is not None:
            running.note(state, [round.record], ending=True)
        if failure is not None or round.job.last:
            state.journal.conclude(round.record, "done" if failure is None else "failed", failure)
            ended.record = state.journal.share(round.record, copied=not state.embedded)
    state.post(round.client, ended)
    round.tally, round.ran = Tally(), []
    _drop_caches(state, round)


def bind(state: State, round: Round) -> tuple[tuple[int, Digests], ...]:
    """Hold the functions and files behind a persisted matrix to what they gave for it."""
    if round.failure or not any(sink.copies and not sink.stage.covers for sink in round.sinks):
        return ()
    stages = [stage for id in round.described if (stage := state.stages.get(id))]
    stages += [sink.stage for sink in round.sinks if sink.copies]
    found = []
    for stage in walk(stages, _unpersisted_sources):  # That adds what lies behind cached inputs.
        if stage.external and stage.digests:
            stage.bound = True
            found.append((stage.id, tuple((*place, d) for place, d in stage.digests.items())))
    return tuple(found)


def _unpersisted_sources(stage: StageState) -> list[StageState]:
    return [source for source in stage.sources if not any(sink.copies for sink in source.sinks)]


def _drop_caches(state: State, round: Round) -> None:
    for stage in [*round.cached, *round.live]:
        if stage.round is round:
            expansion.drop_cache(state, stage)
    round.cached.clear()


def fail(state: State, stage: StageState, failure: Failure) -> None:
    """Fail every round that is waiting for a stage, and no other."""
    waiting = walk([stage], lambda each: [x for x in each.consumers if x.wanted or x.busy])
    for sink in [sink for each in waiting for sink in each.sinks if sink.pending]:
        round = sink.round
        if round.active:
            fail_round(state, round, failure)
        elif round.published:
            sink.lost = failure
            keep_what_exists(state, sink)
        else:
            withdraw(state, sink)
            if round.failure is None:
                round.client.lapsed[sink] = None
    stage.strikes = None


def fail_round(state: State, round: Round, failure: Failure) -> None:
    _end(state, round, failure)
    for sink in round.sinks:
        withdraw(state, sink)
    if failure.kind == "fault":
        # Another job must not find these blocks ready made, and take them unchecked.
        for stage in round.work:
            invalidation.condemn(state, stage, None)


def release(state: State, client: ClientState, sink_ids: Iterable[int]) -> None:
    """Drop sinks. To release one of a round that is still running cancels it."""
    for id in sink_ids:
        sink = client.sinks.pop(id, None)
        if sink is None:
            continue
        round = sink.round
        if round.active:
            round.active = False
            _drop_caches(state, round)
        withdraw(state, sink)
        if sink.keep:
            state.changed.update(dict.fromkeys(sink.stage.tiles.values()))
        client.lapsed.pop(sink, None)
        del round.sinks[sink], sink.stage.sinks[sink]
        if not round.sinks:
            del client.rounds[round.id]
        _collect(state, sink.stage)
        if not round.sinks:
            _hand_on(state, round)


def withdraw(state: State, sink: Sink) -> None:
    """Take away a sink's need. Its stages stay known until the client releases it."""
    for claim in sink.claims.values():
        if claim.blocks:
            demand.set_claim(state, claim, 0)
    sink.claims.clear()
    sink.pending.clear()


def claim_anew(state: State, sink: Sink) -> None:
    withdraw(state, sink)
    stage = sink.stage
    for name in range(stage.starts[sink.output], stage.starts[sink.output + 1]):
        if stage.all_of(name):
            claim = sink.claims[name] = Claim(tiles.named(stage, name), sink)
            demand.set_claim(state, claim, claim.tile.all)
            state.unsettled[claim.tile] = None
            sink.pending.add(name)
            if stage.graph is not None:
                state.unexamined[stage, tiles.maker_of(name, stage.graph)] = None


def keep_what_exists(state: State, sink: Sink) -> None:
    """Have a sink ask for no block to be made."""
    claim_anew(state, sink)
    for claim in sink.claims.values():
        demand.set_claim(state, claim, claim.tile.out)


def _hand_on(state: State, round: Round) -> None:
    """Give a dead round's stages, where another round needs them too, to that round."""
    for placement in list(round.placements):
        demand.end_placement(state, placement, abort=True)
    state.unexamined.update(dict.fromkeys([*round.queue.clear(), *round.pulls]))
    stages = [*round.live, *round.unexpanded]
    for table in (round.live, round.unexpanded, round.urgent, round.pulls):
        table.clear()
    for stage in stages:
        demand.assign(state, stage)


def _collect(state: State, stage: StageState) -> None:
    """Forget the stages that no sink depends on any more, with all their blocks."""
    stack = [stage]
    while stack:
        stage = stack.pop()
        if stage.sinks or stage.consumers or state.stages.get(stage.id) is not stage:
            continue
        forget(state, stage)
        for source, _ in stage.inputs:
            source.consumers.pop(stage, None)
            stack.append(source)


def forget(state: State, stage: StageState) -> None:
    for placements in list(stage.placements.values()):
        for placement in list(placements):
            demand.end_placement(state, placement, abort=True)
    if stage.graph is not None:
        _withdraw_input_needs(state, stage)
        expansion.retire(state, stage)
    demand.set_wanted(state, stage, False)
    for tile in stage.tiles.values():
        for node, held in tile.holders.items():
            state.post(node, Free(tile.keys(held)))
            del node.tiles[tile]
    for covered in stage.covers:
        covered.scrutiny.guards.pop(stage, None)
        covered.scrutiny.went_astray = False
        covered.scrutiny.suspect, covered.scrutiny.avoid = False, ""
    stage.tiles.clear()
    del state.stages[stage.id]


def _withdraw_input_needs(state: State, stage: StageState) -> None:
    graph = stage.graph
    if graph is None or not stage.busy:
        return
    for argument, (source, _) in enumerate(stage.inputs):
        if not source.sinks and len(source.consumers) == 1:
            continue  # It is about to be forgotten too.
        for number in range(*stage.input_starts[argument : argument + 2]):
            for reader in graph.readers(number):
                if stage.unplaced[reader]:
                    demand.set_unplaced(state, stage, graph, reader, 0)
