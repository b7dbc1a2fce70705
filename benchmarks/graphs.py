"""The scheduler on 1.35 million vertices, and on 1,000 stages (size: 200 tiles a side).

The chains are 5 times `size` stages long, and a tenth of that.
"""

import math
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.dense import systems
from benchmarks.dense.problems import Problem, entries
from benchmarks.harness import (
    Contestant,
    Footprint,
    Goal,
    Options,
    figures,
    interleave,
    publish,
    ratios,
)

SIZE = 200
TILE = 4
CHAIN_TILES = 8
TIMEOUT_S = 300


@dataclass(frozen=True)
class Run:
    seconds: float
    scheduler: Footprint


def run(options: Options) -> bool:
    tiles = options.size or SIZE
    short = -(-tiles // 2)
    contestants = [
        Contestant("cholesky-first", partial(_first_vertex, tiles)),
        Contestant("cholesky-running", partial(_running, tiles)),
        Contestant("chain-long", _chain, {"stages": 10 * short}),
        Contestant("chain-short", _chain, {"stages": short}),
    ]
    records = interleave(contestants, options)
    first_s = figures(records, "cholesky-first", lambda r: r.seconds)
    growth_mb = figures(records, "cholesky-running", lambda r: r.scheduler.growth_bytes / 1e6)
    chains = partial(ratios, records, "chain-long", "chain-short")
    return publish(
        f"Large graphs: Cholesky of {math.comb(tiles + 2, 3):,} vertices, and chains of stages",
        "The scheduler has its own process, whose peak is the kernel's (VmHWM). `cholesky-first` "
        "has a negative first entry, so its first vertex answers with an error. `cholesky-running` "
        "is cancelled once it has run a Cholesky vertex for each tile of the triangle. "
        f"A stage of a chain is `x = A @ x`, of {CHAIN_TILES**2} vertices.",
        records,
        {
            "Seconds": lambda r: r.seconds,
            "Scheduler peak MB": lambda r: r.scheduler.peak_bytes / 1e6,
            "Above idle MB": lambda r: r.scheduler.growth_bytes / 1e6,
        },
        [
            Goal("Seconds until the first Cholesky vertex has run", first_s, "< 10"),
            Goal("Scheduler's peak above idle, MB", growth_mb, "< 150", max),
            Goal("Long / short chain, peak", chains(lambda r: r.scheduler.peak_bytes), "≤ 2"),
            Goal("The same, above idle", chains(lambda r: r.scheduler.growth_bytes), "≤ 2"),
        ],
        judged=tiles == SIZE,
    )


def _first_vertex(tiles: int) -> Run:
    """A report counts the vertices of all stages together, so it cannot time this one."""
    import madlinq as ml

    entry, n = entries(1.0), tiles * TILE
    with _cluster() as (client, scheduler):
        a = ml.from_function(lambda i, j: np.where(i + j, entry(i, j), -1), (n, n), tile=TILE)
        start = time.perf_counter()
        try:
            systems.start_persisting(client, ml.linalg.cholesky(a)).result(TIMEOUT_S)
        except np.linalg.LinAlgError as error:
            if not str(error).startswith("1-th leading minor"):
                raise
            return Run(time.perf_counter() - start, scheduler.now())
    raise ArithmeticError("an indefinite matrix was factored")


def _running(tiles: int) -> Run:
    import madlinq as ml

    problem, triangle = Problem("cholesky", tiles * TILE), math.comb(tiles + 1, 2)
    # Making the input and testing that it is finite take at most this many vertices.
    preparing = tiles**2 + triangle
    with _cluster() as (client, scheduler):
        a = systems.madlinq_input(problem, tile=TILE)
        start = time.perf_counter()
        job = systems.start_persisting(client, ml.linalg.cholesky(a))
        while not job.done() and job.report.vertices < preparing + triangle:
            if time.perf_counter() - start > TIMEOUT_S:
                raise TimeoutError(f"{job.report.vertices} vertices ran in {TIMEOUT_S} s")
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        if not job.cancel():
            problem.verify(job.result(), systems.fetch)
        # A cancelled job has no result to verify, but the next one must be right.
        systems.madlinq_warm_up()
        return Run(seconds, scheduler.now())


def _chain(stages: int) -> Run:
    import madlinq as ml

    n, rng = CHAIN_TILES * TILE, np.random.default_rng()
    rotation, first = np.linalg.qr(rng.standard_normal((n, n)))[0], rng.standard_normal(n)
    with _cluster() as (client, scheduler):
        a, x = ml.from_array(rotation, tile=TILE).persist(), ml.from_array(first, tile=TILE)
        start = time.perf_counter()
        for _ in range(stages):
            x = a @ x
        job = client.submit(x)
        last = job.result(TIMEOUT_S)
        measured = Run(time.perf_counter() - start, scheduler.now())
    if job.report.vertices < stages * CHAIN_TILES**2:
        raise RuntimeError(f"the stages were merged into {job.report.vertices} vertices")
    if not np.allclose(last, np.linalg.matrix_power(rotation, stages) @ first, 0, 1e-10):
        raise ArithmeticError("wrong result of the chain")
    return measured


@contextmanager
def _cluster() -> Iterator[tuple[Any, Footprint]]:
    """A default client of a new scheduler and one node, and that scheduler's idle footprint."""
    import madlinq as ml

    token = secrets.token_hex()

    def start(*flags: str) -> subprocess.Popen[str]:
        """Leaving the process's `with` closes its input, at which it exits."""
        return subprocess.Popen(
            [sys.executable, "-m", "madlinq.node", "--quiet", "--with-parent", *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, "MADLINQ_TOKEN": token},
        )

    with start("--head", "--threads=0", "--listen=127.0.0.1:0") as head:
        if not (announcement := head.stdout and head.stdout.readline()):
            raise RuntimeError("the scheduler did not start")
        address = announcement.split()[-1]
        with start(f"--join={address}", "--threads=1"), ml.Client(address, token=token) as client:
            systems.madlinq_warm_up()
            yield client, Footprint.at_rest(head.pid)
