"""Pipelined against staged Cholesky on slowed links, and what encryption costs. It needs root.

The hosts are network namespaces, so their nodes share this machine's cores.
"""

import time
from functools import partial

from benchmarks.dense.problems import Problem, entries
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
from benchmarks.harness.hosts import Hosts

TILES, BLOCKS = 6, 4
"""Along a side of the matrix, and of a tile."""
RATES_MBIT = (100, 1000)


def run(options: Options) -> Records:
    cases = {
        f"{mode}-{mbit}": (3, mbit, mode == "pipelined", True)
        for mbit in RATES_MBIT
        for mode in ("staged", "pipelined")
    }
    cases |= {"encrypted": (2, 1000, True, True), "plain": (2, 1000, True, False)}
    field = [Contestant(name, partial(_run, options.size, *case)) for name, case in cases.items()]
    return interleave(field, options)


def _run(size: int, count: int, mbit: int, pipelined: bool, tls: bool) -> Sample:
    import madlinq as ml

    def factor(n: int) -> ml.Matrix:
        block = -(-n // (TILES * BLOCKS))
        A = ml.from_function(entries(1.0), (n, n), tile=BLOCKS * block, block=block)
        return ml.linalg.cholesky(A)

    with Hosts(count) as hosts:
        client = hosts.cluster(tls)
        client.persist(factor(min(size // 2, 240)), pipelined=False)
        hosts.slow(mbit)
        start = time.perf_counter()
        job = client.submit(factor(size), persist=True, pipelined=pipelined)
        L = job.result()
        seconds = time.perf_counter() - start
        Problem("cholesky", size).verify(L, client.compute)
    return {"s": seconds, "sent MB": job.report.bytes_sent / 1e6}


FIGURES = [
    speed(
        "Cholesky, n = {size}, three hosts at 100 Mbit/s: speed over staged",
        "pipelined-100",
        "staged-100",
    ),
    speed("The same at 1000 Mbit/s", "pipelined-1000", "staged-1000"),
    Figure(
        "Two hosts at 1000 Mbit/s: time with the default TLS over that without",
        "encrypted",
        ("plain",),
        target="≤ 1.1",
    ),
]
BENCHMARK = Benchmark("links", "Pipelining on slow links", run, FIGURES, size=6144, rounds=5)
