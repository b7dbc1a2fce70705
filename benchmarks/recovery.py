"""Cholesky on two nodes, one killed halfway and replaced, beside Dask.

A process that holds blocks gets SIGKILL at half of that system's clean time in the same round, and
the system restarts it. Each run has a new cluster and a persisted input.
"""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from benchmarks.dense import systems
from benchmarks.dense.problems import Problem
from benchmarks.harness import (
    Benchmark,
    Contestant,
    Figure,
    Options,
    Records,
    Sample,
    interleave,
    speed,
)

NODES = 2
REPLACEMENT_S = 60


def run(options: Options) -> Records:
    problem = Problem("cholesky", options.size)
    field = [
        Contestant("madlinq", partial(_madlinq, problem)),
        Contestant("dask", partial(_dask, problem), {"parts": 8}, {"parts": (4, 8, 16)}),
    ]
    return interleave(field, options)


def _madlinq(problem: Problem) -> Sample:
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
    return {"s": killed_s, "clean s": clean_s, "redone %": 100 * killed.steps_redone / clean.steps}


def _dask(problem: Problem, parts: int) -> Sample:
    def once(kill_s: float | None) -> tuple[float, int]:
        with systems.dask_client(NODES) as client:
            systems.dask_warm_up(problem.warm_up)
            a = systems.dask_input(problem, parts)
            finished = _finished_tasks(client.cluster.scheduler)
            with _killing(lambda: list(client.run(os.getpid, on_error="ignore").values()), kill_s):
                factor, seconds = systems.dask_factor(a)
                tasks = len(finished)
            problem.verify(factor, systems.fetch)
        return seconds, tasks

    clean_s, clean_tasks = once(None)
    killed_s, tasks = once(clean_s / 2)
    return {"s": killed_s, "clean s": clean_s, "redone %": 100 * (tasks / clean_tasks - 1)}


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


FIGURES = [
    speed(
        "Cholesky, n = {size}, one of two nodes killed: speed over Dask distributed",
        "madlinq",
        "dask",
        target="> 1",
    ),
    Figure("Time over the clean time", "madlinq", per="clean s"),
    Figure("The same for Dask", "dask", per="clean s"),
    Figure("Steps redone", "madlinq", of="redone %"),
    Figure("Dask's tasks redone", "dask", of="redone %"),
]
BENCHMARK = Benchmark("recovery", "Losing a node", run, FIGURES, size=8192)
