"""Starting madlinq and Dask, putting inputs in place, and leaving results there."""

import time
from collections.abc import Callable, Iterator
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


def madlinq_factor(
    client: Any, a: Any, operation: str = "cholesky", **options: Any
) -> tuple[Any, float, Any]:
    """The persisted factor of `a`, the seconds that it took, and the job's report."""
    import madlinq as ml

    start = time.perf_counter()
    job = client.submit(getattr(ml.linalg, operation)(a), persist=True, **options)
    return job.result(), time.perf_counter() - start, job.report


def madlinq_persist(client: Any, make: Callable[[], Any], verify: Callable[[Any], None]) -> float:
    """The seconds that it takes to compute a result, which is then verified and dropped."""
    start = time.perf_counter()
    result = client.persist(make())
    seconds = time.perf_counter() - start
    verify(result)
    return seconds


def fetch(vector: Any) -> Any:
    return vector.compute()


@contextmanager
def dask_client(workers: int) -> Iterator[Any]:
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
        memory_limit=0,
    )
    with cluster, Client(cluster) as client:
        yield client


def dask_input(problem: Problem, parts: int) -> Any:
    """In place on the workers, with each axis cut into `parts` chunks."""
    import dask.array as da

    # Cholesky needs equal chunks, so an order that `parts` does not divide gets fewer.
    n = problem.n
    edge = n // max(d for d in range(1, parts + 1) if n % d == 0)
    return _dask_persisted(da.fromfunction(entries(*problem.slopes), (edge, edge), (n, n), float))


def dask_factor(a: Any) -> tuple[Any, float]:
    """The persisted Cholesky factor of `a`, and the seconds that it took."""
    import dask.array as da

    start = time.perf_counter()
    return _dask_persisted(da.linalg.cholesky(a, lower=False).T), time.perf_counter() - start


def dask_warm_up(problem: Problem = TINY) -> None:
    dask_factor(dask_input(problem, 4))


def _dask_persisted(array: Any) -> Any:
    """Wait until all chunks exist at once: `wait` alone overlooks those lost with a worker."""
    from distributed import futures_of, wait

    futures = futures_of(array := array.persist())
    while pending := [future for future in futures if future.status != "finished"]:
        wait(pending)
        for future in pending:
            if future.status in ("error", "cancelled"):
                future.result()
    return array
