"""The loss and gradient of a logistic regression, at one point after another, as an optimiser asks.

The 100 columns and the labels are persisted. The same lines run on arrays and on matrices.
"""

import time
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from benchmarks.harness import Benchmark, Contestant, Options, Records, Sample, interleave, speed

COLUMNS, CALLS = 100, 21


def run(options: Options) -> Records:
    systems = ("madlinq", "numpy")
    return interleave([Contestant(x, partial(_time, x, options.size)) for x in systems], options)


def loss_and_gradient(X: Any, y: Any, w: Any) -> tuple[Any, Any]:
    z = X @ w
    loss = (np.logaddexp(0, z) - y * z).mean()
    return loss, X.T @ (1 / (1 + np.exp(-z)) - y) / len(y)


def _time(system: str, rows: int) -> Sample:
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((rows, COLUMNS)), rng.integers(0, 2, rows).astype(float)
    points = rng.standard_normal((1 + CALLS, COLUMNS)) / 10  # The first is a warm-up.
    inputs, finish = (X, y), lambda *values: values
    if system == "madlinq":
        import madlinq as ml

        inputs, finish = (ml.from_array(X).persist(), ml.from_array(y).persist()), ml.compute
    times_s, results = [], []
    for w in points:
        start = time.perf_counter()
        results.append(finish(*loss_and_gradient(*inputs, w)))
        times_s.append(time.perf_counter() - start)
    # Only now, for BLAS's threads would still be spinning during the next call.
    for w, found in zip(points, results, strict=True):
        for value, expected in zip(found, loss_and_gradient(X, y, w), strict=True):
            np.testing.assert_allclose(value, expected, rtol=0, atol=1e-12)
    return {"s": median(times_s[1:])}


FIGURES = [
    speed(
        "Logistic loss and gradient, {size:,} × 100, persisted: speed over NumPy's",
        "madlinq",
        "numpy",
        target="≥ 0.8",
    )
]
BENCHMARK = Benchmark("logistic", "A round of an optimiser", run, FIGURES, size=300_000)
