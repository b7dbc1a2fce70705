"""The contestants that run in Python.

Each puts its input in place, times the operation alone, leaves the result where it was computed,
and verifies it there. Each imports its own library, so that a missing peer costs only its own row.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.dense.problems import Problem, entries
from benchmarks.dense.systems import dask_cholesky, dask_client, dask_operands, dask_wait, fetch
from benchmarks.harness import CORES, Timing, require


def madlinq(problem: Problem, **client_settings: int) -> Timing:
    import madlinq as ml

    operation = getattr(ml.linalg, problem.operation)
    with ml.Client(**client_settings) as client:
        for p in (problem.warm_up, problem):
            operands = [ml.from_function(entries(s), (p.n, p.n)).persist() for s in p.slopes]
            start = time.perf_counter()
            result = client.persist(operation(*operands))
            seconds = time.perf_counter() - start
        problem.verify(result[1] if problem.operation == "qr" else result, fetch)
        return Timing(seconds, problem.flops, f"tile {operands[0].tile}, block {operands[0].block}")


def scipy_cholesky(problem: Problem, lower: bool) -> Timing:
    """LAPACK in place on a Fortran array, which spares SciPy its usual copy and checks."""
    from scipy.linalg.lapack import dpotrf

    for p in (problem.warm_up, problem):
        (a,) = p.arrays()
        start = time.perf_counter()
        factor, _ = dpotrf(a.T, lower=lower, overwrite_a=True, clean=False)
        seconds = time.perf_counter() - start
    result = factor if lower else factor.T
    for j in range(problem.n):
        result[:j, j] = 0
    problem.verify(result)
    return Timing(seconds, problem.flops, _blas_names())


def scipy_lu(problem: Problem) -> Timing:
    """LAPACK in place on a Fortran array. It spares SciPy its copy, and splitting the factors."""
    from scipy.linalg.blas import dtrmv
    from scipy.linalg.lapack import dgetrf, dlaswp

    for p in (problem.warm_up, problem):
        a = np.asfortranarray(p.arrays()[0])
        start = time.perf_counter()
        factors, swaps, _ = dgetrf(a, overwrite_a=True)
        seconds = time.perf_counter() - start
    x = problem.probe()
    image = dtrmv(factors, dtrmv(factors, x), lower=True, diag=True)
    problem.verify_image(x, dlaswp(image[:, None], swaps, inc=-1)[:, 0])
    return Timing(seconds, problem.flops, _blas_names())


def numpy_matmul(problem: Problem, repeats: int = 1) -> Timing:
    """BLAS on all cores, into memory that is already resident."""
    for p in (problem.warm_up, problem):
        (a, b), c = p.arrays(), np.ones((p.n, p.n))
        start = time.perf_counter()
        for _ in range(repeats):
            np.matmul(a, b, out=c)
        seconds = time.perf_counter() - start
    problem.verify(c)
    return Timing(seconds, repeats * problem.flops, _blas_names())


def dgemm(order: int) -> Timing:
    """The machine's limit, over several seconds so that it meets the same noise as the others."""
    return numpy_matmul(Problem("matmul", order), repeats=max(1, round(2 * (5000 / order) ** 3)))


def dask_threads(problem: Problem, **settings: Any) -> Timing:
    require("dask")
    import dask
    import scipy.linalg  # noqa: F401  (loads its BLAS in time to be limited)

    with threadpool_limits(1), dask.config.set(scheduler="threads", num_workers=CORES):
        return _dask(problem, lambda _: None, **settings)


def dask_distributed(problem: Problem, **settings: Any) -> Timing:
    with dask_client(CORES):
        return _dask(problem, dask_wait, **settings)


def _dask(problem: Problem, wait: Callable[[Any], Any], parts: int, panels: bool = False) -> Timing:
    import dask.array as da

    for p in (problem.warm_up, problem):
        operands = dask_operands(p, parts, panels)
        wait(operands)
        start = time.perf_counter()
        result = (dask_cholesky if p.operation == "cholesky" else da.matmul)(*operands).persist()
        wait(result)
        seconds = time.perf_counter() - start
    problem.verify(result, lambda vector: vector.compute())
    return Timing(seconds, problem.flops, f"chunks {operands[0].chunksize}")


def _blas_names() -> str:
    found = (info for info in threadpool_info() if info["user_api"] == "blas")
    names = {f"{info['internal_api']} {info.get('architecture', '')}".strip() for info in found}
    return ", ".join(sorted(names))
