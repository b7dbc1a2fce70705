"""Square QR beside SciPy and ScaLAPACK, without Q and with it (n = 8192).

Dask is left out: its QR needs chunks of whole rows or whole columns.
"""

from functools import partial

from benchmarks.dense.orthogonal import Noise, madlinq_qr, scipy_qr
from benchmarks.dense.problems import Problem
from benchmarks.dense.race import report
from benchmarks.dense.scalapack import GRID_ROWS, WIDE_GRID_ROWS, scalapack
from benchmarks.harness import CORES, Contestant, Options, Target, grid

SIZE = 8192


def run(options: Options) -> bool:
    n = options.size or SIZE
    noise, pdgeqrf = Noise(n, n), partial(scalapack, Problem("qr", n))
    layouts = grid(grid_rows=GRID_ROWS, nb=(32, 64, 96, 128, 192, 256))
    layout = {"grid_rows": WIDE_GRID_ROWS, "nb": 96}
    field = [
        Contestant("madlinq-r", partial(madlinq_qr, noise, False)),
        Contestant("scipy-r", partial(scipy_qr, noise, False)),
        Contestant("scalapack-shm-r", partial(pdgeqrf, "shm"), layout, layouts),
        Contestant("scalapack-tcp-r", partial(pdgeqrf, "tcp"), layout, layouts),
        Contestant(
            "madlinq-nodes-r", partial(madlinq_qr, noise, False), {"nodes": CORES, "threads": 1}
        ),
        Contestant("madlinq-qr", partial(madlinq_qr, noise, True)),
        Contestant("scipy-qr", partial(scipy_qr, noise, True)),
    ]
    targets = [
        Target("madlinq-r", ("scipy-r",), {SIZE: 0.9}.get(n)),
        Target("madlinq-qr", ("scipy-qr",), {SIZE: 0.9}.get(n)),
        Target("madlinq-r", ("scalapack-shm-r", "scalapack-tcp-r")),
        Target("madlinq-nodes-r", ("scalapack-tcp-r",)),
    ]
    return report(f"QR, n = {n}, float64", field, targets, options)
