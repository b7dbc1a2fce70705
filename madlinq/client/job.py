"""A job as its owner sees it."""

from __future__ import annotations

import asyncio
import contextlib
import os
import warnings
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError, Future, wait
from typing import Any, Protocol, Self

from madlinq.client import progress
from madlinq.client.cache import MatrixCache
from madlinq.client.cache_rounds import Keeping
from madlinq.client.checkpoints import restoring
from madlinq.client.records import JobReport, Options
from madlinq.client.rounds import JobState
from madlinq.counts import count
from madlinq.net.messages import NodeInfo
from madlinq.node import steps
from madlinq.plan.cluster import Cluster
from madlinq.plan.logical import LogicalExpr, cut, lower
from madlinq.plan.stage import Converging, Expr, Fetch, Hold

_CLEAN_UP_S = 2.0
FORKED = "a forked child must open a client of its own"


class Lazy(Protocol):
    """What a client needs of a ``Matrix``."""

    @property
    def _logical(self) -> LogicalExpr: ...

    def _value(self, gathered: Any, /) -> Any: ...

    def _with(self, expr: LogicalExpr, /) -> Self: ...


class Plane:
    """An expression as a client takes it. Its value keeps both dimensions."""

    def __init__(self, expr: LogicalExpr | Expr) -> None:
        self._logical = LogicalExpr(expr) if isinstance(expr, Expr) else expr
        self.expr = self._logical.first

    def _value(self, gathered: Any) -> Any:
        return gathered

    def _with(self, expr: LogicalExpr) -> Plane:
        return Plane(expr)


def make_job(
    x: Lazy | Sequence[Lazy],
    options: dict[str, Any],
    cluster: Cluster,
    copies: int | None = None,
    nodes: Sequence[NodeInfo] = (),
    kept: Callable[[Expr], LogicalExpr] = LogicalExpr,
    cache: MatrixCache | None = None,
) -> tuple[JobState, Callable[[tuple[Any, ...]], Any]]:
    """The job that computes ``x`` or, given ``copies``, persists it; and its result's shaper."""
    several = isinstance(x, tuple | list)
    matrices: list[Any] = list(x) if isinstance(x, tuple | list) else [x]
    for matrix in matrices:
        if not hasattr(matrix, "_logical"):
            raise TypeError(f"expected a Matrix or a tuple of them, not {type(matrix).__name__}")
    exprs = tuple(lower([matrix._logical for matrix in matrices], cluster, pin=True))
    request = Fetch(exprs) if copies is None else Hold(exprs, count("copies", copies, 1))
    parsed, keeping = Options.parse(options), Keeping()
    if cache is not None:
        request, keeping = cache.begin(request, parsed.budget, cluster, nodes)
    asked = [matrix._logical.unheld() for matrix in matrices] if keeping.to_save else []

    def shape(values: tuple[Any, ...]) -> Any:
        saved, keeping.saved = keeping.saved, {}
        if saved:
            cut(asked, cluster, saved, restoring)
        results = tuple(
            matrix._value(value) if copies is None else matrix._with(kept(value))
            for matrix, value in zip(matrices, values, strict=True)
        )
        return results if several else results[0]

    try:
        return JobState(request, parsed, cluster, nodes, keeping), shape
    except BaseException:
        if cache is not None:
            cache.end(keeping, succeeded=False)
        raise


class Job:
    """A job that has been submitted. Wait with ``result()``, or ``await`` it."""

    def __init__(self, state: JobState, future: Future[Any], abort: Callable[[], None]) -> None:
        self._state = state
        self._future = future
        self._abort = abort
        self._cancelled = False
        self._warned = False
        self._pid = os.getpid()

    def _outcome(self) -> Future[Any]:
        """Its future. In a forked child, one that has not ended never will."""
        if os.getpid() != self._pid and not self._future.done():
            raise RuntimeError(FORKED)
        return self._future

    @property
    def progress(self) -> float:
        """From 0 to 1. It never falls, even when lost work has to be redone."""
        return self._state.share

    @property
    def convergence(self) -> Converging | None:
        """The last ``iteration``, ``residual`` and ``goal`` that an iteration has reported."""
        return self._state.gauge.latest

    @property
    def waiting(self) -> str:
        """What the job waits for, such as threads, memory or nodes; empty while it runs."""
        return self._state.waiting

    @property
    def report(self) -> JobReport:
        """What the job has cost so far, as a ``JobReport``."""
        return self._state.report

    def done(self) -> bool:
        """Whether the job has succeeded, failed or been cancelled."""
        return self._cancelled or self._outcome().done()

    def cancel(self) -> bool:
        """Stop the job, unless it has ended; say whether it is cancelled. Other jobs go on.

        A function that is still running about a second later is interrupted, and loses its thread.
        ``result`` raises ``concurrent.futures.CancelledError``.
        """
        if not self._outcome().done():
            self._cancelled = True
            self._abort()
        return self._cancelled

    def result(self, timeout: float | None = None) -> Any:
        """Wait for the result. After a ``TimeoutError`` the job goes on; Ctrl-C cancels it."""
        if steps.inside_kernel():
            raise RuntimeError("a tile operation cannot wait for a job; pass it the matrix instead")
        try:
            progress.wait(self._outcome(), self._state, timeout)
        except KeyboardInterrupt:
            self.cancel()
            wait([self._future], _CLEAN_UP_S)
            raise
        if self._cancelled:
            raise CancelledError("the job was cancelled")
        result = self._future.result(0)
        while self._state.warnings:
            warnings.warn(self._state.warnings.pop(), stacklevel=2)
        if self.report.faults and not self._warned:
            self._warned = True
            first, *others = self.report.faults
            more = f", and {len(others)} more (see job.report.faults)" if others else ""
            warnings.warn(f"madlinq repaired a fault: {first}{more}", RuntimeWarning, stacklevel=2)
        return result

    def __await__(self) -> Generator[Any, None, Any]:
        return self._wait().__await__()

    async def _wait(self) -> Any:
        ended: asyncio.Future[None] = asyncio.Future()

        def wake(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop may have closed meanwhile.
                ended.get_loop().call_soon_threadsafe(ended.set_result, None)

        self._outcome().add_done_callback(wake)
        try:
            await progress.wait_async(ended, self._state)
        except asyncio.CancelledError:
            self.cancel()
            raise
        return self.result(0)
