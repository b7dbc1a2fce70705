"""madlinq as a guest on somebody else's stock asyncio loop."""

import asyncio
import subprocess
import sys

import numpy as np
import pytest

import madlinq as ml
from tests.cluster.rig import ARRAY, assert_factor, hold, source


async def test_the_async_client_computes_persists_and_submits():
    async with ml.AsyncClient(threads=2) as client:
        A = await client.persist(source("uploaded", 64, 32))
        job = await client.submit(ml.linalg.cholesky(A))
        L, (double, total) = await asyncio.gather(job, client.compute((A * 2, A.sum())))
    assert_factor(L)
    np.testing.assert_array_equal(double, ARRAY * 2)
    assert total == pytest.approx(ARRAY.sum())
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_the_loop_runs_during_a_kernel_and_cancelling_the_wait_cancels_the_job(gate):
    async with ml.AsyncClient(threads=2) as client:
        job = await client.submit(hold(ml.ones((2, 2)), gate.path))
        await asyncio.to_thread(gate.reached)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(job, 0.01)
        assert job.done()
        gate.open()
        assert await client.compute(ml.ones(3).sum()) == 3


async def test_blocking_compute_works_inside_a_running_loop():
    assert ml.ones(3).sum().compute() == 3
    async with ml.AsyncClient():
        assert ml.ones(4).sum().compute() == 4


async def test_a_service_can_host_a_whole_cluster():
    async with (
        ml.Scheduler(listen="127.0.0.1:0") as scheduler,
        ml.Node(scheduler.address, threads=1),
        ml.AsyncClient(scheduler.address) as client,
    ):
        async with ml.Node(scheduler.address, threads=1):
            kept = await client.persist(ml.linalg.cholesky(source("uploaded")))
            assert len(client.nodes()) == 2
        job = await client.submit(kept)
        assert_factor(await job)
        assert job.report.steps == 0, "the node that left did not hand its blocks over"
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_node_with_the_wrong_token_cannot_join():
    async with ml.Scheduler(token="right") as scheduler:
        with pytest.raises(ConnectionError, match="different token"):
            await ml.Node(scheduler.address, token="wrong").start()


async def test_an_address_in_use_is_named():
    async with ml.Scheduler() as scheduler:
        with pytest.raises(OSError, match=scheduler.address.partition(":")[2]):
            await ml.Scheduler(listen=scheduler.address).start()


GUEST = """
import asyncio, logging, signal

def settings():
    loop = asyncio.new_event_loop()
    loop.close()
    handlers = {number: signal.getsignal(number) for number in signal.valid_signals()}
    ours = logging.getLogger("madlinq")
    logs = [(list(log.handlers), log.level, log.propagate) for log in (logging.root, ours)]
    return type(loop), handlers, logs

async def serve():
    before = settings()
    import madlinq as ml

    async with ml.Scheduler() as s, ml.Node(s.address), ml.AsyncClient(s.address) as client:
        assert await client.compute(ml.ones(3).sum()) == 3
        assert ml.ones(3).sum().compute() == 3
        assert settings() == before

asyncio.run(serve())
"""


def test_the_hosts_loop_policy_signals_and_logging_are_left_alone():
    run = subprocess.run([sys.executable, "-c", GUEST], capture_output=True, text=True)
    assert (run.returncode, run.stderr) == (0, "")
