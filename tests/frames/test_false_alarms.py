"""Random queries over awkward tables: all is checked, and nothing is found."""

import datetime
import decimal
import itertools
import random

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from madlinq import FaultDetected, frames
from madlinq.frames import expressions
from tests.frames import rig

pytestmark = pytest.mark.usefixtures("one_thread")

TEXTS = ["", "a", "b", "é", "eight by", "eight byt", "x" * 200, None]
KINDS = {
    "int": ([0, 1, 2, 3, -1], ["int64", "int8", "int32"]),
    "big": ([2**53, 2**53 + 1, -(2**55) - 1, 3], ["int64"]),
    "nullable": ([0, 1, 2, 3, None], ["Int64", "int32[pyarrow]", "float64", "double[pyarrow]"]),
    "float": ([0.0, -0.0, 0.1, 1e9, -1e9, 1 / 3, None], ["float64", "float32", "Float64"]),
    "text": (TEXTS, ["str", "string[pyarrow]", pd.ArrowDtype(pa.string()), "category"]),
    "flag": ([True, False], ["bool", "boolean", "bool[pyarrow]"]),
    "time": (
        [datetime.datetime(2020, 1, 1), datetime.datetime(1960, 5, 5, 1), None],
        ["datetime64[us]"],
    ),
}
KEYS = [("int", "nullable"), ("big",), ("float",), ("text",), ("time",)]


def table(rng, key_kinds, prefix):
    rows = rng.choice([0, 1, 5, 30, 30, 30])

    def values(kind):
        pool, dtypes = KINDS[kind]
        return pd.Series([rng.choice(pool) for _ in range(rows)], dtype=rng.choice(dtypes))

    whole = pd.DataFrame(
        {
            "k": values(rng.choice(key_kinds)),
            f"{prefix}n": values(rng.choice(["int", "nullable", "float"])),
            f"{prefix}v": values(rng.choice(list(KINDS))),
        }
    )
    cuts = [0, *sorted(rng.choices(range(rows + 1), k=rng.choice([0, 1, 3]))), rows]
    parts = [whole.iloc[a:b] for a, b in itertools.pairwise(cuts)]
    return dd.from_map(lambda n: parts[n], range(len(parts)), meta=whole.iloc[:0], label=prefix)


def query(rng):
    kinds = rng.choice(KEYS)
    frame = table(rng, kinds, "a")
    for step in range(rng.randint(1, 3)):
        some = rng.sample(list(frame.columns), rng.randint(1, 2))
        match rng.choice(["join", "join", "filter", "assign", "distinct", "union", "move"]):
            case "join":
                other = table(rng, kinds, f"b{step}")
                how = rng.choice(["inner", "left", "right", "outer"])
                options = {"how": how, "broadcast": rng.choice([None, True])}
                if rng.random() < 0.3:
                    other = other.rename(columns={"k": f"k{step}"})
                    frame = frame.merge(other, left_on="k", right_on=f"k{step}", **options)
                else:
                    indicator = rng.choice([False, f"from{step}"])
                    frame = frame.merge(other, on="k", indicator=indicator, **options)
            case "filter":
                frame = frame[(frame.an > rng.choice([0, 2, 1e12])) | frame.av.isna()]
            case "assign":
                frame = frame.assign(**{f"c{step}": frame.an * 2, f"d{step}": "text"})
            case "distinct":
                frame = frame.drop_duplicates(
                    rng.choice([None, some]), split_out=rng.choice([1, True])
                )
            case "union":
                frame = dd.concat([frame, frame[frame.an > 0].assign(**{f"e{step}": 1})])
            case "move":
                frame = rng.choice([frame.shuffle(some), frame.repartition(npartitions=2)])
    return ending(rng, frame)


def ending(rng, frame):
    some = rng.sample(["k", "av"], rng.randint(1, 2))
    match rng.choice(["group", "group", "sort", "top", "limit", "total", "none"]):
        case "group":
            groups = frame.groupby(some, dropna=rng.choice([True, False]), observed=True)
            functions = rng.sample(["sum", "min", "max", "count", "size", "mean", "var", "std"], 2)
            split_out = rng.choice([1, 2])
            if rng.random() < 0.5:
                return groups.agg({"an": functions}, split_out=split_out)
            return getattr(groups.an, functions[0])(split_out=split_out)
        case "sort":
            return frame.sort_values(some, ascending=[rng.random() < 0.5 for _ in some])
        case "top":
            return frame.sort_values(some, ascending=rng.random() < 0.5).head(4, compute=False)
        case "limit":
            return frame.head(3, npartitions=-1, compute=False)
        case "total":
            return getattr(frame.an, rng.choice(["sum", "min", "max", "count", "mean"]))()
    return frame


def size(result):
    return len(result) if getattr(result, "ndim", 0) else 1


def differs_from_pandas(frame, persist, alarm):
    """Dask does lose some matches, and missorts some huge integers. pandas is the witness."""
    plan = expressions.plan([frame], [not persist])
    [blamed] = [op for op in plan.operators if f"of {op.name} was" in str(alarm)]
    *inputs, found = (pd.concat(dask.get(plan.graph, k)) for k in [*blamed.inputs, blamed.outputs])
    if blamed.name.startswith("order by"):
        keys = found[blamed.name.split()[2].strip(",")].dropna()
        return not (keys.is_monotonic_increasing or keys.is_monotonic_decreasing)
    a, b = inputs
    key = next(label for label in b if label.startswith("k"))
    mark = next(iter({c for c in found if c.startswith("from")} - set(a)), False)
    due = a.merge(b, how=blamed.name.split()[0], left_on="k", right_on=key, indicator=mark)
    if mark and (due[mark] == "both").sum() != (found[mark] == "both").sum():
        return True
    return len(due) != len(found) or not due.count().equals(found[due.columns].count())


