import pytest

import madlinq as ml
from tests.cluster.rig import Gate, Processes, until


@pytest.fixture
def gate(tmp_path):
    with Gate(tmp_path / "gate") as gate:
        yield gate


@pytest.fixture
def processes():
    with Processes() as processes:
        yield processes


@pytest.fixture(scope="module")
def _shared_cluster():
    client = ml.Client(nodes=2, threads=1, memory="200MB", set_as_default=False)
    yield client
    client.close()


@pytest.fixture
def cluster(_shared_cluster):
    """Two nodes of one thread each. Any that the last test took away are replaced."""
    _shared_cluster.scale(2)
    until(lambda: len(_shared_cluster.nodes()) == 2)
    return _shared_cluster
