import importlib

import numpy as np
import pytest
import scipy.sparse as sp

import madlinq as ml
from madlinq.learn import kmeans


def blobs(sizes, seed=0):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(truth), len(sizes)))
    return 40 * np.eye(len(sizes))[truth] + noise, truth


@pytest.mark.parametrize(
    "given", [lambda X: X, lambda X: X + 1e10, sp.csr_array], ids=["dense", "far", "sparse"]
)
def test_clusters_of_very_unequal_size_are_all_found(given):
    X, truth = blobs([300, 3, 40, 2, 9])
    X = given(X)
    centres, nearest = ml.compute(kmeans(ml.from_array(X, tile=(200, 3)), 5))
    assert len(set(zip(truth, nearest, strict=True))) == len(set(nearest)) == 5
    means = [X[nearest == c].mean(axis=0) for c in range(5)]
    assert np.allclose(centres, means, rtol=1e-14, atol=1e-10)


@pytest.mark.parametrize(
    "given",
    [
        lambda X: sp.csr_array(X + 1e11),
        lambda X: np.vstack([X[:-1], [1e13] * 4]),
        lambda X: (X + 1e6 * (np.arange(len(X)) >= 40)[:, None]).astype("f4"),
        lambda X: X * 1e-200,
    ],
    ids=["sparse and far", "outlier", "far groups in float32", "tiny"],
)
def test_distances_are_not_lost_in_rounding(given):
    X, truth = blobs([20, 20, 20, 1])
    X = given(X)
    centres, nearest = ml.compute(kmeans(X, 4, max_iterations=9))
    assert len(set(zip(truth, nearest, strict=True))) == len(set(nearest)) == 4
    assert np.allclose(centres, [X[nearest == c].mean(axis=0) for c in range(4)], 1e-5, 0)


def test_an_outlier_does_not_end_the_iteration_early():
    X = np.vstack([np.random.default_rng(1).random((60, 2)), [1e9, 1e9]])
    centres, nearest = ml.compute(kmeans(X, 5))
    assert np.allclose(centres, [X[nearest == c].mean(axis=0) for c in range(5)])


def test_the_result_is_a_fixed_point_and_does_not_depend_on_the_tiling():
    X = np.random.default_rng(1).random((60, 2), dtype="f4")
    centres, nearest = ml.compute(kmeans(X, 4, seed=3))
    assert centres.dtype == "f4"
    assert (nearest == ((X[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)).all()
    assert np.allclose(centres, [X[nearest == c].mean(axis=0) for c in range(4)], atol=1e-6)
    assert (kmeans(ml.from_array(X, tile=25), 4, seed=3)[1].compute() == nearest).all()


def test_fewer_distinct_rows_than_clusters():
    centres, nearest = ml.compute(kmeans([[1, 1], [1, 1], [2, 2]], 3))
    assert centres[nearest].tolist() == [[1, 1], [1, 1], [2, 2]]


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="cannot make 3 clusters"):
        kmeans(np.ones((2, 2)), 3)
    with pytest.raises(ValueError, match=r"entry \(1, 0\) is nan"):
        kmeans([[1, 2], [np.nan, 3]], 1)[0].compute()
    with pytest.raises(ValueError, match="tol must not"):
        kmeans(np.ones((2, 2)), 1, tol=-1)
    with pytest.raises(ml.NotConverged, match="after 1 iterations"):
        kmeans(np.random.default_rng(0).random((200, 2)), 3, max_iterations=1)[0].compute()


def test_no_cluster_is_left_empty_where_rows_lie_ever_further_apart():
    X = 30.0 ** np.arange(24)[:, None] * np.eye(24)
    assert len(set(ml.learn.kmeans(X, 20)[1].compute())) == 20


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_close_clusters_are_told_apart_in_groups_that_lie_far_apart(form):
    X, truth = blobs([10] * 4)
    X += 1e11 * (truth[:, None] >= 2)
    nearest = kmeans(ml.from_array(form(X), tile=(25, 3), block=(10, 2)), 4)[1].compute()
    assert len(set(zip(truth, nearest, strict=True))) == len(set(nearest)) == 4


def test_centres_that_only_rounding_moves_end_the_iteration(monkeypatch):
    module, rng = importlib.import_module("madlinq.learn.kmeans"), np.random.default_rng(0)
    members = module._members
    monkeypatch.setattr(
        module, "_members", lambda *a: members(*a) * (1 + 1e-15 * rng.random((9, 1)))
    )
    X, truth = blobs([4, 5])
    nearest = kmeans(X, 2, tol=0, max_iterations=25)[1].compute()
    assert len(set(zip(truth, nearest, strict=True))) == len(set(nearest)) == 2