def trial(seed):
    """Whether the query ran. Dask or pandas refuses about one in ten."""
    rng = random.Random(seed)
    persist, budget = rng.random() < 0.4, rng.choice(["all", "all", 0.3])
    try:
        frame = query(rng)
        expected = (frame.persist() if persist else frame).compute()
    except Exception:
        return False
    try:
        result, report = frames.checked(frame, budget, persist=persist)
    except FaultDetected as alarm:
        assert differs_from_pandas(frame, persist, alarm), (seed, alarm)
        return True
    assert size(result.compute() if persist else result) == size(expected), seed
    assert not report.faults, seed
    assert budget != "all" or not report.unchecked, (seed, report.operators)
    return True


@pytest.mark.filterwarnings("ignore")
def test_a_few_random_queries_raise_no_alarm():
    assert sum(map(trial, range(3))) >= 1


@pytest.mark.soak
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("first", range(0, 300, 15))
def test_random_queries_raise_no_alarm(first):
    assert sum(map(trial, range(first, first + 15))) >= 8


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_long_cancelling_sums_raise_no_alarm(dtype):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal(50_000) * 10.0 ** rng.integers(-6, 7, 50_000)).astype(dtype)
    frame = dd.from_pandas(pd.DataFrame({"k": np.arange(100_000) % 4, "x": [*x, *-x]}), 5)
    totals = frame.groupby("k").x.agg(["sum", "mean", "std"])
    assert frames.checked([totals, frame.sum(), frame.x.mean()], "all")[1].coverage == 1


def test_objects_of_many_types_raise_no_alarm():
    keys = [1, 1.0, "1", None, np.nan, decimal.Decimal("1.5"), (1, 2), b"x", datetime.date.min]
    table = pd.DataFrame({"k": keys * 2, "bag": [[1, None], {"a": "b"}] * 9, "n": range(18)})
    with dask.config.set({"dataframe.convert-string": False}):
        frame = dd.from_pandas(table, npartitions=2)
        queries = [frame.shuffle("n"), frame.drop_duplicates("k", split_out=1)]
        assert frames.checked(queries, "all")[1].coverage == 1


def left():
    return rig.orders().set_index("customer")


def coloured():
    return rig.orders().assign(n=1).astype({"item": pd.CategoricalDtype(["pen", "ink", "none"])})


FORMS = {
    "join of indexes": lambda: left().join(rig.customers().set_index("customer"), how="outer"),
    "join to an index": lambda: rig.customers().merge(
        left(), left_on="customer", right_index=True, how="right"
    ),
    "join on the index's name": lambda: left().merge(rig.customers(), on="customer"),
    "join with suffixes": lambda: rig.orders().merge(rig.orders(), on=["item", "customer"]),
    "empty categories": lambda: coloured().groupby("item", observed=False).n.agg(["sum", "max"]),
    "null keys by default": lambda: coloured().groupby("item").price.mean(),
    "null keys of a variance": lambda: coloured().groupby("item").price.var(),
    "null keys of a sum": lambda: coloured().groupby("item").price.sum(),
    "totals of numbers": lambda: rig.orders().max(numeric_only=True),
    "sorted groups": lambda: coloured().groupby(["item", "customer"], sort=True).n.sum(),
    "group by a series": lambda: (t := rig.orders()).groupby(t.id % 3).item.max(),
    "series by a series": lambda: (t := rig.orders()).price.groupby(t.item).sum(),
    "group by the index": lambda: left().groupby("customer").size(),
    "value counts": lambda: rig.orders().item.value_counts(),
    "sorted counts": lambda: rig.orders().item.value_counts(sort=True, ascending=True),
    "union of shared columns": lambda: dd.concat([rig.orders(), rig.customers()], join="inner"),
    "smallest": lambda: rig.orders().nsmallest(3, ["customer", "price"]),
    "unique": lambda: rig.orders().item.unique(),
    "largest": lambda: rig.orders().nlargest(9, "customer"),
    "last in order": lambda: rig.orders().sort_values("item").tail(9, compute=False),
    "more partitions": lambda: left().repartition(npartitions=5),
    "shuffle of the index": lambda: left().shuffle(on_index=True),
    "text and dropna": lambda: rig.orders().item.str.upper().where(rig.orders().id > 9).dropna(),
    "unaligned values": lambda: (t := rig.orders()).assign(x=t[t.id.isin([1, 2, 3])].price),
    "arithmetic on scalars": lambda: rig.orders().id.max() - rig.orders().item.count(),
}


@pytest.mark.filterwarnings("ignore:Constructing a Categorical")
@pytest.mark.parametrize("form", FORMS)
def test_other_forms_are_checked_and_raise_no_alarm(form):
    _, report = frames.checked(FORMS[form](), "all", persist=True)
    assert not report.faults
    assert not report.unchecked, report.operators


def test_matches_that_dask_loses_between_units_of_time_are_a_true_alarm():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=12, unit="s")})
    a, b = (dd.from_pandas(t, npartitions=3) for t in (days, days.astype("datetime64[ns]")))
    assert len(a.merge(b).compute()) < 12
    with pytest.raises(FaultDetected, match="inner join on day"):
        frames.checked(a.merge(b), "all")
