import threading
from queue import SimpleQueue

import pytest

from madlinq.net.pool import Interrupted, ThreadPool
from tests.net.test_actor import call


@pytest.fixture
def rig():
    """A pool of one thread, and how many results it had delivered at each wake."""
    delivered, wakes = [], SimpleQueue()
    pool = ThreadPool("kernel", 1, delivered.append, lambda: wakes.put(len(delivered)))
    yield pool, wakes
    pool.stop()


def test_brief_tasks_wait_for_the_flush_and_share_one_wake(rig):
    (pool, wakes), queued, ran = rig, threading.Event(), []
    pool.submit(call(lambda: ran.append(queued.wait(30)), brief=True))
    for _ in range(4):
        pool.submit(call(list, brief=True))
    assert not pool._threads
    pool.flush()
    queued.set()
    assert wakes.get(timeout=30) == 5 and ran == [True]


def test_the_result_of_a_brief_task_does_not_wait_for_a_long_one(rig):
    (pool, wakes), queued, release = rig, threading.Event(), threading.Event()
    pool.submit(call(queued.wait, brief=True))
    pool.flush()
    pool.submit(call(release.wait))
    queued.set()
    assert wakes.get(timeout=30) == 1
    release.set()
    assert wakes.get(timeout=30) == 2


def test_a_disowned_task_is_interrupted_and_its_thread_replaced():
    delivered, started, release = SimpleQueue(), threading.Event(), threading.Event()
    pool = ThreadPool("kernel", 1, delivered.put, lambda: None)
    pool.submit(hung := call(lambda: started.set() or release.wait()))
    pool.submit(call(lambda: "next"))
    assert started.wait(30)
    pool.disown(hung)
    pool.disown(hung)
    ended = [delivered.get(timeout=30)]
    release.set()
    ended.append(delivered.get(timeout=30))
    errors = {finished.result: type(finished.error) for finished in ended}
    assert errors == {"next": type(None), None: Interrupted} and len(pool._threads) == 1
    pool.stop()
