"""Operands that madlinq tiles as it sees fit, each in its own way, still meet."""

import itertools

import pytest
import scipy.sparse

import madlinq as ml
from madlinq import linalg
from tests.linalg.sweeping import slow

FORMS = {
    "dense": lambda x: ml.from_array(x.toarray()),
    "sparse": ml.from_array,
    "transposed": lambda x: ml.from_array(x.T.tocsr()).T,
    "computed": lambda x: (
        ml.from_array(x / 2) @ ml.from_array(2 * scipy.sparse.eye_array(x.shape[1]))
    ),
    "vector": lambda x: ml.from_array(x.toarray()[:, 0]),
}
ROUTINES = {
    "lu": linalg.solve,
    "upper": lambda A, b: linalg.solve(A, b, "pos"),
    "lower": lambda A, b: linalg.solve(A, b, "pos", lower=True, check_finite=False),
    "factor": lambda A, b: linalg.cho_solve(linalg.cholesky(A), b),
    "triangles": lambda A, b: linalg.solve_triangular(
        U := linalg.cholesky(A, lower=False), linalg.solve_triangular(U, b, "T")
    ),
    "inverse": lambda A, b: linalg.inv(A) @ b,
    "lstsq": lambda A, b: linalg.lstsq(A, b)[0],
}


def laplacian(side):
    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line, format="csr")


def solved(routine, side, left, right, sides=2):
    a = laplacian(side)
    b = scipy.sparse.random_array((side**2, sides), density=0.2, rng=0, format="csr")
    x = ROUTINES[routine](FORMS[left](a), FORMS[right](b)).compute()
    expected = b.toarray()[:, 0] if right == "vector" else b.toarray()
    return abs(a @ x - expected).max() < 1e-10


@pytest.mark.parametrize("side", [50, slow(45), slow(46), slow(48), slow(49)])
def test_a_sparse_laplacian_by_cholesky(side):
    assert solved("upper", side, "sparse", "vector")


@pytest.mark.parametrize("routine", ROUTINES)
@pytest.mark.parametrize(
    "cases",
    [
        [("transposed", "sparse", 2)],
        slow(list(itertools.product(list(FORMS)[:4], ["vector", "dense", "computed"], [2, 150]))),
    ],
)
def test_under_a_memory_limit(routine, cases):
    with ml.Client(threads=1, memory="1MB"):
        for case in cases:
            assert solved(routine, 12, *case), case
