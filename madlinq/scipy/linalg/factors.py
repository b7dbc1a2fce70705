"""Cholesky, LU and QR."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy.linalg import LinAlgError as LinAlgError
from scipy.linalg import LinAlgWarning as LinAlgWarning

from madlinq import linalg
from madlinq.linalg import solve_triangular as solve_triangular
from madlinq.linalg.lu import lu_factor as unpacked_lu
from madlinq.linalg.lu_pivots import ROW
from madlinq.linalg.operands import planar, prepared, require_system, solution
from madlinq.linalg.triangular_factors import Triangles, through
from madlinq.matrix import Matrix, as_matrix, eye, labelled, program, zeros
from madlinq.numpy import linalg as numpy_linalg
from madlinq.ops import Dense, Origin, Tiles, inexact, tile_op
from madlinq.scipy.options import require_default


def cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Matrix:
    """The upper triangular ``U`` with ``a = Uᴴ U``, or with ``lower`` its adjoint."""
    return linalg.cholesky(a, lower, overwrite_a=overwrite_a, check_finite=check_finite)


def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Matrix, bool]:
    """The factor and ``lower``, for ``cho_solve``."""
    return cholesky(a, lower, overwrite_a, check_finite), lower


def cho_solve(
    c_and_lower: tuple[Any, bool], b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Matrix:
    """Solve ``a x = b``, given ``cho_factor(a)``."""
    c, lower = c_and_lower
    return linalg.cho_solve((c, bool(lower)), b, check_finite=check_finite)


def _padded(A: Matrix, shape: tuple[int, ...]) -> Matrix:
    """With zeros below and to the right."""
    widths = [(0, new - old) for old, new in zip(A.shape, shape, strict=True)]
    return A if A.shape == shape else as_matrix(np.pad(labelled(A), widths))


def lu(
    a: Any,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> tuple[Matrix, ...]:
    """``P, L, U``; or ``P L, U``; or with ``p_indices``, ``p, L, U`` such that ``a = L[p] U``."""
    P, L, U = linalg.lu(a, overwrite_a=overwrite_a, check_finite=check_finite)
    if permute_l:
        return P @ L, U
    if p_indices:
        return (P.argmax(axis=1) if len(P) else zeros(0)).astype(np.int32), L, U
    return P + zeros(P.shape, P.dtype), L, U


def lu_factor(
    a: Any, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Matrix, Matrix]:
    """``L`` and ``U`` in one matrix, and the pivots, as LAPACK has them.

    For a singular matrix, the job that computes either gives a ``LinAlgWarning``.
    """
    A = planar(a)
    L, U, pivots, _ = unpacked_lu(A, check_finite)
    packed = _padded(L - eye(len(L), len(U), dtype=L.dtype), A.shape) + _padded(U, A.shape)
    if A.size:
        zero = U.diagonal() == 0
        place = (zero.argmax() + 1) * zero.any()
        packed, pivots, _ = _reported(packed, pivots, place[None, None])
    return labelled(packed, A.row_labels, A.col_labels), pivots[:, 0].astype(np.int32)


def _singular(place: Dense, _: Any) -> Warning | None:
    text = f"Diagonal number {place.item()} is exactly zero. Singular matrix."
    return LinAlgWarning(text) if place.item() else None


@program(pure=True, name="singular", weight="map", axes="..", reads_all=True, warning=_singular)
def _reported(packed: Tiles, pivots: Tiles, place: Tiles) -> tuple[Tiles, ...]:
    """``place`` is that of the first zero pivot, counted from 1, or else 0."""
    return packed, pivots, place


@tile_op(pure=True, name="pivots", blockwise="elements")
def _vetted(pivots: Dense, count: int, origin: Origin) -> Dense:
    if ((pivots[:, 0] < origin[0] + np.arange(len(pivots))) | (pivots[:, 0] >= count)).any():
        raise ValueError("piv is not from lu_factor, where i <= piv[i] < len(piv)")
    return pivots


def lu_solve(
    lu_and_piv: tuple[Any, Any],
    b: Any,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Matrix:
    """Solve ``a x = b`` given ``lu_factor(a)``; or with ``trans`` 1 or 2, with ``aᵀ`` or ``aᴴ``."""
    if trans not in (0, 1, 2):
        raise ValueError(f"trans is 0, 1 or 2, not {trans!r}")
    (packed, b), pivots = require_system(lu_and_piv[0], b), as_matrix(lu_and_piv[1])
    if pivots.shape != (len(packed),) or (pivots.size and pivots.dtype.kind not in "iu"):
        raise ValueError(f"piv must be {len(packed)} integers, not {pivots.shape} {pivots.dtype}")
    x = prepared(labelled(b), inexact(packed.dtype, b.dtype), "b", check_finite)
    if x.size:
        both = prepared(labelled(packed), x.dtype, "a", check_finite)
        pivots = _vetted(pivots[:, None].astype(ROW), count=len(both))
        x = through(Triangles(both, both, pivots).substituted, x, trans)
    return solution(x, packed.T if trans else packed, b)


def qr(
    a: Any,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Matrix, ...]:
    """``Q, R``, or just ``(R,)``. The diagonal of ``R`` is not negative, whatever SciPy's signs.

    By default ``Q`` is square. For a tall matrix, ``mode="economic"`` costs far less.
    """
    if mode not in ("full", "qr", "r", "economic", "raw"):
        raise ValueError(f"mode is 'full', 'r' or 'economic', not {mode!r}")
    require_default("mode", mode, "economic", "full", "qr", "r")
    require_default("pivoting", bool(pivoting), False)
    require_default("lwork", lwork, None, -1)
    A = planar(a)
    if mode == "r":
        R = linalg.qr(A, "r", check_finite=check_finite)
        return (labelled(_padded(R, A.shape), None, A.col_labels),)
    if mode == "economic":
        return linalg.qr(A, check_finite=check_finite)
    return tuple(numpy_linalg.qr(A, "complete"))
