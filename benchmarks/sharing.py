"""The loop of examples/service.py during a factorisation, and a small job beside a large one.

A stall is how late a 1 ms timer fires, which includes waits for the GIL and for a core. The loop
thread's own processor time between two firings shows what is left on a busy machine.
"""

import asyncio
import json
import os
import time
from functools import partial
from statistics import median

import numpy as np

from benchmarks.dense.problems import Problem, entries
from benchmarks.harness import (
    Benchmark,
    Contestant,
    Figure,
    Options,
    Records,
    Sample,
    interleave,
)

SOLVES = 8
PLACES = {"embedded": None, "nodes": 2}
_BEAT_S = 0.001
_JSON = {"Content-Type": "application/json"}


def run(options: Options) -> Records:
    field = [
        Contestant(f"{part}-{place}", partial(measure, options.size, nodes))
        for part, measure in {"service": _stalls, "small": _waits}.items()
        for place, nodes in PLACES.items()
    ]
    return interleave(field, options)


def _stalls(size: int, nodes: int | None) -> Sample:
    import aiohttp

    from examples import service

    gaps: list[tuple[float, float]] = []

    async def beat() -> None:
        while True:
            wall_s, cpu_s = time.perf_counter(), time.thread_time()
            await asyncio.sleep(_BEAT_S)
            gaps.append((time.perf_counter() - wall_s - _BEAT_S, time.thread_time() - cpu_s))

    async def ask(session: aiohttp.ClientSession, body: bytes) -> bytes:
        async with session.post("/solve", data=body, headers=_JSON) as response:
            return await response.read()

    async def measure() -> tuple[Sample, list[bytes]]:
        async with service.serving(app) as url, aiohttp.ClientSession(url) as session:
            beating, start = asyncio.create_task(beat()), time.perf_counter()
            while not (await (await session.get("/health")).json())["ready"]:
                await asyncio.sleep(0.02)
            seconds, factoring = time.perf_counter() - start, np.max(gaps, axis=0)
            gaps.clear()
            answers = await asyncio.gather(*(ask(session, body) for body in bodies))
            beating.cancel()
        stalls_s = {"factoring": factoring[0], "own CPU": factoring[1], "solving": max(gaps)[0]}
        return {"s": seconds} | {f"{name} ms": 1e3 * s for name, s in stalls_s.items()}, answers

    os.environ.pop("MADLINQ_ADDRESS", None)
    os.environ["MADLINQ_NODES"] = str(nodes or "")
    app, B = service.service(size), np.random.default_rng().standard_normal((SOLVES, size))
    # The callers' JSON is no work of the service, so it stays off the loop that is measured.
    bodies = [json.dumps({"b": b.tolist()}).encode() for b in B]
    stalls, answers = asyncio.run(measure())
    X = [json.loads(answer)["x"] for answer in answers]
    mix = np.random.default_rng().standard_normal(SOLVES)
    Problem("cholesky", size).verify_image(mix @ np.array(X), mix @ B)
    return stalls


def _waits(size: int, nodes: int | None) -> Sample:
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
    return {
        "large ms": 1e3 * large.report.seconds,
        "alone ms": median(alone),
        "beside ms": median(beside),
        "slowest ms": max(beside),
    }


FIGURES = [
    figure
    for place, title in zip(PLACES, ("Embedded", "Two nodes"), strict=True)
    for figure in (
        Figure(
            f"{title}: a service's longest stall while it factors, n = {{size}}",
            f"service-{place}",
            of="factoring ms",
            target="< 50",
            summary=max,
        ),
        Figure(
            f"{title}: its longest during {SOLVES} solves at once",
            f"service-{place}",
            of="solving ms",
            summary=max,
        ),
        Figure(
            f"{title}: time of a small solve beside a large job, over that alone",
            f"small-{place}",
            of="beside ms",
            per="alone ms",
        ),
        Figure(f"{title}: the slowest such solve", f"small-{place}", of="slowest ms", summary=max),
    )
]
BENCHMARK = Benchmark("sharing", "Sharing a loop or a cluster", run, FIGURES, size=8192, rounds=1)
