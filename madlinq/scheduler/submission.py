"""Taking in a round: its stages and its sinks. A client that was cut off submits it again."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable

from madlinq.net.messages import Digests, Ended, Key, Seal, SinkSpec, StageCall, Submit, Tally
from madlinq.scheduler import adoption, jobs, progress, replicas
from madlinq.scheduler.stages import StageState
from madlinq.scheduler.state import ClientState, Round, Sink, State


def submit(state: State, client: ClientState, order: Submit) -> None:
    round = client.rounds.get(order.round)
    if round is not None:
        _resume(state, round, order)
        return
    round = client.rounds[order.round] = Round(state.number(), client, order)
    round.service = min((other.service for other in state.rounds if other.active), default=0.0)
    state.rounds[round] = None
    if order.job is not None:
        round.record = state.journal.begin_round(client.name, order.job)
        round.tally.faults, client.untold = round.tally.faults + client.untold, ()
    progress.begin(state, round, order)
    generation = state.number()
    delivered: dict[int, list[Key]] = defaultdict(list)
    for spec in order.sinks:
        delivered[spec.stage] += spec.delivered
    for call in order.stages:
        _add_stage(state, round, call, generation, delivered[call.id] if order.resumed else None)
    if order.resumed:
        progress.take_history(state, order)
    else:
        round.tally.blocks_cached += _cached_blocks(state, order)
    for spec in order.sinks:
        sink = _add_sink(state, round, spec)
        if sink.copies and not order.resumed:
            _seal(state, sink)
    while client.lapsed:
        jobs.claim_anew(state, client.lapsed.popitem()[0])


def _cached_blocks(state: State, order: Submit) -> int:
    read = {source for call in order.stages for source in call.inputs}
    read.update((spec.stage, spec.output) for spec in order.sinks if not spec.keep)
    return sum(
        tile.cached.bit_count()
        for id, output in read
        if (stage := state.stages[id]).sinks
        for tile in stage.tiles.values()
        if tile.cached and tile.name in stage.positions(output)
    )


def _add_stage(
    state: State, round: Round, call: StageCall, generation: int, delivered: list[Key] | None
) -> None:
    stage, spec = state.stages.get(call.id), call.spec
    if stage is None:
        stage = state.stages[call.id] = StageState(call.id)
    if stage.spec is None:
        inputs = tuple([(state.stages[id], output) for id, output in call.inputs])
        stage.describe(spec, inputs, state.number())
        stage.covers = tuple([state.stages[id] for id in call.covers])
        stage.trailing = bool(stage.covers)
        for covered in stage.covers:
            covered.scrutiny.guards[stage] = None
        adoption.claim_orphans(state, stage, generation, delivered)
        _hold_to(stage, call.digests, round)
    elif stage.spec.stand_in and not spec.stand_in:
        adoption.supersede(state, stage, call, generation)
        _hold_to(stage, call.digests, round)
    if delivered is not None:
        stage.trust = 0.0  # Nothing tells how closely the blocks that survived were checked.
    elif round.budget > stage.trust:
        for tile in list(stage.tiles.values()):
            replicas.free(state, tile, tile.cached)
        if not any(tile.out for tile in stage.tiles.values()) and not stage.placements:
            stage.trust = math.inf
    if stage.uploaded and round.client.name not in stage.senders:
        stage.senders += (round.client.name,)
    if stage.graph is None and not stage.wanted:
        stage.round = round
        stage.keeps_cache = not (state.embedded or spec.light or spec.pulled)


def _hold_to(stage: StageState, digests: Digests, round: Round) -> None:
    if digests:
        stage.digests = (stage.digests or {}) | {each[:2]: each[2] for each in digests}
        stage.bound, stage.bound_by = True, round


def _add_sink(state: State, round: Round, spec: SinkSpec) -> Sink:
    stage = state.stages[spec.stage]
    sink = round.client.sinks[spec.id] = Sink(spec.id, round, stage, spec.output, spec.copies)
    round.sinks[sink] = stage.sinks[sink] = None
    sink.keep = spec.keep
    if sink.copies or not sink.keep:
        jobs.claim_anew(state, sink)
        _catch_up(state, sink, spec.delivered)
    return sink


def _seal(state: State, sink: Sink) -> None:
    """See that the blocks get hashes which another job has made, or is making."""
    sink.late = bool(sink.stage.placements)
    for claim in sink.claims.values():
        for node, held in claim.tile.holders.items():
            sink.late = True
            state.post(node, Seal(claim.tile.keys(held)))


def _catch_up(state: State, sink: Sink, delivered: Iterable[Key]) -> None:
    if not sink.copies:
        jobs.deliver(state, sink, delivered)
        for claim in sink.claims.values():
            replicas.locate(state, claim, claim.blocks)


def _resume(state: State, round: Round, order: Submit) -> None:
    """The client's connection broke, and it may have missed anything."""
    if round.record is not None and order.job is not None:
        progress.send_record(state, round.client, round.record, round)
    if not round.active:
        digests = jobs.bind(state, round)
        state.post(round.client, Ended(round.id, Tally(), round.failure, None, digests))
        return
    progress.give_history(state, round)
    for spec in order.sinks:
        _catch_up(state, round.client.sinks[spec.id], spec.delivered)
