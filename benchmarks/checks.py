"""What checks cost an embedded Cholesky: none, the default budget and all (n = 12288)."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from benchmarks.dense import systems
from benchmarks.dense.problems import Problem
from benchmarks.harness import (
    CORES,
    Contestant,
    Goal,
    Options,
    figures,
    interleave,
    publish,
    ratios,
)

SIZE = 12288


@dataclass(frozen=True)
class Run:
    seconds: float
    cost: float
    coverage: float


def run(options: Options) -> bool:
    problem = Problem("cholesky", options.size or SIZE)
    madlinq = partial(_madlinq, problem)
    contestants = [
        Contestant("default", madlinq),
        Contestant("unchecked", madlinq, {"check": 0}),
        Contestant("all", madlinq, {"check": "all"}),
    ]
    records = interleave(contestants, options)

    def overhead(name: str) -> list[float]:
        return [100 * (x - 1) for x in ratios(records, name, "unchecked", lambda r: r.seconds)]

    coverage = figures(records, "default", lambda r: 100 * r.coverage)
    return publish(
        f"Checks of Cholesky, n = {problem.n}, embedded",
        "Input and result are persisted. Overhead is in wall time, over the unchecked run of the "
        "same round. Cost and coverage are those of `job.report`.",
        records,
        {
            "Seconds": lambda r: r.seconds,
            "check_cost %": lambda r: 100 * r.cost,
            "check_coverage %": lambda r: 100 * r.coverage,
        },
        [
            Goal("Overhead of the default, %", overhead("default"), "≤ 5"),
            Goal('Overhead of "all", %', overhead("all"), "≤ 12"),
            Goal("Least coverage of the default, %", coverage, summary=min),
        ],
        judged=problem.n == SIZE,
    )


def _madlinq(problem: Problem, **options: Any) -> Run:
    import madlinq as ml

    with ml.Client(threads=CORES) as client:
        for p in (problem.warm_up, problem):
            a = systems.madlinq_input(p).persist()
            factor, seconds, report = systems.madlinq_factor(client, a, **options)
        if report.faults:
            raise RuntimeError(f"a check raised an alarm: {report.faults[0]}")
        problem.verify(factor, systems.fetch)
    return Run(seconds, report.check_cost, report.check_coverage)
