import numpy as np
import pytest


def test_the_factors_are_written(madlinq):
    a = np.random.default_rng(0).normal(size=(7, 4))
    np.save("a.npy", a)
    run = madlinq("svd", "a.npy", "-o", "s.npy", "--left", "u.npy", "--right", "vh.npy")
    assert run.exit_code == 0, run.output
    assert np.allclose(np.load("u.npy") * np.load("s.npy") @ np.load("vh.npy"), a)


def test_the_top_values_of_a_public_matrix(madlinq, shared_data):
    run = madlinq("svd", shared_data / "matrices" / "ash219.mtx", "-k", 2)
    assert "3.484572" in run.output and "s[1]" in run.output and "s[2]" not in run.output


@pytest.mark.parametrize(
    ("words", "message"),
    [(("-k", 4), "k must be from 0 to 3"), (("-o", "x.npy", "--left", "x.npy"), "of its own")],
)
def test_bad_usage_is_named(madlinq, words, message):
    np.save("a.npy", np.eye(3))
    run = madlinq("svd", "a.npy", *words)
    assert run.exit_code == 2 and message in run.output
