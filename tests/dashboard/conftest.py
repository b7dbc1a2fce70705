import pytest

import madlinq as ml
from tests.dashboard import recordings


@pytest.fixture(scope="module")
def client():
    with ml.Client(threads=2) as client:
        yield client


@pytest.fixture(scope="session")
def reports(tmp_path_factory):
    """The folder that ``jam`` saves its reports in."""
    return tmp_path_factory.mktemp("reports")


@pytest.fixture(scope="session")
def jam(reports):
    return recordings.jam(reports)
