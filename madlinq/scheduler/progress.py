"""Telling a client how far its job has come, and sending it the job's record."""

from __future__ import annotations

import pickle

from madlinq.net.messages import GivenUp, JobTag, Progress, Ran, Recorded, Submit, Tally
from madlinq.net.wire import Opaque
from madlinq.scheduler import waiting
from madlinq.scheduler.state import ClientState, Round, State
from madlinq.scheduler.stats import running
from madlinq.scheduler.stats.history import ALL_STEPS, NO_STEPS, StepSets
from madlinq.scheduler.stats.record import RECORD_EVERY_S, JobRecord

_PROGRESS_EVERY_S = 0.05


def begin(state: State, round: Round, order: Submit) -> None:
    """A small job ends before any news of it is due, unless the news is that it cannot start."""
    if order.job is not None and order.job.last and not order.resumed and state.working_nodes():
        round.told_s = state.outbox.now_s


def report(state: State, round: Round, tick: bool) -> None:
    """Tell what is due of a round that is under way."""
    now_s, record = state.outbox.now_s, round.record
    if record is not None and now_s >= record.due_s:
        send_record(state, round.client, record, round)
    elif now_s - round.told_s >= _PROGRESS_EVERY_S or tick:
        _tell(state, round)


def _tell(state: State, round: Round) -> None:
    news = (_share(round), waiting.reason(state, round))
    if news == round.told and round.tally == Tally():
        return
    round.told, round.told_s = news, state.outbox.now_s
    if (record := round.record) is not None and round.job is not None:
        state.journal.count(record, round.tally)
        record.progress = max(record.progress, round.job.done + round.job.reach * news[0])
        record.waiting = news[1]
    state.post(round.client, Progress(round.id, *news, round.tally, tuple(round.ran)))
    round.tally, round.ran = Tally(), []


def _share(round: Round) -> float:
    left = sum(stage.unplaced_flops for stage in round.live)
    left += sum(placement.flops for placement in round.placements)
    known = round.done_flops + left
    left += known * len(round.unexpanded) / max(1, round.retired + len(round.live))
    return round.done_flops / (round.done_flops + left) if round.done_flops else 0.0


def send_record(
    state: State, client: ClientState, record: JobRecord, round: Round | None = None
) -> None:
    """What a restart loses is what came after this, so a young job sends it more often."""
    if round is not None and round.active:
        _tell(state, round)
    running.note(state, [record])
    least_s, most_s = RECORD_EVERY_S
    age_s = state.outbox.now_s - record.started_s
    record.due_s = state.outbox.now_s + min(most_s, max(least_s, age_s / 4))
    copy, final = state.journal.share(record), record.state != "running"
    state.post(client, Recorded(record.owner[1], record.account._tally(), copy, final))


def recall(state: State, client: ClientState, job: JobTag) -> None:
    record = state.journal.enter(client.name, job, reopen=False)
    send_record(state, client, record, _round_of(client, record))


def given_up(state: State, client: ClientState, news: GivenUp) -> None:
    """It comes before the job's round is released, so the record shows what was left undone."""
    record = state.journal.enter(client.name, news.job)
    if (round := _round_of(client, record)) is not None:
        _tell(state, round)
    running.note(state, [record], ending=True)
    state.journal.conclude(record, news.outcome, news.failure)
    send_record(state, client, record)


def give_history(state: State, round: Round) -> None:
    ran: dict[int, StepSets] = {}
    for stage in round.work:
        retired = stage.steps_seen is NO_STEPS
        ran[stage.id] = StepSets(ALL_STEPS) if retired else stage.steps_seen
    state.post(round.client, Ran(round.id, Opaque.from_sealed(pickle.dumps(ran))))


def take_history(state: State, order: Submit) -> None:
    """Learn which steps ran under an earlier scheduler, to count those that run again."""
    ran: dict[int, StepSets] = order.ran.open() if order.ran else {}
    if order.job is None and any(sink.copies for sink in order.sinks):
        ran = {call.id: StepSets(ALL_STEPS) for call in order.stages}
    for id, steps in ran.items():
        stage = state.stages.get(id)
        if stage is not None and stage.steps_seen is NO_STEPS and stage.losses_at_end is None:
            stage.steps_seen = steps


def _round_of(client: ClientState, record: JobRecord) -> Round | None:
    return next((x for x in client.rounds.values() if x.active and x.record is record), None)
