"""The full SVD and Hermitian eigenproblem on two nodes, beside LAPACK on all the cores."""

from functools import partial

from benchmarks import arrays
from benchmarks.harness import CORES, Benchmark, Contestant, Options, Records, interleave, speed

TILES_A_SIDE = 8
ROUTINES = ("eigh", "svd")


def run(options: Options) -> Records:
    nodes, field = {"nodes": 2, "threads": max(1, CORES // 2)}, []
    for routine in ROUTINES:
        madlinq = partial(arrays.madlinq, routine, options.size)
        field += [
            Contestant(f"numpy-{routine}", partial(arrays.numpy, routine, options.size)),
            Contestant(f"tiled-{routine}", madlinq, {**nodes, "tiles": TILES_A_SIDE}),
            Contestant(f"scipy-{routine}", partial(arrays.scipy, routine, options.size)),
            Contestant(f"planned-{routine}", madlinq, nodes),
        ]
    return interleave(field, options)


FIGURES = [
    speed(title, f"{ours}-{routine}", f"numpy-{routine}", f"scipy-{routine}", target=target)
    for routine in ROUTINES
    for ours, title, target in (
        ("tiled", f"Tiled `{routine}`, n = {{size}}, two nodes: speed over LAPACK", "≥ 0.75"),
        ("planned", f"`{routine}` there with no `tile=`", ""),
    )
]
BENCHMARK = Benchmark("spectra", "The full SVD and eigh", run, FIGURES, size=4000, rounds=1)
