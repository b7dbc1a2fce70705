"""Least squares by QR, and by the SVD of ``R`` where that may be short of full rank."""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import Any

import numpy as np

from madlinq.linalg.norms import norm
from madlinq.linalg.operands import planar, prepared, solution
from madlinq.linalg.qr import qr, triangulate
from madlinq.linalg.rank import doubled, entry_error, factoring_error, significant
from madlinq.linalg.svd import svd, svdvals
from madlinq.linalg.triangular import solve_triangular
from madlinq.matrix import Matrix, as_matrix, iterative, keep, labelled, zeros
from madlinq.ops import inexact

_SAMPLES = 16
_SHORTFALL = 8
"""A matrix stretches a Gaussian vector by less than its norm over this, one time in ten at most."""
_RANGE = 2.0**900
"""Norms between this and its reciprocal leave reflections room on both sides."""


def lstsq(
    A: Any, b: Any, rcond: float | None = None, *, check_finite: bool = True
) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    """The shortest ``x`` that minimises ``‖b − A x‖``, as ``x, residuals, rank, s``.

    ``residuals`` has ``‖b − A x‖²`` for each right-hand side, and ``s`` the singular values. Those
    that rounding can account for count as zero, or with ``rcond`` those up to that share of the
    largest; a negative share means ``ε``. As in NumPy, the work is done in double precision. If
    ``A`` is clearly of full rank, only ``s`` costs an SVD.
    """
    A, b = planar(A), as_matrix(b)
    if b.shape[:1] != A.shape[:1]:
        raise ValueError(f"shapes {A.shape} and {b.shape} do not make a linear system")
    dtype = inexact(A.dtype, b.dtype)
    if rcond is not None:
        rcond = float(np.finfo(dtype).eps if rcond < 0 else rcond)
        if math.isnan(rcond):
            raise ValueError("rcond must be a number, not NaN")
    plain, sides = labelled(A), labelled(b)
    real, double = np.finfo(dtype).dtype, np.promote_types(dtype, float)
    shapes = [(A.shape[1], *b.shape[1:]), (), (min(A.shape),)]
    solver = iterative(out=shapes, dtype=[double, np.intp, real], pure=True)(_lstsq)
    x, rank, s = solver(plain, sides, rcond, check_finite)
    misfit = sides - plain @ x
    residuals = norm(misfit if b.ndim == 2 else misfit[:, None], axis=0) ** 2
    return solution(x.astype(dtype), A, b), labelled(residuals.astype(real), b.col_labels), rank, s


def _lstsq(
    A: Matrix, b: Matrix, rcond: float | None, check_finite: bool
) -> Generator[Any, Any, tuple[Any, ...]]:
    if not A.size:
        return zeros((A.shape[1], *b.shape[1:])), 0, zeros(0)
    T, c, *Q = yield _reduced(doubled(A), doubled(b), check_finite)
    lengths, diagonal, size = yield _measures(T, c, wide=bool(Q))
    up_A, up_b = _into_range(lengths.max()), _into_range(size)
    if (up_A, up_b) != (1, 1):
        # LAPACK scales first, but that would cost every problem a second pass over A.
        T, c, *Q = yield _reduced(doubled(A) * up_A, doubled(b) * up_b, False)
        lengths, diagonal, _ = yield _measures(T, c, wide=bool(Q))
    y, rank, s = yield from _solve_triangle(A, T, c, lengths, diagonal, rcond)
    x = Q[0] @ y if Q else y
    return (x, rank, s) if (up_A, up_b) == (1, 1) else (x * (up_A / up_b), rank, s / up_A)


def _reduced(A: Matrix, b: Matrix, check_finite: bool) -> keep:
    """A triangular system ``T y = c``. Then ``x`` is ``y``, or ``Q y`` if a ``Q`` follows."""
    if A.shape[0] >= A.shape[1]:
        # A = Q R, so R x = Qᴴ b
        return keep(triangulate(A, b, check_finite))
    # A = Rᴴ Qᴴ, and the shortest solution is Q y with Rᴴ y = b
    Q, R = qr(prepared(A, A.dtype, "A", check_finite).H, check_finite=False)
    return keep((R.H, prepared(b, b.dtype, "b", check_finite), Q), copies=1)


def _measures(T: Matrix, c: Matrix, wide: bool) -> tuple[Matrix, ...]:
    """The lengths of the lines that were reflected, the diagonal, and the length of ``c``."""
    return norm(T, axis=int(wide)), abs(T.diagonal()), norm(c)


def _into_range(size: float) -> float:
    """A factor for a matrix of this size, which is NaN after an overflow."""
    return 2.0**256 if 0 < size < 1 / _RANGE else 1.0 if size < _RANGE else 2.0**-256


def _solve_triangle(
    A: Matrix, T: Matrix, c: Matrix, lengths: Any, diagonal: Any, rcond: float | None
) -> Generator[Any, Any, tuple[Matrix, int, Matrix]]:
    """The shortest solution of ``T y = c``, and the rank and singular values of ``A``."""
    n, wide = len(T), A.shape[0] < A.shape[1]
    substituted = solve_triangular(T, c, lower=wide, check_finite=False)
    longest, limits = lengths.max(), np.finfo(float)
    if rcond is None:
        # Each line is rounded by a share of its own length, so its unit should cost no rank. One
        # that is below about ε² of the longest is still dropped, or x could overflow.
        units = np.maximum(lengths, longest * limits.eps + limits.tiny)
        doubt = factoring_error(A.shape) + entry_error(A.dtype) * math.sqrt(n)
    else:
        units, doubt = np.full(n, longest + limits.tiny), rcond
    # The diagonal lies between the extreme singular values, so it can only show them apart.
    if (diagonal / units).min() > doubt * (diagonal / units).max():
        bound = yield from _condition_bound((T.H if wide else T) / units, math.sqrt(n))
        if doubt * bound < 1:
            return substituted, n, svdvals(T)
    U, s, Vh = yield keep(svd(T))
    if rcond is not None:
        kept = yield s > rcond * s[0]
    else:
        kept = yield significant(A.H, s, U) if wide else significant(A, s, Vh.H)
    if kept.all() and diagonal.all():
        return substituted, n, s  # Unlike the SVD, it loses nothing to columns of unequal scale.
    return Vh.H @ ((U.H @ c).T * kept / (s * kept + ~kept)).T, int(kept.sum()), s


def _condition_bound(T: Matrix, size: float) -> Generator[Any, Any, float]:
    """A bound on an upper triangle's 2-norm condition number, in O(n²), wrong once in 10¹⁵ times.

    This is Dixon's estimate, of ``(Tᴴ T)²`` and its inverse. Taking the fourth root of those norms
    also takes that of the factor by which they are overstated.
    """
    start = np.random.default_rng(0).standard_normal((len(T), _SAMPLES)).astype(T.dtype)
    stretched = shrunk = as_matrix(start)
    for M, is_lower in [(T, False), (T.H, True)] * 2:
        stretched = M @ stretched / size
        shrunk = solve_triangular(M, shrunk * size, lower=is_lower, check_finite=False)
    lengths = yield norm(stretched, axis=0), norm(shrunk, axis=0)
    largest, inverse = ((_SHORTFALL * float(each.max())) ** 0.25 for each in lengths)
    return float(largest * inverse)
