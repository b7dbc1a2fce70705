"""The contestants that run in Python.

Each puts its input in place, times the operation alone, leaves the result where it was computed,
and verifies it there. Each imports its own library, so that a missing peer costs only its own row.
"""

import time
from functools import partial

import numpy as np
import psutil

from benchmarks.dense import systems
from benchmarks.dense.problems import Problem, entries, timing
from benchmarks.harness import (
    CORES,
    Sample,
    Skipped,
)
from benchmarks.harness.machine import blas_names

_DASK_COPIES = 4
"""Of the matrix, at the peak of its workers together, with some room to spare."""


def madlinq(
    problem: Problem, again: bool = False, overwrite: bool = False, **client_settings: int
) -> Sample:
    import madlinq as ml

    operation = getattr(ml.linalg, problem.operation)
    operation = partial(operation, overwrite_a=True) if overwrite else operation
    with ml.Client(**client_settings) as client:
        for p in (problem.warm_up, problem):
            operands = [ml.from_function(entries(s), (p.n, p.n)).persist() for s in p.slopes]
            run = partial(systems.madlinq_persist, client, partial(operation, *operands))
            verify = partial(p.verify, fetch=systems.fetch)
            seconds = run(verify)
        tiling = f"tile {operands[0].tile}, block {operands[0].block}"
        return timing(seconds, problem.flops, tiling) | ({"again s": run(verify)} if again else {})


def scipy_cholesky(problem: Problem, lower: bool) -> Sample:
    """LAPACK in place on a Fortran array, which spares SciPy its usual copy and checks."""
    from scipy.linalg.lapack import dpotrf

    for p in (problem.warm_up, problem):
        (a,) = p.arrays()
        start = time.perf_counter()
        factor, _ = dpotrf(a.T, lower=lower, overwrite_a=True, clean=False)
        seconds = time.perf_counter() - start
    result = factor if lower else factor.T
    for j in range(problem.n):
        result[j, j + 1 :] = 0
    problem.verify(result)
    return timing(seconds, problem.flops, blas_names())


def scipy_dgetrf(problem: Problem) -> Sample:
    """LAPACK in place on a Fortran array. It spares SciPy its copy, and splitting the factors."""
    from scipy.linalg.blas import dtrmv
    from scipy.linalg.lapack import dgetrf, dlaswp

    for p in (problem.warm_up, problem):
        (a,) = p.arrays(order="F")
        start = time.perf_counter()
        factors, swaps, _ = dgetrf(a, overwrite_a=True)
        seconds = time.perf_counter() - start
    x = problem.probe()
    image = dtrmv(factors, dtrmv(factors, x), lower=True, diag=True)
    problem.verify_image(x, dlaswp(image[:, None], swaps, inc=-1)[:, 0])
    return timing(seconds, problem.flops, blas_names())


def scipy_lu(problem: Problem) -> Sample:
    """It keeps its input and splits the factors, as madlinq does. P is a vector of indices."""
    from scipy.linalg import lu

    for p in (problem.warm_up, problem):
        (a,) = p.arrays()
        start = time.perf_counter()
        rows, L, U = lu(a, check_finite=False, p_indices=True)
        seconds = time.perf_counter() - start
    x = problem.probe()
    problem.verify_image(x, (L @ (U @ x))[rows])
    return timing(seconds, problem.flops, blas_names())


def numpy_matmul(problem: Problem, repeats: int = 1) -> Sample:
    """BLAS on all cores, into memory that is already resident."""
    for p in (problem.warm_up, problem):
        (a, b), c = p.arrays(), np.ones((p.n, p.n))
        start = time.perf_counter()
        for _ in range(repeats):
            np.matmul(a, b, out=c)
        seconds = time.perf_counter() - start
    problem.verify(c)
    return timing(seconds, repeats * problem.flops, blas_names())


def dgemm(beside: Problem) -> Sample:
    """The machine's limit, for about as long as `beside` takes, so that it meets the same noise."""
    # An order that is a power of two would understate the limit, through cache conflicts.
    product = Problem("matmul", min(5040, beside.n - beside.n // 64))
    return numpy_matmul(product, repeats=max(1, round(beside.flops / product.flops)))


def dask_cholesky(problem: Problem, parts: int) -> Sample:
    need_bytes = _DASK_COPIES * 8 * problem.n**2
    if psutil.virtual_memory().available < need_bytes:
        raise Skipped(f"Dask needs about {need_bytes / 1e9:.0f} GB of free memory")
    with systems.dask_client(CORES):
        systems.dask_warm_up(problem.warm_up)
        a = systems.dask_input(problem, parts)
        factor, seconds = systems.dask_factor(a)
        problem.verify(factor, systems.fetch)
    return timing(seconds, problem.flops, f"chunks {a.chunksize}")
