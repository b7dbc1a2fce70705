"""A dense product beside NumPy, which writes into memory that is already resident."""

from functools import partial

from benchmarks.dense import contestants
from benchmarks.dense.problems import Problem
from benchmarks.harness import Benchmark, Contestant, Options, Records, interleave, speed


def run(options: Options) -> Records:
    problem = Problem("matmul", options.size)
    field = [
        Contestant("madlinq", partial(contestants.madlinq, problem)),
        Contestant("numpy", partial(contestants.numpy_matmul, problem)),
    ]
    return interleave(field, options)


FIGURES = [speed("Product, n = {size}: speed over NumPy", "madlinq", "numpy", target="≥ 0.9")]
BENCHMARK = Benchmark("matmul", "A dense product", run, FIGURES, size=8192)
