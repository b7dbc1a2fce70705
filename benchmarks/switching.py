"""R Rᵀ R beside SciPy, and beside madlinq with every block kept as CSR however full it is."""

import math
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
    speed,
)

_USERS_AN_ITEM = 12.5
_DENSITY = 0.012
_WARM_UP = 200


def run(options: Options) -> Records:
    field = [
        Contestant("scipy", partial(_scipy, options.size)),
        Contestant("madlinq", partial(_madlinq, options.size)),
        Contestant("madlinq-unswitched", partial(_madlinq, options.size, switching=False)),
    ]
    return interleave(field, options)


def _ratings(items: int) -> Any:
    from scipy.sparse import random_array

    shape, rng = (items, round(items * _USERS_AN_ITEM)), np.random.default_rng(0)
    ratings = random_array(shape, density=_DENSITY, format="csr", rng=rng)
    ratings.data = np.ceil(5 * ratings.data)
    return ratings


def _verify(scores: Any, ratings: Any) -> None:
    x = np.random.default_rng(1).integers(1, 100, ratings.shape[1]).astype(float)
    # Whole numbers, so they are exact.
    if not np.array_equal(np.asarray(scores @ x), ratings @ (ratings.T @ (ratings @ x))):
        raise ArithmeticError("the product is wrong")


def _madlinq(items: int, switching: bool = True) -> Sample:
    import madlinq as ml
    from madlinq.ops.sparse import storage

    if not switching:
        storage.DENSE_FROM = math.inf
    with ml.Client(threads=CORES):
        for ratings in map(_ratings, (min(items, _WARM_UP), items)):
            R = ml.from_array(ratings).persist()
            started_s = time.perf_counter()
            scores = (R @ R.T @ R).persist()
            seconds = time.perf_counter() - started_s
            _verify(scores, ratings)
    return {"s": seconds}


def _scipy(items: int) -> Sample:
    ratings = _ratings(items)
    started_s = time.perf_counter()
    scores = ratings @ ratings.T @ ratings
    seconds = time.perf_counter() - started_s
    _verify(scores, ratings)
    return {"s": seconds}


FIGURES = [
    speed("R Rᵀ R, {size:,} rows at 1.2%: speed over SciPy", "madlinq", "scipy", target="≥ 3"),
    speed("Speed over madlinq with no dense blocks", "madlinq", "madlinq-unswitched"),
]
BENCHMARK = Benchmark(
    "switching", "A sparse product that fills in", run, FIGURES, size=4000, rounds=1
)
