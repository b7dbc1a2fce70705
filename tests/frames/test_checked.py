"""Results, reports, repair, budgets and the ways to take a result."""

import subprocess
import sys
import threading
from collections import Counter

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, futures_of

from madlinq import FaultDetected, frames
from madlinq.frames import sampling
from madlinq.frames.checks.base import Price
from madlinq.frames.checks.joins import JoinCheck
from madlinq.frames.checks.rowwise import Filter
from madlinq.frames.operators import Operator
from tests.frames import rig

READS = Counter()


def read(number, tag, columns=None):
    READS[number] += 1
    rng = np.random.default_rng(number)
    table = pd.DataFrame({"k": rng.integers(0, 9, 20), "x": rng.random(20), "y": np.arange(20)})
    return table[columns] if columns is not None else table


def counted(tag=""):
    """A new tag keeps Dask from using quantiles that it remembers."""
    frame = dd.from_map(read, range(4), tag=tag, meta=read(0, tag).iloc[:0])
    READS.clear()
    return frame


def report_query():
    joined = rig.orders().merge(rig.customers(), on="customer", how="left")
    return joined[joined.price > 1.1].groupby("item").agg({"price": "sum", "age": "max"})


def test_the_result_is_that_of_compute_with_the_default_shuffle():
    frame = report_query().sort_values("price")
    result, report = frames.checked(frame, budget="all")
    pd.testing.assert_frame_equal(result, frame.compute())
    assert (report.coverage, report.faults, report.unchecked) == (1, [], {})
    assert report.cost > 0
    assert report.done


@pytest.mark.parametrize("persist", [False, pytest.param(True, marks=pytest.mark.soak)])
@pytest.mark.parametrize(
    "query",
    [
        lambda t: t.merge(t[["k", "y"]], on="k").groupby("k").x.sum(),
        lambda t: t.sort_values("x"),
        lambda t: t[t.x > 0.5].assign(z=1).head(3, compute=False),
        lambda t: t.merge(rig.customers(1), left_on="k", right_on="customer").head(compute=False),
        lambda t: dd.concat([t, t]).drop_duplicates().partitions[1],
        lambda t: t[t.x > t.x.mean()],
    ],
)
def test_no_source_is_read_more_often_than_without_checks(query, persist):
    plain = query(counted(f"plain {id(query)} {persist}"))
    plain.persist() if persist else plain.compute()
    without = READS.copy()
    _, report = frames.checked(query(counted(f"{id(query)} {persist}")), "all", persist=persist)
    assert Counter() < READS <= without
    assert not report.faults
    assert set(report.unchecked) <= {"partitions"}


def test_several_frames_share_their_source():
    table = counted()
    queries = [table.groupby("k").x.sum(), table[table.y > 3][["y"]], table.x.max()]
    results, report = frames.checked(queries, "all")
    assert dict.fromkeys(range(4), 1) == READS
    assert report.coverage == 1
    for result, query in zip(results, queries, strict=True):
        assert np.array_equal(result, query.compute())


def test_a_passing_fault_is_repaired_by_running_only_its_part_again(monkeypatch):
    table = counted()
    rig.spoil(monkeypatch, "filter", rig.altered, partitions=[2])
    with pytest.warns(RuntimeWarning, match="filter was wrong in partition 2"):
        result, report = frames.checked(table[table.x > 0.2], "all", persist=True)
    assert READS == {0: 1, 1: 1, 2: 2, 3: 1}
    assert [(fault.operator, fault.partition) for fault in report.faults] == [("filter", 2)]
    assert report.coverage == 1
    pd.testing.assert_frame_equal(result.compute(), table[table.x > 0.2].compute())


def test_a_function_that_changes_its_argument_raises_no_alarm():
    def meddle(part):
        part.loc[:, "price"] = 0.0
        part["extra"] = 1
        return part

    frame = rig.QUERIES["filter"]()
    for changed in (
        frame.map_partitions(meddle),
        frames.map_rows(frame, meddle, meta=frame._meta.assign(extra=1)),
    ):
        result, report = frames.checked(changed, "all")
        assert not report.faults
        assert not result.price.any()


def test_an_operator_without_a_check_is_never_passed():
    frame = rig.orders().map_partitions(lambda part: part.assign(noise=np.random.random()))
    _, report = frames.checked(frame.groupby("item").noise.median(), "all")
    assert report.unchecked == {"map_partitions(<lambda>)": 1, "group by item": 1}
    assert report.coverage < 1


def test_values_that_cannot_be_hashed_or_bounded_are_unchecked():
    with dask.config.set({"dataframe.convert-string": False}):
        table = pd.DataFrame({"k": [2, 1, 1, 2], "x": [np.inf, 1, 2, 3], "thing": [object] * 4})
        frame = dd.from_pandas(table, npartitions=2)
        _, report = frames.checked([frame.sort_values("k"), frame.groupby("k").x.sum()], "all")
    assert report.unchecked == {"gather": 1, "order by k": 1, "group by k": 0.5}


def test_a_budget_of_nothing_checks_nothing():
    _, report = frames.checked(report_query(), 0)
    assert (report.coverage, report.cost) == (0, 0)
    assert len(report.unchecked) == len(report.operators)


def priced(size, price):
    return Operator("filter", Filter(price), "", price, size, [], [])


