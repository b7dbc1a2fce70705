"""Ordered links between machines, which can stall, slow down and break.

Messages pass by reference, except that arrays are copied and a batch is frozen, as on a real wire.
With a fabric, blocks compete for bandwidth and arrive without their data.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import TYPE_CHECKING, Any, get_args

from madlinq.net.core import Closed, Pool, Received, Sent
from madlinq.net.frames import FrameError
from madlinq.net.messages import Batch, Push
from madlinq.sim.bandwidth import Fabric
from madlinq.sim.clock import Clock
from madlinq.sim.hardware import hollow
from madlinq.sim.meter import Meter
from madlinq.sim.timing import Timing

if TYPE_CHECKING:
    from madlinq.sim.process import Process

Route = tuple[str, str]
"""One direction between two machines: (from, to)."""

_CONNECT_S = 10.0
_VANISHED_S = 30.0
"""How long the operating system takes to give up on a peer that went without a word."""
_END = object()


@dataclass(slots=True)
class _Parcel:
    message: Any
    leaves_s: float
    arrives_s: float
    token: Any = None
    """Set while the message still refers to the sender's own arrays."""


class End:
    """One end of a link, with the messages that are on their way from it."""

    def __init__(self, network: Network, process: Process, number: int, remote: str) -> None:
        self.process = process
        self.number = number
        self.route = (process.machine, remote)
        self.peer: End | None = None
        self.open = True
        self._network = network
        self._parcels: deque[_Parcel] = deque()
        self._free_s = 0.0
        network.ends[self] = None

    def send(self, message: Any, token: Any = None) -> None:
        network = self._network
        leaves_s = max(network.clock.now_s, self._free_s)
        if type(message) is Push and message.packed is not None:
            nbytes = sum(array.nbytes for array in message.packed[1:])
            if network.fabric is not None:
                parcel = _Parcel(message, leaves_s, math.inf, token)
                self._parcels.append(parcel)
                crossed = partial(self._crossed, parcel, network.timing.transfer_s(nbytes))
                network.fabric.carry(self, self.route, nbytes, crossed)
                return
            self._free_s = network.finish_s(self.route, leaves_s, network.timing.transfer_s(nbytes))
        elif type(message) is Batch:
            message = Batch(tuple(message.messages))
        sent_s = max(leaves_s, self._free_s)
        arrives_s = network.finish_s(self.route, sent_s, network.timing.latency_s())
        parcel = _Parcel(message, leaves_s, arrives_s, token)
        # A block may fit the socket's buffer at once, or be read only as the peer takes it.
        if type(message) is Push and (token is None or network.rng.random() < 0.5):
            self._let_go(parcel)
        self._parcels.append(parcel)
        network.clock.at(arrives_s, self.flush)

    def _crossed(self, parcel: _Parcel, alone_s: float) -> None:
        network = self._network
        usual_s = alone_s + network.timing.latency_s()
        late_s = network.finish_s(self.route, network.clock.now_s, usual_s) - alone_s
        parcel.arrives_s = max(network.clock.now_s, late_s)
        self._let_go(parcel)
        network.clock.at(parcel.arrives_s, self.flush)

    def flush(self) -> None:
        network, parcels, peer = self._network, self._parcels, self.peer
        if peer is None or network.stalls.get(self.route):
            return
        while parcels and parcels[0].arrives_s <= network.clock.now_s:
            parcel = parcels.popleft()
            if parcel.token is not None:
                self._let_go(parcel)
            if parcel.message is _END:
                network.ends.pop(self, None)
                peer.fail("the peer closed the connection")
            elif peer.open:
                try:
                    message = network.tamper(self.route, parcel.message)
                except FrameError as error:
                    peer.fail(str(error))
                else:
                    peer.process.post(Received(peer.number, message))

    def is_receiving(self) -> bool:
        peer = self.peer
        if peer is None or not peer._parcels or self._network.stalls.get(peer.route):
            return False
        parcel = peer._parcels[0]
        return type(parcel.message) is Push and parcel.leaves_s < self._network.clock.now_s

    def hangup(self) -> None:
        """Close, after the short messages already sent."""
        if self.open:
            self._drop(lambda parcel: parcel.token is not None)
            self.send(_END)
            self.open = False

    def reset(self) -> None:
        """Close at once, and lose whatever is on its way."""
        self._drop(lambda parcel: parcel.message is not _END)
        self.hangup()

    def vanish(self) -> None:
        """Go without telling the peer."""
        self.open = False
        self._drop(lambda parcel: True)
        self._network.ends.pop(self, None)
        if self.peer is not None:
            self._network.clock.after(_VANISHED_S, self.peer.fail, "the connection timed out")

    def fail(self, reason: str) -> None:
        if self.open:
            self.reset()
            self.process.post(Closed(self.number, reason))

    def _let_go(self, parcel: _Parcel) -> None:
        push = parcel.message
        if type(push) is Push and push.packed is not None:
            shape, *arrays = push.packed
            if self._network.fabric is None:
                parcel.message = Push(push.key, (shape, *(x.copy() for x in arrays)), push.digest)
            else:
                parcel.message = Push(push.key, (shape, hollow(shape, arrays[0].dtype)), None)
        if parcel.token is not None:
            self.process.post(Sent(parcel.token))
            parcel.token = None

    def _drop(self, doomed: Callable[[_Parcel], bool]) -> None:
        parcels, self._parcels = self._parcels, deque()
        if self._network.fabric is not None:
            self._network.fabric.drop(self)
        for parcel in parcels:
            if not doomed(parcel) and parcel.arrives_s < math.inf:
                self._parcels.append(parcel)
            elif parcel.token is not None:
                self.process.post(Sent(parcel.token))


