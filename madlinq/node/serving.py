"""Pushing blocks to the stores and clients that asked for them, in the order that they asked."""

from __future__ import annotations

from collections import deque

from madlinq.net.core import Outbox
from madlinq.net.messages import Heartbeat, Key, Push
from madlinq.node.store import Entry, Store
from madlinq.ops import blocks


class Server:
    def __init__(self, outbox: Outbox, store: Store) -> None:
        self._outbox = outbox
        self._store = store
        self._asked: deque[tuple[int, Key]] = deque()
        self._loading: list[tuple[int, Key, Entry]] = []
        self._sending = 0

    def ask(self, link: int, keys: tuple[Key, ...]) -> None:
        self._asked.extend((link, key) for key in keys)

    def closed(self, link: int) -> None:
        self._asked = deque(item for item in self._asked if item[0] != link)

    def pump(self, engine_idle: bool) -> None:
        store = self._store
        while self._asked:
            link, key = self._asked[0]
            entry = store.entries.get(key)
            # Two full nodes may each hold room for the other's block; one must give way.
            force = engine_idle and not self._sending and not self._loading
            if entry is None:
                self._outbox.send(link, Push(key, None, None))
            elif entry.block is not None:
                entry.pins += 1
                self._push(link, key, entry)
            elif store.admit([entry], 0, force):
                self._loading.append((link, key, entry))
            else:
                break
            self._asked.popleft()
        if self._loading:
            loading, self._loading = self._loading, []
            for link, key, entry in loading:
                if entry.busy:
                    self._loading.append((link, key, entry))
                elif entry.block is None:
                    self._outbox.send(link, Push(key, None, None))
                else:
                    self._push(link, key, entry)

    def sent(self, entry: Entry) -> None:
        self._sending -= 1
        self._store.unpin(entry)

    def tick(self) -> None:
        """Tell those who are waiting that their blocks are slow, not lost."""
        for link in dict.fromkeys(
            [item[0] for item in self._asked] + [item[0] for item in self._loading]
        ):
            self._outbox.send(link, Heartbeat())

    def _push(self, link: int, key: Key, entry: Entry) -> None:
        if entry.digest is not None and blocks.digest(entry.resident) != entry.digest:
            self._outbox.send(link, Push(key, None, None))
            self._store.unpin(entry)
            self._store.drop_damaged(entry)
            return
        self._sending += 1
        self._outbox.send(link, Push(key, blocks.pack(entry.resident), entry.digest), entry)
