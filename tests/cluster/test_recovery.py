"""Real processes, really killed, while a Cholesky factorisation stands at a gate."""

import ctypes
import os
import signal

import numpy as np
import psutil
import pytest

import madlinq as ml
from madlinq.scheduler import recovery
from tests.cluster.rig import (
    ARRAY,
    PATIENCE_S,
    Gate,
    Processes,
    assert_factor,
    assert_serves,
    gated_cholesky,
    hold,
    indispensable,
    is_gone,
    kill_node,
    pids,
    sign,
    signatures,
    source,
    until,
)

SOURCES = ["generated", "uploaded"]
each_source = pytest.mark.parametrize("kind", SOURCES)


def lose(client, pid):
    kill_node(pid)
    until(lambda: pid not in pids(client))


@each_source
def test_a_killed_engine_is_restarted(cluster, gate, kind):
    names = {node.name for node in cluster.nodes()}
    job = cluster.submit(gated_cholesky(source(kind), gate.path))
    victim = indispensable(cluster, gate)
    os.kill(victim, signal.SIGKILL)
    gate.open()
    assert_factor(job.result(PATIENCE_S))
    assert job.report.steps_redone > 0
    until(lambda: len(pids(cluster) - {victim}) == 2)
    assert {node.name for node in cluster.nodes()} == names


@each_source
def test_a_job_outlives_a_whole_node(cluster, gate, kind):
    job = cluster.submit(gated_cholesky(source(kind), gate.path))
    lose(cluster, indispensable(cluster, gate))
    gate.open()
    assert_factor(job.result(PATIENCE_S))
    assert 0 < job.report.steps_redone < job.report.steps / 2
    assert len(cluster.nodes()) == 1


@each_source
def test_half_the_nodes_are_killed_and_added_back(cluster, gate, kind):
    job = cluster.submit(gated_cholesky(source(kind), gate.path))
    lose(cluster, gate.reached())
    survivor = gate.reached(2)
    progress = until(lambda: job.progress)
    cluster.scale(2)
    assert len(pids(cluster) - {survivor}) == 1
    assert job.progress >= progress > 0
    gate.open()
    assert_factor(job.result(PATIENCE_S))


@each_source
def test_with_no_node_left_a_job_waits_and_says_so(cluster, gate, kind):
    job = cluster.submit(gated_cholesky(source(kind), gate.path))
    gate.reached()
    for pid in pids(cluster):
        lose(cluster, pid)
    gate.open()
    until(lambda: "no nodes" in job.waiting)
    assert not job.done()
    cluster.scale(2)
    assert_factor(job.result(PATIENCE_S))
    assert job.waiting == ""


@pytest.mark.parametrize(
    "kind", ["both", *(pytest.param(kind, marks=pytest.mark.soak) for kind in SOURCES)]
)
def test_a_stopped_node_is_noticed_and_may_come_back(cluster, gate, kind):
    L = gated_cholesky(source(kind), gate.path)
    job = cluster.submit((L, L.sum()))
    victim = gate.reached()
    os.kill(victim, signal.SIGSTOP)
    try:
        until(lambda: victim not in pids(cluster))
        assert gate.reached(2) != victim
    finally:
        os.kill(victim, signal.SIGCONT)
    until(lambda: victim in pids(cluster))
    gate.open()
    factor, total = job.result(PATIENCE_S)
    assert_factor(factor)
    assert total == pytest.approx(factor.sum(), rel=1e-12)


@pytest.mark.parametrize("seconds", [8, pytest.param(30, marks=pytest.mark.soak)])
def test_code_that_holds_the_gil_is_not_taken_for_dead(cluster, tmp_path, seconds):
    @ml.tile_op(dtype=float)
    def hog(x, log):
        sign(log)
        ctypes.PyDLL(None).sleep(seconds)  # Unlike CDLL, PyDLL keeps the GIL during a call.
        return x + 1

    before, log = pids(cluster), str(tmp_path / "log")
    job = cluster.submit(hog(ml.ones((2, 2)), log))
    np.testing.assert_array_equal(job.result(PATIENCE_S), np.full((2, 2), 2.0))
    assert len(signatures(log)) == 1
    assert pids(cluster) == before


