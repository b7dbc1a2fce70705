"""Who may look at a dashboard, and by what address."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import hmac
import re
import socket
from collections.abc import Iterable
from urllib.parse import urlsplit

from madlinq.net.tcp import ip_of, join_address, resolve, split_address
from madlinq.net.uplink import LOOPBACK_FOR

_HOST_HEADER = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+?)\.?)(?::\d{1,5})?", re.ASCII)


@functools.lru_cache(maxsize=8)
def read_key(token: str) -> str:
    """It opens the dashboard and nothing else. It is slow to make, so a poor aid to guessing."""
    secret = token.encode(errors="surrogateescape")
    return hashlib.pbkdf2_hmac("sha256", secret, b"madlinq dashboard", 50_000, 16).hex()


def is_loopback(host: str) -> bool:
    return host == "localhost" or ((ip := ip_of(host)) is not None and ip.is_loopback)


def link(url: str, token: str, scheduler: str = "") -> str:
    """What to open in a browser, given the ``url`` that a dashboard is bound to.

    One that is bound to all addresses is reached as its ``scheduler`` was, or else by name.
    """
    parts = urlsplit(url)
    host, port = split_address(parts.netloc)
    if host in LOOPBACK_FOR:
        host = socket.gethostname()
        with contextlib.suppress(OSError, ValueError):
            dialled = split_address(scheduler)[0]
            # As a number, since the dashboard may not know itself by the name that we know. But a
            # certificate is for a name.
            if parts.scheme != "https":
                dialled = resolve(dialled, 0)[1][0]
            host = LOOPBACK_FOR.get(dialled, dialled)
    return f"{parts.scheme}://{join_address(host, port)}/?token={read_key(token)}"


class Access:
    def __init__(self, bound_host: str, token: str, names: Iterable[str]) -> None:
        self._token, self._loopback = token, is_loopback(bound_host)
        own = () if self._loopback else (socket.gethostname(),)
        self._names = {name.lower() for name in ("localhost", *own, *names)}

    def knows(self, host_header: str) -> bool:
        """A page from elsewhere can point a name of its own at us, but not an IP address."""
        match = _HOST_HEADER.fullmatch(host_header.lower())
        host = (match[1] or match[2]) if match else ""
        if host in self._names:
            return True
        return is_loopback(host) if self._loopback else ip_of(host) is not None

    def admits(self, key: str) -> bool:
        return hmac.compare_digest(key.encode(errors="replace"), read_key(self._token).encode())
