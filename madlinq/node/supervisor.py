"""The small process that heartbeats for a node, and starts its engine again when that dies.

It runs no user code, so it can tell an engine that merely holds the GIL from one that is stopped.
It also kills an engine that the scheduler finds stuck in a step which nobody wants.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
import os
import signal
import sys
from dataclasses import asdict, dataclass

import psutil

from madlinq.net.actor import Actor
from madlinq.net.core import TICK_S
from madlinq.net.messages import Crashed, Replace, Watch
from madlinq.net.tcp import TcpTransport, join_address, split_address
from madlinq.net.tls import TLS, environment
from madlinq.net.uplink import LOOPBACK_FOR
from madlinq.node.disk import spill_parent, sweep
from madlinq.node.notices import Stopped
from madlinq.node.shutdown import Lifeline
from madlinq.node.status_page import EnginePhase, StatusPage
from madlinq.node.watchdog import WatchCore

logger = logging.getLogger("madlinq.node")

LOG_FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
REFUSED = 78
"""The status of an engine that has logged why it can never join."""
_QUIT_S = 2.0
_FAILED_STARTS = 3

_ENGINE_ENVIRONMENT = {
    # The engine has a thread a core already.
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # Give large temporaries back to the system, or the process outgrows its memory limit.
    "MALLOC_MMAP_THRESHOLD_": str(2 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(4 << 20),
}


@dataclass(frozen=True)
class NodeSettings:
    address: str
    name: str
    threads: int
    memory: int
    spill_dir: str | None
    advertise: str | None = None
    listen: str | None = None


class Supervisor:
    def __init__(
        self, settings: NodeSettings, token: str, tls: TLS | bool, lifeline: Lifeline
    ) -> None:
        self._settings = settings
        self._secrets = {"MADLINQ_TOKEN": token, **environment(tls)}
        self._lifeline = lifeline
        self._board = StatusPage.create(settings.threads)
        host, port = split_address(settings.address)
        self._core = WatchCore(join_address(LOOPBACK_FOR.get(host, host), port))
        self._actor = Actor(self._core, TcpTransport(token, tls), on_notice=self._hear)
        self._engine: asyncio.subprocess.Process | None = None
        self._replaced = ""
        """Why it has killed the engine, if it has."""
        self._failure = ""

    async def run(self) -> None:
        """Keep an engine running until the node leaves. Raises if it cannot join at all."""
        await self._actor.start()
        failed_starts = 0
        try:
            while not (self._lifeline.quit.is_set() or self._lifeline.leave.is_set()):
                status = await self._run_engine()
                if self._board.phase == EnginePhase.LEFT:
                    break
                if self._board.phase == EnginePhase.STARTING and status == REFUSED:
                    self._failure = self._failure or "the node cannot start, for the reason above"
                    break
                on_its_own = self._board.phase == EnginePhase.STARTING and status >= 0
                failed_starts = failed_starts + 1 if on_its_own else 0
                if failed_starts == _FAILED_STARTS:
                    self._failure = self._failure or "the engine cannot start"
                    break
        finally:
            await self._actor.close()
            sweep(spill_parent(self._settings.spill_dir))
        if self._failure:
            raise ConnectionError(self._failure)

    async def _run_engine(self) -> int:
        board, lifeline = self._board, self._lifeline
        board.clear()
        extras = {"board": board.handle, "log_level": logger.getEffectiveLevel()}
        arguments = json.dumps(asdict(self._settings) | extras)
        self._replaced = ""
        engine = self._engine = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "madlinq.node.worker", arguments),
            stdin=asyncio.subprocess.PIPE,
            pass_fds=[board.handle],
            env={**_ENGINE_ENVIRONMENT, **os.environ, **self._secrets},
        )
        jobs = self._vouch(engine), self._pass_on_leave(engine), self._enforce_quit(engine)
        helpers = [asyncio.create_task(job) for job in jobs]
        await engine.wait()
        for helper in helpers:
            helper.cancel()
        status = engine.returncode or 0
        refused = board.phase == EnginePhase.STARTING and status == REFUSED
        if board.phase != EnginePhase.LEFT and not refused and not lifeline.quit.is_set():
            cause = self._replaced or _cause(status, board.phase)
            logger.warning("the engine of %s %s", self._settings.name, cause)
            self._tell(Crashed(self._settings.name, engine.pid, cause, self._attempts()))
        return status

    async def _vouch(self, engine: asyncio.subprocess.Process) -> None:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(engine.pid)
            while True:
                halted = (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP, psutil.STATUS_ZOMBIE)
                stopped = process.status() in halted
                cpu_s = sum(process.cpu_times()[:2])
                name, pid, steps = self._settings.name, engine.pid, self._attempts()
                self._tell(Watch(name, pid, "stopped" if stopped else "running", cpu_s, steps))
                await asyncio.sleep(TICK_S)

    async def _pass_on_leave(self, engine: asyncio.subprocess.Process) -> None:
        await self._lifeline.leave.wait()
        engine.terminate()

    async def _enforce_quit(self, engine: asyncio.subprocess.Process) -> None:
        await self._lifeline.quit.wait()
        if engine.stdin is not None:
            engine.stdin.close()
        await asyncio.sleep(_QUIT_S)
        engine.kill()

    def _tell(self, news: Watch | Crashed) -> None:
        self._actor.request(lambda: self._core.tell(news))

    def _attempts(self) -> tuple[int, ...]:
        return tuple(attempt for attempt in self._board.lanes if attempt)

    def _hear(self, notice: Stopped | Replace) -> None:
        if isinstance(notice, Stopped):
            self._failure = notice.reason
            self._lifeline.quit.set()
        elif self._engine is not None and self._engine.pid == notice.pid:
            self._replaced = notice.cause
            with contextlib.suppress(ProcessLookupError):
                self._engine.kill()


def _cause(status: int, phase: EnginePhase) -> str:
    if phase == EnginePhase.EXHAUSTED:
        return "ran out of memory, which a function may have leaked"
    if status >= 0:
        return f"exited with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
