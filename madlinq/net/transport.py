"""What an actor needs of a network. Everything here runs on the actor's event loop."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

from madlinq.net.core import Event, Sent

Post = Callable[[Event], None]


class Link(ABC):
    """One end of a connection. It posts ``Received``, ``Sent`` and at most one ``Closed``."""

    def __init__(self) -> None:
        self.number = 0
        self.post: Post = lambda event: None
        self.gone: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        """Done once the link holds no socket, task or timer."""

    def attach(self, number: int, post: Post) -> None:
        """Say where events go. A new link posts nothing until its maker has had the chance."""
        self.number, self.post = number, post

    @abstractmethod
    def send(self, message: Any, token: Any) -> None:
        """Send in order, or drop if the link has ended. Either way a token comes back."""

    @abstractmethod
    def hangup(self) -> None:
        """Send what is queued and close, in bounded time."""

    def take_progress(self) -> bool:
        """Whether a message is under way, and more of it has come since the last call."""
        return False

    def set_reading(self, reading: bool) -> None:
        """Hold the peer back, or let it go on, if the link can."""
        return

    def _release(self, token: Any) -> None:
        if token is not None:
            self.post(Sent(token))


class Listener(Protocol):
    address: str

    async def close(self) -> None:
        """Accept no more. Links already handed over are not touched."""


class Transport(Protocol):
    async def listen(self, address: str, accept: Callable[[Link], None]) -> Listener:
        """Call ``accept`` with each link that a trusted peer opens."""

    def dial(self, address: str) -> Link:
        """Start to open a link. Failure is a ``Closed`` event, never an exception."""
