"""LU with pivots from whole columns, beside SciPy and ScaLAPACK (n = 8192).

Dask is left out: it pivots only inside a chunk.
"""

from functools import partial

from benchmarks.dense.contestants import scipy_lu
from benchmarks.dense.problems import Problem
from benchmarks.dense.race import race
from benchmarks.dense.scalapack import GRID_ROWS, WIDE_GRID_ROWS, scalapack
from benchmarks.harness import Contestant, Options, Target, grid

SIZE = 8192


def run(options: Options) -> bool:
    problem = Problem("lu", options.size or SIZE)
    layouts = grid(grid_rows=GRID_ROWS, nb=(64, 96, 128, 192, 256, 512))
    layout = {"grid_rows": WIDE_GRID_ROWS, "nb": 128}
    peers = [
        Contestant("scalapack-shm", partial(scalapack, problem, "shm"), layout, layouts),
        Contestant("scalapack-tcp", partial(scalapack, problem, "tcp"), layout, layouts),
        Contestant("scipy", partial(scipy_lu, problem)),
    ]
    targets = [
        Target("madlinq", ("scipy",), {SIZE: 0.9}.get(problem.n)),
        Target("madlinq", ("scalapack-shm", "scalapack-tcp")),
        Target("madlinq", ("dgemm",)),
        Target("madlinq-nodes", ("scalapack-tcp",)),
    ]
    return race(problem, peers, targets, options)
