"""``overwrite_a=True`` lets a job have the blocks of a persisted matrix."""

import numpy as np
import pytest

import madlinq as ml
from tests.cluster.rig import until

a = np.minimum.outer(np.arange(1.0, 41), np.arange(1.0, 41))


def kept(client):
    stages = client._session._cluster.state.stages
    return sum(len(stage.sinks) for stage in list(stages.values()))


@pytest.mark.parametrize("overwrite", [False, True])
def test_the_factor_takes_the_place_of_its_matrix(overwrite):
    with ml.Client(cache=False) as client:
        A = ml.from_array(a, tile=16).persist()
        L = ml.linalg.cholesky(A, overwrite_a=overwrite).persist(check="all")
        until(lambda: kept(client) == 2 - overwrite)
        assert np.array_equal(L.compute(), np.tri(40))


def test_an_overwritten_matrix_keeps_its_value():
    with ml.Client():
        A = (ml.from_array(a, tile=16) * 2).persist()
        P, L, U = ml.compute(*ml.linalg.lu(A.T, overwrite_a=True))
        assert np.array_equal(P @ L @ U, 2 * a)
        with pytest.warns(RuntimeWarning, match="was overwritten.* is computed again"):
            assert np.array_equal(A.compute(), 2 * a)
