import dask
import pytest

from madlinq.frames import sampling


@pytest.fixture(autouse=True)
def _uncalibrated(monkeypatch):
    """The size of a sample follows the times of earlier runs."""
    monkeypatch.setattr(sampling._calibration, "factor", 1.0)


@pytest.fixture
def one_thread():
    """The quickest way to run tiny tables."""
    with dask.config.set({"dataframe.shuffle.method": "tasks", "scheduler": "sync"}):
        yield
