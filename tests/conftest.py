import os
from pathlib import Path

import pytest
import scipy.linalg  # noqa: F401  (loads its BLAS in time to be limited)
from threadpoolctl import threadpool_limits

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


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
            patch.delenv(name)
        yield


@pytest.fixture(scope="session", autouse=True)
def _one_blas_thread():
    """The tests run side by side, and BLAS threads that wait for a busy core spin."""
    with threadpool_limits(1):
        yield
