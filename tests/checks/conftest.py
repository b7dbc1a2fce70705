import pytest

import madlinq as ml


@pytest.fixture
def client():
    """A client of its own, since a scheduler remembers which nodes it has blamed."""
    with ml.Client(threads=2) as client:
        yield client
