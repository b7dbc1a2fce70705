"""Cholesky on two nodes of 300 MB, against the same in memory (n = 12288).

The limit scales with the matrix. Dask is slow under a limit, so it runs only if `--only` asks for
it, as in `--only 'madlinq*,dask*'`.
"""

import math
import os
import tempfile
import time
from dataclasses import dataclass
from functools import partial

from benchmarks.dense import systems
from benchmarks.dense.problems import Problem
from benchmarks.harness import (
    Contestant,
    Footprint,
    Goal,
    Options,
    Skipped,
    figures,
    grid,
    interleave,
    publish,
    ratios,
)

SIZE = 12288
LIMIT_BYTES = 300_000_000
NODES = 2
DASK_TIMEOUT_S = 180


@dataclass(frozen=True, order=True)
class Run:
    seconds: float
    growth_bytes: list[float]
    """Each node's peak above idle, largest first; NaN where a restart has lost it."""
    spilled_bytes: float = math.nan
    restarts: int = 0
    held_bytes: float = math.nan


def run(options: Options) -> bool:
    problem = Problem("cholesky", options.size or SIZE)
    limit = LIMIT_BYTES * problem.n**2 // SIZE**2
    contestants = [
        Contestant("madlinq-limited", partial(run_madlinq, problem, limit)),
        Contestant("madlinq-in-memory", partial(run_madlinq, problem, None)),
    ]
    if options.only != Options().only:
        for name, most in {"dask-limited": limit, "dask-in-memory": None}.items():
            dask = partial(_dask, problem, most)
            contestants.append(Contestant(name, dask, {"parts": 12}, grid(parts=(8, 12, 16, 24))))
    records = interleave(contestants, options)

    def slowdown(system: str) -> list[float]:
        return ratios(records, f"{system}-limited", f"{system}-in-memory", lambda r: r.seconds)

    growth = figures(records, "madlinq-limited", lambda r: max(r.growth_bytes) / limit)
    goals = [
        Goal("Time over that in memory", slowdown("madlinq"), "≤ 1.3"),
        Goal("Highest peak above idle, over the limit", growth, "≤ 1.15", max),
    ]
    if "dask-limited" in records:
        goals.append(Goal("Dask's time over that in memory", slowdown("dask")))
    return publish(
        f"Cholesky out of core, n = {problem.n}, {NODES} nodes of {limit / 1e6:.3g} MB",
        "Input and result are persisted. Time and spilling are the factorisation's. Peaks are the "
        "kernel's (VmHWM) above idle, and cover making the input too.",
        records,
        {
            "Seconds": lambda r: r.seconds,
            "Higher peak MB": lambda r: r.growth_bytes[0] / 1e6,
            "Lower peak MB": lambda r: r.growth_bytes[-1] / 1e6,
            "Spilled MB": lambda r: r.spilled_bytes / 1e6,
            "Restarts": lambda r: r.restarts,
        },
        goals,
        judged=problem.n == SIZE,
    )


def run_madlinq(problem: Problem, limit_bytes: int | None) -> Run:
    import madlinq as ml

    with ml.Client(nodes=NODES, threads=1, memory=limit_bytes) as client:
        systems.madlinq_warm_up(Problem(problem.operation, systems.TINY.n))
        idle = [Footprint.at_rest(node.pid) for node in client.nodes()]
        a = systems.madlinq_input(problem).persist()
        factor, seconds, report = systems.madlinq_factor(client, a, problem.operation)
        # This raises if an engine was restarted, since its process is gone.
        growth = sorted((float(node.now().growth_bytes) for node in idle), reverse=True)
        problem.verify(factor, systems.fetch)
    return Run(seconds, growth, report.bytes_spilled, held_bytes=report.peak_memory)


def _dask(problem: Problem, limit_bytes: int | None, parts: int) -> Run:
    memory_limit = 0
    if limit_bytes:
        # Dask's limit covers the interpreter too, and it spills from 70% of it. So it gets on top
        # what keeps an idle worker below that mark.
        with systems.dask_client(1) as client:
            systems.dask_warm_up()
            (pid,) = client.run(os.getpid).values()
            memory_limit = limit_bytes + int(Footprint.at_rest(pid).idle_bytes / 0.7)
    with (
        tempfile.TemporaryDirectory() as folder,
        systems.dask_client(NODES, memory_limit=memory_limit, local_directory=folder) as client,
    ):
        from distributed import KilledWorker

        def restarts() -> int:
            return sum(e.get("action") == "remove-worker" for _, e in client.get_events("all"))

        try:
            systems.dask_warm_up(timeout_s=DASK_TIMEOUT_S)
            idle = [Footprint.at_rest(pid) for pid in client.run(os.getpid).values()]
            (a,) = systems.dask_operands(problem, parts)
            systems.dask_wait(a, DASK_TIMEOUT_S)
            start = time.perf_counter()
            factor = systems.dask_cholesky(a).persist()
            systems.dask_wait(factor, DASK_TIMEOUT_S)
            seconds, restarted = time.perf_counter() - start, restarts()
            growth = [math.nan] if restarted else [node.now().growth_bytes for node in idle]
            problem.verify(factor, lambda y: client.compute(y).result(DASK_TIMEOUT_S))
        except (TimeoutError, KilledWorker) as error:
            cause = "gave up" if isinstance(error, KilledWorker) else f"took {DASK_TIMEOUT_S} s"
            raise Skipped(f"{cause} with no answer, after {restarts()} restarts") from None
    return Run(seconds, sorted(growth, reverse=True), restarts=restarted)
