"""One job's ready vertices, by priority and by the node that holds their inputs."""

from __future__ import annotations

from heapq import heappop, heappush
from typing import TYPE_CHECKING

from msgspec import Struct

from madlinq.net.messages import Priority
from madlinq.scheduler.stages import StageState

if TYPE_CHECKING:
    from madlinq.scheduler.state import NodeState

Vertex = tuple[StageState, int]


class Ready(Struct, eq=False):
    """``fed`` says that all its inputs exist, rather than just some blocks of each."""

    vertex: Vertex
    priority: Priority
    home: NodeState | None
    fed: bool


class ReadyQueue:
    """Each entry is in its home's heap and in that of all; stale ones are skipped when met."""

    def __init__(self) -> None:
        self.entries: dict[Vertex, Ready] = {}
        self.waiting_at: dict[NodeState | None, int] = {}
        self._homes: dict[tuple[NodeState | None, bool], list[tuple[Priority, int, Ready]]] = {}
        self._all: tuple[list[tuple[Priority, int, Ready]], ...] = ([], [])
        self._pushes = 0

    def __len__(self) -> int:
        return len(self.entries)

    def push(self, ready: Ready) -> None:
        self.discard(ready.vertex)
        if len(self._all[0]) + len(self._all[1]) > 4 * len(self.entries) + 1024:
            self._rebuild()
        self.entries[ready.vertex] = ready
        self.waiting_at[ready.home] = self.waiting_at.get(ready.home, 0) + 1
        self._pushes += 1
        item = (ready.priority, self._pushes, ready)
        heappush(self._homes.setdefault((ready.home, ready.fed), []), item)
        heappush(self._all[ready.fed], item)

    def discard(self, vertex: Vertex) -> None:
        ready = self.entries.pop(vertex, None)
        if ready is not None:
            self.waiting_at[ready.home] -= 1

    def best_for(self, node: NodeState, fed: bool) -> Ready | None:
        """The first of those that are at home on this node, or have no home."""
        own = self._top(self._homes.get((node, fed)))
        free = self._top(self._homes.get((None, fed)))
        if own is None or free is None:
            return own or free
        return own if own.priority <= free.priority else free

    def best(self, fed: bool) -> Ready | None:
        return self._top(self._all[fed])

    def clear(self) -> list[Vertex]:
        vertices = list(self.entries)
        self.entries, self.waiting_at, self._homes, self._all = {}, {}, {}, ([], [])
        return vertices

    def _top(self, heap: list[tuple[Priority, int, Ready]] | None) -> Ready | None:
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
