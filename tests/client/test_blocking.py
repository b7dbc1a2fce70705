"""The blocking client, embedded."""

import gc
import os
import socket
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import madlinq as ml
from madlinq.client import current_client, session
from madlinq.matrix import iterative, keep
from tests.cluster.rig import (
    ARRAY,
    PATIENCE_S,
    assert_factor,
    assert_serves,
    gated_cholesky,
    hold,
    sign,
    signatures,
    source,
    until,
)


def test_a_job_reports_its_progress_and_cost(client, gate):
    job = client.submit(gated_cholesky(source("generated"), gate.path))
    gate.reached()
    assert until(lambda: job.progress) < 1
    assert not job.done()
    gate.open()
    assert_factor(job.result(PATIENCE_S))
    report = job.report
    assert (job.done(), job.progress, job.cancel()) == (True, 1, False)
    assert report.steps > report.vertices >= 120  # 8 potrf, 28 trsm, 28 syrk and 56 gemm.
    assert report.seconds > 0 and report.peak_memory > 0
    assert (report.steps_redone, report.bytes_sent, report.bytes_spilled) == (0, 0, 0)


def test_a_job_goes_on_after_a_timeout_and_others_pass_it(client, gate):
    job = client.submit(hold(ml.ones((2, 2)), gate.path))
    gate.reached()
    with pytest.raises(TimeoutError):
        job.result(timeout=0.01)
    assert_serves(client)
    gate.open()
    assert job.result(PATIENCE_S).sum() == 4


@pytest.mark.parametrize("way", ["cancel", "close"])
def test_a_job_that_is_stopped_raises_cancelled_error(client, gate, way):
    job = client.submit(hold(ml.ones((2, 2)), gate.path))
    gate.reached()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(job.cancel if way == "cancel" else client.close)
        with pytest.raises(CancelledError):
            job.result(PATIENCE_S)
        gate.open()
    assert job.done()


def test_threads_share_a_client(client):
    A = source("uploaded", 64, 32)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: (A * k).compute(), range(8)))
    np.testing.assert_array_equal(results, [ARRAY * k for k in range(8)])


def test_the_innermost_client_is_the_default_and_closes_with_its_block(client):
    with ml.Client(threads=1) as inner:
        assert current_client() is inner
        assert [(node.pid, node.threads) for node in inner.nodes()] == [(os.getpid(), 1)]
    assert current_client() is client
    inner.close()
    with pytest.raises(RuntimeError, match="closed"):
        inner.submit(ml.ones(1))


def test_closing_ends_the_clients_threads():
    before = set(threading.enumerate())
    with ml.Client(threads=2) as client:
        assert_serves(client)
        started = set(threading.enumerate()) - before
    assert started
    until(lambda: not any(thread.is_alive() for thread in started))


def held_megabytes(client):
    gc.collect()
    probe = client.submit(ml.ones(1))
    probe.result(PATIENCE_S)
    return round(probe.report.peak_memory / 1e6)


def test_a_persisted_matrix_is_freed_with_its_last_reference(client):
    kept = ml.ones((500, 500), tile=100).persist()
    view = kept.T
    del kept
    until(lambda: held_megabytes(client) == 2)
    job = client.submit(view)
    assert job.result().sum() == 500 * 500
    assert job.report.steps == 0
    del view, job
    until(lambda: held_megabytes(client) == 0)


def test_a_persisted_descendant_does_not_keep_its_ancestor(client):
    parent = ml.ones((500, 500), tile=100).persist()
    child = (parent[:250] + 1).persist()
    until(lambda: held_megabytes(client) == 3)
    del parent
    until(lambda: held_megabytes(client) == 1)
    assert child.sum().compute() == 2 * 250 * 500


def test_a_persisted_matrix_is_computed_once_and_never_overwritten(client, tmp_path):
    @ml.tile_op(dtype=float)
    def signed(x, log):
        sign(log)
        return x.copy()

    log = str(tmp_path / "log")
    kept = signed(source("generated", 64, 32), log).persist(copies=2, check=0)
    assert_factor(ml.linalg.cholesky(kept).compute())
    kept.compute()[:] = 0
    np.testing.assert_array_equal(kept.compute(), ARRAY)
    assert len(signatures(log)) == 4


