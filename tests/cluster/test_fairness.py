import threading

import pytest

import madlinq as ml
from madlinq.node.steps import NotYet
from tests.cluster.rig import PATIENCE_S, until
from tests.sharing import Log

LARGE = 400


@pytest.mark.parametrize("pipelined", [True, False])
def test_a_small_job_overtakes_a_large_one(pipelined):
    """The one thread waits in the large job's first step until the small job has been placed."""
    order, started, go = Log(), threading.Event(), threading.Event()

    @ml.tile_op(dtype=float)
    def note(x, word):
        order.append(word)
        started.set()
        assert go.wait(PATIENCE_S)
        return x.copy()

    with ml.Client(threads=1) as client:
        state = client._session._cluster.state
        options = {"check": 0, "pipelined": pipelined}
        large = client.submit(note(ml.ones(LARGE * 8, tile=8), "large"), **options)
        assert started.wait(PATIENCE_S)
        small = client.submit(note(ml.ones(24, tile=8), "small"), **options)
        try:
            until(lambda: sum(bool(round.placements) for round in list(state.rounds)) == 2)
        finally:
            go.set()
        assert small.result(PATIENCE_S).sum() == 24 and large.result(PATIENCE_S).sum() == LARGE * 8
    assert order.count("small") == 3 and "small" not in order[LARGE // 4 :]


@pytest.mark.parametrize("pipelined", [True, False])
def test_a_source_that_is_not_ready_leaves_its_thread_to_another_job(pipelined):
    asked, ready = threading.Event(), threading.Event()

    def entries(i, j):
        asked.set()
        if not ready.wait(0.001):
            raise NotYet
        return i + 2.0 * j

    with ml.Client(threads=1) as client:
        A = ml.from_function(entries, (4, 4), dtype=float, tile=2)
        waiting = client.submit((A @ A).sum(), pipelined=pipelined)
        assert asked.wait(PATIENCE_S)
        assert client.submit(ml.ones(24, tile=8).sum()).result(PATIENCE_S) == 24
        assert not waiting.done()
        ready.set()
        assert waiting.result(PATIENCE_S) == 1456


def test_a_source_that_is_not_ready_lets_the_rest_of_its_job_go_first():
    made = threading.Event()

    def entries(i, j):
        if not made.wait(0.001):
            raise NotYet
        return i + 2.0 * j

    @ml.tile_op(dtype=float)
    def announce(x):
        made.set()
        return x.copy()

    with ml.Client(threads=1) as client:
        A = ml.from_function(entries, (40, 40), dtype=float, tile=2)
        X = ml.from_array([[1.0, 2.0], [3.0, 4.0]], tile=1)
        assert client.submit(announce(X @ X).sum() + A.sum()).result(PATIENCE_S) == 54 + 93600
