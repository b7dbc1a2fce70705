"""G @ G for an R-MAT graph beside SciPy and python-graphblas (scale 15)."""

import time
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import (
    CORES,
    Contestant,
    Goal,
    Options,
    figures,
    interleave,
    publish,
    require,
)

SIZE = 15
_WARM_UP = 11


def run(options: Options) -> bool:
    scale = options.size or SIZE
    contestants = [
        Contestant("madlinq", partial(_measure, _madlinq, scale)),
        Contestant("madlinq-gathered", partial(_measure, partial(_madlinq, gather=True), scale)),
        Contestant("scipy", partial(_measure, _scipy, scale)),
        Contestant("graphblas", partial(_measure, _graphblas, scale)),
    ]
    records = interleave(contestants, options)

    def gain(name: str) -> list[float]:
        seconds = (figures(records, each, float) for each in (name, "scipy", "graphblas"))
        return [min(peers) / ours for ours, *peers in zip(*seconds, strict=False)]

    return publish(
        f"G @ G, R-MAT scale {scale}",
        "Each starts from the graph in its own format, and none sorts the rows of its result. "
        "madlinq runs its default checks, and persists its result unless it gathers it.",
        records,
        {"Seconds": float},
        [
            Goal("Speed over the faster peer", gain("madlinq"), "≥ 1.5"),
            Goal("The same, gathered", gain("madlinq-gathered")),
        ],
        judged=scale == SIZE,
    )


def _measure(square: Any, scale: int) -> float:
    import madlinq as ml

    for size in (min(scale, _WARM_UP), scale):
        with ml.Client(threads=CORES):
            graph = ml.graph.rmat(size).compute()
        x = np.random.default_rng(0).integers(1, 1000, graph.shape[1]).astype(float)
        seconds, image = square(graph, x)
        if not np.array_equal(image, graph @ (graph @ x)):  # Whole numbers, so they are exact.
            raise ArithmeticError("the product is wrong")
    return float(seconds)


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
