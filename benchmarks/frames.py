"""What checks cost, and catch, in a join, group and sort on Dask's threads.

Orders in memory join a tenth as many customers, are summed by town and product, and are sorted.
Each round also puts faults, one at a time, into the same plan over a few rows: one row of the join,
the grouping or the sort is dropped, doubled or altered.
"""

import contextlib
import math
import random
import time
import warnings
from functools import partial
from statistics import mean
from typing import Any

import numpy as np

from benchmarks.harness import (
    CORES,
    Benchmark,
    Contestant,
    Figure,
    Options,
    Records,
    Sample,
    interleave,
    require,
)

PARTITIONS = 10
BUDGETS = {0.1: "≤ 1.15", 0.2: "", "all": "< 2"}
"""Each with the target for its time."""
TRIAL_ROWS = 5_000
TRIALS = 27


def run(options: Options) -> Records:
    measure = partial(_measure, options.size)
    field = [Contestant(f"budget {budget}", measure, {"budget": budget}) for budget in BUDGETS]
    return interleave([Contestant("dask", measure), *field], options)


def _problem(rows: int) -> tuple[Any, Any]:
    """The query, and the revenue of each of its groups in descending order."""
    import dask.dataframe as dd
    import pandas as pd

    rng, people = np.random.default_rng(0), max(rows // 10, 1)
    customer, product = rng.integers(0, people, rows), rng.integers(0, 100, rows)
    amount, town = rng.random(rows), rng.integers(0, 1000, people)
    orders = pd.DataFrame({"customer": customer, "product": product, "amount": amount})
    customers = pd.DataFrame({"customer": np.arange(people), "town": town})
    left, right = (dd.from_pandas(t, npartitions=PARTITIONS).persist() for t in (orders, customers))
    query = (
        left.merge(right, on="customer")
        .groupby(["town", "product"])
        .agg(revenue=("amount", "sum"), orders=("amount", "count"))
        .sort_values("revenue", ascending=False)
    )
    revenue = np.bincount(town[customer] * 100 + product, amount)
    return query, np.sort(revenue[revenue > 0])[::-1]


def _measure(rows: int, budget: Any = None) -> Sample:
    require("dask", "pandas")
    import dask

    from madlinq import frames

    # Dask's default on threads shuffles through the disk, which is slower and would flatter us.
    dask.config.set({"dataframe.shuffle.method": "tasks", "num_workers": CORES})
    for size in (min(rows, TRIAL_ROWS), rows):  # The first is a warm-up.
        query, revenue = _problem(size)
        start, cpu = time.perf_counter(), time.process_time()
        result, report = frames.checked(query, budget) if budget else (query.compute(), None)
        times = {"s": time.perf_counter() - start, "CPU s": time.process_time() - cpu}
    if not np.allclose(result["revenue"], revenue, rtol=1e-10) or result["orders"].sum() != rows:
        raise ArithmeticError("the result is wrong")
    if report is None:
        return times
    if report.faults:
        raise RuntimeError(f"a check raised an alarm: {report.faults[0]}")
    shares = {"cost": report.cost, "coverage": report.coverage, "caught": _share_caught(budget)}
    return times | {f"{name} %": 100 * share for name, share in shares.items()}


def _share_caught(budget: Any) -> float:
    from dask.task_spec import Task

    from madlinq import FaultDetected
    from madlinq.frames import expressions
    from madlinq.frames.running import CheckedRun

    warnings.filterwarnings("ignore", "checking failed")
    query, caught = _problem(TRIAL_ROWS)[0], 0
    for trial in range(TRIALS):
        plan = expressions.plan([query], [True])
        title = ("inner join", "group by", "order by")[trial % 3]
        [victim] = [op for op in plan.operators if op.name.startswith(title)]
        key = random.choice(victim.outputs)
        plan.graph[key] = Task(key, _spoiled, plan.graph[key], trial // 3 % 3)
        checking = CheckedRun(plan, math.inf if budget == "all" else budget)
        checking.run_ahead()  # Detects, and spends no time on repair.
        with contextlib.suppress(FaultDetected):
            checking.report.wait()
        caught += bool(checking.report.faults)
    return caught / TRIALS


def _spoiled(part: Any, how: int) -> Any:
    row, copies = random.randrange(len(part)), np.ones(len(part), int)
    copies[row] = how
    part = part.take(np.repeat(np.arange(len(part)), copies)).copy()
    if how == 1:
        part.iloc[row, random.randrange(part.shape[1])] += 1
    return part


FIGURES = [
    figure
    for budget, target in BUDGETS.items()
    for figure in (
        Figure(
            f"A query of {{size:,}} rows, budget {budget}: time over Dask's",
            f"budget {budget}",
            ("dask",),
            target=target,
        ),
        Figure(
            f"Budget {budget}: faults caught in all rounds",
            f"budget {budget}",
            of="caught %",
            target="≥ 100" if budget == "all" else "",
            summary=mean,
        ),
    )
]
BENCHMARK = Benchmark("frames", "Checks of a table query", run, FIGURES, size=10_000_000)
