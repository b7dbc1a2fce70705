"""QR of a tall matrix beside SciPy and Dask, without Q and with it (400,000 × 256)."""

from functools import partial

from benchmarks.dense.orthogonal import Noise, dask_qr, madlinq_qr, scipy_qr
from benchmarks.dense.race import report
from benchmarks.harness import Contestant, Options, Target, Timing, grid

SIZE = 400_000


def run(options: Options) -> bool:
    noise = Noise(options.size or SIZE, 256)
    field: list[Contestant[Timing]] = []
    targets = []
    for outputs, with_q in (("r", False), ("qr", True)):
        ours, scipy, dask = (f"{name}-{outputs}" for name in ("madlinq", "scipy", "dask"))
        chunkings = grid(parts=(8, 16, 32, 64, 128))
        field += [
            Contestant(ours, partial(madlinq_qr, noise, with_q)),
            Contestant(scipy, partial(scipy_qr, noise, with_q)),
            Contestant(dask, partial(dask_qr, noise, with_q), {"parts": 64}, chunkings),
        ]
        targets += [
            Target(ours, (scipy,), {SIZE: 2.0}.get(noise.m)),
            Target(ours, (dask,), {SIZE: 1.5}.get(noise.m)),
        ]
    return report(f"QR, {noise.m:,} × {noise.n}, float64", field, targets, options)
