import numpy as np
import pytest
import scipy.sparse as sp

import madlinq as ml
from madlinq.client.rounds import Submission
from madlinq.linalg import (
    LinearOperator,
    bicgstab,
    block_jacobi,
    cg,
    gmres,
    krylov_recurrence,
    lsqr,
    minres,
)
from tests.accuracy import gaussian
from tests.linalg.sweeping import slow, sweep

RNG = np.random.default_rng


def line(n, below=-1.0, middle=2.5):
    return sp.diags_array([below, middle, -1.0], offsets=[-1, 0, 1], shape=(n, n), format="csr")


def residual(A, x, b):
    return np.max(np.linalg.norm(b - A @ x, axis=0) / np.linalg.norm(b, axis=0))


def system(solve, n, dtype):
    X = gaussian(RNG(0), (n, n), dtype) / n
    signs = np.resize([3, -2] if solve is minres else [3], n)
    return (X + X.conj().T if solve in (cg, minres) else X) + np.diag(signs).astype(dtype)


@pytest.mark.parametrize("solve", [cg, gmres, bicgstab, minres, lsqr])
@pytest.mark.parametrize(
    ("way", "dtype", "n"),
    [
        ("in one step", "c16", 60),
        slow("in one step", "f4", 60),
        slow("on tiles", "c16", 3),
        slow("lazily", "c16", 3),
    ],
)
def test_every_method_every_way(solve, way, dtype, n, monkeypatch):
    A, B = system(solve, n, np.dtype(dtype)), gaussian(RNG(1), (n, 3), np.dtype(dtype))
    B[:, 1], given = 0, ml.from_array(A, tile=n - 1)
    if way == "on tiles":
        monkeypatch.setattr(krylov_recurrence, "_SMALL_BYTES", 0)
    elif way == "lazily":
        given = LinearOperator(A.shape, matmat=given.__matmul__, rmatmat=given.H.__matmul__)
    X = solve(given, B, x0=np.ones((n, 3), dtype), M=np.linspace(1, 1.2, n, dtype="f4")).compute()
    assert X.dtype == dtype and abs(X[:, 1]).max() < 1e-3
    assert residual(A, X[:, ::2], B[:, ::2]) <= (1e-4 if dtype == "f4" else 1e-7)


@pytest.mark.parametrize(("solve", "most"), [(gmres, 8), (minres, 8), (bicgstab, 8), (lsqr, 9)])
def test_a_method_ends_within_the_order_of_the_matrix(solve, most):
    A, b = line(8, -1.0 if solve is minres else -0.3, 1.2), np.arange(8.0)
    assert residual(A, solve(A, b, maxiter=most).compute(), b) < 1e-7
    with pytest.raises(ml.NotConverged, match="after 3 iterations"):
        solve(A, b, maxiter=3).compute()


def test_stalls_and_breakdowns_end_soon():
    shift, first = sp.eye_array(500, k=1) + sp.eye_array(500, k=-499), np.eye(500)[0]
    for solve in (gmres, bicgstab):
        with pytest.raises(ml.NotConverged, match=r"stalled or broke down .* after \d\d? iter"):
            solve(shift, first).compute()
    with pytest.raises(ml.NotConverged, match="not Hermitian"):
        minres(line(1000, 1.0, 0.1), np.ones(1000)).compute()
    with pytest.raises(np.linalg.LinAlgError, match="M is not positive definite"):
        minres(line(5), np.ones(5), M=-np.ones(5)).compute()


@pytest.mark.parametrize("solve", [gmres, bicgstab, minres])
def test_an_inconsistent_system_gives_no_answer(solve):
    A = line(40, middle=2.0)
    A[0, 0] = A[-1, -1] = 1
    with pytest.raises(ml.NotConverged):
        solve(A, np.arange(40.0)).compute()


@pytest.mark.parametrize("solve", [minres, gmres, bicgstab])
@pytest.mark.parametrize(
    ("dtype", "scale", "tiled"),
    [
        ("f8", 1e170, False),
        slow("f8", 1e-170, False),
        slow("f4", 1e20, False),
        slow("f4", 1e-30, False),
        slow("f8", 1e170, True),
    ],
)
def test_entries_whose_squares_are_out_of_range(solve, dtype, scale, tiled, monkeypatch):
    if tiled:
        monkeypatch.setattr(krylov_recurrence, "_SMALL_BYTES", 0)
    A, x = line(4), np.arange(1.0, 5)
    found = solve((A * scale).astype(dtype), (A @ x).astype(dtype)).compute()
    np.testing.assert_allclose(found.astype(float) * scale, x, rtol=1e-4 if dtype == "f4" else 1e-6)


