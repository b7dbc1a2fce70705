"""Pipelined against staged Cholesky on three hosts with slowed links (size: 6144; needs root).

The hosts are network namespaces, so their three nodes share this machine's cores.
"""

import time
from dataclasses import dataclass
from functools import partial

from benchmarks.dense.problems import Problem, entries
from benchmarks.harness import Contestant, Goal, Options, interleave, publish, ratios
from benchmarks.harness.hosts import Hosts

SIZE = 6144
TILES, BLOCKS = 6, 4
"""Along a side of the matrix, and of a tile."""
RATES_MBIT = (100, 1000)


@dataclass(frozen=True)
class Run:
    seconds: float
    bytes_sent: int


def run(options: Options) -> bool:
    size = options.size or SIZE
    cases = {
        f"{mode}-{mbit}": (mbit, mode == "pipelined", True)
        for mbit in RATES_MBIT
        for mode in ("pipelined", "staged")
    }
    fastest = f"pipelined-{RATES_MBIT[-1]}"
    cases[f"{fastest}-plain"] = (RATES_MBIT[-1], True, False)
    records = interleave(
        [Contestant(n, partial(_run, size, *c)) for n, c in cases.items()], options
    )

    def over(above: str, below: str) -> list[float]:
        return ratios(records, above, below, lambda r: r.seconds)

    goals = [
        Goal(f"staged / pipelined at {mbit} Mbit/s", over(f"staged-{mbit}", f"pipelined-{mbit}"))
        for mbit in RATES_MBIT
    ]
    return publish(
        f"Slowed links: Cholesky, n = {size}",
        f"Three hosts of one thread, {TILES} × {TILES} tiles of {BLOCKS} × {BLOCKS} blocks, with "
        "TLS unless plain. The factor stays on the nodes. Names give each link's Mbit/s.",
        records,
        {"Seconds": lambda r: r.seconds, "Sent, MB": lambda r: r.bytes_sent / 1e6},
        [*goals, Goal("TLS / plain", over(fastest, f"{fastest}-plain"))],
        judged=size == SIZE,
    )


def _run(size: int, mbit: int, pipelined: bool, tls: bool) -> Run:
    import madlinq as ml

    def factor(n: int) -> ml.Matrix:
        block = -(-n // (TILES * BLOCKS))
        A = ml.from_function(entries(1.0), (n, n), tile=BLOCKS * block, block=block)
        return ml.linalg.cholesky(A)

    with Hosts(3) as hosts:
        client = hosts.cluster(tls)
        client.persist(factor(min(size // 2, 240)), pipelined=False)
        hosts.slow(mbit)
        start = time.perf_counter()
        job = client.submit(factor(size), persist=True, pipelined=pipelined)
        L = job.result()
        seconds = time.perf_counter() - start
        Problem("cholesky", size).verify(L, client.compute)
    return Run(seconds, job.report.bytes_sent)
