"""The figures behind the page: why a job failed, what it is doing, and what a restart leaves."""

import asyncio
import copy
import pickle
from concurrent.futures import CancelledError

import pytest

import madlinq as ml
from madlinq import sim
from madlinq.net import messages as m
from madlinq.net.core import Received
from madlinq.net.wire import Opaque
from madlinq.ops import Converging
from madlinq.scheduler.stats import failure, iterations, timeline
from madlinq.scheduler.stats.record import JobRecord
from madlinq.sim.faults import spread
from tests.cluster.rig import Gate, hold, source
from tests.dashboard import recordings
from tests.dashboard.recordings import film, frame, jobs_in, look, saved, spans
from tests.scheduler.rig import Cluster


def grid(job, name):
    (found,) = (each for each in job["grids"] if each["name"] == name)
    return found


def test_a_failure_has_its_operation_node_line_and_cause(jam, reports):
    for job in (jam.after["jobs"]["failed"], *jobs_in(reports / "failed.html")):
        assert (job["state"], job["error"]) == ("failed", "AssertionError")
        assert job["where"] == f"must_be_positive on {jam.node}"
        assert jam.error.__notes__ == [f"Raised in {job['where']}."]
        assert "recordings.py" in job["line"] and "raise AssertionError from" in job["line"]
        assert job["traceback"].strip() == str(jam.error.__cause__).strip()
        assert job["cause"] == f"KeyError: {recordings.MARKUP!r}"
    (event,) = (event for event in jam.after["status"]["events"] if event["kind"] == "failed")
    assert event["text"] == f"failed: AssertionError, in must_be_positive on {jam.node}"


@pytest.mark.parametrize("rounds", [0, 2])
def test_a_failure_in_the_client_is_on_record_too(client, rounds, tmp_path):
    @ml.iterative(out=(1,))
    def hopeless(x):
        for turn in range(rounds):
            yield x + turn
        yield Converging(rounds, 0.5, 1e-8)
        raise ValueError("no hope")

    job = client.submit(hopeless(ml.ones(1)), name=f"after {rounds}")
    with pytest.raises(ValueError, match="no hope"):
        job.result()
    for told in (look(client)["jobs"][f"after {rounds}"], saved(job.report, tmp_path / "r.html")):
        assert (told["state"], told["error"]) == ("failed", "ValueError: no hope")
        assert told["line"].endswith('raise ValueError("no hope")') and told["rounds"] == rounds
        assert told["convergence"] == f"iteration {rounds}, residual 5.0e-01, goal 1.0e-08"


def test_a_job_that_fails_after_its_last_round_is_not_done(client):
    def refuse(value, result):
        raise ValueError("too late")

    @ml.program(warning=refuse)
    def judged(A):
        return A, A

    before = look(client)["status"]["job_counts"]
    with pytest.raises(ValueError, match="too late"):
        judged(ml.ones((2, 2)))[0].compute(name="late")
    after = look(client)
    assert after["jobs"]["late"]["state"] == "failed"
    assert after["status"]["job_counts"] == before | {"failed": before["failed"] + 1}


def test_a_long_traceback_keeps_both_ends():
    text = "first\n" + '  File "/a/site-packages/b.py", line 1, in f\n    f()\n' * 9999 + "last"
    told = failure.explain(m.Failure("E: " + "x" * 9999, text, "", None))
    assert len(told["traceback"]) <= failure.MAX_TRACEBACK and len(told["error"]) <= 2000
    assert (told["traceback"][:5], told["traceback"][-4:], told["line"]) == ("first", "last", "")