def test_cg_with_a_preconditioner_whose_squares_underflow():
    A, x = line(4), np.arange(1.0, 5)
    np.testing.assert_allclose(cg(A, A @ x, M=np.full(4, 1e-170)).compute(), x, rtol=1e-6)
    with pytest.raises(np.linalg.LinAlgError, match="A or M is not positive definite"):
        cg(np.diag([1.0, 0]), [0, 1], M=np.ones(2)).compute()


def test_gmres_ends_at_an_overflow():
    with pytest.raises(ml.NotConverged, match="nan after 1 iterations"):
        gmres(line(4) * 1e200, np.ones(4), M=np.full(4, 1e200)).compute()


@pytest.mark.parametrize(
    ("shape", "damp", "scale"),
    [((40, 9), 0, 1e170), ((40, 9), 0, 1e-170), ((9, 40), 0, 1), ((40, 9), 2, 1)],
)
def test_least_squares(shape, damp, scale):
    A, b = gaussian(RNG(0), shape, complex), gaussian(RNG(1), (shape[0], 2), complex)
    A[:, 0] = A[:, 1]
    stacked = np.vstack([A, damp * np.eye(shape[1])]), np.pad(b, ((0, shape[1]), (0, 0)))
    x = lsqr(sp.csr_array(A * scale), b, damp=damp, rtol=1e-12).compute()
    np.testing.assert_allclose(x * scale, np.linalg.lstsq(*stacked)[0], atol=1e-10)


@pytest.mark.parametrize("n", [30, slow(1100)])
def test_a_factor_of_a_nearby_matrix_is_a_preconditioner(n):
    A, b = line(n, -0.9, 1.9), np.ones(n)
    near = ml.linalg.factor(line(n, -0.9, 1.9 + 1e-7))
    assert residual(A, gmres(A, b, M=near, maxiter=4).compute(), b) < 2e-8


def test_block_jacobi_inverts_the_blocks_whatever_the_tiles():
    A = gaussian(RNG(0), (11, 11), float)
    blocks = [np.linalg.inv(A[i : i + 3, i : i + 3]) for i in range(0, 11, 3)]
    M = block_jacobi(ml.from_array(A, tile=7), 3)
    np.testing.assert_allclose(M.compute().toarray(), sp.block_diag(blocks).toarray())
    assert residual(A, gmres(A, A[0], M=M).compute(), A[0]) < 2e-8
    with pytest.raises(np.linalg.LinAlgError, match="at row 2 is singular"):
        block_jacobi(sp.diags_array([1.0, 1, 0, 1]), 2).compute()


@pytest.mark.soak
@pytest.mark.parametrize("solve", [gmres, bicgstab, minres, lsqr])
def test_the_tolerance_is_met_after_faults(solve):
    def build(rng, tiling):
        A, b = line(8), rng.normal(size=8)
        return (solve(ml.from_array(A, **tiling), b),), lambda x: residual(A, x, b) <= 1e-7

    sweep(build, range(4), [{"tile": 5}])


def test_progress_follows_the_digits_gained(monkeypatch):
    tags, order = [], Submission.order
    monkeypatch.setattr(
        Submission, "order", lambda *x, **y: tags.append(made := order(*x, **y)) or made
    )
    monkeypatch.setattr(krylov_recurrence.Recurrence, "burst", lambda *_: 4)
    with ml.Client() as client:
        job = client.submit(cg(line(400, middle=2.2), RNG(0).normal(size=400)))
        job.result()
    assert job.convergence.iteration > 30 and job.convergence.residual < 1e-6
    shares, middle = [x.job.done for x in tags], tags[len(tags) // 2].job
    assert shares == sorted(shares) and 0.35 < middle.done < 0.7
    assert middle.convergence[1] > middle.convergence[2] == pytest.approx(1.5e-8, rel=0.01)
