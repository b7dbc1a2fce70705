"""Keeping the catalogue on every node, from which a restarted scheduler takes it back.

Each change has a higher version, and names the nodes that there are. A new scheduler recalls the
highest version, and waits for those nodes, so that it does not take their blocks for lost.
"""

from __future__ import annotations

from typing import Any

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
        self._offers: dict[NodeState, int] = {}
        self._asked: set[NodeState] = set()
        self._recalled = _NONE
        self._recalled_ticks = 0

    @property
    def recalling(self) -> bool:
        """Meanwhile no job may be told of, for it would have the published blocks freed."""
        return bool(self._offers)

    @property
    def known(self) -> bool:
        """Whether what is not in the catalogue can be taken not to exist."""
        state = self._state
        waited = self._ticks >= (_FIRST_TICKS if state.nodes else _LAST_TICKS)
        return not self.recalling and (waited or state.embedded or self._catalogue.version > 0)

    def joined(self, node: NodeState, join: m.Join) -> None:
        if self._catalogue.version:
            self._send(above=join.catalogue)
        elif join.catalogue:
            self._offers[node] = join.catalogue

    def hear(self, message: Any) -> None:
        if isinstance(message, m.Shelved):
            self._reply(message.version)
        elif self.recalling and isinstance(message, m.Publication):
            self._records[message.id] = message
        elif self.recalling and message.version > self._recalled.version:
            self._recalled = message

    def save(self, names: dict[str, int], records: list[m.Publication]) -> None:
        self._records = {record.id: record for record in records}
        self._catalogue = m.Catalogue(self._catalogue.version, (), names, tuple(self._records))
        self._send()

    def once_saved(self, client: ClientState, reply: m.Reply) -> None:
        self._replies.append((self._catalogue.version, client, reply))

    def tick(self) -> tuple[dict[str, int], list[m.Publication]] | None:
        """Gives an earlier scheduler's names and publications, when it is time to restore them."""
        self._ticks += 1
        if self.recalling:
            return self._recall()
        if self._records and self._catalogue.nodes != tuple(self._state.nodes):
            self._send()
        if not self._state.nodes:
            self._reply(self._catalogue.version)
        return None

    def _recall(self) -> tuple[dict[str, int], list[m.Publication]] | None:
        state, recalled = self._state, self._recalled
        state.orphaned_ticks = 0
        self._recalled_ticks += 1
        there = [node for node in self._offers if node.link is not None]
        best = max(there, key=self._offers.__getitem__, default=None)
        if best is not None and self._offers[best] > recalled.version:
            if best not in self._asked:
                self._asked.add(best)
                state.post(best, m.Unshelve())
            return None
        back = all(name in state.nodes for name in recalled.nodes)
        if self._recalled_ticks < (_FIRST_TICKS if back else _LAST_TICKS):
            return None
        self._offers, self._asked, self._recalled, self._recalled_ticks = {}, set(), _NONE, 0
        if recalled is _NONE:
            return None
        self._catalogue = recalled
        return dict(recalled.names), [self._records[id] for id in recalled.ids]

    def _send(self, above: int = 0) -> None:
        """Each record is a message of its own, as all of them together might not fit in one."""
        state, old = self._state, self._catalogue
        roster = tuple(state.nodes) if self._records else ()
        self._catalogue = m.Catalogue(max(old.version, above) + 1, roster, old.names, old.ids)
        before, self._sent = self._sent, {}
        for node in state.nodes.values():
            self._sent[node] = set(self._records)
            new = [x for id, x in self._records.items() if id not in before.get(node, ())]
            for message in (*new, self._catalogue) if node.link is not None else ():
                state.outbox.send(node.link or 0, message)

    def _reply(self, version: int) -> None:
        for needed, client, reply in self._replies:
            if needed <= version:
                self._state.post(client, reply)
        self._replies = [each for each in self._replies if each[0] > version]
