"""The iterative algorithms give the same bits with all checks on, and when nodes crash."""

import numpy as np
import pytest
import scipy.sparse as sp

import madlinq as ml
from madlinq import sim
from madlinq.ops import blocks
from tests.learn.test_recommend import ratings

pytestmark = pytest.mark.soak

R = ml.from_array(sp.csr_array(ratings((9, 12), 0.3, least=-2)), tile=6)
RESULTS = {
    "recommend": (ml.learn.recommend(R, 2),),
    "rlsi": ml.learn.rlsi(R, 2, iterations=1),
    "kmeans": ml.learn.kmeans(R, 2),
    "cg": (ml.linalg.cg(R @ R.T + 200 * ml.eye(9, sparse=True), np.ones(9), rtol=1e-3),),
}


def assert_same(found, name):
    for ours, clean in zip(found, ml.compute(*RESULTS[name], check=0), strict=True):
        np.testing.assert_array_equal(blocks.dense(ours), blocks.dense(clean))


@pytest.mark.parametrize("name", RESULTS)
def test_no_check_raises_a_false_alarm(name):
    with ml.Client() as client:
        job = client.submit(RESULTS[name], check="all")
        assert_same(job.result(), name)
    assert not job.report.faults and job.report.check_coverage > 0.9


@pytest.mark.parametrize("compute", ["one killed"], indirect=True)
@pytest.mark.parametrize("name", RESULTS)
def test_a_killed_node_leaves_no_trace(name, compute):
    assert_same(compute(*RESULTS[name]), name)


@pytest.mark.parametrize("name", RESULTS)
@pytest.mark.parametrize(
    ("seed", "faults", "options"),
    [
        (0, sim.Faults(crashes=2, partitions=1), {}),
        (1, sim.Faults(blackouts=1, scheduler_restarts=1), {}),
        (2, sim.Faults(corruptions=2), {"check": "all"}),
    ],
    ids=["crashes", "blackout", "corruptions"],
)
def test_faults_leave_no_trace(name, seed, faults, options):
    run = sim.run(RESULTS[name], 3, seed, faults, invariants=False, **options)
    assert run.injected
    assert_same(run.result, name)
