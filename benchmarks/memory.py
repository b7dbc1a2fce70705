"""Peak memory of an embedded Cholesky of a NumPy array (n = 12288)."""

from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import numpy as np

from benchmarks.dense.problems import Array, Problem
from benchmarks.harness import Contestant, Options, PeakRss, interleave, succeeded, table

SIZE = 12288
MOST = 1.25


def run(options: Options) -> bool:
    problem = Problem("cholesky", options.size or SIZE)
    contestants = [
        Contestant("madlinq-persist", partial(_madlinq, problem, persist=True)),
        Contestant("madlinq-compute", partial(_madlinq, problem, persist=False)),
        Contestant("scipy", partial(_scipy, problem)),
    ]
    records = interleave(contestants, options)
    data_bytes = 2 * problem.n**2 * np.dtype(float).itemsize
    rows = []
    for name, record in records.items():
        if record.excuse:
            rows.append([name, "", "", "", "", record.excuse])
            continue
        ratios = [peak_bytes / data_bytes for peak_bytes in record.samples]
        row = [name, f"{median(record.samples) / 1e6:.0f}", f"{median(ratios):.3f}"]
        row.append(f"{min(ratios):.2f}–{max(ratios):.2f}")
        if name.startswith("madlinq") and problem.n == SIZE:
            row += [f"≤ {MOST}", "met" if max(ratios) <= MOST else "MISSED"]
        rows.append(row)
    print(
        f"\n## Peak memory of Cholesky, n = {problem.n}, float64",
        f"Resident memory above the idle interpreter; rounds: {options.rounds}. "
        f"The ratio is to input plus result, {data_bytes / 1e6:.0f} MB as full squares.",
        table(["Contestant", "Peak MB", "Ratio", "Range", "Target", "Verdict"], rows),
        sep="\n\n",
        flush=True,
    )
    return succeeded(records)


def _madlinq(problem: Problem, persist: bool) -> int:
    import madlinq as ml

    def factor(a: Array) -> Any:
        lazy = ml.linalg.cholesky(ml.from_array(a))
        return lazy.persist() if persist else lazy.compute()

    with ml.Client():
        return _growth_bytes(problem, factor, (lambda y: y.compute()) if persist else np.asarray)


def _scipy(problem: Problem) -> int:
    from scipy.linalg import cholesky

    return _growth_bytes(problem, partial(cholesky, lower=True, check_finite=False), np.asarray)


def _growth_bytes(
    problem: Problem, factor: Callable[[Array], Any], fetch: Callable[[Any], Array]
) -> int:
    factor(np.eye(2))  # loads the code, but no buffers that the real run could reuse
    with PeakRss() as rss:
        (a,) = problem.arrays()
        result = factor(a)
    problem.verify(result, fetch)
    return rss.growth_bytes
