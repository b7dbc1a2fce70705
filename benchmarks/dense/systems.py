"""Starting madlinq and Dask, putting inputs in place, and leaving results there."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from benchmarks.dense.problems import Problem, entries
from benchmarks.harness import require

TINY = Problem("cholesky", 64)


def madlinq_input(problem: Problem, **tiling: int) -> Any:
    """The lazy input of a factorisation."""
    import madlinq as ml

    return ml.from_function(entries(*problem.slopes), (problem.n, problem.n), **tiling)


def madlinq_warm_up(problem: Problem = TINY) -> None:
    """Factor a matrix of enough tiles that every node loads the code."""
    import madlinq as ml

    a = madlinq_input(problem, tile=max(1, problem.n // 4))
    factors = getattr(ml.linalg, problem.operation)(a)
    problem.verify(ml.compute(*factors) if isinstance(factors, tuple) else factors.compute())


def start_persisting(client: Any, x: Any, **options: Any) -> Any:
    return client.submit(x, persist=True, **options)


def madlinq_factor(
    client: Any, a: Any, operation: str = "cholesky", **options: Any
) -> tuple[Any, float, Any]:
    """The persisted factor of `a`, the seconds that it took, and the job's report."""
    import madlinq as ml

    start = time.perf_counter()
    job = start_persisting(client, getattr(ml.linalg, operation)(a), **options)
    return job.result(), time.perf_counter() - start, job.report


def fetch(vector: Any) -> Any:
    return vector.compute()


@contextmanager
def dask_client(workers: int, **settings: Any) -> Iterator[Any]:
    """A default client of single-threaded worker processes, each under a nanny."""
    require("dask", "distributed")
    from distributed import Client, LocalCluster

    # Workers get one BLAS thread by default. Without a memory limit they never pause or spill.
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        **{"memory_limit": 0, **settings},
    )
    with cluster, Client(cluster) as client:
        yield client


def dask_operands(problem: Problem, parts: int, panels: bool = False) -> list[Any]:
    """Cut each axis into `parts` chunks; with `panels`, leave a product's inner axis whole."""
    import dask.array as da

    n, operands = problem.n, []
    for position, slope in enumerate(problem.slopes):
        # Cholesky needs equal chunks, so an order that `parts` does not divide gets fewer.
        chunks = [n // max(d for d in range(1, parts + 1) if n % d == 0)] * 2
        if panels:
            chunks[1 - position] = n
        operands.append(da.fromfunction(entries(slope), tuple(chunks), (n, n), float).persist())
    return operands


def dask_cholesky(a: Any) -> Any:
    import dask.array as da

    return da.linalg.cholesky(a, lower=False).T


def dask_warm_up(problem: Problem = TINY, timeout_s: float | None = None) -> None:
    factor = dask_cholesky(*dask_operands(problem, 4)).persist()
    dask_wait(factor, timeout_s)


def dask_wait(arrays: Any, timeout_s: float | None = None) -> None:
    """Wait until all chunks exist at once: `wait` alone overlooks those lost with a worker."""
    from distributed import futures_of, wait

    futures, start = futures_of(arrays), time.perf_counter()
    while pending := [future for future in futures if future.status != "finished"]:
        wait(pending, timeout_s and max(0.1, start + timeout_s - time.perf_counter()))
        for future in pending:
            if future.status in ("error", "cancelled"):
                future.result()
