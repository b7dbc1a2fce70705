import dask
import pytest


@pytest.fixture
def one_thread():
    """The quickest way to run tiny tables."""
    with dask.config.set({"dataframe.shuffle.method": "tasks", "scheduler": "sync"}):
        yield
