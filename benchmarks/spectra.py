"""The full SVD and Hermitian eigenproblem beside SciPy (n = 3072)."""

import time
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np

from benchmarks.dense.problems import Array
from benchmarks.harness import (
    Contestant,
    Goal,
    Options,
    Timing,
    grid,
    interleave,
    publish,
    ratios,
)

SIZE = 3072
TILES_A_SIDE = 8
MOST = {"svd": 4, "eigh": 8}


def matrix(routine: str, n: int) -> Array:
    A = np.random.default_rng(0).standard_normal((n, n))
    return A + A.T if routine == "eigh" else A


def madlinq(routine: str, n: int) -> Timing:
    """From the caller's array to arrays, with the default checks."""
    import madlinq as ml

    with ml.Client():
        for A in (matrix(routine, min(n, 256)), matrix(routine, n)):
            start = time.perf_counter()
            tiled = ml.from_array(A, tile=-(-len(A) // TILES_A_SIDE))
            factors = ml.compute(getattr(ml.linalg, routine)(tiled))
            seconds = time.perf_counter() - start
    return verified(A, factors, seconds)


def scipy(routine: str, n: int, **settings: Any) -> Timing:
    """In place on a Fortran array, which spares SciPy its usual copy and checks."""
    from scipy import linalg

    for A in (matrix(routine, min(n, 256)), matrix(routine, n)):
        given = np.array(A, order="F")
        start = time.perf_counter()
        factors = getattr(linalg, routine)(given, overwrite_a=True, check_finite=False, **settings)
        seconds = time.perf_counter() - start
    return verified(A, factors, seconds)


def verified(A: Array, factors: tuple[Array, ...], seconds: float) -> Timing:
    U, s, Vh = factors if len(factors) == 3 else (factors[1], factors[0], factors[1].T)
    x = np.random.default_rng().standard_normal(len(A))
    for found, expected in ((U @ (s * (Vh @ x)), A @ x), (U.T @ (U @ x), x), (Vh @ (Vh.T @ x), x)):
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        if not error <= 10 * len(A) * np.finfo(float).eps:
            raise ArithmeticError(f"wrong factors: relative error {error:.1e}")
    return Timing(seconds, len(A) ** 3)


def run(options: Options) -> bool:
    n = options.size or SIZE
    drivers = {
        "svd": grid(lapack_driver=("gesdd",)),
        "eigh": grid(driver=("evd", "evr"), lower=(True, False)),
    }
    field = []
    for routine, search in drivers.items():
        field += [
            Contestant(f"madlinq-{routine}", partial(madlinq, routine, n)),
            Contestant(f"scipy-{routine}", partial(scipy, routine, n), search[0], search),
        ]
    records = interleave(field, options)
    seconds = attrgetter("seconds")
    goals = [
        Goal(
            f"{routine}: time over SciPy's",
            ratios(records, f"madlinq-{routine}", f"scipy-{routine}", seconds),
            f"≤ {most}",
        )
        for routine, most in MOST.items()
    ]
    title = f"SVD and eigh, n = {n}, float64"
    method = f"{TILES_A_SIDE} tiles a side. Each result passed random probes."
    return publish(title, method, records, {"Seconds": seconds}, goals, n == SIZE)
