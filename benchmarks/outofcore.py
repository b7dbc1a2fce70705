"""Factorisations on two nodes with a memory limit, against the same in memory.

The limit scales with the matrix. Time is the factorisation's. Peaks are the kernel's (VmHWM) above
idle: they cover making the input, and what the limit leaves out, such as the buffers of BLAS.
"""

from functools import partial

from benchmarks.dense import systems
from benchmarks.dense.problems import Problem
from benchmarks.harness import (
    Benchmark,
    Contestant,
    Figure,
    Footprint,
    Options,
    Records,
    Sample,
    interleave,
)

NODES = 2


def run(operation: str, limit_share: float, options: Options) -> Records:
    problem = Problem(operation, options.size)
    limits = {"limited": round(limit_share * 8 * problem.n**2), "in-memory": None}
    field = [Contestant(name, partial(_madlinq, problem, most)) for name, most in limits.items()]
    return interleave(field, options)


def _madlinq(problem: Problem, limit_bytes: int | None) -> Sample:
    import madlinq as ml

    with ml.Client(nodes=NODES, threads=1, memory=limit_bytes) as client:
        systems.madlinq_warm_up(Problem(problem.operation, systems.TINY.n))
        idle = [Footprint.at_rest(node.pid) for node in client.nodes()]
        a = systems.madlinq_input(problem).persist()
        factor, seconds, report = systems.madlinq_factor(client, a, problem.operation)
        # This raises if an engine was restarted, since its process is gone.
        growth_bytes = max(node.now().growth_bytes for node in idle)
        problem.verify(factor, systems.fetch)
    return {
        "s": seconds,
        "peak MB": growth_bytes / 1e6,
        "held MB": report.peak_memory / 1e6,
        "limit MB": limit_bytes and limit_bytes / 1e6,
        "spilled MB": report.bytes_spilled / 1e6,
    }


_time = partial(Figure, ours="limited", peers=("in-memory",))
_over_limit = partial(Figure, ours="limited", per="limit MB", summary=max)
_PEAK = _over_limit(
    "A node's highest peak above idle, over its limit", of="peak MB", target="≤ 1.15"
)

CHOLESKY = Benchmark(
    "outofcore",
    "Cholesky on two nodes of 300 MB",
    partial(run, "cholesky", 300e6 / (8 * 12288**2)),
    [
        _time(
            "Cholesky, n = {size}, two nodes with a limit: time over that in memory", target="≤ 1.3"
        ),
        _PEAK,
    ],
    size=12288,
)
LU = Benchmark(
    "lu_outofcore",
    "LU of four times a node's limit",
    partial(run, "lu", 1 / 4),
    [
        _time("LU, n = {size}, four times a node's limit: time over that in memory"),
        _over_limit("Most blocks held by a node, over its limit", of="held MB", target="≤ 1"),
        _PEAK,
    ],
    size=8192,
    rounds=1,
)
