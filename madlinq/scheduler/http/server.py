"""A dashboard's port. aiohttp is loaded for its first visitor, so an unused one costs nothing."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import Iterable
from functools import partial
from ssl import SSLContext

from madlinq.dashboard.access import Access, is_loopback, link
from madlinq.net.tcp import join_address, open_port, split_address
from madlinq.net.tls import self_signed
from madlinq.net.uplink import LOOPBACK_FOR
from madlinq.scheduler.state import State


class Dashboard:
    """It takes its port when it is made, on any thread, so that its address is known at once."""

    def __init__(
        self,
        state: State,
        token: str,
        listen: str = "127.0.0.1:0",
        *,
        ssl: SSLContext | bool = True,
        names: Iterable[str] = (),
        advertise: str | None = None,
    ) -> None:
        """``names`` are those that browsers may call it by, beside its own and its addresses.

        Off loopback, its address has the host to ``advertise``, and ``ssl=True`` stands for the
        process's own certificate.
        """
        self._state, self._token = state, token
        self._socket = open_port(listen, "serve the dashboard")
        self._socket.setblocking(False)
        self._serving: asyncio.Task[None] | None = None
        host, port = self._socket.getsockname()[:2]
        self._ssl = ssl if isinstance(ssl, SSLContext) else None
        if ssl is True and not is_loopback(host):
            self._ssl = self_signed()[0]
        given = split_address(listen)[0]
        self._access = Access(host, token, filter(None, [given, advertise, *names]))
        shown = host if is_loopback(host) or host in LOOPBACK_FOR else given
        if advertise and not is_loopback(host) and not is_loopback(advertise):
            shown = advertise
        elif self._ssl and given == "localhost" and is_loopback(host):
            shown = given  # A certificate is for a name.
        state.dashboard = f"{'https' if self._ssl else 'http'}://{join_address(shown, port)}/"

    @property
    def url(self) -> str:
        return link(self._state.dashboard, self._token)

    def start(self) -> None:
        """On the scheduler's loop."""
        if self._socket.fileno() >= 0:
            self._serving = asyncio.create_task(self._serve())
            self._serving.add_done_callback(lambda _: self._socket.close())

    def stop(self, _: object = None) -> None:
        """It must not outlive its scheduler, for which ``/health`` vouches."""
        if self._serving is None:
            self._socket.close()
        else:
            self._serving.cancel()

    async def close(self) -> None:
        self.stop()
        if self._serving is not None:
            await asyncio.wait([self._serving])

    async def _serve(self) -> None:
        loop, knocked = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self._socket, knocked.set)
        try:
            await knocked.wait()
        finally:
            loop.remove_reader(self._socket)
        await asyncio.to_thread(importlib.import_module, "aiohttp.web")
        from madlinq.scheduler.http import listener, routes

        answer = partial(routes.answer, self._state, self._access)
        await listener.serve(self._socket, answer, self._ssl)
