"""Bandwidth: each machine has one full-duplex link, which its connections share as TCP does.

The shares are max-min fair, so what one connection cannot use goes to the others.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable
from heapq import heapify, heappop, heappush

from madlinq.sim.clock import Clock
from madlinq.sim.meter import Meter

Port = tuple[str, str]
"""One direction of a machine's link."""


class _Flow:
    """The blocks on their way over one connection, of which the first is moving."""

    __slots__ = ("blocks", "bytes_s", "connection", "left_bytes", "ports", "since_s", "version")

    def __init__(self, connection: Hashable, route: tuple[str, str], nbytes: int) -> None:
        self.connection = connection
        self.ports = ((route[0], "out"), (route[1], "in"))
        self.blocks: deque[tuple[int, Callable[[], None]]] = deque()
        self.left_bytes = float(nbytes)
        self.bytes_s = self.since_s = 0.0
        self.version = 0


class Fabric:
    def __init__(self, clock: Clock, link_bytes_s: float) -> None:
        self.traffic = Meter(clock)
        """In bytes a second, over all links."""
        self._clock = clock
        self._link_bytes_s = link_bytes_s
        self._flows: dict[Hashable, _Flow] = {}
        self._stale = False

    def carry(
        self, connection: Hashable, route: tuple[str, str], nbytes: int, done: Callable[[], None]
    ) -> None:
        """Send a block after the connection's earlier ones."""
        if connection not in self._flows:
            self._flows[connection] = _Flow(connection, route, nbytes)
            self._share_soon()
        self._flows[connection].blocks.append((nbytes, done))

    def drop(self, connection: Hashable) -> None:
        if (flow := self._flows.pop(connection, None)) is not None:
            flow.version += 1
            self._share_soon()

    def _share_soon(self) -> None:
        if not self._stale:
            self._stale = True
            self._clock.after(0.0, self._share)

    def _share(self) -> None:
        self._stale = False
        shares = _fair_shares(self._flows.values())
        for flow, share in shares.items():
            bytes_s = share * self._link_bytes_s
            if abs(bytes_s - flow.bytes_s) > 1e-9 * bytes_s:
                moved_bytes = flow.bytes_s * (self._clock.now_s - flow.since_s)
                flow.bytes_s = bytes_s
                self._expect(flow, max(0.0, flow.left_bytes - moved_bytes))
        self.traffic.set(sum(shares.values()) * self._link_bytes_s)

    def _expect(self, flow: _Flow, left_bytes: float) -> None:
        flow.left_bytes, flow.since_s = left_bytes, self._clock.now_s
        flow.version += 1
        self._clock.after(left_bytes / flow.bytes_s, self._crossed, flow, flow.version)

    def _crossed(self, flow: _Flow, version: int) -> None:
        if version == flow.version:
            _, done = flow.blocks.popleft()
            if flow.blocks:
                self._expect(flow, flow.blocks[0][0])
            else:
                self.drop(flow.connection)
            done()


def _fair_shares(flows: Collection[_Flow]) -> dict[_Flow, float]:
    """Settle the most crowded port's flows at equal shares, take those from the rest, repeat."""
    waiting: dict[Port, dict[_Flow, None]] = defaultdict(dict)
    for flow in flows:
        for port in flow.ports:
            waiting[port][flow] = None
    spare = dict.fromkeys(waiting, 1.0)
    heap = [(1 / len(crowd), port) for port, crowd in waiting.items()]
    heapify(heap)
    shares = {}
    while heap:
        known, port = heappop(heap)
        if not waiting[port]:
            continue
        share = spare[port] / len(waiting[port])
        if share > known:
            heappush(heap, (share, port))
            continue
        for flow in list(waiting[port]):
            shares[flow] = share
            for crossed in flow.ports:
                del waiting[crossed][flow]
                spare[crossed] -= share
    return shares
