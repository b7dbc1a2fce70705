"""Dense Cholesky beside SciPy, Dask and ScaLAPACK (n = 12288)."""

from functools import partial

from benchmarks.dense.contestants import dask_distributed, dask_threads, scipy_cholesky
from benchmarks.dense.problems import Problem
from benchmarks.dense.race import race
from benchmarks.dense.scalapack import GRID_ROWS, WIDE_GRID_ROWS, scalapack
from benchmarks.harness import Contestant, Options, Target, grid

SIZE = 12288


def run(options: Options) -> bool:
    problem = Problem("cholesky", options.size or SIZE)
    chunkings = grid(parts=(3, 4, 6, 8, 12, 16))
    layouts = grid(grid_rows=GRID_ROWS, nb=(64, 96, 128, 192, 256, 512), uplo="LU")
    shm, tcp = ({"grid_rows": WIDE_GRID_ROWS, "nb": nb, "uplo": "L"} for nb in (96, 256))
    peers = [
        Contestant("scalapack-shm", partial(scalapack, problem, "shm"), shm, layouts),
        Contestant("scalapack-tcp", partial(scalapack, problem, "tcp"), tcp, layouts),
        Contestant("dask-distributed", partial(dask_distributed, problem), {"parts": 8}, chunkings),
        Contestant("dask-threads", partial(dask_threads, problem), {"parts": 12}, chunkings),
        Contestant(
            "scipy", partial(scipy_cholesky, problem), {"lower": False}, grid(lower=(True, False))
        ),
    ]
    n = problem.n
    targets = [
        Target("madlinq", ("scalapack-shm", "scalapack-tcp"), {SIZE: 1.05}.get(n)),
        Target("madlinq", ("dgemm",), {SIZE: 0.88}.get(n)),
        Target("madlinq", ("scipy",)),
        Target("madlinq", ("dask-threads",)),
        Target("madlinq-nodes", ("scalapack-tcp",)),
        Target("madlinq-nodes", ("dask-distributed",), {SIZE: 1.2}.get(n)),
    ]
    return race(problem, peers, targets, options)
