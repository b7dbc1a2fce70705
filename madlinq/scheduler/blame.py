"""Finding the operation that takes engines or whole nodes down, and no other.

Each loss is a *strike* against the vertices that may have caused it, and against their operations.
Success clears them. A suspect runs alone on its node, which says so before it starts. Only a
suspect that was running alone can take the last strike, which fails its job.
"""

from __future__ import annotations

from collections.abc import Container, Iterable

from madlinq.errors import JobFailed
from madlinq.net.failures import describe
from madlinq.net.messages import Alone, Failure, OnTrial
from madlinq.scheduler import jobs
from madlinq.scheduler.frontier import Placement
from madlinq.scheduler.stages import Strikes
from madlinq.scheduler.state import NodeState, State

TRIES = 3
"""An operation that was running at this many losses in a row fails its job."""
_UNPROVEN_TRIES = 10
"""So does one that was given to this many nodes in a row that died before it could start."""


def runs_alone(state: State, placement: Placement) -> bool:
    """Whether a new attempt is a suspect."""
    stage, round = placement.stage, placement.round
    # A step that takes the scheduler down with its node leaves no strike, but its client counts.
    if round.restarts >= TRIES - 1 and stage.external and placement.node.name == state.own_node:
        return True
    return bool(stage.strikes) and any(
        strikes.proven or strikes.losses >= TRIES - 1 for strikes in _strikes_of(placement)
    )


def announced(state: State, node: NodeState, alone: Alone) -> None:
    """Note what a node is about to run alone, and let it start."""
    if node.name == state.own_node:
        suspect = node.placements.get(alone.attempt)
        for client in state.clients.values():
            theirs = suspect is not None and suspect.round.client is client
            news = OnTrial(suspect.round.id, _name(suspect)) if suspect and theirs else OnTrial()
            state.post(client, news)
    node.alone = alone.attempt
    state.post(node, alone)


def acquit(placement: Placement) -> None:
    """An attempt has ended, and its node has not."""
    if strikes := placement.stage.strikes:
        strikes.pop(placement.vertex, None)
        strikes.pop(placement.template.name, None)


def strike(state: State, node: NodeState, cause: str, running: Container[int] = ()) -> None:
    """A node has died. Its supervisor, if that has not, tells which attempts were ``running``."""
    for placement in list(node.placements.values()):
        ran = placement.attempt in (running or (node.alone,))
        has_alibi = running or placement.starved or node.alone in node.placements
        if has_alibi and not ran:
            continue
        count = _count(state, placement, ran, node)
        if ran and placement.alone and count >= TRIES:
            jobs.fail(state, placement.stage, verdict(_name(placement), count, cause))
        elif count >= _UNPROVEN_TRIES:
            jobs.fail(state, placement.stage, verdict(_name(placement), count, cause, "due"))


def pardon(state: State, node: NodeState) -> None:
    """A node that was given up for dead is back, so nothing had killed it."""
    for stage in state.stages.values():
        for key, strikes in list(stage.strikes.items()) if stage.strikes else ():
            if stage.strikes and strikes.last == node.info:
                del stage.strikes[key]


def on_trial(state: State) -> bool:
    """Whether the next loss might fail a job."""
    strikes = (x for stage in state.stages.values() for x in (stage.strikes or {}).values())
    return any(each.losses >= TRIES - 1 for each in strikes)


def verdict(operation: str, times: int, what: str, doing: str = "running") -> Failure:
    return describe(JobFailed(f"{operation} was {doing} each of the {times} times that {what}"))


def _count(state: State, placement: Placement, ran: bool, node: NodeState) -> int:
    """Nodes that are lost together count once. An operation's tiles may each kill a node."""
    strikes = placement.stage.strikes = placement.stage.strikes or {}
    for key in (placement.vertex, placement.template.name):
        old = strikes.get(key, Strikes(0, 0, False, None))
        if placement.attempt > old.since:
            proven = old.proven or (ran and key == placement.vertex)
            strikes[key] = Strikes(old.losses + 1, state.number(), proven, node.info)
    return max(each.losses for each in _strikes_of(placement))


def _strikes_of(placement: Placement) -> Iterable[Strikes]:
    strikes = placement.stage.strikes or {}
    return [strikes[key] for key in (placement.vertex, placement.template.name) if key in strikes]


def _name(placement: Placement) -> str:
    return f"{placement.template.name} (in {placement.stage.name})"
