"""The scheduler as a part of an asyncio program."""

from __future__ import annotations

from collections.abc import Sequence
from ssl import SSLContext
from typing import Self

from madlinq.net.actor import Actor
from madlinq.net.auth import resolve_token
from madlinq.net.tcp import TcpTransport, join_address, split_address, split_host
from madlinq.net.tls import TLS, resolve_tls, server_context
from madlinq.plan.tokenize import fresh_token
from madlinq.scheduler.core import SchedulerCore
from madlinq.scheduler.http.server import Dashboard


class Scheduler:
    """A cluster's scheduler, on the caller's loop: ``async with Scheduler() as scheduler``.

    It listens on a free loopback port unless ``listen`` says otherwise, and serves its dashboard
    on another unless ``dashboard`` gives an address, or is ``None``. ``advertise`` is the host that
    others reach it by, if not the one in ``listen``. Off loopback, links and dashboard use TLS
    unless ``tls`` is false. With the certificates of a ``TLS``, they do so on loopback too.
    """

    def __init__(
        self,
        listen: str = "127.0.0.1:0",
        *,
        token: str | None = None,
        tls: TLS | bool | None = None,
        advertise: str | None = None,
        dashboard: str | None = "127.0.0.1:0",
        dashboard_names: Sequence[str] = (),
        dashboard_ssl: SSLContext | None = None,
    ) -> None:
        self._token = resolve_token(token)
        secure = resolve_tls(tls)
        if isinstance(secure, TLS) and dashboard_ssl is None:
            dashboard_ssl = server_context(secure)
        self._advertise = split_host(advertise)[0] if advertise else None
        self._core = SchedulerCore(fresh_token())
        self._actor = Actor(self._core, TcpTransport(self._token, secure), listen=listen)
        self._dashboard_settings = dashboard, dashboard_names, dashboard_ssl or bool(secure)
        self._dashboard: Dashboard | None = None

    @property
    def address(self) -> str:
        """Where nodes and clients connect, as ``host:port``."""
        bound = self._actor.address
        if self._advertise and bound:
            return join_address(self._advertise, split_address(bound)[1])
        return bound

    @property
    def dashboard_url(self) -> str | None:
        """What to open in a browser, with its key."""
        return self._dashboard.url if self._dashboard else None

    async def start(self) -> Self:
        """Listen, and serve the dashboard. ``async with`` calls this."""
        await self._actor.start()
        listen, names, ssl = self._dashboard_settings
        if listen is not None:
            try:
                state = self._core.state
                self._dashboard = Dashboard(
                    state, self._token, listen, ssl=ssl, names=names, advertise=self._advertise
                )
            except BaseException:
                await self.close()
                raise
            self._dashboard.start()
            self._actor.stopped.add_done_callback(self._dashboard.stop)
        return self

    async def close(self) -> None:
        """Stop the scheduler and its dashboard. ``async with`` calls this."""
        try:
            if self._dashboard is not None:
                await self._dashboard.close()
        finally:
            await self._actor.close()

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.close()
