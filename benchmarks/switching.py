"""R Rᵀ R beside SciPy, with and without dense blocks (4,000 × 50,000 at 1.2%)."""

import math
import time
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import CORES, Contestant, Goal, Options, interleave, publish, ratios

SIZE = 4000
_USERS_AN_ITEM = 12.5
_DENSITY = 0.012
_WARM_UP = 200


def run(options: Options) -> bool:
    items = options.size or SIZE
    contestants = [
        Contestant("madlinq", partial(_madlinq, items)),
        Contestant("madlinq-unswitched", partial(_madlinq, items, switching=False)),
        Contestant("scipy", partial(_scipy, items)),
    ]
    records = interleave(contestants, options)
    return publish(
        f"(R Rᵀ) R, {items:,} × {round(items * _USERS_AN_ITEM):,} at {_DENSITY:.1%}",
        "madlinq runs its default checks, and its input and result are persisted. Unswitched, it "
        "keeps every block as CSR however full it is.",
        records,
        {"Seconds": float},
        [
            Goal("Speed over SciPy", ratios(records, "scipy", "madlinq", float), "≥ 3"),
            Goal("Gain from switching", ratios(records, "madlinq-unswitched", "madlinq", float)),
        ],
        judged=items == SIZE,
    )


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


def _madlinq(items: int, switching: bool = True) -> float:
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
    return seconds


def _scipy(items: int) -> float:
    ratings = _ratings(items)
    started_s = time.perf_counter()
    scores = ratings @ ratings.T @ ratings
    seconds = time.perf_counter() - started_s
    _verify(scores, ratings)
    return seconds
