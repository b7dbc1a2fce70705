import pytest

import madlinq as ml
from tests.cluster.rig import Gate


@pytest.fixture
def client():
    with ml.Client(threads=2) as client:
        yield client


@pytest.fixture
def gate(tmp_path):
    with Gate(tmp_path / "gate") as gate:
        yield gate
