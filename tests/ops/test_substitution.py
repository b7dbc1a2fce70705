import numpy as np
import pytest

import madlinq as ml
from madlinq.backend import blas
from madlinq.ops.dense import trsm
from tests.accuracy import (
    BLAS_DTYPES,
    THRESHOLD,
    cholesky_ratio,
    gaussian,
    positive_definite,
    roundoff,
)

N, SIDES = 211, 400


@pytest.fixture
def inverted(monkeypatch):
    """The orders of the pieces that were multiplied by their inverses."""
    orders, trmm = [], blas.trmm

    def noting(a, b, **how):
        orders.append(len(a))
        trmm(a, b, **how)

    monkeypatch.setattr(blas, "trmm", noting)
    return orders


def backward_error(T, X, B):
    """The largest entry of |T X − B| over that of |T| |X| in its row, in roundoffs."""
    T, wide = T.astype(complex), X.astype(complex)
    bound = (abs(T) @ abs(wide)).max(axis=1, keepdims=True)
    return (abs(T @ wide - B) / bound).max() / roundoff(X.dtype)


@pytest.mark.parametrize("dtype", BLAS_DTYPES)
@pytest.mark.parametrize("left", [True, False])
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("unit", [True, False])
def test_a_tame_triangle_is_inverted_in_pieces_in_one_order_of_two(
    inverted, dtype, left, lower, unit
):
    rng = np.random.default_rng(0)
    T = np.tril(gaussian(rng, (N, N), dtype) / N) + np.eye(N, dtype=dtype)
    T = T if lower else T.T
    a = np.where(T != 0, T, np.nan)
    if unit:
        np.fill_diagonal(T, 1)
        np.fill_diagonal(a, np.nan)
    B = gaussian(rng, (N, SIDES) if left else (SIDES, N), dtype)
    for order in "CF":
        trsm.solve(a, X := B.copy(order), left=left, lower=lower, unit_diagonal=unit)
        assert backward_error(*(M if left else M.T for M in (T, X, B))) < THRESHOLD
    assert sum(inverted) == N


@pytest.mark.parametrize("graded", ["no", "rows", "columns"])
@pytest.mark.parametrize("direction", [1, -1])
def test_no_scaling_lets_a_wild_triangle_be_inverted(inverted, graded, direction):
    rng = np.random.default_rng(1)
    T = np.eye(N) - 0.3 * np.tri(N, k=-1)
    scales = 4.0 ** (direction * np.arange(N))
    T = {"no": T, "rows": scales[:, None] * T, "columns": T * scales}[graded]
    B = T @ rng.standard_normal((N, SIDES))
    trsm.solve(T, X := B.copy("F"), left=True, lower=True)
    assert not inverted
    assert backward_error(T, X, B) < THRESHOLD


def test_the_guard_is_what_keeps_the_residual_small(monkeypatch):
    monkeypatch.setattr("madlinq.ops.dense.trsm._MOST_GROWTH", np.inf)
    T = np.eye(N) - 0.3 * np.tri(N, k=-1)
    B = T @ np.random.default_rng(1).standard_normal((N, SIDES))
    trsm.solve(T, X := B.copy("F"), left=True, lower=True)
    assert backward_error(T, X, B) > 1000 * THRESHOLD


def test_what_is_not_finite_is_kept_and_spoils_no_other_side():
    T, X = np.eye(N) + np.tri(N) / N, np.ones((N, SIDES))
    X[100, 0], T[150, 149] = np.inf, np.nan
    with np.errstate(all="ignore"):
        trsm.solve(T, X, left=True, lower=True)
    assert np.isfinite(X[:150, 1:]).all()
    assert not np.isfinite(X[100:, 0]).any() and np.isnan(X[150:]).all()


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("condition", [2, 30, 1e4])
def test_large_blocks_factor_accurately_and_raise_no_alarm(dtype, condition):
    a = positive_definite(np.random.default_rng(2), 2 * SIDES, dtype, condition)
    with ml.Client() as client:
        job = client.submit(ml.linalg.cholesky(ml.from_array(a, tile=SIDES)), check="all")
        assert cholesky_ratio(a, job.result()) < THRESHOLD
    assert not job.report.faults
