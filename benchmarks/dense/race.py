"""What the dense speed benchmarks have in common."""

from collections.abc import Sequence
from functools import partial

from benchmarks.dense import contestants
from benchmarks.dense.problems import Problem
from benchmarks.harness import (
    CORES,
    Contestant,
    Options,
    Target,
    Timing,
    grid,
    interleave,
    ratio_table,
    speed_table,
    succeeded,
)


def race(
    problem: Problem,
    peers: Sequence[Contestant[Timing]],
    targets: Sequence[Target],
    options: Options,
) -> bool:
    """Run madlinq, the machine's dgemm and `peers`, and print the report."""
    madlinq = partial(contestants.madlinq, problem)
    field = [
        Contestant("madlinq", madlinq),
        # An order that is a power of two would understate the limit, through cache conflicts.
        Contestant("dgemm", contestants.dgemm, {"order": 5040}, grid(order=(4096, 5040, 6000))),
        Contestant("madlinq-nodes", madlinq, {"nodes": CORES, "threads": 1}),
        *peers,
    ]
    title = f"{problem.operation.capitalize()}, n = {problem.n}, float64"
    return report(title, field, targets, options)


def report(
    title: str, field: Sequence[Contestant[Timing]], targets: Sequence[Target], options: Options
) -> bool:
    records = interleave(field, options)
    method = f"Medians of interleaved rounds: {options.rounds}. Each result passed a random probe."
    tables = speed_table(records), ratio_table(records, targets)
    print(f"\n## {title}", method, *tables, sep="\n\n", flush=True)
    return succeeded(records)
