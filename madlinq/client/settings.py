"""The cluster that a client's arguments, or else the environment, ask for."""

from __future__ import annotations

import os
from functools import lru_cache
from typing import TYPE_CHECKING

from madlinq.client.cache import MatrixCache
from madlinq.client.embedded import Embedded
from madlinq.client.session import Session
from madlinq.counts import count
from madlinq.net.transport import Transport
from madlinq.node import resources
from madlinq.plan.cluster import Cluster

if TYPE_CHECKING:
    from madlinq.net.tls import TLS


@lru_cache
def this_machine() -> Cluster:
    """What a client with no arguments has."""
    return Cluster.of([(resources.threads_for(None), resources.memory_for(None))])


def session_for(
    address: str | None,
    nodes: int | None,
    threads: int | None,
    memory: int | str | None,
    spill_dir: str | os.PathLike[str] | None,
    token: str | None,
    tls: TLS | bool | None,
    cache: bool | None = None,
    listen: str = "127.0.0.1:0",
) -> Session:
    if not isinstance(address, str | None):
        raise TypeError(f'an address is like "head:7400"; did you mean nodes={address!r}?')
    sized = any(value is not None for value in (nodes, threads, memory, spill_dir))
    if address is not None and sized:
        raise ValueError(
            "nodes, threads, memory and spill_dir describe nodes that the client starts, "
            "so they cannot go with the address of a running cluster"
        )
    address = address or (None if sized else os.environ.get("MADLINQ_ADDRESS"))
    matrices = MatrixCache() if _caches(cache) else None
    if address:
        return Session(address, this_machine(), matrices, *_way_to(address, token, tls))
    nodes = _count_from("MADLINQ_NODES") if nodes is None else count("nodes", nodes, 0)
    threads = _count_from("MADLINQ_THREADS") if threads is None else threads
    memory = (os.environ.get("MADLINQ_MEMORY") or None) if memory is None else memory
    spill_dir = spill_dir or os.environ.get("MADLINQ_SPILL_DIR") or None
    folder = os.path.abspath(os.path.expanduser(spill_dir)) if spill_dir else None
    sharing = nodes or 1
    threads = resources.threads_for(threads, sharing)
    size = resources.NodeSize(threads, resources.memory_for(memory, sharing), folder)
    cluster = Cluster.of([(size.threads, size.memory)] * sharing)
    if nodes is None:
        embedded = Embedded(size)
        return Session("", cluster, matrices, "", embedded.transport, embedded, folder)
    from madlinq.client.local import Local

    local = Local(size, token, tls, listen)
    return Session("", cluster, matrices, local.token, local.transport, local, folder, nodes)


def _way_to(address: str, token: str | None, tls: TLS | bool | None) -> tuple[str, Transport]:
    """The token and transport for a running cluster. An embedded client never loads these."""
    from madlinq.net.auth import resolve_token
    from madlinq.net.tcp import TcpTransport, split_address
    from madlinq.net.tls import resolve_tls

    split_address(address)
    token = resolve_token(token)
    return token, TcpTransport(token, resolve_tls(tls))


def _caches(given: bool | None) -> bool:
    if not isinstance(given, bool | None):
        raise TypeError(f"cache must be True or False, not {given!r}")
    text = os.environ.get("MADLINQ_CACHE", "").strip()
    if given is None and text not in ("", "0", "1"):
        raise ValueError(f"MADLINQ_CACHE must be 0 or 1, not {text!r}")
    return text != "0" if given is None else given


def _count_from(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"{variable} must be a whole number, not {text!r}")
    return int(text) if text else None
