"""How busy each node is. A placement that waits for input holds no slot."""

from __future__ import annotations

from madlinq.net.messages import Priority
from madlinq.scheduler.frontier import Claim, Placement
from madlinq.scheduler.state import NodeState, Round, State

_QUEUED_S = 0.03
"""Short vertices are queued on a node for this long a thread, to hide the scheduler's latency and
so that each message carries many of them."""
_STARVED_A_NODE = 2
"""How many vertices an idle node takes on before their inputs are whole."""
_OVERLOAD = 2
"""Urgent vertices may fill a node to this many times its usual limits."""
_OVERHEAD_S = 1e-4
_TIMINGS_KEPT = 4096


def has_room(node: NodeState) -> bool:
    """Whether a node should get a vertex: each thread has one to run, and the next preloaded."""
    threads = node.info.threads
    if node.width < 2 * threads:
        return True
    return node.backlog_s < _QUEUED_S * threads and node.backlog_bytes < node.info.memory // 8


def is_idle(node: NodeState) -> bool:
    """Whether a thread of the node has nothing to run."""
    return node.width < node.info.threads


def can_wait(node: NodeState) -> bool:
    """Whether a node should get a vertex of whose inputs only some blocks exist."""
    return is_idle(node) and node.starved < _STARVED_A_NODE


def would_lead(node: NodeState, round: Round, priority: Priority, fed: bool) -> bool:
    """Whether the vertices that rank before a new one, or are another job's, leave it a thread."""
    spare = threads = node.info.threads
    if node.width >= _OVERLOAD * 2 * threads:
        return False
    if not fed and node.starved >= _OVERLOAD * _STARVED_A_NODE:
        return False
    for placement in node.placements.values():
        ahead = placement.round is not round or placement.priority <= priority
        if ahead and not placement.pulled and not (fed and placement.starved):
            spare -= placement.left.bit_count()
    return spare > 0


def busyness(node: NodeState) -> tuple[float, int]:
    return node.width / node.info.threads, node.starved


def feed(state: State, claim: Claim) -> None:
    """Note whether a placement's claim waits for blocks that nothing has made yet."""
    tile, placement = claim.tile, claim.owner
    if isinstance(placement, Placement):
        starved = claim.blocks & ~tile.out != 0 and not tile.stage.pulled
        if starved != claim.starved:
            claim.starved = starved
            placement.starved += 1 if starved else -1
            recount(state, placement)


def recount(state: State, placement: Placement) -> None:
    """Bring a placement's share of its node's load up to date."""
    node = placement.node
    if not placement.left:
        counted = (0, 0.0, 0, 0)
    elif placement.starved:
        counted = (0, 0.0, 0, 1)
    else:
        # Until an operation has been timed, take it to be slow.
        seconds = state.step_seconds.get(placement.blueprint.kind, 1.0) + _OVERHEAD_S
        width = 0 if placement.pulled else min(placement.left.bit_count(), node.info.threads)
        counted = (width, seconds, placement.blueprint.nbytes, 0)
    old, placement.counted = placement.counted, counted
    node.width += counted[0] - old[0]
    node.backlog_s += counted[1] - old[1]
    node.backlog_bytes += counted[2] - old[2]
    node.starved += counted[3] - old[3]
    state.roomy[node] = None


def note_time(state: State, placement: Placement) -> None:
    if len(state.step_seconds) > _TIMINGS_KEPT:
        state.step_seconds.clear()
    kind, seconds = placement.blueprint.kind, placement.seconds
    # Quick to rise and slow to fall, since queueing slow vertices deeply unbalances the nodes.
    known = state.step_seconds.get(kind, 0.0)
    state.step_seconds[kind] = seconds if seconds > known else 0.8 * known + 0.2 * seconds
