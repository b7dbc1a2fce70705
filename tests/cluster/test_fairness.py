import threading

import pytest

import madlinq as ml
from tests.cluster.rig import PATIENCE_S, until

LARGE = 400


@pytest.mark.parametrize("pipelined", [True, False])
def test_a_small_job_overtakes_a_large_one(pipelined):
    """The one thread waits in the large job's first step until the small job has been placed."""
    order, started, go = [], threading.Event(), threading.Event()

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
