"""The full SVD and Hermitian eigenproblem beside SciPy."""

import time
from functools import partial
from typing import Any

import numpy as np

from benchmarks.dense.problems import Array
from benchmarks.harness import (
    Benchmark,
    Contestant,
    Figure,
    Options,
    Records,
    Sample,
    interleave,
)

TILES_A_SIDE = 8


def matrix(routine: str, n: int) -> Array:
    A = np.random.default_rng(0).standard_normal((n, n))
    return A + A.T if routine == "eigh" else A


def madlinq(routine: str, n: int) -> Sample:
    """From the caller's array to arrays, with the default checks."""
    import madlinq as ml

    with ml.Client():
        for A in (matrix(routine, min(n, 256)), matrix(routine, n)):
            start = time.perf_counter()
            tiled = ml.from_array(A, tile=-(-len(A) // TILES_A_SIDE))
            factors = ml.compute(getattr(ml.linalg, routine)(tiled))
            seconds = time.perf_counter() - start
    return verified(A, factors, seconds)


def scipy(routine: str, n: int, **settings: Any) -> Sample:
    """In place on a Fortran array, which spares SciPy its usual copy and checks."""
    from scipy import linalg

    for A in (matrix(routine, min(n, 256)), matrix(routine, n)):
        given = np.array(A, order="F")
        start = time.perf_counter()
        factors = getattr(linalg, routine)(given, overwrite_a=True, check_finite=False, **settings)
        seconds = time.perf_counter() - start
    return verified(A, factors, seconds)


def verified(A: Array, factors: tuple[Array, ...], seconds: float) -> Sample:
    U, s, Vh = factors if len(factors) == 3 else (factors[1], factors[0], factors[1].T)
    x = np.random.default_rng().standard_normal(len(A))
    for found, expected in ((U @ (s * (Vh @ x)), A @ x), (U.T @ (U @ x), x), (Vh @ (Vh.T @ x), x)):
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        if not error <= 10 * len(A) * np.finfo(float).eps:
            raise ArithmeticError(f"wrong factors: relative error {error:.1e}")
    return {"s": seconds}


def run(options: Options) -> Records:
    n, drivers = options.size, {"driver": ("evd", "evr"), "lower": (True, False)}
    field = [
        Contestant("madlinq-svd", partial(madlinq, "svd", n)),
        Contestant("scipy-svd", partial(scipy, "svd", n), {"lapack_driver": "gesdd"}),
        Contestant("madlinq-eigh", partial(madlinq, "eigh", n)),
        Contestant(
            "scipy-eigh", partial(scipy, "eigh", n), {"driver": "evd", "lower": True}, drivers
        ),
    ]
    return interleave(field, options)


FIGURES = [
    Figure("`svd`, n = {size}: time over SciPy's", "madlinq-svd", ("scipy-svd",), target="≤ 4"),
    Figure("`eigh`: time over SciPy's", "madlinq-eigh", ("scipy-eigh",), target="≤ 8"),
]
BENCHMARK = Benchmark("spectra", "The full SVD and eigh", run, FIGURES, size=3072, rounds=1)
