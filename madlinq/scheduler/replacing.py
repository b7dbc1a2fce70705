"""When to replace an engine that a step has stayed in, although nobody wants its result.

A node frees the thread of such a step by itself. But a step that holds the GIL keeps it from that,
and one that cannot be interrupted keeps its memory, and perhaps a core.
"""

from __future__ import annotations

from msgspec import Struct

from madlinq.net.messages import Watch
from madlinq.scheduler import activity
from madlinq.scheduler.state import NodeState, State

BLOCKING_TICKS = 10
"""How long such a step may silence its engine while a job waits."""
LINGERING_TICKS = 120
"""How long it may stay otherwise. A new engine costs the blocks, or the time to move them."""
_SILENT_TICKS = 2


class Supervised(Struct):
    """What a node's supervisor has said."""

    link: int
    pid: int = 0
    silenced: bool = False
    """The engine is silent, and runs a step that has been given up."""
    silenced_ticks: int = 0
    lingering_ticks: int = 0


def note(state: State, supervised: Supervised, watch: Watch) -> None:
    node = state.nodes.get(watch.name)
    if supervised.pid != watch.pid:
        supervised.pid, supervised.silenced_ticks, supervised.lingering_ticks = watch.pid, 0, 0
    # An engine that has not joined has no work from this scheduler.
    abandoned = bool(watch.attempts)
    if node is not None and node.info.pid == watch.pid:
        silent = node.silent_ticks >= _SILENT_TICKS
        abandoned = silent and any(attempt not in node.placements for attempt in watch.attempts)
        if silent and watch.state == "running":
            activity.note_lanes(state, node, watch.attempts)
    supervised.silenced = abandoned and watch.state == "running"


def is_blocked(state: State, supervised: Supervised, node: NodeState | None) -> bool:
    """At each tick: whether the engine must go now, with its blocks.

    One that has not joined may merely be ending a step for an earlier scheduler.
    """
    supervised.silenced_ticks = supervised.silenced_ticks + 1 if supervised.silenced else 0
    if node is not None and BLOCKING_TICKS <= supervised.silenced_ticks < LINGERING_TICKS:
        return any(round.active for round in state.rounds) and not _has_last_copy(node)
    return supervised.silenced_ticks >= LINGERING_TICKS


def _has_last_copy(node: NodeState) -> bool:
    """Whether it has a published block that no node has which answers. The step may yet end."""
    return any(
        tile.only_on(node, lambda other: other.silent_ticks <= _SILENT_TICKS)
        for tile in node.tiles
        if any(sink.round.published for sink in tile.stage.sinks)
    )


def is_encumbered(node: NodeState, supervised: Supervised) -> bool:
    """At each tick: whether the engine should go, once that loses nothing."""
    lingers = any(step.abandoned for step in node.running)
    supervised.lingering_ticks = supervised.lingering_ticks + 1 if lingers else 0
    return supervised.lingering_ticks >= LINGERING_TICKS
