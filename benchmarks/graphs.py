"""The scheduler, in a process of its own, on a Cholesky of `size` tiles a side and on chains.

The chains are 5 times `size` stages long, and a tenth of that. A stage is `x = A @ x`.
"""

import math
import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from benchmarks.dense import systems
from benchmarks.dense.problems import Problem, entries
from benchmarks.harness import (
    Benchmark,
    Contestant,
    Figure,
    Footprint,
    Options,
    Records,
    Sample,
    interleave,
)

TILE = 4
CHAIN_TILES = 8
TIMEOUT_S = 300


def run(options: Options) -> Records:
    tiles, short = options.size, -(-options.size // 2)
    field = [
        Contestant("cholesky-first", partial(_first_vertex, tiles)),
        Contestant("cholesky-running", partial(_running, tiles)),
        Contestant("chain-long", _chain, {"stages": 10 * short}),
        Contestant("chain-short", _chain, {"stages": short}),
    ]
    return interleave(field, options)


def _sample(seconds: float, scheduler: Footprint) -> Sample:
    now = scheduler.now()
    return {"s": seconds, "peak MB": now.peak_bytes / 1e6, "growth MB": now.growth_bytes / 1e6}


def _first_vertex(tiles: int) -> Sample:
    """The first entry is negative, so the first vertex of the factorisation answers, with an error.

    A report counts the vertices of all stages together, so it cannot time this one.
    """
    import madlinq as ml

    entry, n = entries(1.0), tiles * TILE
    with _cluster() as (client, scheduler):
        a = ml.from_function(lambda i, j: np.where(i + j, entry(i, j), -1), (n, n), tile=TILE)
        start = time.perf_counter()
        try:
            client.submit(ml.linalg.cholesky(a), persist=True).result(TIMEOUT_S)
        except np.linalg.LinAlgError as error:
            if not str(error).startswith("1-th leading minor"):
                raise
            return _sample(time.perf_counter() - start, scheduler)
    raise ArithmeticError("an indefinite matrix was factored")


def _running(tiles: int) -> Sample:
    """Cancelled once it has run a Cholesky vertex for each tile of the triangle."""
    import madlinq as ml

    problem, triangle = Problem("cholesky", tiles * TILE), math.comb(tiles + 1, 2)
    # Making the input and testing that it is finite take at most this many vertices.
    preparing = tiles**2 + triangle
    with _cluster() as (client, scheduler):
        a = systems.madlinq_input(problem, tile=TILE)
        start = time.perf_counter()
        job = client.submit(ml.linalg.cholesky(a), persist=True)
        while not job.done() and job.report.vertices < preparing + triangle:
            if time.perf_counter() - start > TIMEOUT_S:
                raise TimeoutError(f"{job.report.vertices} vertices ran in {TIMEOUT_S} s")
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        if not job.cancel():
            problem.verify(job.result(), systems.fetch)
        # A cancelled job has no result to verify, but the next one must be right.
        systems.madlinq_warm_up()
        return _sample(seconds, scheduler)


def _chain(stages: int) -> Sample:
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
        measured = _sample(time.perf_counter() - start, scheduler)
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


_chains = partial(Figure, ours="chain-long", peers=("chain-short",), target="≤ 2")
FIGURES = [
    Figure(
        "Cholesky of {size} × {size} tiles: until its first vertex has run",
        "cholesky-first",
        target="< 10",
    ),
    Figure(
        "The scheduler's highest peak above idle",
        "cholesky-running",
        of="growth MB",
        target="< 150",
        summary=max,
    ),
    _chains(
        "A chain of ten times the stages: the scheduler's peak over the shorter's", of="peak MB"
    ),
    _chains("The same, above idle", of="growth MB"),
]
BENCHMARK = Benchmark("graphs", "The scheduler on large graphs", run, FIGURES, size=200, rounds=1)
