"""Closing the need over a new graph, against the equations applied one vertex at a time."""

from collections import Counter
from random import Random

import pytest

import madlinq as ml
from madlinq import fgp
from madlinq.scheduler.closing import close
from madlinq.scheduler.history import StepSets


def by_hand(graph, wanted, out):
    wanted, futures, needs = dict(wanted), [], Counter()
    for vertex in reversed(range(len(graph))):
        template, future = graph.template(vertex), 0
        for tile, (all_, start) in zip(graph.outputs(vertex), template.outputs, strict=True):
            future |= fgp.future(wanted.get(tile, 0), all_, out.get(tile, 0)) << start
        futures.append(future)
        for tile, blocks in zip(
            graph.inputs(vertex), template.plan(future).reads_each, strict=True
        ):
            wanted[tile] = wanted.get(tile, 0) | blocks
            if blocks and (tile < graph.first_made or tile in graph.position):
                needs[tile, blocks] += 1
    return futures[::-1], needs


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
    assert (closure.futures, found) == by_hand(graph, wanted, out)
    assert closure.busy == sum(map(bool, closure.futures))
    assert bool(closure.roots) == bool(closure.busy)


def test_steps_are_remembered_however_many_sets_there_are():
    seen = StepSets(300, 0)
    assert not any(seen.add(vertex, vertex + 1, last=True) for vertex in range(300))
    assert [seen.add(vertex, -1, last=False) for vertex in range(300)] == list(range(1, 301))
