"""Links between processes: addresses, listening and dialling."""

import asyncio
import errno
import ipaddress
import logging
import os
import socket
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any

from madlinq.net.auth import Encryption, Handshake, route_between
from madlinq.net.connection import Connection
from madlinq.net.tls import TLS, Cipher, Credentials, automatic_cipher, self_signed
from madlinq.net.transport import Link, Listener

log = logging.getLogger("madlinq.net")

MAX_UNAUTHENTICATED = 256
"""Of one listener. The oldest makes room, so that silent strangers cannot lock the door."""
MAX_AUTHENTICATED = 4096
"""Of one listener. One more is closed, and dials again."""

_BACKLOG = 512
_LOG_EVERY_S = 60.0
_LOG_LINES = 20
_ADVICE = {
    errno.EADDRINUSE: " (stop what listens there, or choose another port)",
    errno.EADDRNOTAVAIL: " (it is not one of this machine's addresses)",
}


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


def split_host(address: str) -> tuple[str, int]:
    """Like :func:`split_address`, but the port may be left out, and is then 0."""
    bare = address.endswith("]") or (address.count(":") != 1 and not address.startswith("["))
    return split_address(join_address(address.strip("[]"), 0) if bare else address)


def ip_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def resolve(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    """The family and socket address of one of a host's addresses, of IPv4 if it has any."""
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    family, *_, place = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, place


def open_port(address: str, purpose: str, backlog: int | None = None) -> socket.socket:
    """One socket, as a host's several addresses would each get a port for 0. ``::`` takes IPv4."""
    try:
        family, place = resolve(*split_address(address))
        both = place[0] == "::" and socket.has_dualstack_ipv6()
        # This sets SO_REUSEADDR, without which a killed scheduler could not restart at its address.
        return socket.create_server(place, family=family, backlog=backlog, dualstack_ipv6=both)
    except socket.gaierror as error:  # The resolver's error numbers are not the system's.
        number, cause = error.errno or 0, str(error)
    except OSError as error:
        number = error.errno or 0
        cause = os.strerror(number) + _ADVICE.get(number, "")
    raise OSError(number, f"cannot {purpose} on {address}: {cause}")


class _TcpListener:
    def __init__(
        self,
        address: str,
        opening: Callable[[], tuple[Handshake, Callable[[], Cipher]]],
        accept: Callable[[Link], None],
    ) -> None:
        self.address = address
        self._opening = opening
        self._trusted: set[Connection] = set()
        self._logged: set[tuple[str, str]] = set()
        self._logged_s = monotonic()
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
        link = Connection(*self._opening(), self._admit, self._log_refusal)
        self._strangers[link] = None
        link.gone.add_done_callback(lambda _: self._strangers.pop(link, None))
        if self._closed:
            link.end("the listener closed")
        return link

    def _admit(self, link: Connection) -> None:
        if len(self._trusted) >= MAX_AUTHENTICATED:
            self._log_refusal("a peer", f"{MAX_AUTHENTICATED} connections are open already")
            link.end("too many connections")
            return
        del self._strangers[link]
        self._trusted.add(link)
        link.gone.add_done_callback(lambda _: self._trusted.discard(link))
        self._accept(link)

    def _log_refusal(self, host: str, reason: str) -> None:
        """Sparingly, or strangers could fill the disk."""
        if monotonic() > self._logged_s + _LOG_EVERY_S:
            self._logged, self._logged_s = set(), monotonic()
        if (host, reason) not in self._logged and len(self._logged) < _LOG_LINES:
            self._logged.add((host, reason))
            log.info("refused %s at %s: %s", host, self.address, reason)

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

    def __init__(self, token: str, tls: TLS | bool = True, *, any_python: bool = False) -> None:
        if not token:
            raise ValueError("the token is empty")
        self._credentials = Credentials(tls) if isinstance(tls, TLS) else None
        self._encryption = Encryption.AUTOMATIC if tls else Encryption.OFF
        if self._credentials is not None:
            self._encryption = Encryption.FILES
        self._handshake = partial(
            Handshake, token, encryption=self._encryption, any_python=any_python
        )

    def _opening(self, dialler: bool = False) -> tuple[Handshake, Callable[[], Cipher]]:
        cipher = self._credentials.cipher if self._credentials else automatic_cipher
        return self._handshake(dialler=dialler), partial(cipher, dialler=dialler)

    async def listen(self, address: str, accept: Callable[[Link], None]) -> Listener:
        host, _ = split_address(address)
        if self._credentials is not None:
            self._credentials.load_own()
        bind = partial(open_port, address, "listen", _BACKLOG)
        bound = bind() if ip_of(host) else await asyncio.to_thread(bind)  # A name may take long.
        if self._encryption == Encryption.AUTOMATIC and not route_between(bound.getsockname()):
            self_signed()  # Now, so that the first caller does not wait for it.
        listener = _TcpListener(join_address(host, bound.getsockname()[1]), self._opening, accept)
        await listener.serve(bound)
        return listener

    def dial(self, address: str) -> Link:
        link = Connection(*self._opening(dialler=True))
        try:
            link.dial(*split_address(address), address)
        except ValueError as error:
            asyncio.get_running_loop().call_soon(link.end, str(error), True)
        return link
