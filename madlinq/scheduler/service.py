"""The scheduler as a part of an asyncio program."""

from __future__ import annotations

from typing import Self

from madlinq.net.actor import Actor
from madlinq.net.auth import resolve_token
from madlinq.net.tcp import TcpTransport
from madlinq.plan.identity import fresh_token
from madlinq.scheduler.core import SchedulerCore


class Scheduler:
    """A cluster's scheduler, on the caller's loop: ``async with Scheduler() as scheduler``.

    It listens on a free loopback port unless ``listen`` says otherwise.
    """

    def __init__(self, listen: str = "127.0.0.1:0", *, token: str | None = None) -> None:
        self._core = SchedulerCore(fresh_token())
        self._actor = Actor(self._core, TcpTransport(resolve_token(token)), listen=listen)

    @property
    def address(self) -> str:
        """Where nodes and clients connect, as ``host:port``."""
        return self._actor.address

    async def start(self) -> Self:
        await self._actor.start()
        return self

    async def close(self) -> None:
        await self._actor.close()

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.close()
