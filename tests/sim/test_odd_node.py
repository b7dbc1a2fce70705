import numpy as np
import pytest

import madlinq as ml
from madlinq import sim
from tests.accuracy import THRESHOLD, cholesky_ratio, positive_definite
from tests.linalg.sweeping import sweep


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
def test_an_odd_node_gives_other_bits_and_passes_every_check(dtype):
    A = positive_definite(np.random.default_rng(0), 5, dtype)
    L = ml.linalg.cholesky(ml.from_array(A, tile=2))
    run = sim.run(L, 1, 0, sim.Fault("odd_node"), check="all")
    assert not np.array_equal(run.result, L.compute())
    assert cholesky_ratio(A, run.result) < THRESHOLD
    assert [fault.kind for fault in run.injected] == ["odd_node"] and not run.report.faults


def test_cholesky_passes_with_an_odd_node_and_other_faults():
    def build(rng, tiling):
        A = positive_definite(rng, 4, float)
        L = ml.linalg.cholesky(ml.from_array(A, **tiling))
        return L, lambda L: cholesky_ratio(A, L) < THRESHOLD

    sweep(build, range(3))
