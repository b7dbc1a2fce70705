"""Square QR, without Q and with it. Dask is left out: it needs chunks of whole rows or columns."""

from functools import partial

from benchmarks.dense import scalapack
from benchmarks.dense.orthogonal import Noise, madlinq_qr, scipy_dgeqrt, scipy_qr
from benchmarks.dense.problems import Problem
from benchmarks.harness import Benchmark, Contestant, Options, Records, interleave, speed


def run(options: Options) -> Records:
    noise = Noise(options.size, options.size)
    field = [
        Contestant("scipy-r", partial(scipy_qr, noise, False)),
        Contestant("madlinq-r", partial(madlinq_qr, noise, False)),
        scalapack.contestant(Problem("qr", noise.n), nb=96, others=(64, 128, 192)),
        Contestant("dgeqrt", partial(scipy_dgeqrt, noise), {"nb": 256}, {"nb": (128, 256, 384)}),
        Contestant("madlinq-qr", partial(madlinq_qr, noise, True)),
        Contestant("scipy-qr", partial(scipy_qr, noise, True)),
    ]
    return interleave(field, options)


FIGURES = [
    speed(
        "QR, n = {size}, R alone: speed over `scipy.linalg.qr`",
        "madlinq-r",
        "scipy-r",
        target="≥ 0.9",
    ),
    speed("R alone: speed over SciPy's `dgeqrt`", "madlinq-r", "dgeqrt"),
    speed("R alone: speed over ScaLAPACK", "madlinq-r", "scalapack"),
    speed("With Q: speed over `scipy.linalg.qr`", "madlinq-qr", "scipy-qr", target="≥ 0.9"),
]
BENCHMARK = Benchmark("qr", "Square QR", run, FIGURES, size=8192, rounds=1)
