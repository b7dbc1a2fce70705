"""Recovery: giving a node up for dead, and dropping what it held. Nodes join and leave here too.

Nothing more is special to a loss: ``demand`` then finds the steps that are needed again.
"""

from __future__ import annotations

import logging

from madlinq.net.messages import (
    Crashed,
    Departed,
    Dismiss,
    Join,
    Key,
    NameTaken,
    Nodes,
    Replace,
    Unreachable,
    Watch,
    Welcome,
)
from madlinq.scheduler import adoption, blame, demand, replacing, replicas
from madlinq.scheduler.faults import repair
from madlinq.scheduler.state import NodeState, Peer, State
from madlinq.scheduler.stats import running

logger = logging.getLogger("madlinq.scheduler")

SILENCE_TICKS = 12
"""A node is dead after this long with no word from it, or for it from its supervisor."""
_INQUEST_TICKS = 3
_LEFT = "it left"
_UNEXPLAINED = "a whole node was lost"
_BLOCKED = "was replaced, since a step that was given up held the GIL"
_ENCUMBERED = "was replaced, since a step that was given up did not end"
_NODES_REMEMBERED = 256


class Members:
    def __init__(self, state: State) -> None:
        self._state = state
        self._supervisors: dict[str, replacing.Supervised] = {}
        self._reported: dict[str, set[Key]] = {}
        """What each of the nodes that went last was known to hold, in case it returns."""
        self._inquests: dict[NodeState, int] = {}
        """Nodes that are gone, whose work waits a moment for the supervisor to say why."""

    def join(self, link: int, join: Join) -> NodeState | None:
        state = self._state
        old = state.nodes.get(join.info.name)
        if old is not None and old.info.address != join.info.address:
            # If that one is dead, it will soon be found so; if not, the two would evict each other.
            state.outbox.send(link, NameTaken(old.info.address))
            state.outbox.hangup(link)
            return None
        if old is not None:
            self.lose(old, "it joined again")
        node = state.nodes[join.info.name] = NodeState(join.info, link)
        logger.info("node %s joined from %s", node.name, node.info.address)
        state.journal.joined(node.info)
        state.roomy[node] = None
        state.post(node, Welcome(state.epoch))
        if join.epoch == state.epoch:  # In a container, a new process may have the old pid.
            for gone in [gone for gone in self._inquests if gone.info == node.info]:
                self._bury(gone)
            blame.pardon(state, node)
        adoption.adopt(state, node, join, self._reported.pop(node.name, ()))
        self._changed()
        return node

    def lose(self, node: NodeState, reason: str, inquest: bool = False) -> None:
        """With ``inquest``, it may have died of one of its steps."""
        state = self._state
        if node.link is None:
            return
        logger.info("node %s is gone: %s", node.name, reason)
        running.cut_short(state, node)
        state.journal.gone(node.name, reason, left=reason == _LEFT)
        state.outbox.hangup(node.link)
        node.link = None
        del state.nodes[node.name]
        state.losses += 1
        for peer in [*state.nodes.values(), *state.clients.values()]:
            state.post(peer, Departed(node.info.address))
        if inquest and node.name in self._supervisors and node.placements:
            self._inquests[node] = _INQUEST_TICKS
        else:
            self._bury(node, _UNEXPLAINED if inquest else "")
        self._reported[node.name] = {k for t in node.tiles for k in t.keys(t.holders[node])}
        if len(self._reported) > _NODES_REMEMBERED:
            del self._reported[next(iter(self._reported))]
        for tile in list(node.tiles):
            replicas.drop_copies(state, tile, node, -1)
        self._changed()

    def _bury(self, node: NodeState, cause: str = "") -> None:
        self._inquests.pop(node, None)
        if cause:
            blame.strike(self._state, node, cause)
        for placement in list(node.placements.values()):
            demand.end_placement(self._state, placement)

    def _changed(self) -> None:
        state = self._state
        for client in state.clients.values():
            self.introduce(client)
        repair.review_bars(state)
        # How many copies a block can have, and who was making them, may both have changed.
        for node in state.nodes.values():
            for tile in node.tiles:
                tile.copying = None
                state.changed[tile] = None

    def introduce(self, client: Peer) -> None:
        self._state.post(client, Nodes(tuple(node.info for node in self._state.nodes.values())))

    def watch(self, link: int, watch: Watch) -> None:
        supervised = self._supervisors.setdefault(watch.name, replacing.Supervised(link))
        supervised.link = link
        replacing.note(self._state, supervised, watch)
        node = self._state.nodes.get(watch.name)
        if node is not None and node.info.pid == watch.pid and watch.state == "running":
            node.unvouched_ticks = 0

    def unwatch(self, link: int) -> None:
        for name in [name for name, known in self._supervisors.items() if known.link == link]:
            del self._supervisors[name]
            for node in [node for node in self._inquests if node.name == name]:
                self._bury(node, _UNEXPLAINED)

    def crashed(self, crash: Crashed) -> None:
        state, running = self._state, crash.attempts
        for node in [*state.nodes.values(), *self._inquests]:
            if (node.name, node.info.pid) != (crash.name, crash.pid):
                continue
            blame.strike(state, node, f"a node's engine died; the last one {crash.cause}", running)
            self.lose(node, f"its engine {crash.cause}")
            self._bury(node)

    def tick(self) -> None:
        for node in list(self._inquests):
            self._inquests[node] -= 1
            if not self._inquests[node]:
                self._bury(node, _UNEXPLAINED)
        for node in list(self._state.nodes.values()):
            node.silent_ticks += 1
            node.unvouched_ticks += 1
            if min(node.silent_ticks, node.unvouched_ticks) > SILENCE_TICKS:
                blame.strike(self._state, node, _UNEXPLAINED)
                self.lose(node, "it fell silent")
        for name, supervised in self._supervisors.items():
            known = self._state.nodes.get(name)
            if replacing.is_blocked(self._state, supervised, known):
                self._replace(name, _BLOCKED)
            elif known is not None:
                self._renew(known, replacing.is_encumbered(known, supervised))

    def _renew(self, node: NodeState, wanted: bool) -> None:
        """Have a node hand its blocks over before its engine goes, if another can take them."""
        others = any(other is not node for other in self._state.working_nodes())
        due = wanted and (others or self._is_drained(node))
        if due != node.leaving and (due or node.replaced):
            node.leaving, node.replaced = due, _ENCUMBERED if due else ""
            self._changed()

    def _replace(self, name: str, cause: str) -> None:
        node, supervised = self._state.nodes.get(name), self._supervisors.get(name)
        if supervised is not None:
            supervised.silenced = False
            self._state.outbox.send(supervised.link, Replace(supervised.pid, cause))
        if node is not None:
            self.lose(node, f"its engine {cause}")

    def leave(self, name: str) -> None:
        state = self._state
        node = state.nodes.get(name)
        if node is not None and (node.replaced or not node.leaving):
            node.leaving, node.replaced = True, ""
            self._changed()

    def dismiss_drained(self) -> None:
        """Let a leaving node go once it runs nothing, and holds no needed block alone."""
        state = self._state
        for node in [node for node in state.nodes.values() if node.leaving]:
            if (node.replaced or state.working_nodes()) and not self._is_drained(node):
                continue
            if node.replaced:
                self._replace(node.name, node.replaced)
            elif node.link is not None:
                state.outbox.send(node.link, Dismiss())
                self.lose(node, _LEFT)

    def _is_drained(self, node: NodeState) -> bool:
        # Even a vertex that waits for input stays, for it may have used up some of the rest.
        return not node.placements and not any(
            tile.wanted & tile.only_on(node, lambda other: not other.leaving)
            for tile in node.tiles
            if not tile.stage.uploaded
        )

    def unreachable(self, complainer: Peer, complaint: Unreachable) -> None:
        """A copy that cannot be reached stops counting, unless its node is merely slow to speak."""
        state = self._state
        logger.info("%s cannot reach %s", complainer.name, complaint.source)
        holder = next((n for n in state.nodes.values() if n.info.address == complaint.source), None)
        for tile, blocks in replicas.by_tile(state, complaint.keys)[0].items():
            state.unsettled[tile] = None
            for claim in tile.claims:
                claim.owner.round.trouble = f"{complainer.name} cannot reach {complaint.source}"
            if holder is not None and holder.silent_ticks <= 2:
                state.losses += 1
                replicas.free(state, tile, blocks, [holder])