class Network:
    def __init__(
        self, clock: Clock, timing: Timing, rng: Random, fabric: Fabric | None = None
    ) -> None:
        self.clock = clock
        self.timing = timing
        self.rng = rng
        self.fabric = fabric
        self.busy: dict[str, Meter] = {pool: Meter(clock) for pool in get_args(Pool)}
        """The threads at work in each pool, over all processes."""
        self.ends: dict[End, None] = {}
        self.listeners: dict[str, Process] = {}
        self.dark: set[str] = set()
        """Machines that answer nothing, not even to refuse."""
        self.stalls: dict[Route, int] = {}
        self.slow: dict[Route, tuple[float, float]] = {}
        """By what factor a route is slow, and until when."""
        self.tamper: Callable[[Route, Any], Any] = lambda route, message: message

    def dial(self, process: Process, number: int, address: str) -> End:
        near = End(self, process, number, address.rpartition(":")[0])
        deadline_s = self.clock.now_s + _CONNECT_S
        self.clock.after(2 * self.timing.latency_s(), self._connect, near, address, deadline_s)
        return near

    def finish_s(self, route: Route, start_s: float, usual_s: float) -> float:
        if route not in self.slow:
            return start_s + usual_s
        factor, until_s = self.slow[route]
        return min(start_s + usual_s * factor, max(start_s, until_s) + usual_s)

    def stall(self, route: Route) -> None:
        self.stalls[route] = self.stalls.get(route, 0) + 1

    def resume(self, route: Route, breaking: bool) -> None:
        self.stalls[route] -= 1
        for end in [end for end in self.ends if end.route == route]:
            if breaking:
                self.sever(end)
            end.flush()

    def sever(self, end: End) -> None:
        """Break a link. Its two ends learn of it at different times."""
        end.fail("the connection was reset")
        if end.peer is not None and self.rng.random() < 0.5:
            end.peer.fail("the connection was reset")

    def _connect(self, near: End, address: str, deadline_s: float) -> None:
        """The handshake takes both directions, and a listener that runs."""
        here, there = near.route
        listener = self.listeners.get(address)
        stalled = self.stalls.get((here, there)) or self.stalls.get((there, here))
        blocked = stalled or there in self.dark or (listener is not None and listener.pauses)
        if near.open and blocked and self.clock.now_s < deadline_s:
            self.clock.after(0.25, self._connect, near, address, deadline_s)
        elif not near.open or blocked or listener is None:
            near.fail("the handshake timed out" if blocked else f"nothing listens on {address}")
            self.ends.pop(near, None)
        else:
            near.peer = listener.accept(here)
            near.peer.peer = near
            near.flush()
