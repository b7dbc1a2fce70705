"""A cluster of node processes on this machine, which a client starts and stops."""

from __future__ import annotations

import asyncio
import contextlib
import os
import secrets
import signal
import subprocess
import sys
import time

from madlinq.net.auth import resolve_token
from madlinq.net.tcp import TcpTransport
from madlinq.net.tls import TLS, environment, own_tls
from madlinq.node.disk import spill_parent, sweep
from madlinq.node.naming import fresh_name
from madlinq.node.resources import NodeSize
from madlinq.scheduler.service import Scheduler

_EXIT_S = 5.0
_POLL_S = 0.01


class Local:
    """A scheduler on the client's loop, and node processes that end when this one does."""

    def __init__(
        self, size: NodeSize, token: str | None, tls: TLS | bool | None, listen: str
    ) -> None:
        token, secure = _default_token() if token is None else resolve_token(token), own_tls(tls)
        spill_parent(size.spill_dir)
        self.token = token
        self.transport = TcpTransport(token, secure)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._size = size
        self._secrets = {"MADLINQ_TOKEN": token, **environment(secure)}
        self._scheduler = Scheduler(listen, token=token, tls=secure, dashboard=None)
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
    address: str, name: str, size: NodeSize, private: dict[str, str]
) -> subprocess.Popen[bytes]:
    """A node process that ends when this one does. ``private`` goes in its environment."""
    flags = {"join": address, "name": name, "threads": size.threads, "memory": size.memory}
    flags["spill-dir"] = str(spill_parent(size.spill_dir))
    command = [sys.executable, "-m", "madlinq.node", "--quiet", "--with-parent"]
    # The nodes must find the modules that the user's functions come from.
    path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
    # The addresses in the environment are those of another cluster.
    own = {**private, "MADLINQ_ADVERTISE": "", "MADLINQ_NODE_LISTEN": ""}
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


def _default_token() -> str:
    """The user's token, so that their other processes can join; without a home, a made-up one."""
    try:
        return resolve_token(None)
    except OSError:
        return secrets.token_hex(32)
