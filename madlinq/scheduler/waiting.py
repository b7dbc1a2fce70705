"""Saying what a job waits for, once none of its steps has run for a moment."""

from __future__ import annotations

from madlinq.scheduler.activity import RunningStep, steps_on
from madlinq.scheduler.frontier import Placement
from madlinq.scheduler.state import NodeState, Round, State

QUIET_TICKS = 3
"""By then a step that is running has been in a heartbeat."""
PREPARING = "its client is preparing a round"
REGROUPING = "its nodes have yet to come back after the scheduler's restart"
_SILENT_TICKS = 2
_NAMED = 3


def tick(state: State) -> None:
    for round in state.rounds:
        round.quiet_ticks += 1
    submitted = {round.record for round in state.rounds if round.active}
    before, state.between_rounds = state.between_rounds, {}
    for (name, _), record in state.journal.running.items():
        if record not in submitted:
            pause = record.id, record.rounds
            ticks = state.between_rounds[pause] = before.get(pause, 0) + 1
            client = state.clients.get(name)
            if client is None or client.link is None:
                record.waiting = "its client cannot be reached"
            elif client.expected_nodes or client.deferred:
                record.waiting = REGROUPING
            else:
                record.waiting = PREPARING if ticks >= QUIET_TICKS else ""


def reason(state: State, round: Round) -> str:
    """Why an active round cannot go on; empty if it can."""
    if not state.working_nodes():
        return "there are no nodes"
    if round.trouble or (round.job is not None and round.job.errand):
        return round.trouble or (round.job.errand if round.job else "")
    if round.quiet_ticks < QUIET_TICKS:
        return ""
    for node in {placement.node for placement in round.placements}:
        running = (node.placements.get(step.attempt) for step in node.running)
        if any(placement is not None and placement.round is round for placement in running):
            return ""
    if fed := next(filter(_is_fed, round.placements), None):
        return _held_up_on(fed.node)
    if round.expanding is not None:
        return f"the scheduler is tracing {round.expanding.stage.name}"
    pending = [(sink, sink.claims[name]) for sink in round.sinks for name in sink.pending]
    if any(claim.blocks & ~claim.tile.out for _, claim in pending):
        return "another job is making what it needs"
    if any(sink.copies for sink, _ in pending):
        return "its result is being copied to other nodes"
    return "its client has yet to fetch the result" if pending else "a check has yet to end"


def _is_fed(placement: Placement) -> bool:
    claims = [claim for claim in placement.claims if claim and not claim.tile.stage.uploaded]
    return not any(claim.blocks & ~claim.tile.out for claim in claims)


def _held_up_on(node: NodeState) -> str:
    steps = steps_on(node)
    names = list(dict.fromkeys(map(_described, steps)))
    others = ", ".join(names[:_NAMED]) + (", and more" if len(names) > _NAMED else "")
    if node.silent_ticks > _SILENT_TICKS:
        return f"{node.name} does not answer" + (f" while it runs {others}" if steps else "")
    match node.hindrance:
        case "memory":
            beside = f"beside {others}" if steps else "until it has spilled"
            return f"{node.name} has no memory free for it, {beside}"
        case "threads" if steps:
            return f"the threads of {node.name} are taken by {others}"
        case "disk":
            return f"{node.name} is reading its inputs back from disk"
        case "client":
            return f"{node.name} has yet to get its arrays from the client"
        case "loading":
            return f"{node.name} is loading a function"
    return f"{node.name} is fetching its inputs"


def _described(step: RunningStep) -> str:
    whose = f" of job {step.job}" if step.job else ""
    return step.operation + whose + (" (abandoned)" if step.abandoned else "")
