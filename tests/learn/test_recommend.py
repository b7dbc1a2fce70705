import numpy as np
import pytest
import scipy.sparse as sp

import madlinq as ml
from madlinq.learn import recommend


def plain(R, k):
    scores = R @ (R.T @ R)
    totals = abs(scores).sum(axis=0)
    ranked = np.where((R != 0) | (scores == 0), -np.inf, scores)
    best = np.zeros(R.shape, bool)
    np.put_along_axis(best, np.argsort(-ranked, axis=0, kind="stable")[:k], True, axis=0)
    return np.where(best & (ranked > -np.inf), scores / np.where(totals, totals, 1), 0)


def assert_same(found, expected):
    assert ((found.toarray() != 0) == (expected != 0)).all()
    np.testing.assert_allclose(found.toarray(), expected, rtol=1e-12)


def ratings(shape, density, least=1):
    rng = np.random.default_rng(0)
    return rng.integers(least, 6, shape) * (rng.random(shape) < density)


@pytest.mark.parametrize("tile", [None, (7, 11)])
@pytest.mark.parametrize("least", [1, -3])
@pytest.mark.parametrize(
    ("shape", "density", "stored"),
    [((20, 30), 0.3, sp.csr_array), ((40, 25), 0.03, sp.csr_array), ((9, 12), 0.8, np.array)],
)
def test_it_equals_plain_numpy(shape, density, stored, least, tile):
    R = ratings(shape, density, least)
    assert_same(recommend(ml.from_array(stored(R), tile=tile), 3).compute(), plain(R, 3))


def test_the_scale_of_the_ratings_does_not_matter():
    R = ratings((8, 9), 0.4)
    for scale in (2.0**-600, 2.0**600):
        assert_same(recommend(R * scale, 2).compute(), plain(R, 2))


def test_the_scores_are_never_held_whole():
    R = sp.random_array((500, 16_000), density=0.02, rng=0)
    with ml.Client(memory="40MB") as client:
        job = client.submit(recommend(R, 1))
        assert job.result().nnz > 15_900
    assert job.report.bytes_spilled == 0
    assert job.report.peak_memory < 500 * 16_000 * 8 / 2


def test_movielens(shared_data, compute):
    R = ml.read_entries(shared_data / "ratings/ml-latest-small/ratings.csv", "movieId", "userId")
    best = recommend(R)
    assert best.shape == (9724, 610)
    assert best.row_labels is R.row_labels
    assert_same(compute(best)[0], plain(R.compute().toarray(), 5))


def test_one_huge_rating_leaves_the_other_users_their_scores():
    R = np.array([[1e20, 0, 0], [0, 5, 4], [0, 4, 0]], "f4")
    best = ml.learn.recommend(R, 1).compute()
    assert best.dtype == "f4" and best[2, 2] == pytest.approx(80 / (80 + 164))
