"""The invariants close the need piecemeal. That must come to the same as closing it afresh."""

from random import Random

import pytest

import madlinq as ml
from madlinq import fgp
from madlinq.sim.invariants.reclosing import Reclosing


@pytest.mark.parametrize("seed", range(4))
def test_it_equals_fgp_close_after_every_change(seed):
    A, rng = ml.ones((14, 14), tile=4, block=2), Random(seed)
    graph = (ml.linalg.cholesky(A), A @ A, A.argmax(), A + A)[seed]._expr.stage.body.expand()
    made = range(graph.first_made, graph.tiles)
    facts = ({}, {}, {})
    closure = Reclosing(graph, *facts)
    for _ in range(100):
        changes = [
            {
                rng.choice(keys): rng.choice((0, 15, rng.getrandbits(4)))
                for _ in range(rng.randrange(3))
            }
            for keys in (made, made, range(len(graph)))
        ]
        for known, change in zip(facts, changes, strict=True):
            known.update(change)
        before, moved = list(closure.need), closure.update(*changes)
        need, demands, demand_of = fgp.close(graph, *facts)
        assert closure.need == need
        assert closure.demands == [demands[index] for index in demand_of]
        assert closure.unplaced == [demand.unplaced for demand in closure.demands]
        assert {tile for tile, was in enumerate(before) if was != need[tile]} <= set(moved)
    assert any(closure.unplaced)
