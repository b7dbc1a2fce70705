"""Tables, queries with one operator of interest each, and faults to put into their plans."""

import uuid
from collections import Counter

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.task_spec import Task, TaskRef

from madlinq import frames
from madlinq.frames import expressions


def orders(rows=60, partitions=3):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "id": rng.permutation(rows),
            "customer": rng.integers(0, rows // 4, rows),
            "item": rng.choice(["ink", "pen", "a rather long name"], rows),
            "price": rng.random(rows) + 1,
        }
    )
    return dd.from_pandas(table, npartitions=partitions)


def customers(partitions=3):
    table = pd.DataFrame({"customer": [*range(3, 20), 5], "age": np.arange(18) + 20})
    return dd.from_pandas(table, npartitions=partitions)


def doubled(part):
    return part * 2


def _join(how, partitions=3, **options):
    return lambda: orders().merge(customers(partitions), on="customer", how=how, **options)


QUERIES = {
    "order by price": lambda: orders().sort_values("price"),
    "order by item, id": lambda: orders().sort_values(["item", "id"], ascending=[False, True]),
    "order by id": lambda: orders().set_index("id"),
    **{f"{how} join": _join(how) for how in ("inner", "left", "right", "outer", "leftsemi")},
    "inner join, broadcast": _join("inner", 2, broadcast=True),
    "left join, broadcast": _join("left", 2, broadcast=True),
    "right join, broadcast": lambda: customers(2).merge(orders(), how="right", broadcast=True),
    "left join, one partition": _join("left", 1),
    "filter": lambda: (table := orders())[table.price > 1.2],
    "projection": lambda: orders().map_partitions(pd.DataFrame.copy)[["price", "id"]],
    "assignment": lambda: (table := orders()).assign(total=table.price * 2, one=1),
    "operator *": lambda: orders().price * 2,
    "doubled": lambda: frames.map_rows(orders().price, doubled, meta=("price", float)),
    "group by customer": lambda: orders().groupby("customer").price.sum(split_out=2),
    "group by customer, item": lambda: (
        orders()
        .groupby(["customer", "item"])
        .agg({"id": ["min", "count"], "price": ["max", "mean"]}, split_out=2)
    ),
    "distinct": lambda: orders()[["item", "customer"]].drop_duplicates(),
    "union": lambda: dd.concat([orders(), orders(40)]),
    "limit 25": lambda: orders().head(25, npartitions=-1, compute=False),
    "limit 7": lambda: orders().tail(7, compute=False),
    "limit 9": lambda: orders().sort_values("price").head(9, compute=False),
    "shuffle": lambda: orders().shuffle("customer"),
    "repartition": lambda: orders().repartition(npartitions=2),
}


def spoil(monkeypatch, title, fault, times=1, partitions=(0,)):
    """Have ``fault`` change some output partitions of the first operator with this title."""
    make = expressions.plan

    def spoiled_plan(*arguments):
        plan = make(*arguments)
        victim = next(op for op in plan.operators if op.name.startswith(title))
        for number in partitions:
            key = victim.outputs[number]
            right = ("unspoiled", number)
            plan.graph[right] = plan.graph[key].substitute({}, key=right)
            plan.graph[key] = Task(key, Limited(fault, times), TaskRef(right))
        return plan

    monkeypatch.setattr(expressions, "plan", spoiled_plan)


class Limited:
    """Counts its calls by name, since a cluster in this process calls copies of it."""

    calls = Counter()  # noqa: RUF012

    def __init__(self, fault, times):
        self.fault, self.times, self.name = fault, times, uuid.uuid4()

    def __call__(self, part):
        self.calls[self.name] += 1
        return self.fault(part) if self.calls[self.name] <= self.times else part


def dropped(part):
    return part.iloc[np.arange(len(part)) != 1]


def repeated(part):
    return part.iloc[[0, *range(len(part))]]


def replaced(part):
    """One row is dropped and another doubled, so the count is right."""
    return part.iloc[[0, 0, *range(2, len(part))]]


def altered(part):
    part = part.copy()
    if part.ndim == 1:
        part.iloc[1] += 1e-9
    else:
        place = part.columns.get_loc(part.select_dtypes("number").columns[-1])
        value = part.iloc[1, place]
        part.iloc[1, place] = 7 if pd.isna(value) else value + (1e-9 if value % 1 else 1)
    return part


def swapped(part):
    return part.iloc[[1, 0, *range(2, len(part))]]
