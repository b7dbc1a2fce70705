"""The minimum residual method of Paige and Saunders, for Hermitian systems."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.linalg.krylov import Stopping, iterate
from madlinq.linalg.krylov_recurrence import Method
from madlinq.linalg.krylov_spaces import Space, Vector
from madlinq.matrix import Matrix
from madlinq.ops import Dense, tile_op


def minres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float | None = None,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
) -> Matrix:
    """Solve a Hermitian ``A x = b`` that may be indefinite.

    The arguments are those of ``cg``. ``M`` must be positive definite.
    """
    return iterate(MINRES, A, b, x0, M, Stopping(rtol, atol, maxiter))[0]


def _start(on: Space, r: Vector) -> tuple[Vector, ...]:
    v, z, beta = _normalised(on, r)
    zero = 0 * beta
    return v, z, 0 * r, 0 * r, 0 * r, zero + 0, beta, zero + 1, zero + 1, zero + 0, zero


def _loop(on: Space, x: Vector, *own: Vector) -> tuple[Vector, ...]:
    v, z, last_v, w, last_w, beta, eta, c, last_c, s, last_s = own
    for going in on.iterations():
        # A step of Lanczos
        q = on.matvec(z)
        alpha = on.dot(z, q, real=True)
        next_v, next_z, next_beta = _normalised(on, on.add(on.add(q, -alpha, v), -beta, last_v))
        # The last two rotations meet the new column, and a third clears its foot.
        pivot, above = c * alpha - last_c * s * beta, s * alpha + last_c * c * beta
        length = np.hypot(pivot, next_beta)
        next_w = on.add(on.scale_add(-last_s * beta, last_w, z), -above, w)
        w, last_w = on.ratio(next_w * going, length), w
        c, last_c, s, last_s = on.ratio(pivot, length), c, on.ratio(next_beta, length), s
        x, eta = on.add(x, c * eta, w), -s * eta
        v, z, last_v, beta = next_v, next_z, v, next_beta
        on.reached(on.size * s)
    return x, v, 1 * z, last_v, w, last_w, beta, eta, c, last_c, s, last_s


def _normalised(on: Space, q: Vector) -> tuple[Vector, ...]:
    """``q`` and ``M q`` over the norm of ``q`` in ``M``, and that norm."""
    z = on.precondition(q)
    beta = on.each(_root, on.dot(q, z, real=True))
    v = on.ratio(q, beta)
    return v, v if z is q else on.ratio(z, beta), beta


@tile_op(pure=True, blockwise="elements")
def _root(square: Dense) -> Dense:
    if (square < 0).any():
        raise np.linalg.LinAlgError("M is not positive definite")
    return np.sqrt(square)


MINRES = Method(
    "minres",
    _start,
    _loop,
    "vvvvvrrrrrr",
    "A must be Hermitian, and M=, rtol= or maxiter= may help",
    hermitian=True,
)
