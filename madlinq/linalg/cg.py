"""Conjugate gradients (Hestenes and Stiefel), for Hermitian positive definite systems."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import numpy as np

from madlinq.errors import NotConverged
from madlinq.linalg.krylov import Stopping, iterate
from madlinq.linalg.krylov_recurrence import Method
from madlinq.linalg.krylov_spaces import Space, Vector, dots, ratio
from madlinq.matrix import Matrix
from madlinq.ops import Dense, tile_op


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
    """Solve ``A x = b`` by products with ``A`` alone, which is Hermitian and positive definite.

    It ends when ``‖b − A x‖ ≤ max(rtol ‖b‖, atol)`` in each column. Given neither, it aims at 1e-5
    in single precision and 1.5e-8 in double, or as near as rounding allows. Computing it raises
    ``NotConverged`` if it stalls otherwise, or after ``maxiter`` iterations, by default ten a row.

    ``A`` may be a ``LinearOperator``. ``M`` is near ``A⁻¹``: a matrix, an operator, a ``factor``,
    or a diagonal as a vector, such as ``1 / A.diagonal()``.
    """
    return iterate(CG, A, b, x0, M, Stopping(rtol, atol, maxiter))[0]


def _start(on: Space, r: Vector) -> tuple[Vector, ...]:
    return r, 0 * r, 0 * on.size


def _loop(on: Space, x: Vector, r: Vector, p: Vector, last_rho: Vector) -> tuple[Vector, ...]:
    for going in on.iterations():
        z = on.precondition(r)
        rho = on.size**2 if z is r else on.dot(r, z, real=True)
        p = on.scale_add(on.ratio(rho, last_rho) * going, p, z)
        q = on.matvec(p)
        curvature = on.dot(p, q, real=True)
        alpha = on.each(_alpha, rho, curvature, going, suspect="A" if z is r else "A or M")
        x, r, last_rho = on.add(x, alpha, p), on.add(r, -alpha, q), rho
        on.reached(on.norm(r))
    return x, r, p, last_rho


@tile_op(pure=True, blockwise="elements")
def _alpha(rho: Dense, curvature: Dense, going: Dense, suspect: str) -> Dense:
    """``ρ / pᴴ A p``, or zero in a column that has met its goal."""
    if (failed := going * (np.minimum(rho, curvature) <= 0) > 0).any():
        if (np.minimum(rho, curvature)[failed] < 0).any():
            raise np.linalg.LinAlgError(f"{suspect} is not positive definite")
        if not ((rho > 0) & (rho < np.finfo(rho.dtype).eps ** 2))[failed].all():
            raise np.linalg.LinAlgError(
                f"{suspect} is not positive definite, or has entries too small for {rho.dtype}"
            )
        return np.full_like(rho, np.nan)  # An underflow, at which the driver rescales M
    return np.asarray(ratio.kernel(rho, curvature * going))


def _require_regular(A: Matrix, b: Matrix, x: Matrix, r: Matrix) -> Generator[Any, Any, None]:
    # A small residual means nothing if rounding the diagonal of A could cancel xᴴ A x.
    energy, diagonal = yield dots(x, b - r).real, dots(x, abs(A.diagonal())[:, None] * x).real
    if not (energy >= np.finfo(x.dtype).eps * diagonal).all():
        wide = np.promote_types(x.dtype, float)
        raise NotConverged(
            f"cg stalled, for A is singular as far as {x.dtype} can tell; "
            + (f"use {wide}, or " if wide != x.dtype else "")
            + "pass a larger rtol=, or use lsqr"
        )


CG = Method(
    "cg",
    _start,
    _loop,
    "vvr",
    "A must be Hermitian, and M=, rtol= or maxiter= may help",
    hermitian=True,
    require_regular=_require_regular,
)
