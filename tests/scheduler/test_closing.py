"""Closing the need over a new graph, shortcut and tallies included, against ``fgp.close``."""

from collections import Counter
from random import Random

import pytest

import madlinq as ml
from madlinq import fgp
from madlinq.scheduler.bulk_demand import close
from madlinq.scheduler.stats.history import StepSets


@pytest.mark.parametrize("block", [2, 4])
@pytest.mark.parametrize("seed", range(6))
def test_the_closure_obeys_the_equations(seed, block):
    A, rng = ml.ones((14, 14), tile=4, block=block), Random(seed)
    graph = (ml.linalg.cholesky(A), A @ A, A.argmax())[seed % 3]._expr.stage.body.expand()
    wanted, out = dict.fromkeys(graph.position, -1), {}
    if seed > 2:
        wanted = {tile: rng.getrandbits(4) for tile in graph.position}
        out = {rng.randrange(graph.first_made, graph.tiles): rng.getrandbits(4) for _ in range(5)}
    closure, found = close(graph, wanted, out), Counter()
    for tile, blocks, readers in closure.needs():
        found[tile, blocks] += readers
    _, demands, demand_of = fgp.close(graph, wanted, out, {})
    assert closure.futures == [demands[index].future for index in demand_of]
    assert found == Counter(
        (tile, blocks)
        for vertex, index in enumerate(demand_of)
        for tile, blocks in zip(graph.inputs(vertex), demands[index].reads, strict=True)
        if blocks and (tile < graph.first_made or tile in graph.position)
    )
    assert closure.busy == sum(map(bool, closure.futures))
    assert bool(closure.roots) == bool(closure.busy)


def test_steps_are_remembered_however_many_sets_there_are():
    seen = StepSets()
    assert not any(seen.add(vertex, vertex + 1, last=True) for vertex in range(300))
    assert [seen.add(vertex, -1, last=False) for vertex in range(300)] == list(range(1, 301))
