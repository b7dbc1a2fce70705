"""Simulated Cholesky on 8 to 256 nodes, and the cost model beside a real run.

With BENCHMARKS_PLOTS=1 it draws the figures in docs/img. `--size` is the order of the real run's
matrix, and the tile of the simulated ones.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from statistics import median

from benchmarks.costs import real
from benchmarks.costs.runs import Case, Outcome, simulate
from benchmarks.harness import CORES, Options, table

SIZE = 8192
LEAST_GAINS = {16: 0.159, 32: 0.28}
NODES = (8, 16, 32, 64, 128, 256)
MOST_SEEDS = 3
OUTAGE_S = (120.0, 300.0)
MODES = (True, False)

Outcomes = dict[Case, Outcome]


def run(options: Options) -> bool:
    size = options.size or SIZE
    _print(
        f"The cost model beside a real run: Cholesky, n = {size}, 2 nodes of 1 thread",
        real.compare(size, options.rounds),
    )
    report_simulations(size, min(options.rounds, MOST_SEEDS))
    return True


def report_simulations(size: int, seeds: int) -> None:
    full = size == SIZE
    # A trial at another size is there to be quick, so it also has fewer tiles and blocks.
    base = Case(12 * size, 16) if full else Case(4 * size, 16, tile=size, block=-(-size // 2))
    gains = [
        replace(base, nodes=nodes, pipelined=mode, seed=seed)
        for nodes in LEAST_GAINS
        for mode in MODES
        for seed in range(seeds)
    ]
    outage = replace(base, outage_s=OUTAGE_S)
    large = replace(base, n=base.n + base.n // 3)
    scaling = [replace(large, nodes=nodes, pipelined=mode) for nodes in NODES for mode in MODES]
    fine = replace(base, n=base.n // 2, nodes=64, tile=base.block)
    outcomes = simulate_all([*gains, outage, fine, *scaling])

    _print(f"Simulated: pipelined against staged, n = {base.n}", _gains(gains, outcomes, full))
    _print(
        f"Simulated: half of 16 nodes away for {OUTAGE_S[1]:.0f} s", _outage(outage, base, outcomes)
    )
    _print(f"Simulated: scaling, n = {large.n}", _scaling(large, outcomes))
    loads = [base, replace(large, nodes=64), replace(large, nodes=NODES[-1]), fine]
    _print("The scheduler's real CPU time in simulated runs", _saturation(loads, outcomes))
    if os.environ.get("BENCHMARKS_PLOTS") == "1":
        from benchmarks.costs import plots

        pair = [replace(base, pipelined=mode) for mode in MODES]
        figures = (plots.utilisation, plots.traffic, plots.outage, plots.scaling)
        for draw, cases in zip(figures, (pair, pair, [base, outage], scaling), strict=True):
            draw({case: outcomes[case].run for case in cases})


def simulate_all(cases: list[Case]) -> Outcomes:
    outcomes = {}
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        for case, outcome in zip(cases, pool.map(simulate, cases), strict=True):
            outcomes[case] = outcome
            print(f"simulated {len(outcomes)} of {len(cases)}", file=sys.stderr)
    return outcomes


def _gains(cases: list[Case], outcomes: Outcomes, judged: bool) -> str:
    rows = []
    for nodes, least in LEAST_GAINS.items():
        fast, slow = (
            [outcomes[c].run.seconds for c in cases if (c.nodes, c.pipelined) == (nodes, mode)]
            for mode in MODES
        )
        gain, worst = median(slow) / median(fast) - 1, min(slow) / max(fast) - 1
        row = [str(nodes), *(f"{median(s):.0f} ({min(s):.0f}–{max(s):.0f})" for s in (fast, slow))]
        row += [f"{gain:.1%}", f"{worst:.1%}", f"{1 - median(fast) / median(slow):.1%}"]
        rows.append(row + [f"≥ {least:.1%}", "met" if worst >= least else "MISSED"] * judged)
    header = ["Nodes", "Pipelined s", "Staged s", "Faster by", "At worst", "Time saved"]
    return table([*header, "Target", "Verdict"], rows)


def _outage(outage: Case, calm: Case, outcomes: Outcomes) -> str:
    rows = []
    for name, case in (("without", calm), ("with the outage", outage)):
        run = outcomes[case].run
        rows.append([name, f"{run.seconds:.0f}", f"{run.report.steps}"])
        rows[-1].append(f"{run.report.steps_redone}")
    return table(["Run", "Seconds", "Steps", "Steps redone"], rows)


def _scaling(large: Case, outcomes: Outcomes) -> str:
    rows = []
    for nodes in NODES:
        fast, slow = (outcomes[replace(large, nodes=nodes, pipelined=mode)].run for mode in MODES)
        rows.append(
            [
                str(nodes),
                f"{fast.seconds:.0f}",
                f"{slow.seconds:.0f}",
                f"{slow.seconds / fast.seconds - 1:.0%}",
                f"{fast.utilisation.mean():.0%}",
                f"{fast.report.bytes_sent / 1e9:.0f}",
                f"{fast.report.bytes_spilled / 1e9:.0f}",
            ]
        )
    header = ["Nodes", "Pipelined s", "Staged s", "Faster by", "Cores busy", "GB sent"]
    return table([*header, "GB spilled"], rows)


def _saturation(cases: list[Case], outcomes: Outcomes) -> str:
    """A scheduler is full when busy nodes end vertices as fast as it can deal with them."""
    rows = []
    for case in cases:
        outcome = outcomes[case]
        vertices = outcome.run.report.vertices
        rows.append(
            [
                f"{case.n} / {case.tile} / {case.block}",
                str(case.nodes),
                str(vertices),
                f"{outcome.scheduler_s / vertices * 1e3:.2f}",
                f"{outcome.scheduler_s / outcome.messages * 1e6:.0f}",
                f"{outcome.scheduler_s / outcome.run.seconds:.1%}",
                f"{case.ideal_s * case.nodes / outcome.scheduler_s:.0f}",
            ]
        )
    header = ["n / tile / block", "Nodes", "Vertices", "ms a vertex", "µs a message", "Load"]
    return table([*header, "Full at (busy nodes)"], rows)


def _print(title: str, text: str) -> None:
    print(f"\n## {title}", text, sep="\n\n", flush=True)