@pytest.mark.parametrize("way", ["sigterm", "scale"])
def test_a_leaving_node_hands_its_blocks_over(cluster, gate, way):
    kept = cluster.persist(ml.linalg.cholesky(source("both")))
    job = cluster.submit(gated_cholesky(source("both"), gate.path))
    gate.reached()
    engines = [psutil.Process(pid) for pid in pids(cluster)]
    if way == "sigterm":
        engines[0].parent().terminate()
    gate.open()
    if way == "scale":
        cluster.scale(1)
    assert_factor(job.result(PATIENCE_S))
    assert job.report.steps_redone == 0
    until(lambda: len(cluster.nodes()) == 1 and any(map(is_gone, engines)))
    fetch = cluster.submit(kept)
    assert_factor(fetch.result(PATIENCE_S))
    assert fetch.report.steps == 0


def test_a_new_node_takes_work_from_a_running_job(cluster, gate):
    cluster.scale(1)
    job = cluster.submit(hold(source("generated"), gate.path))
    first = gate.reached()
    cluster.scale(2)
    assert {first, gate.reached(2)} == pids(cluster)
    gate.open()
    np.testing.assert_array_equal(job.result(PATIENCE_S), ARRAY)


def test_persisted_matrices_survive_a_node_and_two_copies_need_no_work(cluster):
    twice = cluster.persist(ml.linalg.cholesky(source("generated")), copies=2)
    uploaded = cluster.persist(source("uploaded"))
    lose(cluster, min(pids(cluster)))
    np.testing.assert_allclose(cluster.compute(uploaded @ uploaded), ARRAY @ ARRAY, atol=1e-9)
    fetch = cluster.submit(twice)
    assert_factor(fetch.result(PATIENCE_S))
    assert fetch.report.steps == 0


def test_an_operation_that_kills_its_process_fails_only_its_own_job(cluster, tmp_path, monkeypatch):
    # A crash counts only if the supervisor reports it in time.
    monkeypatch.setattr(recovery, "_INQUEST_TICKS", 2 * PATIENCE_S)

    @ml.tile_op(dtype=float)
    def landmine(x, log):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        sign(log)
        os.abort()

    log = str(tmp_path / "log")
    other = cluster.submit(ml.linalg.cholesky(source("uploaded")))
    doomed = cluster.submit(landmine(ml.ones((2, 2)), log))
    with pytest.raises(ml.JobFailed, match=r"landmine.* 3 times"):
        doomed.result(PATIENCE_S)
    assert_factor(other.result(PATIENCE_S))
    crashed = {pid for pid, _ in signatures(log)}
    until(lambda: len(pids(cluster) - crashed) == 2)
    assert_serves(cluster)
    assert len(signatures(log)) == 3


@pytest.mark.parametrize("kind", ["array", "file"])
def test_a_source_that_changed_before_it_was_read_again_is_an_error(cluster, gate, tmp_path, kind):
    array, path = ARRAY.copy(), tmp_path / "A.npy"
    np.save(path, array)
    A = ml.from_array(array, 16, 8) if kind == "array" else ml.read(path, 16, 8)
    job = cluster.submit(gated_cholesky(A, gate.path))
    victim = indispensable(cluster, gate)
    array += 1
    with open(path, "r+b") as file:  # A node may be reading it, and must not find it cut short.
        np.save(file, array)
    lose(cluster, victim)
    gate.open()
    with pytest.raises(ml.InputError, match="changed"):
        job.result(PATIENCE_S)
    assert_serves(cluster)


def test_a_job_goes_on_from_its_blocks_after_the_scheduler_is_killed(tmp_path):
    with Processes() as processes:
        head, address = processes.head()
        for _ in range(2):
            processes.join(address)
        with ml.Client(address) as client:
            until(lambda: len(client.nodes()) == 2)
            for kind in SOURCES:
                with Gate(tmp_path / kind) as gate:
                    head = _restart_under_a_job(processes, head, client, gate, kind)


def _restart_under_a_job(processes, head, client, gate, kind):
    clean = client.submit(ml.linalg.cholesky(source(kind)))
    clean.result(PATIENCE_S)
    job = client.submit(gated_cholesky(source(kind), gate.path, at=7))
    gate.reached()
    until(lambda: job.report.steps > 0.8 * clean.report.steps)
    head.kill()
    head.wait()
    until(lambda: "scheduler" in job.waiting)
    steps_before = job.report.steps
    gate.open()
    head, _ = processes.head(listen=client.address)
    assert_factor(job.result(PATIENCE_S))
    assert job.report.steps - steps_before < 0.3 * clean.report.steps, kind
    return head


def test_a_node_that_has_just_left_can_be_replaced_at_once(cluster):
    leaver = min(pids(cluster))
    psutil.Process(leaver).parent().terminate()
    until(lambda: leaver not in pids(cluster))
    cluster.scale(2)
    assert len(pids(cluster) - {leaver}) == 2
