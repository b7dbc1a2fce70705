"""Cholesky on two nodes, one killed halfway and replaced, beside Dask (n = 8192)."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from benchmarks.dense import systems
from benchmarks.dense.problems import Problem
from benchmarks.harness import Contestant, Goal, Options, grid, interleave, publish, ratios

SIZE = 8192
NODES = 2
REPLACEMENT_S = 60


@dataclass(frozen=True, order=True)
class Recovery:
    killed_s: float
    clean_s: float
    redone: float
    """Steps or tasks that ran again, the lost input's included, over those of the clean run."""


def run(options: Options) -> bool:
    problem = Problem("cholesky", options.size or SIZE)
    chunkings = grid(parts=(4, 8, 16))
    contestants = [
        Contestant("madlinq", partial(_madlinq, problem)),
        Contestant("dask-distributed", partial(_dask, problem), {"parts": 8}, chunkings),
    ]
    records = interleave(contestants, options)
    versus = partial(ratios, records, "madlinq", "dask-distributed")
    return publish(
        f"Recovery of Cholesky, n = {problem.n}, {NODES} nodes × 1 thread",
        "A process that holds blocks gets SIGKILL at half of that system's clean time in the same "
        "round, and the system restarts it. Each run has a new cluster and a persisted input.",
        records,
        {
            "Clean s": lambda r: r.clean_s,
            "With the kill s": lambda r: r.killed_s,
            "Over clean": lambda r: r.killed_s / r.clean_s,
            "Steps or tasks redone %": lambda r: 100 * r.redone,
        },
        [
            Goal("Time with the kill, madlinq / Dask", versus(lambda r: r.killed_s), "< 1"),
            Goal("Clean time, madlinq / Dask", versus(lambda r: r.clean_s)),
        ],
        judged=problem.n == SIZE,
    )


def _madlinq(problem: Problem) -> Recovery:
    import madlinq as ml

    def once(kill_s: float | None) -> tuple[float, Any]:
        with ml.Client(nodes=NODES, threads=1) as client:
            systems.madlinq_warm_up(problem.warm_up)
            a = systems.madlinq_input(problem).persist()
            with _killing(lambda: [node.pid for node in client.nodes()], kill_s):
                factor, seconds, report = systems.madlinq_factor(client, a)
            problem.verify(factor, systems.fetch)
        return seconds, report

    clean_s, clean = once(None)
    killed_s, killed = once(clean_s / 2)
    return Recovery(killed_s, clean_s, killed.steps_redone / clean.steps)


def _dask(problem: Problem, parts: int) -> Recovery:
    def once(kill_s: float | None) -> tuple[float, int]:
        with systems.dask_client(NODES) as client:
            systems.dask_warm_up(problem.warm_up)
            (a,) = systems.dask_operands(problem, parts)
            systems.dask_wait(a)
            finished = _finished_tasks(client.cluster.scheduler)
            with _killing(lambda: list(client.run(os.getpid, on_error="ignore").values()), kill_s):
                start = time.perf_counter()
                factor = systems.dask_cholesky(a).persist()
                systems.dask_wait(factor)
                seconds, tasks = time.perf_counter() - start, len(finished)
            problem.verify(factor, systems.fetch)
        return seconds, tasks

    clean_s, clean_tasks = once(None)
    killed_s, tasks = once(clean_s / 2)
    return Recovery(killed_s, clean_s, tasks / clean_tasks - 1)


def _finished_tasks(scheduler: Any) -> list[Any]:
    """A list that gains a task's key whenever a worker finishes it."""
    from distributed import SchedulerPlugin

    keys = []

    class Counter(SchedulerPlugin):
        def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
            if (start, finish) == ("processing", "memory"):
                keys.append(key)

    scheduler.add_plugin(Counter())
    return keys


@contextmanager
def _killing(pids: Callable[[], list[int]], after_s: float | None) -> Iterator[None]:
    """Kill one of `pids` during the `with`, and see afterwards that it was replaced."""
    if after_s is None:
        yield
        return
    victim = pids()[0]
    timer = threading.Timer(after_s, os.kill, (victim, signal.SIGKILL))
    timer.start()
    try:
        yield
        if not timer.finished.is_set():
            raise RuntimeError("the job ended before the kill; use a larger size")
    finally:
        timer.cancel()
    deadline_s = time.monotonic() + REPLACEMENT_S
    while len(set(pids()) - {victim}) < NODES:
        if time.monotonic() > deadline_s:
            raise TimeoutError("the killed process was not replaced")
        time.sleep(0.1)
