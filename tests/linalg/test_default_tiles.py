"""Operands that madlinq tiles as it sees fit, each in its own way, still meet."""

import itertools

import numpy as np
import pytest
import scipy.sparse

import madlinq as ml
from madlinq import linalg
from madlinq.linalg.rcond import column_sums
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
FILLING = ("factor", "triangles", "inverse", "lstsq")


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


@pytest.mark.parametrize(("n", "memory"), [(300, "1MB"), slow(3000, "100MB")])
def test_many_sparse_right_hand_sides_are_filled_in_blocks_that_fit(n, memory):
    b = scipy.sparse.random_array((n, n + 1), density=3 / n, rng=0, format="csr")
    L = ml.eye(n) + ml.random((n, n), seed=0) / n  # Made before the client.
    with ml.Client(threads=1, memory=memory):
        lower, x = ml.compute(L, linalg.cho_solve(L, b))
    lower = np.tril(lower)
    assert abs(lower @ (lower.T @ x) - b).max() < 1e-12


@pytest.mark.parametrize(("n", "memory"), [(150, "250kB"), slow(3000, "100MB")])
def test_so_are_those_of_cg(n, memory):
    b = scipy.sparse.random_array((n, n + 1), density=3 / n, rng=0, format="csr")
    A = ml.eye(n) + ml.ones((n, n)) / n
    with ml.Client(threads=1, memory=memory):
        x = linalg.cg(A, b).compute()
    assert abs(x + x.mean(axis=0) - b).max() < 1e-7


def test_the_column_sums_of_thin_strips_are_added_a_few_at_a_time():
    x = np.random.default_rng(0).random((100, 100))
    with ml.Client(threads=1, memory="40kB"):
        sums = column_sums(ml.from_array(x, tile=(1, 100)), False).compute()
    assert np.allclose(sums[:, 0], x.sum(axis=0))


def test_the_number_of_panels_gives_way_to_the_memory_limit():
    with ml.Client(threads=1, memory="40MB"):
        _, L, _ = linalg.lu(ml.random((70_000, 70_000), seed=0))
        assert 24 * 8 * L.block[0] * L.block[1] <= 1.125 * 40e6


@pytest.mark.parametrize(
    "routine",
    [*map(ROUTINES.get, FILLING), lambda A, b: linalg.lu(A)[1], lambda A, b: linalg.qr(A, "r")],
    ids=[*FILLING, "lu", "qr"],
)
def test_filling_in_a_million_rows_is_refused_with_its_size(routine):
    A = ml.eye(10**6, sparse=True)
    refusal = pytest.raises((ValueError, ml.JobFailed), match=r"dense .*(8,000 GB|8(\.0+)? TB)")
    with ml.Client(threads=1, memory="40MB"), refusal:
        routine(A, ml.ones(10**6)).compute()