def test_samples_grow_with_the_budget_and_stay_within_it(monkeypatch):
    monkeypatch.setattr(sampling._calibration, "factor", 1.0)
    needs = [priced(10, Price(100, 60, 4)), priced(5, Price(30, 30, 2))]
    small, large = (sampling.purchase(needs, budget) for budget in (0.1, 0.3))
    assert (small.estimate, large.estimate) == pytest.approx((0.1, 0.3))
    assert 0 < small.shares[0] < large.shares[0] < 1
    assert 0 < small.shares[1] < small.shares[0]  # The worse value still has a sample.
    small.settle(work_s=10, check_s=3)
    assert sampling.purchase(needs, 0.1).estimate < 0.07


def test_no_sample_is_drawn_where_the_whole_costs_no_more():
    needs = [priced(1, Price(100, 5, 6)), priced(1, Price(100, 50))]
    assert sampling.purchase(needs, 0.05).shares == [1, 0]


def test_a_sample_without_rows_is_not_reported_as_passed(monkeypatch):
    monkeypatch.setattr(sampling, "purchase", lambda *_: sampling.Purchase([0, 1e-15], 0))
    _, report = frames.checked(rig.orders().groupby("item").price.sum(), persist=True)
    assert report.operators[0].note.startswith("unchecked: no row")
    assert "group by item    0.0%  unchecked" in str(report)


def test_staged_partitions_are_named_only_once_they_are_right(monkeypatch, tmp_path):
    def write(part, number):
        path = tmp_path / f"{number}-{len(part)}.parquet"
        part.to_parquet(path)
        return path

    frame = rig.QUERIES["order by price"]()
    rig.spoil(monkeypatch, "order by", rig.dropped)
    with pytest.warns(RuntimeWarning):
        (paths, total), _ = frames.checked([frame, frame.id.sum()], "all", stage=[write, None])
    written = pd.concat(map(pd.read_parquet, paths))
    # Which missing value text comes back with depends on the release of Arrow.
    pd.testing.assert_frame_equal(written, frame.compute(), check_dtype=False)
    assert total == sum(range(60))


def test_checking_may_end_after_the_result_is_returned(monkeypatch):
    gate, verify = threading.Event(), JoinCheck.verify
    monkeypatch.setattr(JoinCheck, "verify", lambda *a: gate.wait(30) and verify(*a))
    result, report = frames.checked(report_query(), "all", background=True)
    assert len(result) == 3
    assert (report.done, report.coverage) == (False, 0)
    gate.set()
    assert report.wait().coverage == 1


def test_a_fault_found_in_the_background_is_raised_by_wait(monkeypatch):
    rig.spoil(monkeypatch, "left join", rig.dropped)
    with pytest.warns(RuntimeWarning, match="left join"):
        _, report = frames.checked(report_query(), "all", background=True)
        with pytest.raises(FaultDetected, match=r"left join .* do not use"):
            report.wait()
    assert report.unchecked == {"left join on customer": 1}


def test_explain_names_each_check_and_reads_nothing():
    table = counted("explained")
    frame = table.sort_values("x").map_partitions(abs, meta=table._meta)[["k"]]
    before, after = frames.explain(frame, persist=True).split("As optimised")
    assert "order by x" in before
    assert "check: the same rows, sorted" in after
    assert "unchecked: it calls a function" in after
    assert not READS


def test_bad_arguments_and_the_programs_own_errors():
    with pytest.raises(TypeError, match=r"not pandas\.DataFrame"):
        frames.checked(pd.DataFrame())
    for budget in (-1, "most", True, float("nan")):
        with pytest.raises(ValueError, match="budget"):
            frames.checked(rig.orders(), budget)
    with pytest.raises(ValueError, match="stage"):
        frames.checked([rig.orders()], stage=[None, None])
    with pytest.raises(ZeroDivisionError):
        frames.checked(rig.orders().map_partitions(lambda _: 1 / 0, meta={"x": int}))


def test_without_dask_the_error_says_what_to_install():
    code = "import sys; sys.modules['dask'] = None; from madlinq import frames; frames.checked"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'madlinq[dask]'" in ended.stderr


@pytest.mark.soak
@pytest.mark.parametrize("processes", [False, True])
def test_on_a_cluster(monkeypatch, processes):
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "protocol": "tcp"}
    with Client(processes=processes, dashboard_address=None, **options):
        frame = report_query()
        expected = frame.compute().sort_index()
        result, report = frames.checked(frame, "all", background=True)
        pd.testing.assert_frame_equal(result.sort_index(), expected)
        assert report.wait().coverage == 1
        assert report.cost > 0

        ordered = rig.orders().persist().sort_values("price")
        kept, report = frames.checked(ordered, "all", persist=True)
        assert len(futures_of(kept)) == 3
        assert report.coverage == 1
        pd.testing.assert_frame_equal(frames.checked(kept)[0], ordered.compute())

        with pytest.raises(ZeroDivisionError):
            frames.checked(ordered.map_partitions(lambda _: 1 / 0, meta={"x": int}), persist=True)

        rig.spoil(monkeypatch, "left join", rig.altered, times=9 if processes else 1)
        if processes:
            with pytest.raises(FaultDetected, match="left join"):
                frames.checked(frame, "all")
        else:
            with pytest.warns(RuntimeWarning, match="left join"):
                result, _ = frames.checked(frame, "all")
            pd.testing.assert_frame_equal(result.sort_index(), expected)
