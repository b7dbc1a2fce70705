"""A client's connection to its cluster: what the blocking and the asyncio client share."""

from __future__ import annotations

import asyncio
import contextlib
import os
import secrets
import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from madlinq.client.cache import MatrixCache
from madlinq.client.core import ClientCore
from madlinq.client.embedded import Embedded
from madlinq.client.job import FORKED, Job, Lazy, make_job
from madlinq.client.notices import JobEnded
from madlinq.client.records import JobReport
from madlinq.client.requests import Question, Replied
from madlinq.client.rounds import JobState
from madlinq.counts import count
from madlinq.errors import JobFailed
from madlinq.net.actor import Actor
from madlinq.net.core import Closed
from madlinq.net.messages import Leave, NodeInfo, Nodes
from madlinq.net.transport import Transport
from madlinq.plan.cluster import Cluster
from madlinq.plan.logical import LogicalExpr
from madlinq.plan.stage import Expr
from madlinq.plan.tokenize import fresh_token

if TYPE_CHECKING:
    from madlinq.client.local import Local
    from madlinq.scheduler.http.server import Dashboard

_CONNECT_S = 5.0
_JOIN_S = 120.0
_RETURN_S = 10.0
_CLEAN_UP_S = 2.0
_POLL_S = 0.05


@dataclass(eq=False, repr=False)
class Session:
    """It lives on one loop; ``submit`` and the attributes may be used from any thread."""

    open: ClassVar[dict[Session, None]] = {}

    address: str
    cluster: Cluster
    """The nodes that there are or, while there is none, those last known or expected."""
    cache: MatrixCache | None
    _token: str
    _transport: Transport
    _cluster: Embedded | Local | None = None
    """The one that the client brings along."""
    _spill_dir: str | None = None
    _wanted_nodes: int = 0

    def __post_init__(self) -> None:
        self.nodes: tuple[NodeInfo, ...] = ()
        self.closed = ""
        """Why it takes no more calls, once that is so."""
        self.on_submit: Callable[[JobReport], object] = lambda report: None
        self.kept: Callable[[Expr], LogicalExpr] = LogicalExpr
        self._dashboard: Dashboard | None = None
        self._running: tuple[ClientCore, Actor] | None = None
        self._jobs: dict[JobState, tuple[Future[Any], Callable[[tuple[Any, ...]], Any]]] = {}
        self._asked: set[Future[Any]] = set()
        self._lock = threading.Lock()
        self._news = asyncio.Event()
        self._reached = False
        self._unreached: Closed | None = None

    def dashboard_url(self) -> str | None:
        """A cluster that the client brought along serves its dashboard from now on."""
        from madlinq.dashboard.access import link
        from madlinq.scheduler.http.server import Dashboard

        with self._lock:
            core, actor = self._open()
            if self._cluster is not None:
                if self._dashboard is None:
                    token = self._token or secrets.token_hex(32)  # An embedded cluster has none.
                    self._dashboard = Dashboard(self._cluster.state, token)
                    actor.request(self._dashboard.start)
                return self._dashboard.url
        return link(core.dashboard, self._token, self.address) if core.dashboard else None

    async def start(self) -> None:
        cluster = self._cluster
        Session.open[self] = None
        try:
            if cluster is not None:
                await cluster.start()
                self.address = cluster.address
            core = ClientCore(fresh_token(), self.address, embedded=isinstance(cluster, Embedded))
            actor = Actor(core, self._transport, on_notice=self._hear)
            core.post, core.spill_dir, core.cache = actor.request, self._spill_dir, self.cache
            self._running = core, actor
            await actor.start()
            for each in [actor, *(cluster.actors if cluster else ())]:
                each.stopped.add_done_callback(self._halted)
            await self._connect()
            if isinstance(cluster, Embedded):
                await self._until(lambda: bool(self.nodes), _JOIN_S)
            elif cluster is not None:
                await self.scale(self._wanted_nodes)
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        Session.open.pop(self, None)
        with self._lock:
            self.closed = self.closed or "the client is closed"
        if self._running is not None:
            core, actor = self._running
            for job in list(self._jobs):
                self._abort(job)
            await self._until(lambda: not self._jobs, _CLEAN_UP_S)
            self._running = None
            actor.request(core.say_goodbye)
            await actor.close()
            actor.disown_tasks()
        self._fail_jobs(CancelledError(self.closed))
        self.clear_cache()
        cluster, self._cluster, self.nodes = self._cluster, None, ()
        if self._dashboard is not None:
            await self._dashboard.close()
        if cluster is not None:
            await cluster.close()

    def submit(
        self, x: Lazy | Sequence[Lazy], options: dict[str, Any], copies: int | None = None
    ) -> Job:
        job, shape = make_job(x, options, self.cluster, copies, self.nodes, self.kept, self.cache)
        future: Future[Any] = Future()
        with self._lock:
            core, actor = self._open()
            self._jobs[job] = future, shape
            actor.request(lambda: core.start(job))
        self.on_submit(job.report)
        if job.holders - {id(core)}:
            warnings.warn(
                "a matrix that was overwritten, or that another client persisted, "
                "is computed again from its sources",
                RuntimeWarning,
                stacklevel=3,
            )
        return Job(job, future, lambda: self._abort(job))

    def ask(self, question: Question, uploads: Sequence[int] = ()) -> Future[Any]:
        """Send a request about published matrices, which may rest on these ``uploads``."""
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        with self._lock:
            core, actor = self._open()
            self._asked.add(future)
            actor.request(lambda: core.requests.ask(future, question, uploads))
        return future

    def clear_cache(self) -> None:
        if self.cache is not None:
            self.cache.clear()

    async def scale(self, nodes: int) -> None:
        """Start local nodes, or send some away, and wait until there are this many."""
        core, actor = self._open()
        nodes = count("the number of nodes", nodes, 0)
        local = None if isinstance(self._cluster, Embedded) else self._cluster
        if local is not None:
            # One that is not in the cluster is starting again, on its way out, or hung.
            await self._until(lambda: set(local.living()) <= set(self._names()), _RETURN_S)
            for name in set(local.living()) - set(self._names()):
                local.kill(name)
        names = self._names()
        if isinstance(self._cluster, Embedded) and nodes != 1:
            raise ValueError("an embedded client has one node; use Client(nodes=...) to scale")
        if local is None and nodes > len(names):
            raise ValueError(
                f"this client cannot start nodes for {self.address}; "
                f"run python -m madlinq.node --join {self.address}"
            )
        if local is not None:
            for _ in range(nodes - len(names)):
                local.spawn()
            started = set(local.living()) - set(names)

            def all_in() -> bool:
                if dead := started - set(local.living()):
                    raise RuntimeError(f"node {dead.pop()} exited before it joined")
                return started <= set(self._names())

            if not await self._until(all_in, _JOIN_S):
                raise TimeoutError(f"the nodes did not join within {_JOIN_S:.0f} s")
        leaving = set(names[nodes:])
        while self._running is not None and not leaving.isdisjoint(self._names()):
            # Said again and again, for a scheduler that restarts forgets it.
            actor.request(lambda: core.uplink.send(Leave(tuple(names[nodes:]))))
            await self._until(lambda: leaving.isdisjoint(self._names()), 1.0)
        await self._until(lambda: not local or leaving.isdisjoint(local.living()), _RETURN_S)

    async def wait_for_nodes(self, nodes: int, timeout: float | None) -> None:
        nodes = count("the number of nodes", nodes, 0)
        if isinstance(self._cluster, Embedded) and nodes > 1:
            raise ValueError("an embedded client has one node; is MADLINQ_ADDRESS set?")
        joined = await self._until(lambda: len(self.nodes) >= nodes, timeout)
        self._open()
        if not joined:
            raise TimeoutError(f"{len(self.nodes)} of {nodes} nodes joined within {timeout} s")

    def _names(self) -> list[str]:
        return [node.name for node in self.nodes]

    def _open(self) -> tuple[ClientCore, Actor]:
        if self.closed or self._running is None:
            raise RuntimeError(self.closed or "the client has not been started")
        return self._running

    async def _connect(self) -> None:
        def settled() -> bool:
            return self._reached or bool(self.closed or (self._unreached and self._unreached.fatal))

        # A scheduler of our own is surely there, however slow a busy machine makes it.
        await self._until(settled, _CONNECT_S if self._cluster is None else _JOIN_S)
        if not self._reached:
            reason = self._unreached.reason if self._unreached else "it does not answer"
            reason = reason.rpartition(f"{self.address}: ")[2]
            raise ConnectionError(f"cannot reach a scheduler at {self.address}: {reason}")

    async def _until(self, condition: Callable[[], bool], timeout_s: float | None) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition() and self._running is not None:
                    self._news.clear()
                    with contextlib.suppress(TimeoutError):
                        async with asyncio.timeout(_POLL_S):
                            await self._news.wait()
        return condition()

    def _abort(self, job: JobState) -> None:
        if self._running is not None:
            core, actor = self._running
            actor.request(lambda: core.abort(job, CancelledError("the job was cancelled")))

    def _hear(self, notice: JobEnded | Nodes | Closed | Replied) -> None:
        self._news.set()
        if isinstance(notice, Nodes):
            self.nodes, self._reached = notice.nodes, True
            if self.nodes:
                self.cluster = Cluster.of((node.threads, node.memory) for node in self.nodes)
        elif isinstance(notice, Closed):
            self._unreached = notice
            if notice.fatal:
                self._fail_requests(ConnectionError(f"cannot use {self.address}: {notice.reason}"))
        elif isinstance(notice, Replied):
            if notice.ticket in self._asked:
                self._asked.remove(notice.ticket)
                if notice.error is None:
                    notice.ticket.set_result(notice.value)
                else:
                    notice.ticket.set_exception(notice.error)
        elif notice.job in self._jobs:
            future, shape = self._jobs.pop(notice.job)
            if notice.error is not None:
                future.set_exception(notice.error)
                return
            try:
                future.set_result(shape(notice.values))
            except BaseException as error:
                future.set_exception(error)

    def _halted(self, stopped: asyncio.Future[None]) -> None:
        """One of our own actors has met a bug. Nobody must be left waiting for it."""
        error = None if stopped.cancelled() else stopped.exception()
        if error is not None:
            with self._lock:
                self.closed = f"madlinq stopped on an internal error: {error!r}"
            failure = JobFailed(self.closed)
            failure.__cause__ = error
            self._fail_jobs(failure)
            if self._dashboard is not None:
                self._dashboard.stop()

    def _fail_jobs(self, error: BaseException) -> None:
        while self._jobs:
            self._jobs.popitem()[1][0].set_exception(error)
        self._fail_requests(RuntimeError(self.closed))

    def _fail_requests(self, error: BaseException) -> None:
        while self._asked:
            self._asked.pop().set_exception(error)


def _after_fork() -> None:
    while Session.open:
        Session.open.popitem()[0].closed = FORKED


os.register_at_fork(after_in_child=_after_fork)
