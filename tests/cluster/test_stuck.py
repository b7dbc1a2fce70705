"""Functions that hang, leak or kill their node, in real processes. The next job must run."""

import ctypes
import os
import re
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import CancelledError

import numpy as np
import psutil
import pytest

import madlinq as ml
from madlinq.backend.threads import single_threaded
from madlinq.node import steps
from madlinq.scheduler import replacing
from tests.cluster.rig import (
    PATIENCE_S,
    ROOT,
    assert_factor,
    assert_serves,
    hold,
    pids,
    sign,
    signatures,
    source,
    until,
)
from tests.cluster.test_published import status


@ml.tile_op(blockwise="tiles", dtype=float, pure=True)
def spin(x, log):
    sign(log)
    while True:
        threading.Event().wait(0.01)


@ml.tile_op(blockwise="tiles", dtype=float)
def hog(x, log):
    sign(log)
    ctypes.PyDLL(None).pause()  # Unlike CDLL, PyDLL keeps the GIL during a call.


@ml.tile_op(blockwise="tiles", dtype=float)
def leak(x, log, how):
    """Fills the address space that it allows its process, and keeps it unless told otherwise."""
    sign(log)
    limit = psutil.Process().memory_info().vms + (400 << 20)
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
    hoard = [] if how == "local" else vars(sys).setdefault("hoard", [])
    try:
        while True:
            hoard.append(np.empty(48 << 20, np.uint8))
    except MemoryError:
        if how != "quietly":
            raise
    return x + 1


@ml.tile_op(blockwise="tiles", dtype=float)
def bomb(x, log):
    sign(log)
    os.killpg(0, signal.SIGKILL)


def test_cancelling_frees_every_thread_and_keeps_the_blocks(cluster, gate):
    kept, engines = cluster.persist(source("uploaded")), pids(cluster)
    hung = cluster.submit(hold(source("generated"), gate.path), name="hung")
    gate.reached(2)
    following = cluster.submit(kept.sum())
    until(lambda: "are taken by hold of job" in following.waiting)
    until(lambda: "are taken by hold of job" in status(cluster.address))
    hung.cancel()
    following.result(PATIENCE_S)
    assert re.search(r"abandoned .* hold\n", status(cluster.address))
    assert pids(cluster) == engines and following.report.steps_redone == 0


def test_an_embedded_client_interrupts_what_it_can_and_goes_on(gate, tmp_path):
    log, before = str(tmp_path / "log"), set(steps.running)
    holders = set(single_threaded._holders)

    @ml.iterative(out=lambda A: A, pure=True)
    def stalls(A):
        yield A.sum()
        hold.kernel(A, gate.path)

    with ml.Client(threads=2) as client:
        jobs = [client.submit(stalls(ml.ones((2, 2))))]
        gate.reached()
        jobs += [
            client.submit(op(ml.ones((2, 2)), x)) for op, x in ((spin, log), (hold, gate.path))
        ]
        until(lambda: signatures(log) and gate.reached(2))
        for job in jobs:
            job.cancel()
        with pytest.raises(CancelledError):
            jobs[0].result(PATIENCE_S)
        assert_serves(client)
        until(lambda: len(steps.running - before) == 1)  # Nothing interrupts a wait for a lock.
        until(lambda: set(single_threaded._holders) <= holders)
        gate.open()


@pytest.mark.soak
def test_the_interpreter_exits_though_a_function_never_returns():
    program = """
import threading, madlinq as ml
started = threading.Event()
op = ml.tile_op(dtype=float, pure=True)(lambda x: started.set() or threading.Event().wait())
client = ml.Client(threads=1)
job = client.submit(op(ml.ones((2, 2))))
started.wait()
job.cancel()
print(ml.ones(3).sum().compute())
"""
    command = [sys.executable, "-c", program]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE_S)
    assert (run.returncode, run.stdout) == (0, "3.0\n")


def test_an_engine_is_replaced_if_a_cancelled_function_holds_the_gil(
    cluster, tmp_path, monkeypatch
):
    monkeypatch.setattr(replacing, "BLOCKING_TICKS", 1)
    log, kept = str(tmp_path / "log"), cluster.persist(source("uploaded"))
    before = cluster.compute(kept)
    hung = cluster.submit(hog(ml.ones((2, 2)), log))
    ((victim, _),) = until(lambda: signatures(log))
    hung.cancel()
    np.testing.assert_array_equal(cluster.submit(kept + 0).result(PATIENCE_S), before)
    until(lambda: len(pids(cluster) - {victim}) == 2)


@pytest.mark.soak
def test_an_engine_with_a_step_that_never_ends_hands_over_and_is_replaced(
    cluster, gate, monkeypatch
):
    monkeypatch.setattr(replacing, "LINGERING_TICKS", 4)
    kept = cluster.persist(ml.linalg.cholesky(source("uploaded")))
    hung = cluster.submit(hold(ml.ones((2, 2)), gate.path))
    victim = gate.reached()
    hung.cancel()
    until(lambda: len(pids(cluster) - {victim}) == 2)
    fetch = cluster.submit(kept)
    assert_factor(fetch.result(PATIENCE_S))
    assert fetch.report.steps == 0


@pytest.mark.parametrize(
    "how", ["quietly", *(pytest.param(x, marks=pytest.mark.soak) for x in ("loudly", "local"))]
)
def test_an_engine_is_replaced_if_a_function_leaks_all_its_memory(tmp_path, how):
    log = str(tmp_path / "log")
    with ml.Client(nodes=1, threads=1, memory="200MB") as client:
        kept, engines = client.persist(source("uploaded")), pids(client)
        job = client.submit(leak(ml.ones((2, 2)), log, how), check=0)
        if how == "quietly":
            until(lambda: job.done() and pids(client) - engines)
        else:
            error = MemoryError if how == "local" else ml.JobFailed
            with pytest.raises(error, match="allocate" if how == "local" else "leak.*of memory"):
                job.result(PATIENCE_S)
        assert client.submit(kept.sum()).result(PATIENCE_S) > 0
        assert (pids(client) == engines) == (how == "local")


@pytest.mark.soak
@pytest.mark.parametrize("on_head", [False, True])
def test_a_step_that_kills_its_process_group_fails_its_job_after_three(
    processes, tmp_path, on_head
):
    head, address = processes.head(threads=int(on_head))
    log = str(tmp_path / "log")

    def start():
        return processes.head(address, threads=1)[0] if on_head else processes.join(address)

    node = head if on_head else start()
    with ml.Client(address) as client:
        doomed = client.submit(bomb(source("generated"), log))
        innocent = client.submit(ml.linalg.cholesky(source("uploaded")))

        def restarted_until_done():
            nonlocal node
            node = node if node.poll() is None else start()
            return doomed.done() and innocent.done()

        until(restarted_until_done, 2 * PATIENCE_S)
        with pytest.raises(ml.JobFailed, match=r"bomb.* 3 times.* was lost"):
            doomed.result()
        assert innocent.result().shape == (128, 128) and len(signatures(log)) == 3