def test_the_figures_go_on_after_a_restart():
    frames = [each for each in recordings.restart().frames if each["jobs"]]
    jobs = [each["jobs"]["job"] for each in frames]
    assert len({each["status"]["epoch"] for each in frames}) == 2
    assert [each["status"]["restarted"] for each in (frames[0], frames[-1])] == [False, True]
    assert len({job["key"] for job in jobs}) == 1
    for name in ("progress", "steps", "seconds"):
        assert [job[name] for job in jobs] == sorted(job[name] for job in jobs), name
    after = [each["jobs"]["job"] for each in frames if each["status"]["restarted"]]
    assert 0.7 <= after[0]["progress"] < after[len(after) * 3 // 4]["progress"] < 1
    assert "restart" in after[0]["waiting"]
    assert 0 not in jobs[-1]["usage"]["memory_bytes"]
    assert frames[-1]["status"]["totals"]["nodes_lost"] == 1


def test_a_report_spans_a_restart(tmp_path):
    made = recordings.restart()
    report = made.report
    for job in (made.frames[-1]["jobs"]["job"], saved(report, tmp_path / "r.html")):
        assert (job["steps"], job["steps_redone"]) == (report.steps, report.steps_redone)
        troubles = [(e["kind"], e["node"]) for e in job["events"] if e["kind"] != "joined"]
        assert troubles == [("restart", ""), ("lost", "node-1")] and job["nodes_lost"] == 1
        assert job["seconds"] == pytest.approx(report.seconds, abs=0.1)
        # Each step is drawn when it ended, unless that was in the gap.
        ((start_s, end_s),) = job["gaps"]
        for node, _, drawn_s, *_ in (span for span in spans(job) if span[4]):
            assert any(n == node and abs(drawn_s - s) < 0.05 for n, s, _ in made.steps)
        outside = sum(not start_s < time_s < end_s for _, time_s, _ in made.steps)
        assert sum(span[4] for span in spans(job)) == pytest.approx(outside, abs=6)
        assert outside > 0.8 * len(made.steps)
        factor = grid(job, "cholesky")
        assert sum(map(bool, factor["steps"])) == 36 and not any(factor["left"])
    # No scheduler heard of the steps that ended as it died.
    unheard = len(made.steps) - report.steps
    redone = len(made.steps) - len({step for *_, step in made.steps})
    assert 0 <= unheard <= 6 < redone - unheard <= report.steps_redone <= redone


def test_a_step_that_was_running_at_a_restart_keeps_its_time():
    old = JobRecord(5, ("client:x", 1), "job", 100.0)
    old.account.seconds, old.running = 20.0, ({"node": "a", "operation": "slow", "seconds": 14.0},)
    past = m.Past(Opaque(old), m.Tally(), ())
    state = Cluster().core.state
    state.journal.enter("client:x", m.JobTag(1, "job", True, 0.7, 0.3, seconds=23.0, past=past))
    job = frame(state)["jobs"]["job"]
    assert spans(job) == [("a", 6.0, 20.0, 14.0, 0, 0, "slow")]
    assert (job["id"], job["gaps"], job["running"]) == (5, [[20.0, 23.0]], [])


def test_figures_that_were_sent_while_the_client_was_cut_off_reach_it():
    fault = sim.Fault(
        "partition", progress=0.3, target="scheduler", peer="client", duration_s=1.0, breaks=True
    )
    made = film(ml.linalg.cholesky(source("generated", 16, 16)), [fault])
    job = made.frames[-1]["jobs"]["job"]
    assert made.report.steps == job["steps"] == len(made.steps) and not job["gaps"]


def test_a_step_that_hangs_is_shown_where_it_runs(jam, reports):
    (listed,) = jam.jammed["status"]["running"]
    assert listed["job"] == jam.jammed["jobs"]["slow"]["id"] and not listed["abandoned"]
    states = {"running": "running", "cancelled": "cancelled"}
    jobs = [(jam.jammed["jobs"]["slow"], "running"), (jam.after["jobs"]["slow"], "cancelled")]
    for job, state in jobs + [(jobs_in(reports / f"{name}.html")[0], name) for name in states]:
        (step,) = job["running"]
        assert (job["state"], job["waiting"]) == (state, "")
        assert (step["operation"], step["node"]) == ("hold", jam.node) and step["seconds"] >= 0.5
        assert listed["seconds"] <= step["seconds"] <= job["seconds"] - step["start_s"] + 0.01
        assert sum(span[4] for span in spans(job)) == job["steps"] > 0
        assert job["usage"]["cores"] and not job["gaps"]
        assert step["grid"] == grid(job, "hold")["id"] and grid(job, "hold")["left"] == [1] * 4


def test_a_step_that_has_ended_since_the_heartbeat_is_not_running():
    cluster = Cluster("a")
    cluster.submit(ml.ones((4, 4), tile=4, block=2))
    ((_, order, _),) = cluster.running
    cluster.send("a", m.Vitals(0.0, 0, 0, (m.StepUnderWay(order.attempt, "full", 3.0),)))
    assert len(frame(cluster.core.state)["status"]["running"]) == 1
    cluster.report("a", (), (m.Advanced(order.attempt, order.future, 0, (0,), 3.0, False),))
    assert not frame(cluster.core.state)["status"]["running"]


def test_a_step_that_was_lost_with_its_node_keeps_its_time():
    cluster = Cluster("a")
    cluster.submit(ml.ones((4, 4)))
    (round,), state = cluster.core.state.rounds, cluster.core.state
    round.record = state.journal.enter("client:x", m.JobTag(1, "job", True, 0.0, 1.0, seconds=30))
    under_way = m.StepUnderWay(cluster.running[0].order.attempt, "full", 25.0)
    cluster.send("a", m.Vitals(0.0, 0, 0, (under_way,)))
    for _ in range(5):
        cluster.tick("client:x")
    assert frame(state)["status"]["nodes"][0]["state"] == "silent"
    cluster.kill("a")
    job = frame(state)["jobs"]["job"]
    # This clock stands still, so the two seconds of silence come off the end.
    assert spans(job) == [("a", 5.0, 28.0, 23.0, 0, 0, "full")] and not job["running"]


async def test_a_cancelled_job_has_its_pictures_on_an_event_loop_too(tmp_path):
    with Gate(tmp_path / "gate") as gate:
        async with ml.AsyncClient(threads=1) as client:
            job = await client.submit(hold(ml.ones((2, 2)) @ ml.ones((2, 2)), gate.path))
            await asyncio.to_thread(gate.reached)
            assert pickle.loads(pickle.dumps(job.report)) == copy.deepcopy(job.report)
            assert saved(job.report, tmp_path / "r.html")["state"] == "running"
            job.cancel()
            with pytest.raises((CancelledError, asyncio.CancelledError)):
                await job
            gate.open()
    told = saved(job.report, tmp_path / "r.html")
    assert sum(span[4] for span in spans(told)) == told["steps"] == job.report.steps > 0
    assert told["state"] == "cancelled" and not told["coverage_known"]


def test_a_job_behind_another_is_queued_and_names_its_company(jam, reports):
    for job in (jam.jammed["jobs"][recordings.MARKUP], *jobs_in(reports / "queued.html")):
        assert not job["begun"] and f"threads of {jam.node} are taken by hold" in job["waiting"]
        assert job["company"] == ["slow"]
    assert jam.jammed["status"]["jobs_waiting"] == 1
    assert jam.after["jobs"]["failed"]["company"] == []


def test_a_brief_job_is_not_given_the_readings_of_the_one_before():
    cluster = Cluster("a")
    journal = cluster.core.state.journal
    cluster.send("a", m.Report((), (), (), (), (), 10**6, 10**6, 10**6))
    journal.conclude(journal.enter("client:x", m.JobTag(1, "tiny", True, 0.0, 1.0)), "done")
    usage = frame(cluster.core.state)["jobs"]["tiny"]["usage"]
    assert usage["cores"] == usage["memory_bytes"] == [None]
    assert usage["network_bytes_s"] == usage["spill_bytes_s"] == [0]


def test_the_supervisor_tells_the_cpu_of_an_engine_that_is_too_busy_to():
    cluster = Cluster("a")
    cluster.send("a", m.Vitals(5.0, 0, 0))
    cluster.core.handle(Received(1, m.Watch("a", 1, "running", 7.0)), 2.0)
    assert frame(cluster.core.state)["status"]["nodes"][0]["cores"] == 1


@pytest.mark.parametrize("link_first", [True, False])
def test_a_killed_engine_is_said_to_be_killed(link_first):
    cluster = Cluster("a")
    cluster.core.state.journal.enter("client:x", m.JobTag(1, "job", True, 0.0, 1.0))
    if link_first:
        cluster.kill("a")
    cluster.send("supervisor", m.Crashed("a", 1, "was killed by signal 9", ()))
    told = frame(cluster.core.state)
    for events in (told["status"]["events"], told["jobs"]["job"]["events"]):
        lost = [event["text"] for event in events if event["kind"] == "lost"]
        assert lost == ["its engine was killed by signal 9"]


@pytest.mark.parametrize("method", ["cg", "svd"])
def test_an_iteration_shows_its_residual_and_is_not_done_halfway(method):
    jobs = [each["jobs"]["job"] for each in recordings.iteration(method).frames if each["jobs"]]
    halfway = next(job for job in jobs if job["steps"] >= jobs[-1]["steps"] / 2)
    assert 0.05 < halfway["progress"] < 0.85 and halfway["convergence"].startswith("iteration ")
    _, turns, residuals, goals = zip(*jobs[-1]["residuals"], strict=True)
    assert list(turns) == sorted(turns) and residuals[0] > goals[-1] >= residuals[-1]


def test_residuals_are_bounded_and_keep_both_ends():
    residuals = iterations.Residuals()
    for turn in range(5000):
        residuals.add(turn, (turn, 1.0, 0.0))
    turns = [point[1] for point in residuals.points()]
    assert len(turns) <= iterations.MAX_POINTS and (turns[0], turns[-1]) == (0, 4999)


def test_only_the_tiles_that_will_run_are_counted():
    X = ml.random((48, 160), seed=0, tile=16)
    made = film(ml.linalg.cholesky(X @ (X.T + 0) + ml.eye(48, tile=16)), nodes=1)
    grids = [g for each in made.frames for job in each["jobs"].values() for g in job["grids"]]
    products = [each for each in grids if each["name"] == "matmul"]
    assert any(any(each["left"]) for each in products) and not any(products[-1]["left"])
    assert {tuple(each["steps"]) for each in products} == {(10, 0, 0, 10, 10, 0, 10, 10, 10)}
    assert {"random", "eye"} <= {each["name"] for each in grids}


def test_a_lost_tile_is_undone_until_it_is_made_again():
    fault = sim.Fault("crash", progress=0.6, target="node-1", restart=False, silent=False)
    made = film(ml.linalg.cholesky(source("generated", 16, 16)), [fault])
    last = made.frames[-1]["jobs"]["job"]
    for each in made.frames[:-1]:
        for told in (g for job in each["jobs"].values() for g in job["grids"]):
            assert min(told["left"]) >= 0
    before, after = (grid(each["jobs"]["job"], "cholesky") for each in made.frames[-2:])
    assert before["steps"] == after["steps"] and sum(after["steps"]) > 120
    assert sum(sum(each["steps"]) for each in last["grids"]) == last["steps"]


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(60))
def test_the_record_agrees_with_the_report_under_any_faults(seed, tmp_path):
    faults = spread(sim.Faults.random(seed), seed, events=1500)
    made = film(ml.linalg.cholesky(source("generated", 32, 16)), faults, seed=seed)
    job = saved(made.report, tmp_path / "r.html")
    drawn = sum(span[4] for span in spans(job))
    assert drawn == job["steps"] or (drawn < job["steps"] and job["gaps"])
    assert job["steps"] <= len(made.steps) and job["state"] == "done"
    assert job["steps"] - job["steps_redone"] <= len({step for *_, step in made.steps})
    for told in (job for each in made.frames for job in each["jobs"].values()):
        assert all(0 <= step["seconds"] <= told["seconds"] + 0.1 for step in told["running"])
        assert all(min(each["left"]) >= 0 for each in told["grids"])


def test_a_long_step_is_drawn_from_its_start():
    line = timeline.Timeline()
    for start_s in (1.0, 1.0, 3.0, 3.0):  # Reported in pairs, they take both lanes.
        line.add("a", 2, [start_s, start_s + 0.1, 0.1, 1, 0, "gemm"])
    line.add("a", 2, [0.0, 25.0, 25.0, 1, 0, "slow"])
    assert ("a", 0.0, 25.0, 25.0, 1, 0, "slow") in spans({"timeline": line.plain()})
