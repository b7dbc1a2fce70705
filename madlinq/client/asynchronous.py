"""The client for asyncio programs."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from madlinq.client import defaults, publishing
from madlinq.client.base import BaseClient
from madlinq.client.job import Job, Lazy
from madlinq.client.settings import session_for

if TYPE_CHECKING:
    from madlinq.net.messages import PublishedInfo
    from madlinq.net.tls import TLS


class AsyncClient(BaseClient):
    """Like ``Client``, on the caller's loop: ``async with AsyncClient() as client``.

    It starts no loop, and sets no loop policy, signal handler or logging configuration. It is
    never the default for ``A.compute()``, which would block the loop that it runs on.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        nodes: int | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        spill_dir: str | os.PathLike[str] | None = None,
        token: str | None = None,
        tls: TLS | bool | None = None,
        cache: bool | None = None,
    ) -> None:
        self._session = session_for(address, nodes, threads, memory, spill_dir, token, tls, cache)

    async def submit(
        self, x: Lazy | Sequence[Lazy], *, persist: bool = False, copies: int = 1, **options: Any
    ) -> Job:
        """Like ``Client.submit``. To cancel a wait for the job cancels the job."""
        return self._session.submit(x, options, copies if persist else None)

    async def compute(self, x: Lazy | Sequence[Lazy], **options: Any) -> Any:
        """Submit a job, and wait for its result."""
        return await self._session.submit(x, options)

    async def persist(self, x: Lazy | Sequence[Lazy], copies: int = 1, **options: Any) -> Any:
        """As ``Client.persist``."""
        return await self._session.submit(x, options, copies)

    async def publish(
        self, name: str, x: Any, *, copies: int = 2, override: bool = False, **options: Any
    ) -> None:
        """As ``Client.publish``."""
        procedure = publishing.publish(self._session, name, x, copies, override, options)
        await publishing.run_async(procedure)

    async def get(self, name: str) -> Any:
        """As ``Client.get``."""
        return await publishing.run_async(publishing.get(self._session, name))

    async def unpublish(self, name: str) -> None:
        """As ``Client.unpublish``."""
        await publishing.run_async(publishing.unpublish(self._session, name))

    async def published(self) -> dict[str, PublishedInfo]:
        """As ``Client.published``."""
        return await publishing.run_async(publishing.published(self._session))

    async def scale(self, nodes: int) -> None:
        """As ``Client.scale``."""
        await self._session.scale(nodes)

    async def wait_for_nodes(self, nodes: int, timeout: float | None = None) -> None:
        """As ``Client.wait_for_nodes``."""
        await self._session.wait_for_nodes(nodes, timeout)

    async def start(self) -> Self:
        """Start the cluster, or connect to it. ``async with`` calls this."""
        await self._session.start()
        defaults.clients.enter(self)
        return self

    async def close(self) -> None:
        """Cancel this client's jobs, and stop whatever it started. ``async with`` calls this."""
        defaults.clients.drop(self)
        await self._session.close()

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.close()
