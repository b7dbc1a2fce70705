"""Every algorithm gives the same bits with all checks on, and when nodes crash."""

import numpy as np
import pytest

import madlinq as ml
from madlinq import graph, sim
from tests.graph.samples import awkward

G = ml.from_array(awkward(12, 0.2), tile=6)
RESULTS = {
    "pagerank": graph.pagerank(G, tol=1e-3),
    "bfs": graph.bfs(G, 0),
    "betweenness": graph.betweenness(G),
    "components": graph.components(G, "strong"),
    "matching": graph.matching(G),
    "mcl": graph.mcl(G, 4),
    "semi_clusters": graph.semi_clusters(G)[0],
}


def survives(name, seed, faults, **options):
    run = sim.run(RESULTS[name], 3, seed, faults, **options)
    np.testing.assert_array_equal(run.result, RESULTS[name].compute())
    return run


@pytest.mark.parametrize("name", RESULTS)
def test_no_check_raises_a_false_alarm(name):
    with ml.Client() as client:
        job = client.submit(RESULTS[name], check="all")
        np.testing.assert_array_equal(job.result(), RESULTS[name].compute(check=0))
    assert not job.report.faults and job.report.check_coverage > 0.9


@pytest.mark.soak
@pytest.mark.parametrize("name", RESULTS)
def test_crashes_and_corruptions_leave_no_trace(name):
    for seed in range(3):
        assert survives(name, seed, sim.Faults(crashes=2, partitions=1)).injected
    assert survives(name, 0, sim.Faults(corruptions=2), check="all").injected
