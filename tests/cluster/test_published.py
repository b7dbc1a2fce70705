"""Published matrices among real processes."""

import numpy as np
import pytest
import scipy.sparse
from typer.testing import CliRunner

import madlinq as ml
from madlinq.cli.app import app
from tests.cluster.rig import ARRAY, PATIENCE_S, hold, kill_node, pids, source, until

ONES = np.ones(len(ARRAY))


def status(address):
    return CliRunner().invoke(app, ["status", "--address", address]).stdout


def test_a_factor_outlives_its_publisher_and_its_name(cluster, gate):
    name = "K\x1b[2J \udcff"
    with ml.Client(cluster.address) as publisher:
        publisher.publish(name, ml.linalg.factor(source("uploaded"), "pos"))
    assert all(word in status(cluster.address) for word in ("whole", "128 × 128", r"K\x1b[2J"))
    job = cluster.submit(cluster.get(name).solve(hold(ml.ones(len(ARRAY)), gate.path)))
    gate.reached()
    cluster.unpublish(name)
    gate.open()
    np.testing.assert_allclose(ARRAY @ job.result(PATIENCE_S), ONES)


@pytest.mark.soak
def test_they_outlive_the_head_and_a_node_and_then_say_that_they_are_lost(processes):
    head, address = processes.head()
    for _ in range(3):
        processes.join(address)
    n = 1500
    sparse = scipy.sparse.diags_array([-1.0, 4, -1], offsets=[-1, 0, 1], shape=(n, n)).tocsr()
    with ml.Client(address) as publisher:
        until(lambda: len(publisher.nodes()) == 3)
        publisher.publish("A", source("uploaded").with_labels(np.arange(len(ARRAY)) + 5))
        publisher.publish("S", ml.linalg.factor(ml.from_array(sparse)))
    head.kill()
    head.wait()
    processes.head(listen=address)
    with ml.Client(address) as client:
        A, factors = client.get("A"), client.get("S")
        kill_node(min(pids(client)))
        until(lambda: len(client.nodes()) == 2)
        until(lambda: {each.copies for each in client.published().values()} == {2})
        assert (A.compute() == ARRAY).all() and A.row_labels[0] == 5
        np.testing.assert_allclose(sparse @ factors.solve(np.ones(n)).compute(), 1)
        for pid in pids(client):
            kill_node(pid)
        processes.join(address)
        with pytest.raises(ml.JobFailed, match="'A' has lost blocks"):
            client.submit(A.sum()).result(PATIENCE_S)
        assert "no client has the arrays" in status(address)
