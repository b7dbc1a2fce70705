from pathlib import Path

import numpy as np
import pytest

import madlinq as ml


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


@pytest.mark.parametrize("fault", [None, "value", "vectors"])
def test_a_wrong_value_fails_however_large_the_first_is(madlinq, monkeypatch, fault):
    a = np.random.default_rng(0).normal(size=(300, 60)).astype("f4")
    a[:, 7] *= 1e5
    np.save("a.npy", a)
    U, s, Vh = ml.compute(*ml.linalg.svd(a, 3))
    if fault == "value":
        s = s * np.array([1, 1, 0.99], "f4")
    elif fault == "vectors":  # The best that a subspace has, which is not the right one.
        V = np.linalg.qr(Vh.T + np.outer(np.arange(60) > 50, [0, 0, 0.1]))[0]
        U, s, turn = np.linalg.svd(a @ V, full_matrices=False)
        U, s, Vh = (x.astype("f4") for x in (U, s, turn @ V.T))
    monkeypatch.setattr(ml.linalg, "svd", lambda *_, **__: map(ml.from_array, (U, s, Vh)))
    run = madlinq("svd", "a.npy", "-k", 3, "-o", "s.npy")
    assert "residual ratio" in run.output
    assert (run.exit_code, Path("s.npy").exists()) == ((1, False) if fault else (0, True))
