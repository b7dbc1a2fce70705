"""G @ G for an R-MAT graph beside SciPy and python-graphblas.

Each starts from the graph in its own format, and none sorts the rows of its result.
"""

import time
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import (
    CORES,
    Benchmark,
    Contestant,
    Options,
    Records,
    Sample,
    interleave,
    require,
    speed,
)

_WARM_UP = 11


def run(options: Options) -> Records:
    ways = {"scipy": _scipy, "madlinq": _madlinq, "graphblas": _graphblas}
    ways["madlinq-gathered"] = partial(_madlinq, gather=True)
    field = [Contestant(name, partial(_measure, way, options.size)) for name, way in ways.items()]
    return interleave(field, options)


def _measure(square: Any, scale: int) -> Sample:
    import madlinq as ml

    for size in (min(scale, _WARM_UP), scale):
        with ml.Client(threads=CORES):
            graph = ml.graph.rmat(size).compute()
        x = np.random.default_rng(0).integers(1, 1000, graph.shape[1]).astype(float)
        seconds, image = square(graph, x)
        if not np.array_equal(image, graph @ (graph @ x)):  # Whole numbers, so they are exact.
            raise ArithmeticError("the product is wrong")
    return {"s": seconds}


def _madlinq(graph: Any, x: Any, gather: bool = False) -> tuple[float, Any]:
    import madlinq as ml

    with ml.Client(threads=CORES):
        G = ml.from_array(graph).persist()
        started_s = time.perf_counter()
        C = (G @ G).compute() if gather else (G @ G).persist()
        return time.perf_counter() - started_s, np.asarray(C @ x)


def _scipy(graph: Any, x: Any) -> tuple[float, Any]:
    started_s = time.perf_counter()
    product = graph @ graph
    return time.perf_counter() - started_s, product @ x


def _graphblas(graph: Any, x: Any) -> tuple[float, Any]:
    require("graphblas")
    import graphblas as gb

    gb.ss.config["nthreads"] = CORES
    G = gb.io.from_scipy_sparse(graph)
    G.wait()
    started_s = time.perf_counter()
    C = G.mxm(G).new()
    seconds = time.perf_counter() - started_s
    return seconds, C.mxv(gb.Vector.from_dense(x)).new().to_dense(fill_value=0)


FIGURES = [
    speed(
        "G @ G, R-MAT scale {size}: speed over the faster of SciPy and python-graphblas",
        "madlinq",
        "scipy",
        "graphblas",
        target="≥ 1.5",
    ),
    speed("The same, gathered", "madlinq-gathered", "scipy", "graphblas"),
]
BENCHMARK = Benchmark("square", "The square of a sparse matrix", run, FIGURES, size=15)
