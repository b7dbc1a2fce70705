"""What checks cost an embedded Cholesky, and what the default budget covers in other jobs."""

import math
from functools import partial
from typing import Any

import numpy as np

from benchmarks.dense import systems
from benchmarks.dense.problems import Problem
from benchmarks.harness import (
    CORES,
    Benchmark,
    Contestant,
    Figure,
    Options,
    Records,
    Sample,
    interleave,
)


def run(options: Options) -> Records:
    madlinq = partial(_madlinq, Problem("cholesky", options.size))
    field = [
        Contestant("default", madlinq),
        Contestant("unchecked", madlinq, {"check": 0}),
        Contestant("all", madlinq, {"check": "all"}),
    ]
    return interleave(field, options)


def _madlinq(problem: Problem, **options: Any) -> Sample:
    import madlinq as ml

    with ml.Client(threads=CORES) as client:
        for p in (problem.warm_up, problem):
            a = systems.madlinq_input(p).persist()
            factor, seconds, report = systems.madlinq_factor(client, a, **options)
        if report.faults:
            raise RuntimeError(f"a check raised an alarm: {report.faults[0]}")
        problem.verify(factor, systems.fetch)
    return {
        "s": seconds,
        "cost %": 100 * report.check_cost,
        "coverage %": round(100 * report.check_coverage, 6),
    }


FIGURES = [
    Figure(
        "Cholesky, n = {size}, default checks: time over none",
        "default",
        ("unchecked",),
        target="≤ 1.05",
    ),
    Figure(
        "Default checks: least coverage", "default", of="coverage %", target="≥ 100", summary=min
    ),
    Figure("Default checks: `check_cost`", "default", of="cost %"),
    Figure('`check="all"`: time over none', "all", ("unchecked",), target="≤ 1.12"),
    Figure('`check="all"`: `check_cost`', "all", of="cost %"),
]
BENCHMARK = Benchmark("checks", "The cost of checking Cholesky", run, FIGURES, size=12288)


# For each job: the routine and its operands, given a scale of 1 or, to warm up, far less.
_JOBS = {
    "dense product": lambda s: ("matmul", _dense(3000 * s, 3000 * s), _dense(3000 * s, 3000 * s)),
    "gram, 2000 columns": lambda s: ("gram", _dense(8000 * s, 2000 * s)),
    "gram, 600 columns": lambda s: ("gram", _dense(30_000 * s, 600)),
    "tall by 200 × 200": lambda s: ("matmul", _dense(100_000 * s, 200), _dense(200, 200)),
    "matrix by vector": lambda s: ("matmul", _dense(8000 * s, 8000 * s), _dense(8000 * s, 1)),
    "R-MAT square": lambda s: ("square", _rmat(14 + round(math.log2(s)))),
    "sparse square, 12 a row": lambda s: ("square", _sparse(100_000 * s, 12)),
    "sparse by 64 columns": lambda s: ("matmul", _sparse(80_000 * s, 40), _dense(80_000 * s, 64)),
    "LU solve, n = 2000": lambda s: ("solve", _definite(2000 * s), _dense(2000 * s, 1)),
    "LU solve, n = 4000": lambda s: ("solve", _definite(4000 * s), _dense(4000 * s, 1)),
    "Cholesky solve, n = 2000": lambda s: ("positive", _definite(2000 * s), _dense(2000 * s, 1)),
    "Cholesky solve, n = 4000": lambda s: ("positive", _definite(4000 * s), _dense(4000 * s, 1)),
    "triangular solve": lambda s: ("triangular", _definite(3000 * s), _dense(3000 * s, 3000 * s)),
    "cg": lambda s: ("cg", _laplacian(int(200 * s)), _dense(int(200 * s) ** 2, 1)),
    "PageRank": lambda s: ("pagerank", _sparse(300_000 * s, 12)),
    "PageRank, 20 iterations": lambda s: ("walk", _sparse(300_000 * s, 12)),
}
_ELSEWHERE = ("dense product", "R-MAT square", "LU solve, n = 2000", "cg", "PageRank")
_SAMPLED = ("R-MAT square", "sparse square, 12 a row", "tall by 200 × 200", "sparse by 64 columns")


def run_coverage(options: Options) -> Records:
    """Persisted operands, embedded. The other ways have no figures, and show only in the log."""
    ways = {"from arrays": {"persist": False}, "two nodes": {"nodes": 2}}
    field = [Contestant(job, partial(_covered, job, options.size)) for job in _JOBS]
    field += [
        Contestant(f"{job} ({way})", partial(_covered, job, options.size), settings)
        for job in _ELSEWHERE
        for way, settings in ways.items()
    ]
    field += [
        Contestant(f"{job} (more budget)", partial(_covered, job, options.size), {"check": 0.2})
        for job in _SAMPLED
    ]
    return interleave(field, options)


def _covered(
    job: str, size: int, persist: bool = True, nodes: int | None = None, **budget: Any
) -> Sample:
    import madlinq as ml

    routines = {
        "matmul": ml.linalg.matmul,
        "gram": lambda a: a.T @ a,
        "square": lambda a: a @ a,
        "solve": ml.linalg.solve,
        "positive": partial(ml.linalg.solve, assume_a="pos"),
        "triangular": ml.linalg.solve_triangular,
        "cg": ml.linalg.cg,
        "pagerank": ml.graph.pagerank,
        "walk": partial(ml.graph.pagerank, iterations=20),
    }
    with ml.Client(nodes=nodes, threads=max(1, CORES // (nodes or 1))) as client:
        for scale in (0.05, size):
            routine, *arrays = _JOBS[job](scale)
            operands = [ml.from_array(x).persist() if persist else ml.from_array(x) for x in arrays]
            done = client.submit(routines[routine](*operands), **budget)
            done.result()
    if (report := done.report).faults:
        raise RuntimeError(f"a check raised an alarm: {report.faults[0]}")
    return {
        "s": report.seconds,
        "coverage %": 100 * report.check_coverage,
        "cost %": 100 * report.check_cost,
    }


def _dense(rows: float, cols: float) -> Any:
    return np.random.default_rng(0).random((int(rows), int(cols)))


def _definite(n: float) -> Any:
    a = _dense(n, n)
    return a + a.T + n * np.eye(len(a))


def _sparse(n: float, a_row: int) -> Any:
    from scipy.sparse import random_array

    return random_array((int(n),) * 2, density=a_row / n, format="csr", rng=0)


def _laplacian(side: int) -> Any:
    from scipy.sparse import diags_array, kronsum

    line = diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return kronsum(line, line, format="csr")


def _rmat(scale: int) -> Any:
    import madlinq as ml

    return ml.graph.rmat(scale).compute()


COVERAGE = Benchmark(
    "coverage",
    "What the default budget covers in products, solves and PageRank",
    run_coverage,
    [
        figure
        for job in _JOBS
        for figure in (
            Figure(f"{job}: coverage", job, of="coverage %", target="≥ 90"),
            Figure(f"{job}: `check_cost`", job, of="cost %", target="≤ 5"),
        )
    ],
    size=1,
    rounds=1,
)
