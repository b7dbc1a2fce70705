"""Keeping the catalogue on every node, from which a restarted scheduler takes it back.

Each change has a higher version, and names the nodes that there are. A new scheduler recalls the
highest version, and waits for those nodes, so that it does not take their blocks for lost.
One that began a catalogue of its own before any such node was back merges the two.
"""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from msgspec.structs import replace

from madlinq.net import messages as m
from madlinq.scheduler.state import ClientState, NodeState, State

_FIRST_TICKS = 4
"""Nodes that have noticed a restart are back by then."""
_LAST_TICKS = 30
"""And by then so are those that have had to wait for the silence."""
_NONE = m.Catalogue(0, (), {}, ())


class CatalogueCopies:
    def __init__(self, state: State) -> None:
        self._state = state
        self._catalogue = _NONE
        self._records: dict[int, m.Publication] = {}
        self._sent: dict[NodeState, set[int]] = {}
        self._replies: list[tuple[int, ClientState, m.Reply]] = []
        self._ticks = 0
        # While it is being recalled.
        self._offers: dict[NodeState, m.Join] = {}
        self._asked: set[NodeState] = set()
        self._offered: dict[int, m.Publication] = {}
        self._recalled = _NONE
        self._recalled_ticks = 0

    @property
    def recalling(self) -> bool:
        """Meanwhile no job may be told of, for it would have the published blocks freed."""
        return bool(self._offers)

    @property
    def known(self) -> bool:
        """Whether what is not in the catalogue can be taken not to exist."""
        if self.recalling:
            return False
        state = self._state
        if state.embedded or self._catalogue.version or self._ticks >= _LAST_TICKS:
            return True
        expected = not state.nodes or any(client.holds for client in state.clients.values())
        return self._ticks >= _FIRST_TICKS and not expected

    def returning(self) -> list[dict[str, Any]]:
        """The publications that have been recalled, but are not restored yet, as plain values."""
        missing = ", ".join(self._missing())
        news = {
            "state": "returning",
            "copies": None,
            "trouble": missing and f"waiting for {missing}",
        }
        return [asdict(self._offered[id].info) | news for id in self._recalled.names.values()]

    def joined(self, node: NodeState, join: m.Join) -> None:
        if self._is_new(join):
            self._offers[node] = join
        elif self._catalogue.version:
            self._send(above=join.catalogue)

    def hear(self, message: Any) -> None:
        if isinstance(message, m.Shelved):
            self._reply(message.version)
        elif self.recalling and isinstance(message, m.Publication):
            self._offered[message.id] = message
        elif self.recalling and message.version > self._recalled.version:
            self._recalled = message

    def save(self, names: dict[str, int], records: list[m.Publication]) -> None:
        self._records = {record.id: record for record in records}
        origins = self._catalogue.origins or (self._state.epoch,)
        self._catalogue = m.Catalogue(
            self._catalogue.version, (), names, tuple(self._records), origins
        )
        self._send()

    def once_saved(self, client: ClientState, reply: m.Reply) -> None:
        self._replies.append((self._catalogue.version, client, reply))

    def tick(self) -> tuple[dict[str, int], list[m.Publication]] | None:
        """Gives an earlier scheduler's names and publications, when it is time to restore them."""
        self._ticks += 1
        if self.recalling:
            return self._recall()
        if self._records and self._catalogue.nodes != self._roster():
            self._send()
        if not self._state.nodes:
            self._reply(self._catalogue.version)
        return None

    def _recall(self) -> tuple[dict[str, int], list[m.Publication]] | None:
        state, recalled = self._state, self._recalled
        state.orphaned_ticks = 0
        self._recalled_ticks += 1
        there = [node for node in self._offers if node.link is not None]
        best = max(there, key=lambda node: self._offers[node].catalogue, default=None)
        if best is not None and self._offers[best].catalogue > recalled.version:
            if best not in self._asked:
                self._asked.add(best)
                state.post(best, m.Unshelve())
            return None
        if self._recalled_ticks < (_LAST_TICKS if self._missing() else _FIRST_TICKS):
            return None
        own, records = self._catalogue, [self._offered[id] for id in recalled.ids]
        origins = tuple(dict.fromkeys(own.origins + recalled.origins))
        self._catalogue = replace(own, version=max(own.version, recalled.version), origins=origins)
        self._offers = {x: self._offers[x] for x in there if self._is_new(self._offers[x])}
        self._asked, self._offered, self._recalled, self._recalled_ticks = set(), {}, _NONE, 0
        return None if recalled is _NONE else (dict(recalled.names), records)

    def _is_new(self, join: m.Join) -> bool:
        return not set(join.origins) <= set(self._catalogue.origins)

    def _missing(self) -> list[str]:
        return [name for name in self._recalled.nodes if name not in self._state.nodes]

    def _roster(self) -> tuple[str, ...]:
        """The nodes that the next scheduler may expect. This one's own goes with it."""
        state = self._state
        return tuple(name for name in state.nodes if name != state.own_node and self._records)

    def _send(self, above: int = 0) -> None:
        """Each record is a message of its own, as all of them together might not fit in one."""
        state, old = self._state, self._catalogue
        self._catalogue = replace(old, version=max(old.version, above) + 1, nodes=self._roster())
        before, self._sent = self._sent, {}
        for node in [node for node in state.nodes.values() if node not in self._offers]:
            self._sent[node] = set(self._records)
            new = [x for id, x in self._records.items() if id not in before.get(node, ())]
            for message in (*new, self._catalogue) if node.link is not None else ():
                state.outbox.send(node.link or 0, message)

    def _reply(self, version: int) -> None:
        for needed, client, reply in self._replies:
            if needed <= version:
                self._state.post(client, reply)
        self._replies = [each for each in self._replies if each[0] > version]
