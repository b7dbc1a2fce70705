"""One job's ready vertices, by priority and by the node that holds their inputs."""

from __future__ import annotations

from heapq import heappop, heappush
from typing import Generic, TypeVar

from madlinq.net.messages import Priority

N = TypeVar("N")
V = TypeVar("V")


class Ready(Generic[N, V]):
    """``fed`` says that all its inputs exist, rather than just some blocks of each."""

    __slots__ = ("fed", "home", "priority", "vertex")

    def __init__(self, vertex: V, priority: Priority, home: N | None, fed: bool) -> None:
        self.vertex = vertex
        self.priority = priority
        self.home = home
        self.fed = fed


class ReadyQueue(Generic[N, V]):
    """Each entry is in its home's heap and in that of all; stale ones are skipped when met."""

    def __init__(self) -> None:
        self.entries: dict[V, Ready[N, V]] = {}
        self.waiting_at: dict[N | None, int] = {}
        self._homes: dict[tuple[N | None, bool], list[tuple[Priority, int, Ready[N, V]]]] = {}
        self._all: tuple[list[tuple[Priority, int, Ready[N, V]]], ...] = ([], [])
        self._pushes = 0

    def __len__(self) -> int:
        return len(self.entries)

    def push(self, ready: Ready[N, V]) -> None:
        self.discard(ready.vertex)
        if len(self._all[0]) + len(self._all[1]) > 4 * len(self.entries) + 1024:
            self._rebuild()
        self.entries[ready.vertex] = ready
        self.waiting_at[ready.home] = self.waiting_at.get(ready.home, 0) + 1
        self._pushes += 1
        item = (ready.priority, self._pushes, ready)
        heappush(self._homes.setdefault((ready.home, ready.fed), []), item)
        heappush(self._all[ready.fed], item)

    def discard(self, vertex: V) -> None:
        ready = self.entries.pop(vertex, None)
        if ready is not None:
            self.waiting_at[ready.home] -= 1

    def best_for(self, node: N, fed: bool) -> Ready[N, V] | None:
        """The first of those that are at home on this node, or have no home."""
        own = self._top(self._homes.get((node, fed)))
        free = self._top(self._homes.get((None, fed)))
        if own is None or free is None:
            return own or free
        return own if own.priority <= free.priority else free

    def best(self, fed: bool) -> Ready[N, V] | None:
        return self._top(self._all[fed])

    def clear(self) -> list[V]:
        vertices = list(self.entries)
        self.entries, self.waiting_at, self._homes, self._all = {}, {}, {}, ([], [])
        return vertices

    def _top(self, heap: list[tuple[Priority, int, Ready[N, V]]] | None) -> Ready[N, V] | None:
        while heap:
            ready = heap[0][2]
            if self.entries.get(ready.vertex) is ready:
                return ready
            heappop(heap)
        return None

    def _rebuild(self) -> None:
        live = list(self.entries.values())
        self.clear()
        for ready in live:
            self.push(ready)
