"""The 20 largest singular triplets beside Dask's svd_compressed (50,000 × 5,000).

The singular values fall as 1 / j. Every residual, on either side, must be within a millionth of
the largest; Dask has the cheapest settings that reach that. Rates count one product of width 20.
"""

from functools import partial

from benchmarks.dense.orthogonal import Noise, dask_top, madlinq_top
from benchmarks.dense.race import report
from benchmarks.harness import Contestant, Options, Target, grid

SIZE = 50_000
K, TOL = 20, 1e-6


def run(options: Options) -> bool:
    m = options.size or SIZE
    noise = Noise(m, max(m // 10, 2 * K), decay=True)
    # For each number of power iterations, about the least oversampling that is accurate enough.
    trials = [
        {"n_power_iter": q, "n_oversamples": extra, **rest}
        for q, extra in ((2, 180), (3, 80), (4, 50), (5, 35), (6, 28))
        for rest in grid(iterator=("power", "QR"), parts=(8, 32))
    ]
    settings = {"n_power_iter": 3, "n_oversamples": 80, "iterator": "power", "parts": 8}
    field = [
        Contestant("madlinq", partial(madlinq_top, noise, K, TOL)),
        Contestant("dask", partial(dask_top, noise, K, TOL), settings, trials),
    ]
    targets = [Target("madlinq", ("dask",), {SIZE: 1.0}.get(m))]
    return report(f"Top {K} of {m:,} × {noise.n:,}, float64", field, targets, options)
