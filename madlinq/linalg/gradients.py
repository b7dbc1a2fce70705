"""Conjugate gradients (Hestenes and Stiefel), for Hermitian positive definite systems."""

from __future__ import annotations

import operator
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import NDArray

from madlinq.errors import NotConverged
from madlinq.linalg.operands import prepared, solution, square, system
from madlinq.matrix import Matrix, as_matrix, iterative, keep, zeros
from madlinq.matrix.labels import common


def _dot(x: Matrix, y: Matrix) -> Matrix:
    """One inner product for each right-hand side."""
    return (x.conj() * y).sum(axis=0).real


def _ratio(x: NDArray[Any], y: NDArray[Any], wanted: NDArray[Any]) -> Any:
    return np.divide(x, y, out=np.zeros_like(x), where=wanted)


@iterative(out=lambda A, b, *_: replace(b._expr.layout, sparse=False, nnz=None))
def _cg(
    A: Matrix, b: Matrix, x: Matrix, M: Matrix | None, rtol: float, atol: float, most: int
) -> Generator[Any, Any, Matrix]:
    A = yield keep(A, copies=1)
    M = M if M is None else (yield keep(M, copies=1))
    # With the largest entry of b at 1, squares neither overflow nor underflow.
    scale = yield abs(b).max(axis=0)
    b, x = yield keep((b / np.where(scale, scale, 1), x * (scale > 0) / np.where(scale, scale, 1)))
    length = np.sqrt((yield _dot(b, b)))
    goal = np.maximum(rtol * length, _ratio(np.full_like(scale, atol), scale, scale > 0))
    used = 0
    while True:
        # The recurrence drifts from the true residual, so only the true one may end the search.
        r = yield keep(b - A @ x)
        p, last, start = None, None, used
        while True:
            z = r if M is None else M * r if M.shape[1] == 1 else M @ r
            rr, rz = yield _dot(r, r), _dot(r, z)
            if not (going := ~(np.sqrt(rr) <= goal)).any():
                break
            if used >= most or not np.isfinite(rr).all():
                worst = np.max(np.sqrt(rr[going]) / length[going])
                raise NotConverged(
                    f"cg has a relative residual of {worst:.1e} after {used} iterations, not "
                    f"{rtol:.1e}; A must be Hermitian, and M= or maxiter= may help"
                )
            p = z if last is None else z + _ratio(rz, last, going & (last > 0)) * p
            p, q = yield keep((p, A @ p))
            curvature = yield _dot(p, q)
            if (going & ((curvature <= 0) | (rz <= 0))).any():
                raise LinAlgError(f"{'A' if M is None else 'A or M'} is not positive definite")
            step, last, used = _ratio(rz, curvature, going), rz, used + 1
            x, r = yield keep((x + step * p, r - step * q))
        if used == start:
            return x * scale  # type: ignore[no-any-return]


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float | None = None,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
) -> Matrix:
    """Solve ``A x = b`` by products with ``A`` alone, so that a sparse one stays sparse.

    It ends when ``‖b − A x‖ ≤ max(rtol ‖b‖, atol)`` in each column; ``rtol`` defaults to √ε. After
    ``maxiter`` iterations, by default ten for each row, computing it raises ``NotConverged``. ``M``
    is near ``A⁻¹``: a matrix, or a diagonal as a vector, such as ``1 / A.diagonal()``.
    """
    A, b = system(A, b, check_finite=True)
    A = prepared(A, b.dtype, "A", check_finite=True)
    x = zeros(b.shape, b.dtype) if x0 is None else _beside(A, x0, "x0")
    if x.shape != b.shape:
        raise ValueError(f"x0 has shape {x.shape}, but b has {b.shape}")
    if M is not None:
        M = _beside(A, M, "M")
        if M.shape not in (A.shape, A.shape[:1]):
            raise ValueError(f"M has shape {M.shape}, but A has {A.shape}")
        M = _plain(M if M.ndim == 1 else square(M))
    rtol = float(np.finfo(b.dtype).eps ** 0.5 if rtol is None else rtol)
    if not (rtol >= 0 and atol >= 0):
        raise ValueError(f"rtol and atol must not be negative, but they are {rtol} and {atol}")
    most = 10 * A.shape[0] if maxiter is None else operator.index(maxiter)
    if most < 0:
        raise ValueError(f"maxiter must not be negative, but it is {most}")
    X = _cg(_plain(A), _plain(b), _plain(x), M, rtol, atol, most) if b.size else _plain(b)
    return solution(X if b.ndim == 2 else X[:, 0], A, b)


def _beside(A: Matrix, x: Any, name: str) -> Matrix:
    """``x``, which has a row for each unknown, checked and in the dtype of the system."""
    given = as_matrix(x)
    if not np.can_cast(given.dtype, A.dtype, "same_kind"):
        raise TypeError(f"{name} is {given.dtype}, but A and b are real")
    common(A.col_labels, given.row_labels)
    return prepared(given, A.dtype, name, check_finite=True)


def _plain(x: Matrix) -> Matrix:
    """In two dimensions, and without labels."""
    return Matrix(x._expr, 2)
