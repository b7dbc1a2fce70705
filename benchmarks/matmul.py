"""Dense matrix product beside NumPy, Dask and ScaLAPACK (n = 8192)."""

from functools import partial

from benchmarks.dense.contestants import dask_distributed, dask_threads, numpy_matmul
from benchmarks.dense.problems import Problem
from benchmarks.dense.race import race
from benchmarks.dense.scalapack import GRID_ROWS, WIDE_GRID_ROWS, scalapack
from benchmarks.harness import Contestant, Options, Target, grid

SIZE = 8192


def run(options: Options) -> bool:
    problem = Problem("matmul", options.size or SIZE)
    chunkings = grid(parts=(2, 4, 8), panels=(False, True))
    chunking = {"parts": 2, "panels": True}
    layouts = grid(grid_rows=GRID_ROWS, nb=(128, 256, 512))
    layout = {"grid_rows": WIDE_GRID_ROWS, "nb": 256}
    peers = [
        Contestant("numpy", partial(numpy_matmul, problem)),
        Contestant("scalapack-shm", partial(scalapack, problem, "shm"), layout, layouts),
        Contestant("scalapack-tcp", partial(scalapack, problem, "tcp"), layout, layouts),
        Contestant("dask-distributed", partial(dask_distributed, problem), chunking, chunkings),
        Contestant("dask-threads", partial(dask_threads, problem), chunking, chunkings),
    ]
    targets = [
        Target("madlinq", ("numpy",), {SIZE: 0.9}.get(problem.n)),
        Target("madlinq", ("scalapack-shm", "scalapack-tcp")),
        Target("madlinq", ("dask-threads",)),
        Target("madlinq-nodes", ("scalapack-tcp",)),
        Target("madlinq-nodes", ("dask-distributed",)),
    ]
    return race(problem, peers, targets, options)
