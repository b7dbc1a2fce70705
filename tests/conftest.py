import gc
import os
from pathlib import Path

import pytest
import scipy.linalg  # noqa: F401  (loads its BLAS in time to be limited)
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from threadpoolctl import threadpool_limits

from madlinq.client import blocking

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# Every run draws the same examples, however slow the machine.
settings.register_profile(
    "repeatable",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("repeatable")
# Or it would also draw constants from the modules that earlier tests happen to have imported.
providers.is_local_module_file = lambda path: False


pytest_plugins = ["tests.slicing"]


UNCACHED = {"cli", "cluster"}
"""Folders whose tests may compute a matrix again, to count its steps or to spoil them.
A test there that is about the cache opens a ``Client(cache=True)``."""


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Not a fixture, for a module's client must see it too."""
    folder = item.path.relative_to(Path(__file__).parent).parts[0]
    os.environ["MADLINQ_CACHE"] = "0" if folder in UNCACHED else "1"


def pytest_collection():
    gc.disable()


def pytest_collection_finish():
    """Spare the collector all that has been imported, so that its pauses are short and few."""
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


@pytest.fixture(scope="module", autouse=True)
def _spare_the_collector():
    """Likewise what a module's tests leave in caches, or each later search would take seconds."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared_data():
    """The public data sets, which are kept beside the repository."""
    if not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED_DATA


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    """Keep the tests away from the developer's own cluster and token."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        for name in [name for name in os.environ if name.startswith("MADLINQ_")]:
            if name != "MADLINQ_CACHE":
                patch.delenv(name)
        yield


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """The tests run side by side, and BLAS threads that wait for a busy core spin."""
    with threadpool_limits(1), pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        yield


@pytest.fixture(autouse=True)
def _fresh_default_client():
    """A client remembers timings and faults, and those steer its later jobs."""
    yield
    if blocking._fallback is not None:
        blocking._fallback.close()
