"""The 20 largest singular triplets of a matrix ten times as tall as wide, beside Dask.

The singular values fall as 1 / j. Every residual, on either side, must be within a millionth of
the largest; Dask has the cheapest settings that reach that.
"""

from functools import partial

from benchmarks.dense.orthogonal import Noise, dask_top, madlinq_top
from benchmarks.harness import Benchmark, Contestant, Options, Records, interleave, speed

K, TOL = 20, 1e-6


def run(options: Options) -> Records:
    noise = Noise(options.size, max(options.size // 10, 2 * K), decay=True)
    settings = {"effort": (3, 80), "parts": 8, "iterator": "power"}
    search = {
        # Without a QR between them, more than three iterations lose the accuracy.
        "effort": ((2, 200), (3, 70), (3, 80)),
        "parts": (2, 8, 32),
        "iterator": ("power", "QR"),
    }
    field = [
        Contestant("madlinq", partial(madlinq_top, noise, K, TOL)),
        Contestant("dask", partial(dask_top, noise, K, TOL), settings, search),
    ]
    return interleave(field, options)


FIGURES = [
    speed(
        "Top 20 triplets, {size:,} rows: speed over Dask's `svd_compressed`",
        "madlinq",
        "dask",
        target="> 1",
    )
]
BENCHMARK = Benchmark("topk", "The largest singular triplets", run, FIGURES, size=50_000)
