import asyncio
import threading
import weakref

import numpy as np
import pytest

from madlinq.net import actor
from madlinq.net.actor import Actor
from madlinq.net.core import Core, Finished, Received, Task
from madlinq.net.memory import MemoryTransport
from tests.net.rig import Probe, Recorder, on_both_loops


def call(run, **traits):
    usual = {"run": staticmethod(run), "pool": "kernel", "trivial": False, "brief": False}
    return type(Task)("Call", (Task,), usual | traits, weakref=True)()


class Diary(Core):
    def __init__(self):
        super().__init__()
        self.kinds = []

    def handle(self, event, now_s):
        self.kinds.append(type(event).__name__)
        return super().handle(event, now_s)


@on_both_loops
async def test_start_comes_first_and_idle_follows_a_batch(monkeypatch):
    monkeypatch.setattr(actor, "TURN_S", 60)
    notices = asyncio.Queue()
    host = Actor(Diary(), MemoryTransport(), listen="memory:1", on_notice=notices.put_nowait)
    host.request(lambda: None)
    host.request(lambda: host.core.outbox.notify("hi"))
    await host.start()
    assert await notices.get() == "hi" and host.address == "memory:1"
    assert host.core.kinds[:4] == ["Start", "Request", "Request", "Idle"]
    await asyncio.gather(host.close(), host.close())
    host.request(lambda: 1 / 0)
    await host.close()
    assert host.stopped.result() is None


@pytest.mark.parametrize("busy", ["again", "trivial"])
@on_both_loops
async def test_an_endlessly_busy_core_still_ticks(busy, monkeypatch):
    monkeypatch.setattr(actor, "TICK_S", 0.001)
    ticks, idles = asyncio.Queue(), []

    class Busy(Core):
        def on_idle(self):
            idles.append(1)
            if busy == "again":
                self.outbox.again()
            else:
                self.outbox.run(call(int, trivial=True))

        def on_tick(self):
            ticks.put_nowait(self.outbox.now_s)

    await Probe.up(MemoryTransport(), core=Busy())
    seen = 0
    while len(idles) < seen + 50 or seen < 3:
        await ticks.get()
        seen += 1
    assert len(idles) > seen


@on_both_loops
async def test_requests_from_many_threads_all_arrive():
    host, count, done = await Probe.up(MemoryTransport()), [], asyncio.Event()

    def add():
        count.append(threading.current_thread())
        if len(count) == 8000:
            done.set()

    threads = [
        threading.Thread(target=lambda: [host.request(add) for _ in range(2000)]) for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    await done.wait()
    for thread in threads:
        thread.join()
    assert set(count) == {threading.current_thread()}


@on_both_loops
async def test_tasks_run_in_their_pools():
    host = await Probe.up(MemoryTransport(), threads=3)
    for pool in ("kernel", "disk", "plan"):
        host.do("run", call(threading.current_thread, pool=pool))
        thread = (await host.next(Finished)).result
        assert pool in thread.name and thread.daemon
    host.do("run", call(threading.current_thread, trivial=True))
    assert (await host.next(Finished)).result is threading.current_thread()
    barrier = threading.Barrier(3)
    for _ in range(3):
        host.do("run", call(barrier.wait))
    assert {(await host.next(Finished)).result for _ in range(3)} == {0, 1, 2}


@pytest.mark.parametrize("trivial", [False, True])
@on_both_loops
async def test_a_task_may_raise_anything(trivial):
    def leave():
        raise SystemExit(3)

    host = await Probe.up(MemoryTransport())
    host.do("run", call(leave, trivial=trivial))
    assert (await host.next(Finished)).error.code == 3


@on_both_loops
async def test_nothing_keeps_a_finished_task():
    host = await Probe.up(MemoryTransport())
    host.do("run", call(lambda: np.zeros(9)))
    event = await host.next(Finished)
    references = [weakref.ref(event.task), weakref.ref(event.result)]
    del event
    # The worker may be preempted between delivering and letting go.
    while any(reference() is not None for reference in references):
        await asyncio.sleep(0)


@on_both_loops
async def test_close_does_not_wait_for_a_kernel_or_start_another():
    host, loop = await Probe.up(MemoryTransport()), asyncio.get_running_loop()
    running, release, later = loop.create_future(), threading.Event(), []

    def kernel():
        loop.call_soon_threadsafe(running.set_result, threading.current_thread())
        release.wait()

    host.do("run", call(kernel))
    host.do("run", call(lambda: later.append(1)))
    thread = await running
    await host.close()
    assert thread.is_alive()
    release.set()
    thread.join()
    assert not later and host.core.events.empty()


@on_both_loops
async def test_a_core_that_raises_stops_its_actor(caplog):
    network = MemoryTransport()
    host = await Probe.up(network, "memory:7")
    host.stopped.cancel()
    host.request(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        await host.stopped
    assert "Recorder stopped on an error" in caplog.text
    await Probe.up(network, "memory:7")


@on_both_loops
async def test_nothing_is_heard_of_a_link_after_hanging_up():
    class Rude(Recorder):
        def on_message(self, link, message):
            self.outbox.hangup(link)

    network = MemoryTransport()
    server, client = await Probe.up(network, "memory:1", Rude()), await Probe.up(network)
    for link in (1, 2):
        client.do("dial", server.address)
        client.do("send", link, "heard")
        client.do("send", link, "unheard")
    assert [await server.next(Received) for _ in range(2)] == [
        Received(-1, "heard"),
        Received(-2, "heard"),
    ]


def test_a_request_outliving_the_loop_is_dropped():
    async def abandon():
        host = Actor(Diary(), MemoryTransport())
        await host.start()
        await asyncio.sleep(0)
        return host

    host = asyncio.run(abandon())
    host.request(lambda: None)
    assert "Request" not in host.core.kinds
