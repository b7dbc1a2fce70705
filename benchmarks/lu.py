"""LU with pivots from whole columns. Dask is left out: it pivots only inside a chunk."""

from functools import partial

from benchmarks.dense import contestants, scalapack
from benchmarks.dense.problems import Problem
from benchmarks.harness import Benchmark, Contestant, Figure, Options, Records, interleave, speed


def run(options: Options) -> Records:
    problem = Problem("lu", options.size)
    field = [
        Contestant("scipy-dgetrf", partial(contestants.scipy_dgetrf, problem)),
        Contestant("madlinq", partial(contestants.madlinq, problem, again=True)),
        Contestant("madlinq-overwrite", partial(contestants.madlinq, problem, overwrite=True)),
        Contestant("scipy-lu", partial(contestants.scipy_lu, problem)),
        scalapack.contestant(problem, nb=192, others=(64, 128, 256)),
    ]
    return interleave(field, options)


FIGURES = [
    speed(
        "LU, n = {size}: speed over SciPy's `dgetrf`, in place",
        "madlinq",
        "scipy-dgetrf",
        target="≥ 0.9",
    ),
    speed("The same with `overwrite_a=True`", "madlinq-overwrite", "scipy-dgetrf", target="≥ 0.9"),
    speed("Speed over `scipy.linalg.lu`", "madlinq", "scipy-lu"),
    speed("Speed over ScaLAPACK", "madlinq", "scalapack"),
    Figure("Time of a second run over the first", "madlinq", of="again s", per="s"),
]
BENCHMARK = Benchmark("lu", "LU with pivoting", run, FIGURES, size=8192)
