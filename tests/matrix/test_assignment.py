"""Assignment changes one matrix: not its copies, nor what was made from it before."""

import copy

import numpy as np
import pytest

import madlinq as ml
from tests.strategies import assert_same

X = np.arange(1.0, 10).reshape(3, 3)


@pytest.mark.parametrize(
    "derive",
    [
        *(ml.Matrix.copy, copy.copy, copy.deepcopy, ml.as_matrix, ml.from_array, ml.labelled),
        *(np.real, np.transpose, np.ravel, np.squeeze, np.atleast_1d, np.conj),
        lambda v: v.T,
        lambda v: v.real,
        lambda v: v.astype(float),
        lambda v: v[:],
        lambda v: v.reshape(3),
        lambda v: np.roll(v, 3),
        lambda v: np.diff(v, 0),
        lambda v: np.tile(v, 1),
        lambda v: v.persist(),
    ],
)
def test_nothing_is_an_alias(derive):
    v = ml.from_array(X[0])
    w, before = derive(v), v._logical
    w[0] = -1
    assert w is not v and v._logical is before


def test_what_was_given_the_matrix_keeps_its_values():
    A = ml.from_array(X + 9 * np.eye(3))

    @ml.iterative(out=())
    def total():
        return (yield A.sum())

    made = A + 0, total(), ml.linalg.factor(A).solve(A)
    factor = ml.linalg.factor(A)
    with ml.Client() as client:
        job = client.submit(A)
        A *= 0
        A[0] = 7
        assert (job.result() == X + 9 * np.eye(3)).all()
    assert_same(made[0], X + 9 * np.eye(3))
    assert made[1].item() == 72
    np.testing.assert_allclose(made[2].compute(), np.eye(3), atol=1e-14)
    np.testing.assert_allclose(factor.solve(made[0]).compute(), np.eye(3), atol=1e-14)


def test_an_operator_in_place_is_seen_by_every_name():
    A = same = ml.from_array(X.astype("f4"))
    A += np.ones(3)
    A[[0, 0], 1:] *= 2
    np.multiply(A, 10, out=A, where=X > 8)
    np.clip(A, 3, None, out=A)
    assert A is same
    assert_same(A, np.array([[3, 6, 8], [5, 6, 7], [8, 9, 100]], "f4"))


def test_a_number_does_not_change_in_place():
    total = first = ml.ones(3, int).sum()
    total += 0.5
    assert ml.compute(first, total) == (3, 3.5)


def test_values_are_cast_as_numpy_casts_them():
    v = ml.zeros(3, np.uint8)
    v[0], v[1:] = 2.9, ml.from_array([1.5, 7.0])
    assert_same(v, np.array([2, 1, 7], np.uint8))
    with pytest.raises(OverflowError):
        v[0] = 300
    with pytest.raises(TypeError, match="float64, which cannot be written into a Matrix of uint8"):
        v += 0.5
    with pytest.raises(ValueError, match=r"shape \(2,\) into shape \(3,\)"):
        v[:] = [1, 2]
    with pytest.raises(ValueError, match="does not fit"):
        v += np.ones((3, 3), np.uint8)


@pytest.mark.parametrize(
    "statement", ["A[0][1] = 3", "A.T[...] = 0", "A[1:][:1] += 1", "A.T.loc[0] = 1"]
)
def test_a_chained_assignment_raises(statement):
    with pytest.raises(ValueError, match="temporary copy"):
        exec(statement, {"A": ml.ones((3, 3))})


def test_a_matrix_that_something_holds_can_be_assigned_to():
    held = [ml.zeros(2)]
    held[0][0] = 1
    held[0].loc[1] = 2
    held[0].__setitem__(1, held[0][1] + 1)
    assert_same(held[0], [1.0, 3.0])


def test_a_huge_sparse_matrix_stays_sparse():
    n = 10**5
    S = ml.eye(n, sparse=True)
    S[[5, 7], [9, 9]] = 2
    S[[0, 1]] = 0
    S[:, 3] = 0
    S[S > 1] = 4
    np.fill_diagonal(T := S.copy(), 0)
    total, rest = ml.compute(S.sum(), np.vstack([T[[7, 5]], T]).sum())
    assert S.sparse and (total, rest) == (n - 3 + 8, 16)


@pytest.mark.parametrize("count", [100, pytest.param(5000, marks=pytest.mark.soak)])
def test_a_long_loop_of_assignments(count):
    v = ml.zeros(count)
    for k in range(count):
        v[k] = k
    assert_same(v, np.arange(count, dtype=float))
