"""The fixture ``compute``: in this process, and on two nodes of which one is killed."""

import pytest

import madlinq as ml
from tests.cluster.rig import PATIENCE_S, kill_node, pids, until


@pytest.fixture(scope="module")
def cluster():
    client = ml.Client(nodes=2, threads=1, set_as_default=False)
    yield client
    client.close()


@pytest.fixture(params=["embedded", pytest.param("one killed", marks=pytest.mark.soak)])
def compute(request):
    def killing(*matrices):
        client = request.getfixturevalue("cluster")
        client.scale(2)
        until(lambda: len(client.nodes()) == 2)
        job = client.submit(matrices)
        until(lambda: job.report.steps)
        kill_node(min(pids(client)))
        assert job.progress < 1
        return job.result(PATIENCE_S)

    return ml.compute if request.param == "embedded" else killing
