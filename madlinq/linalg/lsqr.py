"""LSQR (Paige and Saunders), for least squares with a matrix of any shape."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.linalg.krylov import Stopping, iterate
from madlinq.linalg.krylov_recurrence import Method
from madlinq.linalg.krylov_spaces import Space, Vector
from madlinq.linalg.operators import LinearOperator
from madlinq.matrix import Matrix, as_matrix, common_labels, eye
from madlinq.ops import inexact


def lsqr(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    damp: float = 0.0,
    rtol: float | None = None,
    maxiter: int | None = None,
    M: Any = None,
) -> Matrix:
    """The ``x`` that minimises ``‖b − A x‖² + damp² ‖x‖²``; of several, the nearest to ``x0``.

    With ``r = b − A x``, it ends when ``‖r‖ ≤ rtol ‖b‖`` or ``‖Aᴴ r‖ ≤ rtol ‖A‖ ‖r‖`` in each
    column. With ``M``, such as the reciprocals of the columns' norms, it solves for ``y`` in
    ``x = M y``, and ``A M`` takes the place of ``A`` in all that. The rest is as for ``cg``.
    """
    A, b = damped(LinearOperator(A), as_matrix(b), damp)
    if M is None:
        return iterate(LSQR, A, b, x0, None, Stopping(rtol, 0, maxiter))[0]
    if len(np.shape(M)) == 1:
        M = eye(len(M), dtype=np.float32, sparse=True) * as_matrix(M)
    M, start = LinearOperator(M), 0 if x0 is None else as_matrix(x0)
    rest = b if x0 is None else b - A @ start
    x: Matrix = start + M @ iterate(LSQR, A @ M, rest, None, None, Stopping(rtol, 0, maxiter))[0]
    return x.with_labels(*(A.col_labels, b.col_labels)[: x.ndim])


def damped(A: LinearOperator, b: Matrix, damp: float) -> tuple[LinearOperator, Matrix]:
    """``A`` over ``damp I``, and ``b`` over zeros."""
    if not 0 <= damp < np.inf:
        raise ValueError(f"damp must be zero or more, not {damp}")
    if not damp or b.shape[:1] != A.shape[:1]:
        return A, b
    (m, n), dtype = A.shape, inexact(A.dtype, b.dtype)
    common_labels(A.row_labels, b.row_labels)
    top, foot = eye(m + n, m, 0, dtype, sparse=True), eye(m + n, n, -m, dtype, sparse=True)
    return LinearOperator(top) @ A + float(damp) * foot, LinearOperator(top) @ b


def _start(on: Space, r: Vector) -> tuple[Vector, ...]:
    u, beta = _normalised(on, r)
    v, alpha = _normalised(on, on.rmatvec(u))
    return u, v, 1 * v, alpha, 1 * alpha, beta, 0 * beta, 0 * beta


def _loop(on: Space, x: Vector, *own: Vector) -> tuple[Vector, ...]:
    """The last two scalars estimate the squared Frobenius norms of ``A`` and its pseudo-inverse."""
    u, v, w, alpha, pivot, phi, squares, inverse_squares = own
    for going in on.iterations():
        # A step of Golub–Kahan bidiagonalisation
        u, beta = _normalised(on, on.scale_add(-alpha, u, on.matvec(v)))
        squares = squares + (alpha**2 + beta**2) * going
        v, alpha = _normalised(on, on.scale_add(-beta, v, on.rmatvec(u)))
        rho = np.hypot(pivot, beta)
        c, s = on.ratio(pivot, rho), on.ratio(beta, rho)
        x = on.add(x, on.ratio(c * phi * going, rho), w)
        inverse_squares = inverse_squares + on.ratio(on.norm(w) * going, rho) ** 2
        w = on.scale_add(on.ratio(-s * alpha * going, rho), w, v)
        pivot, phi = -c * alpha, s * phi
        on.reached(np.minimum(phi, abs(pivot)))
    return x, u, v, w, alpha, pivot, phi, squares, inverse_squares


def _normalised(on: Space, x: Vector) -> tuple[Vector, Vector]:
    length = on.norm(x)
    return on.ratio(x, length), length


LSQR = Method(
    "lsqr", _start, _loop, "uvvrrrrr", "M=, damp= or maxiter= may help", least_squares=True
)
