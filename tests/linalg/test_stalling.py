import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg

import madlinq as ml
from madlinq.linalg import cg, krylov_recurrence
from madlinq.linalg.stalling import Stall


def system(n, dtype, below=-1.0):
    A = sp.diags_array([below, 2, -1], offsets=[-1, 0, 1], shape=(n, n), dtype=dtype, format="csr")
    return A, np.random.default_rng(0).normal(size=n).astype(dtype)


def test_a_stall_is_longer_the_more_has_been_done():
    def first_stall(errors):
        progress = Stall(patience=3)
        return next(used for used, error in enumerate(errors) if progress.stalled(error, used))

    assert first_stall([8, 3, 2.9, 2.8, 2.7, 2.6]) == 4
    assert first_stall([*(0.4 ** np.arange(41)), *[1] * 20]) == 50


def test_single_precision_gives_the_best_answer_that_it_can():
    A, b = system(1000, "f4")
    ours, theirs = cg(A, b, maxiter=2000).compute(), scipy.sparse.linalg.cg(A, b)[0]
    assert np.linalg.norm(b - A @ ours.astype(float)) <= np.linalg.norm(
        b - A @ theirs.astype(float)
    )
    exact = np.linalg.solve(A.toarray().astype(float), b)
    assert np.linalg.norm(ours - exact) < 1e-5 * np.linalg.norm(exact)


def test_a_stall_on_tiles_with_columns_that_have_converged(monkeypatch):
    monkeypatch.setattr(krylov_recurrence, "_SMALL_BYTES", 0)
    A = np.array([[1, 0.9999], [0.9999, 1]], "f4")
    B = np.array([[0.3, 1, 0], [0.7, 1, 0]], "f4")
    X = cg(A, B, maxiter=40).compute()
    assert np.allclose(X, np.linalg.solve(A.astype(float), B), rtol=2e-3, atol=0)


@pytest.mark.parametrize(
    ("dtype", "asked", "remedy"),
    [
        ("f4", {"rtol": 1e-7}, "rtol=, or use float64"),
        ("f4", {"atol": 1e-9}, "rtol=, or use float64"),
        ("f8", {"rtol": 0}, "rtol=$"),
    ],
)
def test_a_tolerance_below_rounding_is_refused_soon(dtype, asked, remedy):
    with pytest.raises(ml.NotConverged, match=f"stalled at .*{remedy}"):
        cg(*system(300, dtype), maxiter=1800, **asked).compute()


def test_a_long_plateau_is_no_stall(monkeypatch):
    monkeypatch.setattr(krylov_recurrence.Recurrence, "burst", lambda *_: 30)
    A, b = system(400, "f8")[0], np.ones(400)  # The residual exceeds b until the last iterations.
    assert np.linalg.norm(b - A @ cg(A, b).compute()) < 2e-8 * np.linalg.norm(b)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_singular_system_is_solved_only_if_it_is_consistent(dtype):
    A, b = system(500, dtype)
    A[0, 0] = A[-1, -1] = 1
    b -= b.mean()
    assert np.linalg.norm(b - A @ cg(A, b).compute()) < 1e-3 * np.linalg.norm(b)
    for excess in (1, 1e-3):
        with pytest.raises((ml.NotConverged, np.linalg.LinAlgError), match=r"singular|definite"):
            cg(A, b + excess).compute()


def test_a_matrix_that_is_not_hermitian_is_named_soon(monkeypatch):
    monkeypatch.setattr(krylov_recurrence.Recurrence, "burst", lambda *_: 30)
    with pytest.raises(ml.NotConverged, match="stalled, for A is not Hermitian"):
        cg(*system(1000, "f8", below=-0.5), maxiter=300).compute()
