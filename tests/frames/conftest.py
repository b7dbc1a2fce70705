from random import Random
from types import SimpleNamespace

import dask
import pytest

from madlinq.frames import running, sampling


@pytest.fixture(autouse=True)
def _same_samples(monkeypatch):
    """Otherwise a sample is drawn anew in each run, and sized by the times of earlier ones."""
    monkeypatch.setattr(running, "random", SimpleNamespace(SystemRandom=lambda: Random(0)))
    monkeypatch.setattr(sampling._calibration, "factor", 1.0)


@pytest.fixture
def one_thread():
    """The quickest way to run tiny tables."""
    with dask.config.set({"dataframe.shuffle.method": "tasks", "scheduler": "sync"}):
        yield
