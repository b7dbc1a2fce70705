import numpy as np
import pytest
import scipy.sparse as sp

import madlinq as ml
from madlinq.learn import rlsi


def objective(D, U, V, l1, l2):
    return np.sum((D.toarray() - U @ V) ** 2) + l1 * abs(U).sum() + l2 * np.sum(V**2)


def planted():
    """Three topics of eight terms each, and ten documents about each."""
    counts = np.random.default_rng(0).poisson(0.05 + 3 * np.kron(np.eye(3), np.ones((8, 10))))
    return sp.csr_array(counts)


def test_planted_topics_are_found_and_the_objective_falls():
    D = planted()
    A = ml.from_array(D, tile=(13, 16)).with_labels(np.arange(24) + 100, np.arange(30) + 200)
    runs = [rlsi(A, 3, l1=1, l2=1, iterations=n) for n in (1, 2, 6)]
    assert runs[0][0].row_labels[0] == 100
    assert runs[0][1].col_labels[0] == 200
    factors = [ml.compute(run) for run in runs]
    first, second, last = (objective(D, U, V, 1, 1) for U, V in factors)
    assert first > second > last
    U, V = factors[-1]
    assert {tuple(sorted(np.argsort(-u)[:8] // 8)) for u in U.T} == {(k,) * 8 for k in range(3)}
    assert (U == 0).mean() > 0.3
    assert np.allclose((U.T @ U + np.eye(3)) @ V, U.T @ D)


@pytest.mark.parametrize("D", [np.zeros((3, 4)), np.ones((3, 4), "f4")])
def test_more_topics_than_the_matrix_has(D):
    U, V = ml.compute(rlsi(D, 5, l1=1e-4, l2=1e-3, iterations=2))
    assert U.dtype == V.dtype == D.dtype
    assert np.allclose(U @ V, D, atol=0.01)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="topics must be a whole number, 1 or more"):
        rlsi(np.ones((2, 2)), 0)
    with pytest.raises(ValueError, match="not negative"):
        rlsi(np.ones((2, 2)), 1, l1=-1)
    with pytest.raises(ValueError, match="overflow float64"):
        rlsi(np.full((2, 2), 1e200), 1)[0].compute()


@pytest.mark.parametrize(
    "stops", [(1, 20), pytest.param(range(1, 31), marks=pytest.mark.soak)], ids=["ends", "each"]
)
def test_the_topics_of_bbc_sport_are_the_sports(shared_data, stops):
    D = sp.csr_array(ml.read(shared_data / "text/bbcsport.mtx").compute())
    D = D * np.log(D.shape[1] / (D != 0).sum(axis=1))[:, None]
    D = sp.csr_array(D / np.sqrt((D * D).sum(axis=0)))
    factors = [ml.compute(rlsi(D, 5, iterations=n)) for n in stops]
    assert (np.diff([objective(D, U, V, 0.1, 0.1) for U, V in factors]) < 0).all()
    sports = np.loadtxt(shared_data / "text/bbcsport.classes", int, comments="%")[:, 1]
    found = factors[-1][1].argmax(axis=0)
    table = np.array([np.bincount(sports[found == k], minlength=5) for k in range(5)])
    assert sorted(table.argmax(axis=1)) == [0, 1, 2, 3, 4]
    assert table.max(axis=1).sum() > 0.85 * len(sports)


def test_it_ends_when_only_rounding_changes_the_topics():
    D, l1, l2 = np.full((2, 2), 2, "f4"), 2, 2
    U, V = ml.compute(rlsi(D, 1, l1, l2, iterations=10**9))
    assert np.allclose(2 * (D - U @ V) @ V.T, l1, rtol=1e-4)  # The gradient in U is zero.
