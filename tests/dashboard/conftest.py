import json
import re

import pytest

import madlinq as ml


@pytest.fixture(scope="module")
def client():
    with ml.Client(threads=2) as client:
        yield client


@pytest.fixture
def jobs_in():
    """The data of a saved report."""

    def read(path):
        return json.loads(re.search(r'id="saved"[^>]*>(.*?)</script>', path.read_text())[1])

    return read
