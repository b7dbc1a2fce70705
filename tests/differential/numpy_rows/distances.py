import numpy as np
from scipy.spatial import distance

from madlinq.scipy.spatial.distance import cdist
from tests.differential.draws import REAL, TAME
from tests.differential.routines import Row


def points(*metrics):
    def draw(d):
        width = d.pick(d.few(), 20, d.side())
        A, B = (d.array((d.side() + 1, width), REAL, (*TAME, "nan")) for _ in range(2))
        return A, d.pick(A, B), d.pick(*metrics)

    return draw


def each_to_its_size(case):
    np.testing.assert_allclose(case.got[0], case.expected[0], 1e-12)


METRICS = ("euclidean", "euclidean", "sqeuclidean", "cityblock", "chebyshev")
ROWS = {
    "scipy.spatial.distance.cdist": Row(points(*METRICS), cdist, distance.cdist, each_to_its_size)
}
