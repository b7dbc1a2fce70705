"""What checks cost an embedded Cholesky: none, the default budget and all."""

from functools import partial
from typing import Any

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
