"""LU of a matrix four times a node's memory limit, against the same in memory (n = 8192)."""

from functools import partial

from benchmarks.dense.problems import Problem
from benchmarks.harness import Contestant, Goal, Options, figures, interleave, publish, ratios
from benchmarks.outofcore import NODES, run_madlinq

SIZE = 8192


def run(options: Options) -> bool:
    problem = Problem("lu", options.size or SIZE)
    limit = 8 * problem.n**2 // 4
    limited, free = "madlinq-limited", "madlinq-in-memory"
    contestants = [
        Contestant(name, partial(run_madlinq, problem, most))
        for name, most in ((limited, limit), (free, None))
    ]
    records = interleave(contestants, options)
    growth = figures(records, limited, lambda r: max(r.growth_bytes) / limit)
    held = figures(records, limited, lambda r: r.held_bytes / limit)
    return publish(
        f"LU out of core, n = {problem.n}, {NODES} nodes of {limit / 1e6:.3g} MB",
        "Input and factors are persisted. Peaks are the kernel's (VmHWM) above idle, "
        "and include what the limit leaves out, such as the buffers of BLAS.",
        records,
        {
            "Seconds": lambda r: r.seconds,
            "Higher peak MB": lambda r: r.growth_bytes[0] / 1e6,
            "Spilled MB": lambda r: r.spilled_bytes / 1e6,
        },
        [
            Goal("Most held by a node, over the limit", held, "≤ 1", max),
            Goal("Highest peak above idle, over the limit", growth, "≤ 1.15", max),
            Goal("Time over that in memory", ratios(records, limited, free, lambda r: r.seconds)),
        ],
        judged=problem.n == SIZE,
    )
