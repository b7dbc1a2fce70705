"""Least squares by QR, and by the SVD of ``R`` where that may be short of full rank."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import numpy as np

from madlinq.linalg.norms import norm
from madlinq.linalg.operands import planar, prepared, solution
from madlinq.linalg.orthogonal import qr, triangulate
from madlinq.linalg.singular import svd, svdvals
from madlinq.linalg.triangular import solve_triangular
from madlinq.matrix import Matrix, as_matrix, iterative, keep, labelled, zeros
from madlinq.ops.dtypes import inexact

_SAMPLES = 16
_SHORTFALL = 8
"""A matrix stretches a Gaussian vector by less than its norm over this, one time in ten at most."""


def lstsq(
    A: Any, b: Any, rcond: float | None = None, *, check_finite: bool = True
) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    """The shortest ``x`` that minimises ``‖b − A x‖``, as ``x, residuals, rank, s``.

    ``residuals`` has ``‖b − A x‖²`` for each right-hand side, and ``s`` the singular values. Those
    up to ``rcond`` times the largest count as zero; as in NumPy, the default is ``max(m, n) ε``,
    and a negative value means ``ε``. If ``A`` is clearly of full rank, only ``s`` costs an SVD.
    """
    A, b = planar(A), as_matrix(b)
    if b.shape[:1] != A.shape[:1]:
        raise ValueError(f"shapes {A.shape} and {b.shape} do not make a linear system")
    dtype = inexact(A.dtype, b.dtype)
    eps = float(np.finfo(dtype).eps)
    rcond = max(A.shape) * eps if rcond is None else eps if rcond < 0 else float(rcond)
    if np.isnan(rcond):
        raise ValueError("rcond must be a number, not NaN")
    plain, B = Matrix(A._expr, 2), Matrix(b._expr, 2)
    real = np.finfo(dtype).dtype
    shapes = [(A.shape[1], B.shape[1]), (), (min(A.shape),)]
    solver = iterative(out=shapes, dtype=[dtype, np.intp, real])(_lstsq)
    X, rank, s = solver(
        prepared(plain, dtype, "A", False), Matrix(b._expr, b.ndim), rcond, check_finite
    )
    residuals = labelled(norm(B - plain @ X, axis=0) ** 2, b.col_labels)
    return solution(Matrix(X._expr, b.ndim), A, b), residuals, rank, s


def _lstsq(
    A: Matrix, b: Matrix, rcond: float, check_finite: bool
) -> Generator[Any, Any, tuple[Any, ...]]:
    m, n = A.shape
    if not A.size:
        return zeros((n, *b.shape[1:]), A.dtype), 0, zeros(0, np.finfo(A.dtype).dtype)
    if m >= n:
        # A = Q R, so R x = Qᴴ b
        R, c = yield keep(triangulate(A, b, check_finite))
        return (yield from _solve_triangle(R, c, rcond, lower=False))
    # A = Rᴴ Qᴴ, and the shortest solution is Q y with Rᴴ y = b
    Q, R = qr(prepared(A, A.dtype, "A", check_finite).H, check_finite=False)
    Q, R, c = yield keep((Q, R, prepared(b, A.dtype, "b", check_finite)), copies=1)
    y, rank, s = yield from _solve_triangle(R.H, c, rcond, lower=True)
    return Q @ y, rank, s


def _solve_triangle(
    T: Matrix, c: Matrix, rcond: float, lower: bool
) -> Generator[Any, Any, tuple[Matrix, int, Matrix]]:
    """The shortest solution of ``T y = c``, and the rank and singular values of ``T``."""
    n = len(T)
    diagonal, size = yield abs(T.diagonal()), norm(T)
    substituted = solve_triangular(T, c, lower=lower, check_finite=False)
    # The diagonal lies between the extreme singular values, so it can only show them apart.
    invertible = diagonal.min() > rcond * diagonal.max()
    if invertible and rcond * (yield from _condition_bound(T, size, lower)) < 1:
        return substituted, n, svdvals(T)
    U, s, Vh = yield keep(svd(T))
    values = yield s
    rank = int((values > rcond * values[0]).sum())
    if invertible and rank == n:
        return substituted, n, s  # Unlike the SVD, it loses nothing to columns of unequal scale.
    projected = U[:, :rank].H @ c
    return Vh[:rank].H @ (projected.T / s[:rank]).T, rank, s


def _condition_bound(T: Matrix, size: Any, lower: bool) -> Generator[Any, Any, float]:
    """An upper bound on the 2-norm condition number, in O(n²); it errs once in 10¹⁵ times.

    This is Dixon's estimate, of ``(Tᴴ T)²`` and its inverse. Taking the fourth root of those norms
    also takes that of the factor by which they are overstated.
    """
    start = np.random.default_rng(0).standard_normal((len(T), _SAMPLES)).astype(T.dtype)
    stretched = shrunk = as_matrix(start)
    for M, is_lower in [(T, lower), (T.H, not lower)] * 2:
        stretched = M @ stretched / size
        shrunk = solve_triangular(M, shrunk * size, lower=is_lower, check_finite=False)
    lengths = yield norm(stretched, axis=0), norm(shrunk, axis=0)
    largest, inverse = ((_SHORTFALL * float(each.max())) ** 0.25 for each in lengths)
    return float(largest * inverse)
