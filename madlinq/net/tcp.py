"""Links between processes: addresses, listening and dialling."""

import asyncio
import os
import socket
from collections.abc import Callable
from typing import Any

from madlinq.net.auth import Handshake
from madlinq.net.connection import Connection
from madlinq.net.transport import Link, Listener

MAX_UNAUTHENTICATED = 256
"""Of one listener. The oldest makes room, so that silent strangers cannot lock the door."""

_BACKLOG = 512


def split_address(address: str) -> tuple[str, int]:
    """The host and port of ``host:port`` or ``[IPv6]:port``."""
    host, _, port = address.rpartition(":")
    bracketed = host.startswith("[") and host.endswith("]")
    if bracketed:
        host = host[1:-1]
    if not host or (":" in host and not bracketed) or not port.isdecimal() or int(port) > 65535:
        raise ValueError(f"{address!r} is not an address of the form host:port or [IPv6]:port")
    return host, int(port)


def join_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def _bind(host: str, port: int) -> socket.socket:
    """Bind one socket, since a host's several addresses would each get their own port for 0."""
    found: list[Any]
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    family, *_, place = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    # This sets SO_REUSEADDR, without which a killed scheduler could not restart at its address.
    return socket.create_server(place, family=family, backlog=_BACKLOG)


class _TcpListener:
    def __init__(self, address: str, token: str, accept: Callable[[Link], None]) -> None:
        self.address = address
        self._token = token
        self._accept = accept
        self._server: asyncio.Server | None = None
        self._closed = False
        self._strangers: dict[Connection, None] = {}

    async def serve(self, bound: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        self._server = await loop.create_server(self._greet, sock=bound, backlog=_BACKLOG)

    def _greet(self) -> Connection:
        if len(self._strangers) >= MAX_UNAUTHENTICATED:
            oldest = next(iter(self._strangers))
            del self._strangers[oldest]
            oldest.end("too many connections have not authenticated")
        link = Connection(Handshake(self._token, dialler=False), self._admit)
        self._strangers[link] = None
        link.gone.add_done_callback(lambda _: self._strangers.pop(link, None))
        if self._closed:
            link.end("the listener closed")
        return link

    def _admit(self, link: Connection) -> None:
        del self._strangers[link]
        self._accept(link)

    async def close(self) -> None:
        self._closed = True
        if self._server is not None:
            self._server.close()
        for link in self._strangers:
            link.end("the listener closed")
        if self._strangers:
            await asyncio.wait([link.gone for link in self._strangers])


class TcpTransport:
    """A network of the processes that share a token."""

    def __init__(self, token: str) -> None:
        if not token:
            raise ValueError("the token is empty")
        self._token = token

    async def listen(self, address: str, accept: Callable[[Link], None]) -> Listener:
        host, port = split_address(address)
        try:
            bound = await _bind(host, port)
        except OSError as error:
            # The resolver's error numbers are not the system's.
            cause = error if isinstance(error, socket.gaierror) else os.strerror(error.errno or 0)
            raise OSError(error.errno, f"cannot listen on {address}: {cause}") from None
        listener = _TcpListener(join_address(host, bound.getsockname()[1]), self._token, accept)
        await listener.serve(bound)
        return listener

    def dial(self, address: str) -> Link:
        link = Connection(Handshake(self._token, dialler=True), lambda link: None)
        try:
            link.dial(*split_address(address), address)
        except ValueError as error:
            asyncio.get_running_loop().call_soon(link.end, str(error), True)
        return link
