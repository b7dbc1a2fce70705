import threading
from queue import SimpleQueue

import pytest

from madlinq.net.pool import ThreadPool
from tests.net.test_actor import Call


@pytest.fixture
def rig():
    """A pool of one thread, and how many results it had delivered at each wake."""
    delivered, wakes = [], SimpleQueue()
    pool = ThreadPool("kernel", 1, delivered.append, lambda: wakes.put(len(delivered)))
    yield pool, wakes
    pool.stop()


def test_brief_tasks_wait_for_the_flush_and_share_one_wake(rig):
    (pool, wakes), queued, ran = rig, threading.Event(), []
    pool.submit(Call(lambda: ran.append(queued.wait(30)), brief=True))
    for _ in range(4):
        pool.submit(Call(list, brief=True))
    assert not pool._threads
    pool.flush()
    queued.set()
    assert wakes.get(timeout=30) == 5 and ran == [True]


def test_the_result_of_a_brief_task_does_not_wait_for_a_long_one(rig):
    (pool, wakes), queued, release = rig, threading.Event(), threading.Event()
    pool.submit(Call(queued.wait, brief=True))
    pool.flush()
    pool.submit(Call(release.wait))
    queued.set()
    assert wakes.get(timeout=30) == 1
    release.set()
    assert wakes.get(timeout=30) == 2
