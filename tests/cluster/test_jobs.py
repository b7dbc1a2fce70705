"""Jobs, and their errors, on two node processes."""

import os
import threading
import traceback
from concurrent.futures import CancelledError

import numpy as np
import pytest

import madlinq as ml
from tests.cluster.rig import (
    ARRAY,
    PATIENCE_S,
    assert_factor,
    assert_serves,
    gated_cholesky,
    hold,
    pass_gate,
    pids,
    sign,
    signatures,
    source,
    until,
)


def test_the_nodes_are_other_processes_and_all_work(cluster, tmp_path):
    @ml.tile_op(dtype=float)
    def signed(x, log):
        sign(log)
        return x

    log = str(tmp_path / "log")
    np.testing.assert_array_equal(cluster.compute(signed(source("generated"), log)), ARRAY)
    assert {pid for pid, _ in signatures(log)} == pids(cluster) - {os.getpid()}
    assert [(node.threads, node.memory) for node in cluster.nodes()] == [(1, 200_000_000)] * 2


@pytest.mark.parametrize("pipelined", [True, False])
@pytest.mark.parametrize("kind", ["generated", "uploaded"])
def test_a_cluster_gives_the_same_bits_as_one_process(cluster, kind, pipelined):
    L = ml.linalg.cholesky(source(kind, 48, 20))
    job = cluster.submit(L, pipelined=pipelined)
    assert_factor(job.result(PATIENCE_S))
    with ml.Client() as embedded:
        np.testing.assert_array_equal(job.result(), embedded.compute(L))
    assert job.report.bytes_sent >= ARRAY.nbytes / 2
    assert job.report.steps_redone == 0


@pytest.mark.parametrize("pipelined", [True, False])
def test_a_child_overtakes_its_parent_only_when_pipelined(cluster, gate, tmp_path, pipelined):
    log, path = str(tmp_path / "log"), gate.path

    @ml.tile_op(blockwise="elements", dtype=float)
    def parent(x):
        if x[0, 0] == 1:
            pass_gate(path)
        sign(log, "parent")
        return x + 1

    @ml.tile_op(blockwise="elements", dtype=float)
    def child(x):
        sign(log, "child")
        return x * 10

    @ml.program
    def chain(A):
        A[0, 0] = child(parent(A[0, 0]))
        return A

    one_tile = ml.from_function(lambda i, j: j + 0 * i, (1, 2), tile=2, block=1)
    job = cluster.submit(chain(one_tile), pipelined=pipelined)
    parents_node = gate.reached()
    if pipelined:
        (childs_node,) = until(lambda: [pid for pid, word in signatures(log) if word == "child"])
        assert childs_node != parents_node
    else:
        # The scheduler knows of the parent's first block, and the idle node has since run a job.
        until(lambda: job.report.steps >= 3)
        assert cluster.submit(ml.ones(1)).result(PATIENCE_S) == 1
    gate.open()
    np.testing.assert_array_equal(job.result(PATIENCE_S), [[10, 20]])
    order = "parent child parent child" if pipelined else "parent parent child child"
    assert [word for _, word in signatures(log)] == order.split()


def test_several_clients_run_several_jobs_at_once(cluster):
    with ml.Client(cluster.address) as second:
        A = source("uploaded", 32, 16)
        jobs = {
            (client, k): client.submit(A @ A + k) for k in range(3) for client in (cluster, second)
        }
        for (_, k), job in jobs.items():
            np.testing.assert_allclose(job.result(PATIENCE_S), ARRAY @ ARRAY + k, atol=1e-9)


@pytest.mark.parametrize("way", ["cancel", "close"])
@pytest.mark.parametrize("kind", ["generated", "uploaded"])
def test_a_job_outlives_another_clients_that_shares_its_stages(cluster, gate, kind, way):
    L = gated_cholesky(source(kind), gate.path)
    with ml.Client(cluster.address) as second:
        theirs = second.submit(L)
        gate.reached()
        ours = cluster.submit(L)
        until(lambda: ours.progress or ours.report.seconds)
        theirs.cancel() if way == "cancel" else second.close()
        gate.open()
        assert_factor(ours.result(PATIENCE_S))
        with pytest.raises(CancelledError):
            theirs.result(PATIENCE_S)


def test_cancelling_stops_the_work_that_has_not_started(cluster, gate):
    job = cluster.submit(hold(source("generated"), gate.path))
    gate.reached(2)
    assert job.cancel()
    with pytest.raises(CancelledError):
        job.result(PATIENCE_S)
    gate.open()
    assert_serves(cluster)
    assert len(signatures(gate.path)) < 64


def test_a_users_exception_keeps_its_type_and_remote_traceback(cluster):
    class Refusal(Exception):
        def __init__(self, code, reason):
            super().__init__(f"{code}: {reason}")
            self.code = code

    @ml.tile_op(dtype=float)
    def picky(x):
        raise Refusal(7, "not this tile")

    with pytest.raises(Refusal, match="7: not this tile") as caught:
        cluster.compute(picky(source("generated")))
    assert caught.value.code == 7
    assert "in picky" in str(caught.value.__cause__)
    assert "Raised in picky on " in "".join(traceback.format_exception(caught.value))
    assert_serves(cluster)


def test_an_exception_that_cannot_be_pickled_still_arrives(cluster):
    @ml.tile_op(dtype=float)
    def awkward(x):
        error = ArithmeticError("it holds a lock")
        error.lock = threading.Lock()
        raise error

    with pytest.raises(ArithmeticError, match="it holds a lock"):
        cluster.compute(awkward(ml.ones((2, 2))))
    assert_serves(cluster)


def test_a_function_that_cannot_be_pickled_is_named_as_the_cause(cluster):
    lock = threading.Lock()

    @ml.tile_op(dtype=float)
    def guarded(x):
        with lock:
            return x

    with pytest.raises(TypeError, match=r"(?s)pickle.*must be picklable"):
        cluster.compute(guarded(ml.ones((2, 2))))
    assert_serves(cluster)


def test_sys_exit_in_an_operation_fails_the_job_and_not_the_node(cluster):
    @ml.tile_op(dtype=float)
    def quitter(x):
        raise SystemExit(3)

    before = pids(cluster)
    with pytest.raises(ml.JobFailed, match="SystemExit"):
        cluster.compute(quitter(ml.ones((2, 2))))
    assert_serves(cluster)
    assert pids(cluster) == before


def test_indefinite_input_names_the_minor_in_the_whole_matrix(cluster):
    array = ARRAY.copy()
    array[76, 76] = -1
    with pytest.raises(np.linalg.LinAlgError, match=r"\b77"):
        cluster.compute(ml.linalg.cholesky(ml.from_array(array, 32, 8)))
    assert_serves(cluster)


def test_a_client_waits_for_nodes(cluster):
    cluster.wait_for_nodes(2)
    with pytest.raises(TimeoutError, match="2 of 3 nodes joined"):
        cluster.wait_for_nodes(3, timeout=0)
    with ml.Client() as embedded, pytest.raises(ValueError, match="embedded client has one node"):
        embedded.wait_for_nodes(2)


def test_a_wrong_token_is_refused_and_the_cluster_goes_on(cluster):
    with pytest.raises(ConnectionError, match="different token"):
        ml.Client(cluster.address, token="not the cluster's")
    assert_serves(cluster)


def test_the_environment_can_name_the_cluster(cluster, monkeypatch):
    monkeypatch.setenv("MADLINQ_ADDRESS", cluster.address)
    with ml.Client() as client:
        assert pids(client) == pids(cluster)
        with pytest.raises(ValueError, match="--join"):
            client.scale(3)
