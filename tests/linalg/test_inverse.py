"""The inverse of a matrix of several tiles."""

import numpy as np
import pytest
from scipy.linalg import LinAlgWarning

import madlinq as ml
from tests.accuracy import BLAS_DTYPES, THRESHOLD, gaussian, solve_ratio


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize(("tile", "block"), [(7, 7), (12, 5)])
def test_each_column_solves_its_system(dtype, tile, block):
    a = gaussian(np.random.default_rng(0), (23, 23), dtype)
    with ml.Client() as client:
        job = client.submit(ml.linalg.inv(ml.from_array(a, tile=tile, block=block)), check="all")
        x = job.result()
    assert x.dtype == dtype
    assert solve_ratio(a, x, np.eye(23)) < THRESHOLD
    assert not job.report.faults


def test_it_raises_and_warns_as_solve_does():
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        ml.linalg.inv(ml.ones((6, 6), tile=2)).compute()
    with pytest.warns(LinAlgWarning):
        ml.linalg.inv(ml.from_array(np.diag([1, 1, 1, 1e-20]), tile=2)).compute()