def test_an_iteration_is_one_job_whose_memory_stays_flat(client):
    @iterative(out=lambda x: x)
    def halve(x):
        while (yield x.max()) > 2.0**-20:
            x = yield keep(x / 2)
        return x

    x = ml.ones((200, 200), tile=100)
    job = client.submit(halve(x))
    np.testing.assert_array_equal(job.result(PATIENCE_S), np.full((200, 200), 2.0**-20))
    assert job.report.vertices >= 20 * 4
    assert job.report.peak_memory <= 4 * 200 * 200 * 8


def test_cancelling_an_iteration_closes_its_generator(client, gate):
    closed = threading.Event()

    @iterative(out=lambda x: x)
    def stuck(x):
        try:
            yield hold(x, gate.path)
        finally:
            closed.set()
        return x

    job = client.submit(stuck(ml.ones((2, 2))))
    gate.reached()
    job.cancel()
    assert closed.wait(PATIENCE_S)


def test_blas_has_one_thread_in_a_kernel_and_its_own_count_afterwards(client):
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    @ml.tile_op(dtype=float)
    def count(x):
        return x * max(counts())

    with threadpool_limits(2, "blas"):
        before = counts()
        assert count(ml.ones((8, 8), tile=1)).max().compute() == 1
        assert counts() == before
    with threadpool_limits(1, "blas"):
        assert counts() == {1}, "the host has lost control of its own BLAS"


def test_an_operation_cannot_wait_for_a_job(client):
    @ml.tile_op(dtype=float)
    def nested(x):
        return x * ml.ones(3).sum().compute()

    with pytest.raises(RuntimeError, match="cannot wait for a job"):
        client.submit(nested(ml.ones((2, 2)))).result(PATIENCE_S)


def test_an_array_that_changed_between_jobs_is_an_error(client):
    array = np.ones((4, 4))
    A = ml.from_array(array, tile=2)
    assert A.sum().compute() == 16
    array[3, 3] = 2
    with pytest.raises(ml.InputError, match=r"shape \(4, 4\) has changed within rows 0:4"):
        (A + 1).compute()
    assert ml.from_array(array).sum().compute() == 17


def test_an_unreachable_head_is_named(monkeypatch):
    monkeypatch.setattr(session, "_CONNECT_S", 0.2)
    with socket.socket() as unused:  # Bound, so that nothing else can listen there.
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"cannot reach a scheduler at {address}"):
            ml.Client(address)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"nodes": -1}, "nodes must be"),
        ({"nodes": 1.5}, "nodes must be"),
        ({"threads": 0}, "threads must be"),
        ({"memory": "plenty"}, "memory must be"),
        ({"memory": 0}, "memory must be"),
        ({"address": "no-port"}, "no-port"),
        ({"address": "127.0.0.1:0", "threads": 2}, "cannot go with the address"),
        ({"nodes": 1, "token": ""}, "token is empty"),
        ({"spill_dir": f"{__file__}/below"}, "cannot spill to"),
    ],
)
def test_bad_arguments_are_named(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        ml.Client(**arguments)


def test_bad_options_are_refused_at_the_call(client):
    x = ml.ones(1)
    with pytest.raises(TypeError, match=r"no option 'pipeline'.*pipelined"):
        client.submit(x, pipeline=False)
    for check in (-1, "some", float("nan")):
        with pytest.raises(ValueError, match="check must be"):
            client.submit(x, check=check)
    with pytest.raises(ValueError, match="copies must be"):
        x.persist(copies=0)
    with pytest.raises(TypeError, match="expected a Matrix"):
        client.submit(np.ones(1))
    with pytest.raises(ValueError, match="embedded"):
        client.scale(2)


def test_an_error_in_shaping_a_result_fails_that_job_alone(monkeypatch):
    def exhausted(*_):
        raise MemoryError("no room for the result")

    with ml.Client(threads=1) as client:
        with monkeypatch.context() as patch, pytest.raises(MemoryError, match="no room"):
            patch.setattr(ml.Matrix, "_value", exhausted)
            client.submit(ml.ones(3)).result(PATIENCE_S)
        assert client.compute(ml.ones(3).sum()) == 3


def test_a_client_waits_for_a_scheduler_of_its_own(monkeypatch):
    monkeypatch.setattr(session, "_CONNECT_S", 0)
    with ml.Client(threads=1) as client:
        assert client.compute(ml.ones(3).sum()) == 3
