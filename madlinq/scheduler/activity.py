"""Which steps are running, where and since when, as of each node's last heartbeat."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from madlinq.net.core import TICK_S
from madlinq.net.messages import StepUnderWay, Vitals
from madlinq.scheduler.frontier import Placement
from madlinq.scheduler.state import NodeState, State

_LATE_S = 0.1


class RunningStep(NamedTuple):
    node: str
    operation: str
    stage: str
    job: int
    """The number of its job's record, or 0."""
    since_s: float
    abandoned: bool
    """Nobody wants its result any more, but its thread is still inside it."""
    attempt: int


def running_steps(state: State) -> list[RunningStep]:
    return [step for node in state.nodes.values() for step in steps_on(node)]


def steps_on(node: NodeState) -> list[RunningStep]:
    """Without those of attempts that have ended since the heartbeat."""
    return [step for step in node.running if step.abandoned or step.attempt in node.placements]


def note_vitals(state: State, node: NodeState, vitals: Vitals) -> None:
    node.hindrance = vitals.hindrance
    _note(state, node, vitals.running)


def note_ended(placement: Placement, began_s: float) -> None:
    """Steps of an attempt have been reported, which began at about this time."""
    node, attempt = placement.node, placement.attempt
    node.running = [
        x for x in node.running if x.attempt != attempt or x.since_s < began_s - _LATE_S
    ]


def note_lanes(state: State, node: NodeState, attempts: Iterable[int]) -> None:
    """A step that holds the GIL silences its engine, so only the supervisor can tell of it."""
    began_s = {step.attempt: step.since_s for step in node.running}
    now_s, silent_s = state.outbox.now_s, node.silent_ticks * TICK_S
    steps = [StepUnderWay(x, "a step", now_s - began_s.get(x, now_s - silent_s)) for x in attempts]
    _note(state, node, steps[: node.info.threads])


def _note(state: State, node: NodeState, steps: Iterable[StepUnderWay]) -> None:
    before = {step.attempt: step for step in node.running}
    node.running = []
    for step in steps:
        placement = node.placements.get(step.attempt)
        if placement is not None:
            record = placement.round.record
            what = placement.template.name, placement.stage.name, record.id if record else 0
        elif known := before.get(step.attempt):
            what = known.operation, known.stage, known.job
        else:
            what = step.operation, "", 0
        since_s = state.outbox.now_s - step.seconds
        node.running.append(RunningStep(node.name, *what, since_s, placement is None, step.attempt))
