"""Every kind of wrong row is caught, in every operator."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.task_spec import Task, TaskRef

from madlinq import FaultDetected, frames
from madlinq.frames import expressions
from tests.frames import rig

ORDERLESS = ("join", "group", "distinct", "shuffle")
pytestmark = pytest.mark.usefixtures("one_thread")


def title(name):
    return name.partition(",")[0]


def faults_with(monkeypatch, name, fault, frame, budget="all"):
    with monkeypatch.context() as patch:
        # The first run is spoiled and the second is not, so the check must tell them apart.
        rig.spoil(patch, title(name), fault)
        with pytest.warns(RuntimeWarning) as caught:
            frames.checked(frame, budget, persist=True)
    return str(caught.pop(RuntimeWarning).message)


@pytest.mark.parametrize(
    "faults",
    [
        pytest.param([rig.altered], id="altered"),
        pytest.param(
            [rig.dropped, rig.repeated, rig.replaced, rig.swapped],
            id="others",
            marks=pytest.mark.soak,
        ),
    ],
)
@pytest.mark.parametrize("name", rig.QUERIES)
def test_a_wrong_row_is_caught_and_its_operator_named(monkeypatch, name, faults):
    frame = rig.QUERIES[name]()
    for fault in faults:
        if fault is not rig.swapped or not any(word in name for word in ORDERLESS):
            assert f"the result of {title(name)}" in faults_with(monkeypatch, name, fault, frame)


def move_rows(monkeypatch, chosen):
    """The last row of the first of the chosen partitions goes to the end of the second."""
    make = expressions.plan

    def plan_with_move(*arguments):
        plan = make(*arguments)
        first, second = chosen(plan)[:2]
        plan.graph["whole"] = plan.graph[first].substitute({}, key="whole")
        plan.graph[first] = Task(first, lambda a: a.iloc[:-1], TaskRef("whole"))
        plan.graph[second] = Task(
            second, lambda a, b: pd.concat([a.iloc[-1:], b]), TaskRef("whole"), plan.graph[second]
        )
        return plan

    monkeypatch.setattr(expressions, "plan", plan_with_move)


def test_a_row_that_a_shuffle_delivers_elsewhere_is_caught(monkeypatch):
    move_rows(monkeypatch, lambda plan: plan.operators[-1].outputs)
    with pytest.raises(FaultDetected, match=r"shuffle by customer .* belongs in another"):
        frames.checked(rig.QUERIES["shuffle"](), "all", persist=True)


def test_sorted_partitions_that_overlap_are_caught(monkeypatch):
    move_rows(monkeypatch, lambda plan: plan.operators[-1].outputs[::2])
    with pytest.raises(FaultDetected, match="partitions are out of order"):
        frames.checked(rig.QUERIES["order by price"](), "all", persist=True)


@pytest.mark.parametrize("name", ["inner join", "outer join", "group by customer", "distinct"])
def test_rows_that_go_astray_inside_an_operator_are_caught(monkeypatch, name):
    hashed = dask.dataframe.dask_expr._shuffle.partitioning_index

    def astray(keys, count):
        return (hashed(keys, count) + (np.arange(len(keys)) < 2)) % count

    monkeypatch.setattr(dask.dataframe.dask_expr._shuffle, "partitioning_index", astray)
    with pytest.raises(FaultDetected, match=name):
        frames.checked(rig.QUERIES[name](), "all")


JOIN_BUGS = {
    "forgets repeated keys": lambda merge, a, b, **o: merge(a, b.drop_duplicates("customer"), **o),
    "is always inner": lambda merge, a, b, **o: merge(a, b, **(o | {"how": "inner"})),
    "confuses two keys": lambda merge, a, b, **o: merge(a, b.replace({"customer": {4: 6}}), **o),
    "pairs the wrong halves": lambda merge, a, b, **o: (out := merge(a, b, **o)).assign(
        age=np.roll(out["age"], 1)
    ),
}


@pytest.mark.parametrize("bug", JOIN_BUGS)
@pytest.mark.parametrize(
    "name", ["outer join", pytest.param("left join, broadcast", marks=pytest.mark.soak)]
)
def test_a_join_that_is_wrong_the_same_way_every_time_is_caught(monkeypatch, name, bug):
    frame, right = rig.QUERIES[name](), pd.DataFrame.merge
    monkeypatch.setattr(pd.DataFrame, "merge", lambda *a, **o: JOIN_BUGS[bug](right, *a, **o))
    pd.testing.assert_frame_equal(frame.compute(), frame.compute())  # A replica would agree.
    with pytest.raises(FaultDetected, match=title(name)):
        frames.checked(frame, "all")


@pytest.mark.parametrize(
    "function", ["sum", "mean", "var", "std", "min", "max", "first", "last", "count", "size"]
)
def test_each_aggregate_is_checked(monkeypatch, function):
    def off(part):
        error = 1 if function in ("count", "size") else 1e-9
        return part.add((np.arange(len(part)) == 1) * error, axis=0)

    frame = getattr(rig.orders().groupby("item").price, function)()
    assert f"{function} is wrong" in faults_with(monkeypatch, "group by item", off, frame)


@pytest.mark.parametrize(("name", "operator"), [("union", "union"), ("limit 7", "limit")])
def test_a_lost_column_is_caught(monkeypatch, name, operator):
    fault = lambda part: part.drop(columns="price")  # noqa: E731
    assert "column is missing" in faults_with(monkeypatch, operator, fault, rig.QUERIES[name]())


def test_counts_must_be_in_order_if_that_was_asked_for(monkeypatch):
    counts = rig.orders().customer.value_counts(sort=True)
    assert "out of order" in faults_with(monkeypatch, "value counts", lambda s: s[::-1], counts)


def test_an_invented_group_with_a_sum_of_nothing_is_caught(monkeypatch):
    sums = (table := rig.orders()).groupby(table.id % 3).price.sum()
    fault = lambda part: pd.concat([part, pd.Series({7: 0.0})])  # noqa: E731
    assert "has no rows" in faults_with(monkeypatch, "group by", fault, sums)


def test_the_greatest_of_huge_integers_is_checked_exactly(monkeypatch):
    table = pd.DataFrame({"k": [0, 2] * 4, "n": 2**60 + np.arange(8)})
    greatest = dd.from_pandas(table, npartitions=2).groupby("k").n.max()
    assert "max is wrong" in faults_with(monkeypatch, "group by", lambda s: s - 1, greatest)


def test_a_wrong_total_of_a_whole_column_is_caught(monkeypatch):
    total = rig.orders().price.sum()
    assert "sum is wrong" in faults_with(monkeypatch, "sum", lambda x: x + 1e-9, total)


def test_distinct_must_keep_the_row_that_was_asked_for(monkeypatch):
    first, last = (
        rig.orders().drop_duplicates("item", keep=keep, split_out=1) for keep in ("first", "last")
    )
    assert frames.checked([first, last], "all")[1].coverage == 1
    wrong = last.compute()
    assert "row to keep" in faults_with(monkeypatch, "distinct", lambda _: wrong, first)


def test_a_join_of_many_partitions_is_verified_in_ranges_of_keys(monkeypatch):
    frame = rig.orders(200, 10).merge(rig.customers(), how="outer").groupby("age").id.sum()
    assert frames.checked(frame, "all")[1].coverage == 1
    for name in ("outer join", "group by"):
        assert name in faults_with(monkeypatch, name, rig.replaced, frame)


def test_a_small_sample_catches_a_fault_that_spoils_many_rows(monkeypatch):
    frame = rig.orders(8000).merge(rig.orders(8000)[["id"]])
    message = faults_with(monkeypatch, "inner join", lambda p: p.assign(price=0.0), frame, 0.2)
    assert "inner join" in message
