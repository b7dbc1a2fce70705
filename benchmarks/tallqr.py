"""QR of a tall matrix beside SciPy and Dask, without Q and with it."""

from functools import partial

from benchmarks.dense.orthogonal import Noise, dask_qr, madlinq_qr, scipy_dgeqrt, scipy_qr
from benchmarks.harness import Benchmark, Contestant, Figure, Options, Records, interleave, speed


def run(options: Options) -> Records:
    noise, chunkings = Noise(options.size, 256), {"parts": (32, 64, 128, 256)}
    field = [
        Contestant("dgeqrt", partial(scipy_dgeqrt, noise), {"nb": 128}, {"nb": (32, 64, 128, 256)})
    ]
    for outputs, with_q in (("r", False), ("qr", True)):
        field += [
            Contestant(f"scipy-{outputs}", partial(scipy_qr, noise, with_q)),
            Contestant(f"madlinq-{outputs}", partial(madlinq_qr, noise, with_q, again=with_q)),
            Contestant(
                f"dask-{outputs}", partial(dask_qr, noise, with_q), {"parts": 64}, chunkings
            ),
        ]
    return interleave(field, options)


FIGURES = [
    speed(
        "QR, {size:,} × 256, R alone: speed over `scipy.linalg.qr`",
        "madlinq-r",
        "scipy-r",
        target="≥ 2",
    ),
    speed("R alone: speed over SciPy's `dgeqrt`", "madlinq-r", "dgeqrt"),
    speed("R alone: speed over Dask", "madlinq-r", "dask-r", target="≥ 1.5"),
    speed("With Q: speed over `scipy.linalg.qr`", "madlinq-qr", "scipy-qr", target="≥ 2"),
    speed("With Q: speed over Dask", "madlinq-qr", "dask-qr", target="≥ 1.5"),
    Figure("With Q: time of a second run over the first", "madlinq-qr", of="again s", per="s"),
]
BENCHMARK = Benchmark("tallqr", "QR of a tall matrix", run, FIGURES, size=400_000)
