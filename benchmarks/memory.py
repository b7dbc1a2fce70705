"""Peak memory of an embedded Cholesky of a NumPy array, above the idle interpreter."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.dense.problems import Array, Problem
from benchmarks.harness import (
    Benchmark,
    Contestant,
    Figure,
    Options,
    PeakRss,
    Records,
    Sample,
    interleave,
)


def run(options: Options) -> Records:
    problem = Problem("cholesky", options.size)
    field = [Contestant(how, partial(_madlinq, problem, how)) for how in ("persist", "compute")]
    return interleave(field, options)


def _madlinq(problem: Problem, how: str) -> Sample:
    import madlinq as ml

    def factor(a: Array) -> Any:
        return getattr(ml.linalg.cholesky(ml.from_array(a)), how)()

    with ml.Client():
        factor(np.eye(2))  # loads the code, but no buffers that the real run could reuse
        with PeakRss() as rss:
            (a,) = problem.arrays()
            result = factor(a)
        problem.verify(result)
    return {"peak MB": rss.growth_bytes / 1e6, "data MB": 2 * a.nbytes / 1e6}


_peak = partial(Figure, of="peak MB", per="data MB", target="≤ 1.25", summary=max)
FIGURES = [
    _peak("Cholesky, n = {size}, `persist()`: highest peak over input plus result", "persist"),
    _peak("The same with `compute()`", "compute"),
]
BENCHMARK = Benchmark("memory", "Peak memory of Cholesky", run, FIGURES, size=12288, rounds=1)
