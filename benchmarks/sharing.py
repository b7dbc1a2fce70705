"""A service's loop during a factorisation, and a small job beside a large one (size: 8192).

A stall is how late a 1 ms timer fires, which includes waits for the GIL and for a core. The loop
thread's own processor time between two firings shows what is left on a busy machine.
"""

import asyncio
import os
import time
from dataclasses import dataclass
from functools import partial
from statistics import median

import numpy as np

from benchmarks.dense.problems import Problem, entries
from benchmarks.harness import Contestant, Goal, Options, figures, interleave, publish

SIZE = 8192
SOLVES = 8
PLACES = {"embedded": None, "nodes": 2}
_BEAT_S = 0.001


@dataclass(frozen=True)
class Stalls:
    seconds: float
    longest_ms: float
    longest_cpu_ms: float
    solving_ms: float


@dataclass(frozen=True)
class Waits:
    large_s: float
    alone_ms: float
    beside_ms: float
    slowest_ms: float


def run(options: Options) -> bool:
    size = options.size or SIZE
    stalls, waits = (
        interleave([Contestant(p, partial(f, size, nodes)) for p, nodes in PLACES.items()], options)
        for f in (_stalls, _waits)
    )
    right = publish(
        f"The loop of examples/service.py, n = {size}",
        f"From its start until it has factored; then during {SOLVES} solves at once.",
        stalls,
        {
            "Factoring, s": lambda r: r.seconds,
            "Longest stall, ms": lambda r: r.longest_ms,
            "Longest by its own CPU, ms": lambda r: r.longest_cpu_ms,
            "While solving, ms": lambda r: r.solving_ms,
        },
        [
            Goal(f"longest stall, {p}", figures(stalls, p, lambda r: r.longest_ms), "< 50", max)
            for p in PLACES
        ],
        judged=size == SIZE,
    )
    return right & publish(
        f"Small solves beside a Cholesky of n = {size}",
        "Solves of order 200, one after another.",
        waits,
        {
            "Large, s": lambda r: r.large_s,
            "Small alone, ms": lambda r: r.alone_ms,
            "Beside it, ms": lambda r: r.beside_ms,
            "Slowest, ms": lambda r: r.slowest_ms,
        },
        [
            Goal(
                f"slowest / large, {p}", figures(waits, p, lambda r: r.slowest_ms / r.large_s / 1e3)
            )
            for p in PLACES
        ],
        judged=size == SIZE,
    )


def _stalls(size: int, nodes: int | None) -> Stalls:
    import aiohttp

    from examples import service

    gaps: list[tuple[float, float]] = []

    async def beat() -> None:
        while True:
            wall_s, cpu_s = time.perf_counter(), time.thread_time()
            await asyncio.sleep(_BEAT_S)
            gaps.append((time.perf_counter() - wall_s - _BEAT_S, time.thread_time() - cpu_s))

    async def ask(session: aiohttp.ClientSession, b: np.ndarray) -> list[float]:
        async with session.post("/solve", json={"b": b.tolist()}) as response:
            return list((await response.json())["x"])

    async def measure() -> tuple[Stalls, list[list[float]]]:
        async with service.serving(app) as url, aiohttp.ClientSession(url) as session:
            beating, start = asyncio.create_task(beat()), time.perf_counter()
            while not (await (await session.get("/health")).json())["ready"]:
                await asyncio.sleep(0.02)
            seconds, factoring = time.perf_counter() - start, np.max(gaps, axis=0)
            gaps.clear()
            X = await asyncio.gather(*(ask(session, b) for b in B))
            beating.cancel()
        return Stalls(seconds, *(1e3 * factoring).tolist(), 1e3 * max(gaps)[0]), X

    os.environ.pop("MADLINQ_ADDRESS", None)
    os.environ["MADLINQ_NODES"] = str(nodes or "")
    app, B = service.service(size), np.random.default_rng().standard_normal((SOLVES, size))
    stalls, X = asyncio.run(measure())
    mix = np.random.default_rng().standard_normal(SOLVES)
    Problem("cholesky", size).verify_image(mix @ np.array(X), mix @ B)
    return stalls


def _waits(size: int, nodes: int | None) -> Waits:
    import madlinq as ml

    (A,), rng = Problem("cholesky", 200).arrays(), np.random.default_rng()

    def small_ms() -> float:
        b, start = rng.standard_normal(len(A)), time.perf_counter()
        x = ml.linalg.solve(A, b, assume_a="pos").compute(progress=False)
        seconds = time.perf_counter() - start
        Problem("cholesky", len(A)).verify_image(x, b)
        return 1e3 * seconds

    with ml.Client(nodes=nodes, memory="2GB") as client:
        alone = [small_ms() for _ in range(20)]
        L = ml.linalg.cholesky(ml.from_function(entries(1.0), (size, size)))
        large = client.submit(L, persist=True, progress=False)
        beside = [small_ms()]
        while not large.done():
            beside.append(small_ms())
        Problem("cholesky", size).verify(large.result(), client.compute)
    return Waits(large.report.seconds, median(alone), median(beside), max(beside))
