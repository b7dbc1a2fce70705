"""Conjugate gradients (Hestenes and Stiefel), for Hermitian positive definite systems."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import numpy as np

from madlinq.errors import NotConverged
from madlinq.linalg.krylov import dots, iterate
from madlinq.linalg.recurrence import Method, Space, Vector, axpy, ratio
from madlinq.matrix import Matrix
from madlinq.ops import Dense, tile_op

_SKEW = 1e-5
"""Less asymmetry than this may come from rounding, or from a file with six digits."""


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

    It ends when ``‖b − A x‖ ≤ max(rtol ‖b‖, atol)`` in each column. Given neither, it aims at 1e-5
    in single precision and 1.5e-8 in double, or as near as rounding allows. Computing it raises
    ``NotConverged`` if it stalls otherwise, or after ``maxiter`` iterations, by default ten a row.
    ``M`` is near ``A⁻¹``: a matrix, or a diagonal as a vector, such as ``1 / A.diagonal()``.
    """
    method = Method("cg", _step, "vs", _diagnose, requires="Hermitian")
    return iterate(method, A, b, x0, M, rtol, atol, maxiter)


def _step(on: Space, going: Vector, rr: Vector, *state: Vector) -> tuple[Vector, ...]:
    x, r, p, last_rho = state
    z = on.precondition(r)
    rho = rr if z is r else on.dot(r, z)
    beta = on.each(ratio, rho, last_rho)
    p = on.each(axpy, beta, p, z)  # z + β p
    q = on.matvec(p)
    alpha = on.each(_alpha, rho, on.dot(p, q), going, suspect="A" if z is r else "A or M")
    x = on.each(axpy, alpha, p, x)  # x + α p
    r = on.each(axpy, alpha, q, r, sign=-1)  # r − α A p
    return x, r, p, rho


@tile_op(pure=True, blockwise="elements")
def _alpha(rho: Dense, curvature: Dense, going: Dense, suspect: str) -> Dense:
    """``ρ / pᴴ A p``, or zero in a column that has met its goal."""
    if (going * (np.minimum(rho, curvature) <= 0)).any():
        raise np.linalg.LinAlgError(f"{suspect} is not positive definite")
    return np.asarray(ratio.kernel(rho, curvature * going))


def _diagnose(A: Matrix, b: Matrix, x: Matrix, r: Matrix, *own: Matrix) -> Generator[Any, Any, Any]:
    def weight(v: Matrix) -> Matrix:
        """The diagonal's share of ``vᴴ A v``, in which nothing cancels."""
        return dots(v, abs(A.diagonal())[:, None] * v).real

    # A small residual means nothing if rounding the diagonal of A could cancel xᴴ A x.
    energy, diagonal = yield dots(x, b - r).real, weight(x)
    if not (energy >= np.finfo(x.dtype).eps * diagonal).all():
        wide = np.promote_types(x.dtype, float)
        raise NotConverged(
            f"cg stalled, for A is singular as far as {x.dtype} can tell; "
            + (f"use {wide}, or " if wide != x.dtype else "")
            + "pass a larger rtol=, or use lstsq"
        )
    for p in own[:1]:
        skew, *weights = yield abs(dots(p, A @ r) - dots(A @ p, r)), weight(p), weight(r)
        if (skew > _SKEW * np.sqrt(weights).prod(axis=0)).any():
            raise NotConverged("cg stalled, for A is not Hermitian; use solve")
