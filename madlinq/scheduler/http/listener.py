"""Accepting HTTP connections, within limits that keep a scheduler's loop and files its own.

aiohttp's runner hears of a connection only after its TLS handshake, so could not count those.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import socket
from collections.abc import Awaitable, Callable
from ssl import SSLContext

from aiohttp import web
from aiohttp.http import HttpProcessingError

MAX_CONNECTIONS = 64
"""The oldest makes room, so that silent strangers cannot lock the door."""
CONNECTION_S = 10.0
"""A connection carries one request, and has this long from its first byte to its last."""
MAX_HEADERS = 64
MAX_LINE_BYTES = 8190
_RETRY_S = 0.5

logger = logging.getLogger("madlinq.dashboard")
# A malformed request is its sender's concern, and the error would quote its key.
logger.addFilter(lambda r: not (r.exc_info and isinstance(r.exc_info[1], HttpProcessingError)))


async def serve(
    bound: socket.socket,
    answer: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
    ssl: SSLContext | None,
) -> None:
    """Until cancelled."""
    loop, server = asyncio.get_running_loop(), web.Server(answer)
    visits: dict[asyncio.Task[None], None] = {}
    try:
        while True:
            try:
                peer, _ = await loop.sock_accept(bound)
            except OSError:  # Such as too many open files, which may pass.
                await asyncio.sleep(_RETRY_S)
                continue
            visit = loop.create_task(_visit(server, peer, ssl))
            visits[visit] = None
            visit.add_done_callback(visits.pop)
            await asyncio.sleep(0)  # Now it owns its socket, and a flood takes turns with the rest.
            if len(visits) > MAX_CONNECTIONS:
                oldest = next(iter(visits))
                oldest.cancel()
                await asyncio.wait([oldest])
    finally:
        for visit in visits:
            visit.cancel()
        await asyncio.gather(*visits, return_exceptions=True)


class _Connection(web.RequestHandler):  # type: ignore[type-arg, unused-ignore]
    def __init__(self, server: web.Server) -> None:  # type: ignore[type-arg, unused-ignore]
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            logger=logger,
            access_log=None,  # type: ignore[arg-type]  # None turns it off.
            max_headers=MAX_HEADERS,
            max_line_size=MAX_LINE_BYTES,
            max_field_size=MAX_LINE_BYTES,
            lingering_time=0,
            auto_decompress=False,
        )
        self.lost = asyncio.Event()

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self.lost.set()


async def _visit(server: web.Server, peer: socket.socket, ssl: SSLContext | None) -> None:
    loop, connection, transport = asyncio.get_running_loop(), _Connection(server), None
    try:
        with contextlib.suppress(OSError):  # A timeout and a failed handshake are among these.
            async with asyncio.timeout(CONNECTION_S):
                transport, _ = await loop.connect_accepted_socket(lambda: connection, peer, ssl=ssl)
                await connection.lost.wait()
    finally:
        if transport is not None and not connection.lost.is_set():
            transport.abort()
