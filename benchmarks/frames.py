"""What checks cost, and catch, in a Dask join, group and sort (10 million rows)."""

import contextlib
import math
import random
import time
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import (
    CORES,
    Contestant,
    Goal,
    Options,
    figures,
    interleave,
    publish,
    ratios,
    require,
)

SIZE = 10_000_000
PARTITIONS = 10
BUDGETS = (0.05, 0.1, 0.2, "all")
TRIAL_ROWS = 5_000
TRIALS = 27


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_s: float
    cost: float = 0.0
    coverage: float = 0.0
    caught: float = 0.0


def run(options: Options) -> bool:
    rows = options.size or SIZE
    contestants = [Contestant("dask", partial(_measure, rows))] + [
        Contestant(f"budget {budget}", partial(_measure, rows), {"budget": budget})
        for budget in BUDGETS
    ]
    records = interleave(contestants, options)

    def overhead(budget: object) -> list[float]:
        times = ratios(records, f"budget {budget}", "dask", lambda r: r.seconds)
        return [100 * (ratio - 1) for ratio in times]

    def caught(budget: object) -> Goal:
        shares = figures(records, f"budget {budget}", lambda r: 100 * r.caught)
        target = "≥ 100" if budget == "all" else ""
        return Goal(f"Faults caught at {budget}, %", shares, target, lambda x: sum(x) / len(x))

    targets = {0.1: "≤ 15", "all": "< 100"}
    return publish(
        f"Checks of a join, group and sort of {rows:,} rows, on Dask's threads",
        f"Orders in {PARTITIONS} partitions in memory join a tenth as many customers by a task "
        "shuffle, are summed by town and product, and are sorted. Overhead is in wall time, over "
        f"Dask's `compute` in the same round. Each round also puts {TRIALS} faults, one at a time, "
        f"into the same plan over {TRIAL_ROWS:,} rows: one row of the join, the grouping or the "
        "sort is dropped, doubled or altered.",
        records,
        {
            "Seconds": lambda r: r.seconds,
            "CPU seconds": lambda r: r.cpu_s,
            "report.cost %": lambda r: 100 * r.cost,
            "report.coverage %": lambda r: 100 * r.coverage,
        },
        [Goal(f"Overhead at {b}, %", overhead(b), targets.get(b, "")) for b in BUDGETS]
        + [caught(budget) for budget in BUDGETS],
        judged=rows == SIZE,
    )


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


def _measure(rows: int, budget: Any = None) -> Run:
    require("dask", "pandas")
    import dask

    from madlinq import frames

    # Dask's default on threads shuffles through the disk, which is slower and would flatter us.
    dask.config.set({"dataframe.shuffle.method": "tasks", "num_workers": CORES})
    for size in (min(rows, TRIAL_ROWS), rows):  # The first is a warm-up.
        query, revenue = _problem(size)
        start, cpu = time.perf_counter(), time.process_time()
        result, report = frames.checked(query, budget) if budget else (query.compute(), None)
        times = time.perf_counter() - start, time.process_time() - cpu
    if not np.allclose(result["revenue"], revenue, rtol=1e-10) or result["orders"].sum() != rows:
        raise ArithmeticError("the result is wrong")
    if report is None:
        return Run(*times)
    if report.faults:
        raise RuntimeError(f"a check raised an alarm: {report.faults[0]}")
    return Run(*times, report.cost, report.coverage, _share_caught(budget))


def _share_caught(budget: Any) -> float:
    from dask.task_spec import Task

    from madlinq import FaultDetected
    from madlinq.frames import expressions
    from madlinq.frames.running import Checking

    warnings.filterwarnings("ignore", "checking failed")
    query, caught = _problem(TRIAL_ROWS)[0], 0
    for trial in range(TRIALS):
        plan = expressions.plan([query], [True])
        title = ("inner join", "group by", "order by")[trial % 3]
        [victim] = [op for op in plan.operators if op.name.startswith(title)]
        key = random.choice(victim.outputs)
        plan.graph[key] = Task(key, _spoiled, plan.graph[key], trial // 3 % 3)
        checking = Checking(plan, math.inf if budget == "all" else budget)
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
