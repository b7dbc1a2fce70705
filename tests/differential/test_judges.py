"""The sweep's bounds are tight enough to fail."""

import numpy as np
import pytest
from scipy.sparse import issparse

from tests.differential import judges, running
from tests.differential.routines import ROUTINES

# The first row that each judge has.
JUDGED = list({row.judge.__code__: name for name, row in reversed(ROUTINES.items())}.values())
# These stop at a tolerance.
LEAST_ERROR = {"linalg.cg": 1e-2, "graph.pagerank": 1e-6}


def spoilt(name, x):
    x = x.toarray() if issparse(x) else np.asarray(x)
    if x.dtype.kind in "fc":
        return x * (1 + LEAST_ERROR.get(name, 4000 * float(np.finfo(x.dtype).eps)))
    return np.asarray(x + 1, x.dtype)


@pytest.mark.soak
@pytest.mark.parametrize("name", JUDGED)
def test_a_result_that_is_a_little_off_is_refused(name, monkeypatch):
    def off(*args, ours=running._ours):
        first, *others = ours(*args)
        return spoilt(name, first), *others

    monkeypatch.setattr(running, "_ours", off)
    with pytest.raises(running.Mismatch) as caught:
        for seed in range(10):
            running.check(name, seed, memory_mb=10_000)
    assert judges.__file__ in {str(x.path) for x in _origin(caught.value).traceback}


def _origin(mismatch):
    return pytest.ExceptionInfo.from_exception(mismatch.__cause__)
