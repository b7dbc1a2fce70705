"""The stabilised biconjugate gradients of van der Vorst, for any square system."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.linalg.krylov import Stopping, iterate
from madlinq.linalg.krylov_recurrence import Method
from madlinq.linalg.krylov_spaces import Space, Vector
from madlinq.matrix import Matrix


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float | None = None,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
) -> Matrix:
    """Solve any square ``A x = b``, with two products an iteration and few vectors.

    The arguments are those of ``cg``. After a breakdown it starts again from the true residual, and
    raises ``NotConverged`` if that gains nothing.
    """
    return iterate(BICGSTAB, A, b, x0, M, Stopping(rtol, atol, maxiter))[0]


def _start(on: Space, r: Vector) -> tuple[Vector, ...]:
    return r, 1 * r, 1 * r, on.dot(r, r)


def _loop(on: Space, x: Vector, *own: Vector) -> tuple[Vector, ...]:
    r, shadow, p, rho = own
    for going in on.iterations():
        y = on.precondition(p)
        v = on.matvec(y)
        alpha = on.ratio(rho, on.dot(shadow, v)) * going
        x, r = on.add(x, alpha, y), on.add(r, -alpha, v)
        z = on.precondition(r)
        t = on.matvec(z)
        omega = on.ratio(on.dot(t, r), on.dot(t, t, real=True)) * going
        x = on.add(x, omega, z)
        r = on.add(r, -omega, t)
        last_rho, rho = rho, on.dot(shadow, r)
        beta = on.ratio(rho, last_rho) * on.ratio(alpha, omega)
        p = on.scale_add(beta, on.add(p, -omega, v), r)
        on.reached(on.norm(r) * np.sign(abs(beta)))
    return x, r, shadow, p, rho


BICGSTAB = Method("bicgstab", _start, _loop, "vvvs", "M=, maxiter= or gmres may help")
