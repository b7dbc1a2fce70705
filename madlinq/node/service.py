"""A node as a part of an asyncio program."""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import logging
import os
import socket
import time
from collections.abc import Callable, MutableSequence
from typing import Self

from madlinq.backend import allocator
from madlinq.net.actor import Actor
from madlinq.net.auth import resolve_token
from madlinq.net.core import TICK_S
from madlinq.net.messages import NodeInfo, Welcome
from madlinq.net.tcp import TcpTransport, ip_of, join_address, resolve, split_address, split_host
from madlinq.net.tls import TLS, resolve_tls
from madlinq.net.uplink import LOOPBACK_FOR
from madlinq.node import resources
from madlinq.node.daemon import NodeCore
from madlinq.node.disk import SpillFolder
from madlinq.node.naming import fresh_name
from madlinq.node.notices import Exhausted, Stopped

logger = logging.getLogger("madlinq.node")

_HANDOVER_S = 60.0


class Node:
    """A node of the cluster at ``address``, on the caller's loop: ``async with Node(address)``.

    Entering waits until the scheduler has taken it on; leaving hands its blocks over first. It has
    no supervisor, so a kernel that crashes takes the program with it, and one that holds the GIL
    for long has the node taken for dead until it is back.

    Other nodes and clients fetch blocks from it at ``advertise``, a host with or without a port. By
    default that is its address on the way to the scheduler. It listens there, or at ``listen``.
    """

    def __init__(
        self,
        address: str,
        *,
        threads: int | None = None,
        memory: int | str | None = None,
        spill_dir: str | os.PathLike[str] | None = None,
        token: str | None = None,
        name: str | None = None,
        tls: TLS | bool | None = None,
        advertise: str | None = None,
        listen: str | None = None,
    ) -> None:
        host, port = split_address(address)
        # Beside a scheduler that listens on all addresses, do likewise, so that all can reach us.
        self._host = host if host in LOOPBACK_FOR else None
        self._advertise = split_host(advertise) if advertise else ("", 0)
        self._listen = split_host(listen) if listen else None
        self.name = name or fresh_name()
        self._scheduler = join_address(LOOPBACK_FOR.get(host, host), port)
        self._threads = resources.threads_for(threads)
        self._memory = resources.memory_for(memory)
        self._transport = TcpTransport(resolve_token(token), resolve_tls(tls))
        self._disk = SpillFolder(spill_dir)
        self._lanes: MutableSequence[int] | None = None
        self._can_allocate: Callable[[int], bool] = lambda nbytes: True
        self._on_exhausted: Callable[[], object] = lambda: None
        self._running: tuple[NodeCore, Actor] | None = None
        self._joined = asyncio.Event()
        self._stopped = asyncio.Event()
        self._failure = ""

    async def start(self) -> Self:
        """Join the cluster, waiting for as long as its scheduler takes to appear."""
        try:
            listen, shown = await self._addresses()
            info = NodeInfo(
                self.name, shown, os.getpid(), self._threads, self._memory, self._disk.free_bytes()
            )
            core = NodeCore(
                self._scheduler,
                info,
                self._disk,
                lanes=self._lanes,
                cpu_s=time.process_time,
                on_room=allocator.keep_spares,
                can_allocate=self._can_allocate,
            )
            actor = Actor(
                core, self._transport, listen=listen, threads=self._threads, on_notice=self._hear
            )
            self._running = core, actor
            await actor.start()
            actor.stopped.add_done_callback(self._halted)
            await self._joined.wait()
            if self._failure:
                raise ConnectionError(self._failure)
        except BaseException:
            await self.close(hand_over=False)
            raise
        return self

    async def wait(self) -> None:
        """Return once the node has been dismissed; raise if it stopped for another reason."""
        await self._stopped.wait()
        if self._failure:
            raise ConnectionError(self._failure)

    async def close(self, hand_over: bool = True) -> None:
        """Leave the cluster. With ``hand_over``, other nodes get this one's blocks first."""
        try:
            if self._running is not None and hand_over and not self._stopped.is_set():
                core, actor = self._running
                actor.request(core.leave)
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._stopped.wait(), _HANDOVER_S)
        finally:
            if self._running is not None:
                await self._running[1].close()
                self._running[1].disown_tasks()
            self._disk.close()
            allocator.keep_spares(0)

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, kind: object, *_: object) -> None:
        await self.close(hand_over=kind is None)

    async def _addresses(self) -> tuple[str, str]:
        """Where to listen, and what to tell others. A port of 0 is filled in later."""
        shown, shown_port = self._advertise
        host, port = self._listen or (self._host or shown, shown_port)
        # Many systems map their own name to loopback, which is not what others know by it.
        if not host or (not self._listen and await _is_loopback_name(host)):
            host = await _address_towards(self._scheduler)
        if not shown and host in LOOPBACK_FOR and not self._host:
            shown = await _address_towards(self._scheduler)
        return join_address(host, port), join_address(shown or host, shown_port)

    def _hear(self, notice: Welcome | Stopped | Exhausted) -> None:
        if isinstance(notice, Exhausted):
            self._on_exhausted()
            return
        self._joined.set()
        if isinstance(notice, Stopped):
            self._failure = self._failure or notice.reason
            self._stopped.set()

    def _halted(self, stopped: asyncio.Future[None]) -> None:
        error = None if stopped.cancelled() else stopped.exception()
        self._hear(Stopped(f"the node stopped on an error: {error!r}" if error else ""))


async def _is_loopback_name(host: str) -> bool:
    if ip_of(host) is not None:
        return False
    with contextlib.suppress(OSError):
        found = await asyncio.to_thread(socket.getaddrinfo, host, 0)
        return all(ipaddress.ip_address(entry[4][0]).is_loopback for entry in found)
    return False


async def _address_towards(scheduler: str) -> str:
    """This machine's address on the way to the scheduler, which its peers can then reach too."""
    host, port = split_address(scheduler)

    def route() -> str:
        family, target = resolve(host, port)
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(target)  # This only picks a route; nothing is sent.
            return str(probe.getsockname()[0])

    told = ""
    while True:  # At boot the network, or the head's name, may come after us.
        try:
            return await asyncio.to_thread(route)
        except OSError as error:
            if told != (told := error.strerror or str(error)):
                logger.warning("waiting for a way to the scheduler at %s: %s", scheduler, told)
        await asyncio.sleep(TICK_S)
