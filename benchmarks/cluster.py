"""Simulated Cholesky on 8 to 256 nodes, and the cost model beside a real run.

With BENCHMARKS_PLOTS=1 it draws the figures in docs/img. `--size` is the order of the real run's
matrix, and the tile of the simulated ones.
"""

import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

from benchmarks.costs import real
from benchmarks.costs.runs import Case, simulate
from benchmarks.harness import (
    CORES,
    Benchmark,
    Contestant,
    Figure,
    Options,
    Record,
    Records,
    interleave,
    log,
    speed,
)

SIZE = 8192
NODES = (8, 16, 32, 64, 128, 256)
OUTAGE_S = (120.0, 300.0)
MODES = {"pipelined": True, "staged": False}


def run(options: Options) -> Records:
    records = interleave([Contestant("real", partial(real.compare, options.size))], options)
    cases = _cases(options.size, seeds=options.rounds)
    records |= {name: Record() for name in cases}
    chosen = [(name, case) for name in filter(options.chooses, cases) for case in cases[name]]
    # Virtual time does not drift, so these need not take turns.
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        samples = pool.map(simulate, [case for _, case in chosen])
        for (name, case), sample in zip(chosen, samples, strict=True):
            records[name].samples.append(sample)
            log(f"simulated, seed {case.seed}: {name}: {records[name]}")
    if os.environ.get("BENCHMARKS_PLOTS") == "1" and all(records[name].samples for name in cases):
        from benchmarks.costs import plots

        pair = ["pipelined-16", "staged-16"]
        for draw, names in (
            (plots.utilisation, pair),
            (plots.traffic, pair),
            (plots.outage, ["pipelined-16", "outage"]),
            (plots.scaling, [name for name in cases if name.startswith("large")]),
        ):
            draw({cases[name][0]: records[name].samples[0]["run"] for name in names})
    return records


def _cases(tile: int, seeds: int) -> dict[str, list[Case]]:
    # A trial at another size is there to be quick, so it also has fewer tiles and blocks.
    base = (
        Case(12 * tile, 16) if tile == SIZE else Case(4 * tile, 16, tile=tile, block=-(-tile // 2))
    )
    cases = {
        "outage": [replace(base, outage_s=OUTAGE_S)],
        "fine": [replace(base, n=base.n // 2, nodes=64, tile=base.block)],
    }
    for mode, pipelined in MODES.items():
        case = replace(base, pipelined=pipelined)
        for nodes in (16, 32):
            cases[f"{mode}-{nodes}"] = [replace(case, nodes=nodes, seed=k) for k in range(seeds)]
        for nodes in NODES:
            cases[f"large-{mode}-{nodes}"] = [replace(case, n=base.n + base.n // 3, nodes=nodes)]
    return cases


_gain = partial(speed, simulated=True)
_full = partial(Figure, of="full at", simulated=True)
FIGURES = [
    Figure(
        "Cholesky, n = {size}, two real nodes: time over the model's", "real", per="predicted s"
    ),
    _gain(
        "12 × 12 tiles of {size}, 16 nodes: speed over staged",
        "pipelined-16",
        "staged-16",
        target="≥ 1.159",
    ),
    _gain("The same on 32 nodes", "pipelined-32", "staged-32", target="≥ 1.28"),
    Figure(
        "Half of 16 nodes away for 5 minutes: time over the clean time",
        "outage",
        ("pipelined-16",),
        simulated=True,
    ),
    *(
        _gain(
            f"16 × 16 tiles, {n} nodes: speed over staged",
            f"large-pipelined-{n}",
            f"large-staged-{n}",
        )
        for n in NODES
    ),
    _full("Busy nodes that would saturate one scheduler", "large-pipelined-256"),
    _full("The same with tiles of one block", "fine"),
]
BENCHMARK = Benchmark(
    "cluster", "Simulated clusters of up to 256 nodes", run, FIGURES, SIZE, rounds=3
)
