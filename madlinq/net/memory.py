"""Links between actors on one event loop. Messages pass by reference, so both ends share them."""

import asyncio
import errno
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from madlinq.net.core import Closed, Received
from madlinq.net.transport import Link, Listener


class _MemoryLink(Link):
    def __init__(self) -> None:
        super().__init__()
        self.peer: _MemoryLink | None = None

    def send(self, message: Any, token: Any) -> None:
        if self.peer is not None:
            self.peer.post(Received(self.peer.number, message))
        self._release(token)

    def hangup(self) -> None:
        if self.peer is not None:
            self.peer.end("the peer closed the connection")
        self.end("hung up")

    def end(self, reason: str) -> None:
        if not self.gone.done():
            self.peer = None
            self.gone.set_result(None)
            self.post(Closed(self.number, reason))


class _MemoryListener(Struct):
    address: str
    accept: Callable[[Link], None]
    directory: dict[str, "_MemoryListener"]

    async def close(self) -> None:
        del self.directory[self.address]


class MemoryTransport:
    """A network of the actors that share this object."""

    def __init__(self) -> None:
        self._listeners: dict[str, _MemoryListener] = {}

    async def listen(self, address: str, accept: Callable[[Link], None]) -> Listener:
        if address in self._listeners:
            raise OSError(errno.EADDRINUSE, f"cannot listen on {address}: it is already in use")
        self._listeners[address] = _MemoryListener(address, accept, self._listeners)
        return self._listeners[address]

    def dial(self, address: str) -> Link:
        near = _MemoryLink()
        if address in self._listeners:
            far = _MemoryLink()
            near.peer, far.peer = far, near
            self._listeners[address].accept(far)
        else:
            asyncio.get_running_loop().call_soon(near.end, f"nothing listens on {address}")
        return near
