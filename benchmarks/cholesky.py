"""Dense Cholesky beside ScaLAPACK, Dask, SciPy and the machine's `dgemm` rate, at three sizes."""

from dataclasses import replace
from functools import partial

from benchmarks.dense import contestants, scalapack
from benchmarks.dense.problems import Problem
from benchmarks.harness import CORES, Benchmark, Contestant, Figure, Options, Records, interleave

_rate = partial(Figure, of="GFLOP/s")
FIGURES = (
    _rate(
        "Cholesky, n = {size}: speed over the best ScaLAPACK",
        "madlinq",
        ("scalapack-shm", "scalapack-tcp"),
        target="≥ 1.14",
    ),
    _rate("Share of the `dgemm` rate", "madlinq", ("dgemm",), target="≥ 0.9"),
    _rate(
        "With `overwrite_a=True`, as its peers work: speed over the best of ScaLAPACK",
        "madlinq-overwrite",
        ("scalapack-shm", "scalapack-tcp"),
        target="≥ 1.14",
    ),
    _rate("With it, share of the `dgemm` rate", "madlinq-overwrite", ("dgemm",), target="≥ 0.9"),
    Figure("Time of a second run over the first", "madlinq", of="again s", per="s"),
    _rate("Speed over SciPy's `dpotrf`", "madlinq", ("scipy",)),
    _rate(
        "Two nodes: speed over ScaLAPACK on TCP",
        "madlinq-nodes",
        ("scalapack-tcp",),
        target="≥ 1.05",
    ),
    _rate(
        "Two nodes: speed over Dask distributed",
        "madlinq-nodes",
        ("dask-distributed",),
        target="≥ 1.3",
    ),
)


def run(figures: tuple[Figure, ...], options: Options) -> Records:
    problem = Problem("cholesky", options.size)
    madlinq, pdpotrf = partial(contestants.madlinq, problem), partial(scalapack.run, problem)
    layout = {"grid_rows": scalapack.WIDE_GRID_ROWS, "uplo": "L"}
    layouts = {"nb": (96, 128, 192, 256, 384, 512), "uplo": "LU", "grid_rows": scalapack.GRID_ROWS}
    dask = partial(contestants.dask_cholesky, problem)
    # Those that are compared run next to each other, and so meet the same drift.
    field = [
        Contestant(
            "scipy",
            partial(contestants.scipy_cholesky, problem),
            {"lower": True},
            {"lower": (True, False)},
        ),
        Contestant("dgemm", partial(contestants.dgemm, problem)),
        Contestant("madlinq", partial(madlinq, again=any(f.per for f in figures))),
        Contestant("madlinq-overwrite", partial(madlinq, overwrite=True)),
        Contestant("scalapack-shm", partial(pdpotrf, "shm"), {**layout, "nb": 128}, layouts),
        Contestant("scalapack-tcp", partial(pdpotrf, "tcp"), {**layout, "nb": 256}, layouts),
        Contestant("madlinq-nodes", madlinq, {"nodes": CORES, "threads": 1}),
        Contestant("dask-distributed", dask, {"parts": 6}, {"parts": (4, 6, 8, 12, 16)}),
    ]
    needed = {name for figure in figures for name in figure.contestants}
    return interleave([contestant for contestant in field if contestant.name in needed], options)


def _without_targets(size: int, rounds: int, *left_out: str) -> Benchmark:
    figures = tuple(
        replace(f, target="") for f in FIGURES if f.peers and f.peers[0] not in left_out
    )
    about = "Dense Cholesky at another size"
    return Benchmark(f"cholesky{size}", about, partial(run, figures), figures, size, rounds)


BENCHMARK = Benchmark("cholesky", "Dense Cholesky", partial(run, FIGURES), FIGURES, size=12288)
SMALLER = _without_targets(4096, 5)
LARGER = _without_targets(24576, 1, "dgemm", "scipy")
