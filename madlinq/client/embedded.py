"""The cluster that a client has by default: one node, in its own process."""

from __future__ import annotations

import asyncio
import os
import time

from madlinq.backend import allocator
from madlinq.net.actor import Actor
from madlinq.net.memory import MemoryTransport
from madlinq.net.messages import NodeInfo
from madlinq.node import steps
from madlinq.node.daemon import NodeCore
from madlinq.node.disk import SpillFolder
from madlinq.node.resources import NodeSize
from madlinq.scheduler.core import SchedulerCore

_KERNEL_S = 2.0
_POLL_S = 0.01


class Embedded:
    """A scheduler and one node on the client's loop. Blocks pass between them by reference."""

    def __init__(self, size: NodeSize) -> None:
        self.transport = MemoryTransport()
        self.address = "memory:1"
        self._disk = SpillFolder(size.spill_dir)
        info = NodeInfo(
            "embedded", "", os.getpid(), size.threads, size.memory, self._disk.free_bytes()
        )
        node = NodeCore(
            self.address,
            info,
            self._disk,
            embedded=True,
            cpu_s=time.process_time,
            on_room=allocator.keep_spares,
        )
        scheduler = SchedulerCore("embedded", embedded=True)
        self.state = scheduler.state
        self.actors = [
            Actor(scheduler, self.transport, listen=self.address),
            Actor(node, self.transport, listen="memory:2", threads=size.threads),
        ]

    async def start(self) -> None:
        for actor in self.actors:
            await actor.start()

    async def close(self) -> None:
        busy = set(steps.running)
        for actor in reversed(self.actors):
            await actor.close()
        # BLAS unmaps its buffers when the process exits, under any kernel that is still running.
        deadline_s = time.monotonic() + _KERNEL_S
        while busy & steps.running and time.monotonic() < deadline_s:
            await asyncio.sleep(_POLL_S)
        for actor in self.actors:
            actor.disown_tasks()
        self._disk.close()
        allocator.keep_spares(0)
