"""What the scheduler records is true, and bounded."""

import random
from concurrent.futures import CancelledError

import numpy as np
import pytest

import madlinq as ml
from madlinq import sim
from madlinq.net import messages as m
from madlinq.scheduler.stats import grid, record, timeline, usage
from madlinq.scheduler.stats.journal import MAX_ENDED
from tests.cluster.rig import Gate, hold, source, until
from tests.scheduler.rig import Cluster


def journal(client):
    return client._session._cluster.state.journal


def detail(report):
    return report._story.record.open().detail()


@pytest.mark.parametrize("chunk", [7, 1 << 16])
def test_each_step_counts_towards_the_tile_that_it_updates(client, monkeypatch, chunk):
    monkeypatch.setattr(grid, "_CHUNK", chunk)
    job = client.submit(ml.linalg.cholesky(source("generated", 32, 32)))
    job.result()
    (factor,) = (each for each in detail(job.report)["grids"] if each["name"] == "cholesky")
    steps = np.tril(np.arange(1, 5) * np.ones((4, 1), int)).ravel().tolist()
    assert factor["steps"] == steps
    assert [factor["cells"].get(cell, [0])[0] for cell in range(16)] == steps


def test_a_large_grid_has_several_tiles_in_a_cell(client):
    job = client.submit(ml.ones((100, 3), tile=1), check=0)
    job.result()
    (ones,) = detail(job.report)["grids"]
    assert ones["sides"] == (grid.MAX_SIDE, 3) and set(ones["steps"]) == {2, 3}
    assert sum(cell[0] for cell in ones["cells"].values()) == 300


def test_a_timeline_keeps_every_step_in_few_spans(monkeypatch):
    monkeypatch.setattr(timeline, "MAX_SPANS", 100)
    line, rng, now_s, busy_s = timeline.Timeline(), random.Random(0), 1.0, 0.0
    for number in range(20_000):
        seconds = rng.choice([1e-5, 1e-3, 0.02])
        now_s, busy_s = now_s + seconds / 3, busy_s + seconds
        line.add(f"n{number % 3}", 2, [now_s - seconds, now_s, seconds, 1, number % 2, "op"])
    lanes = [lane for band in line.plain() for lane in band["lanes"]]
    spans = [span for lane in lanes for span in lane]
    assert len(lanes) == 6 and 25 < len(spans) <= 100
    assert np.sum([span[2:5] for span in spans], 0) == pytest.approx([busy_s, 20_000, 10_000])
    assert all((np.diff([span[:2] for span in lane], axis=0) >= 0).all() for lane in lanes)


def test_a_series_keeps_its_extent_and_its_peak_of_memory():
    series = usage.Series()
    for time_s in range(5000):
        series.add(usage.UsageSample(time_s, 1, 2, 0, 99 * (time_s == 777), 0, 0, 0))
    samples = series.samples()
    assert len(samples) <= usage.MAX_SAMPLES and samples[-1].time_s == 4999
    assert {s.cores for s in samples} == {1} and max(s.memory_bytes for s in samples) == 99


def test_old_jobs_and_stages_are_forgotten(client):
    for _ in range(MAX_ENDED + 2):
        ml.ones(1).compute(check=0)
    assert len(journal(client).ended) == MAX_ENDED
    x = A = ml.eye(2)
    for _ in range(2 * record.MAX_GRIDS):
        x = x @ A
    job = client.submit(x)
    job.result()
    assert len(detail(job.report)["grids"]) == record.MAX_GRIDS


@pytest.mark.parametrize("persist", [False, True])
@pytest.mark.parametrize("solve", [ml.linalg.cg, ml.linalg.solve])
def test_a_job_of_several_rounds_is_one_record(client, solve, persist):
    before = journal(client).outcomes["done"]
    job = client.submit(solve(np.diag([1.0, 2, 3]), np.ones(3)), persist=persist)
    job.result()
    assert journal(client).outcomes["done"] == before + 1 and not journal(client).running
    assert detail(job.report)["steps"] == job.report.steps


def test_failed_and_cancelled_jobs_are_told_apart(client, tmp_path):
    with pytest.raises(np.linalg.LinAlgError):
        ml.linalg.cholesky(-ml.eye(2)).compute()
    failed = journal(client).ended[-1]
    assert failed.state == "failed" and "not positive definite" in failed.failure["error"]
    assert failed.name == "cholesky · 2 × 2"
    with Gate(tmp_path / "gate") as gate:
        job = client.submit(hold(ml.ones((2, 2)), gate.path))
        gate.reached()
        job.cancel()
        with pytest.raises(CancelledError):
            job.result()
        until(lambda: not journal(client).running)
    assert journal(client).ended[-1].state == "cancelled"


@pytest.mark.parametrize("word", [m.Goodbye(), m.Hello("client:x", "epoch", (), ())])
def test_no_job_runs_on_after_its_client_has_forgotten_it(word):
    cluster = Cluster()
    jobs = cluster.core.state.journal
    jobs.begin_round("client:x", m.JobTag(1, "x", False, 0.0, 1.0))
    if isinstance(word, m.Hello):
        del cluster.links["client:x"]
    cluster.send("client:x", word)
    assert [job.state for job in jobs.jobs()] == ["cancelled"]


def test_faults_and_spill_are_on_record():
    x = ml.linalg.cholesky(source("generated", 32, 16))
    faults = sim.Fault("kernel_corruption", operation="gemm")
    run = sim.run(x, nodes=2, memory=30_000, faults=faults, check="all")
    told = detail(run.report)
    assert told["faults"] == len(run.report.faults) == 1
    assert "gemm was wrong" in next(e["text"] for e in told["events"] if e["kind"] == "fault")
    assert max(told["usage"]["spill_bytes_s"]) > 0 < max(told["usage"]["network_bytes_s"])
