"""The clusters that a client can bring along: one in its own process, or one of local processes."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

from madlinq.net.actor import Actor
from madlinq.net.memory import MemoryTransport
from madlinq.net.messages import NodeInfo
from madlinq.net.tls import TLS, environment
from madlinq.node import steps
from madlinq.node.daemon import NodeCore
from madlinq.node.disk import SpillFolder, spill_parent, sweep
from madlinq.node.naming import fresh_name
from madlinq.scheduler import Scheduler
from madlinq.scheduler.core import SchedulerCore

_EXIT_S = 5.0
_KERNEL_S = 2.0
_POLL_S = 0.01


@dataclass(frozen=True)
class NodeSize:
    threads: int
    memory: int
    spill_dir: str | os.PathLike[str] | None


class Embedded:
    """A scheduler and one node on the client's loop. Blocks pass between them by reference."""

    def __init__(self, size: NodeSize) -> None:
        self.transport = MemoryTransport()
        self.address = "memory:1"
        self._disk = SpillFolder(size.spill_dir)
        info = NodeInfo("embedded", "", os.getpid(), size.threads, size.memory)
        node = NodeCore(self.address, info, self._disk, embedded=True, cpu_s=time.process_time)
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
        self._disk.close()


class Local:
    """A scheduler on the client's loop, and node processes that end when this one does."""

    def __init__(self, size: NodeSize, token: str, tls: TLS | None, listen: str) -> None:
        spill_parent(size.spill_dir)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._size = size
        self._secrets = {"MADLINQ_TOKEN": token, **environment(tls)}
        self._scheduler = Scheduler(listen, token=token, tls=tls or False, dashboard=None)
        self.state = self._scheduler._core.state
        self.actors = [self._scheduler._actor]

    @property
    def address(self) -> str:
        return self._scheduler.address

    async def start(self) -> None:
        await self._scheduler.start()

    def living(self) -> list[str]:
        for name, process in list(self.processes.items()):
            if process.poll() is not None:
                self.kill(name)
        return list(self.processes)

    def kill(self, name: str) -> None:
        end_node(self.processes.pop(name))

    def spawn(self) -> None:
        name = fresh_name()
        self.processes[name] = start_node(self.address, name, self._size, self._secrets)

    async def close(self) -> None:
        for process in self.processes.values():
            if process.stdin is not None:
                process.stdin.close()
        deadline_s = time.monotonic() + _EXIT_S
        try:
            while self.living() and time.monotonic() < deadline_s:
                await asyncio.sleep(_POLL_S)
        finally:
            while self.processes:
                end_node(self.processes.popitem()[1])
            sweep(spill_parent(self._size.spill_dir))
            await self._scheduler.close()


def start_node(
    address: str, name: str, size: NodeSize, secrets: dict[str, str]
) -> subprocess.Popen[bytes]:
    """A node process that ends when this one does. ``secrets`` go in its environment."""
    flags = {"join": address, "name": name, "threads": size.threads, "memory": size.memory}
    flags["spill-dir"] = str(spill_parent(size.spill_dir))
    command = [sys.executable, "-m", "madlinq.node", "--quiet", "--with-parent"]
    # The nodes must find the modules that the user's functions come from.
    path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
    # The addresses in the environment are those of another cluster.
    own = {**secrets, "MADLINQ_ADVERTISE": "", "MADLINQ_NODE_LISTEN": ""}
    return subprocess.Popen(
        command + [f"--{flag}={value}" for flag, value in flags.items()],
        stdin=subprocess.PIPE,
        env={**os.environ, **own, "PYTHONPATH": path},
        start_new_session=True,  # Ctrl-C is for the client, which then cancels its job.
    )


def end_node(process: subprocess.Popen[bytes]) -> None:
    """Kill what is left of a node's process group, such as an engine that was stopped."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    if process.stdin is not None:
        process.stdin.close()
    process.wait()
