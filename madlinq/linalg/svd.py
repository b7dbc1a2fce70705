"""The singular value decomposition, and what follows from it."""

from __future__ import annotations

from typing import Any, Literal, overload

import numpy as np

from madlinq.linalg.eigh import all_values, eigh, eigvalsh, factor_layouts, flops, phases
from madlinq.linalg.lanczos import Goal
from madlinq.linalg.operands import planar, prepared
from madlinq.linalg.operators import LinearOperator, formed
from madlinq.linalg.qr import qr
from madlinq.linalg.rank import doubled, entry_error, factoring_error, significant
from madlinq.linalg.stedc import triplets
from madlinq.linalg.symmetry import hermitian as completed
from madlinq.linalg.top_k import Triplets, deflated, search, searched
from madlinq.linalg.tridiagonalize import from_panels, panel_width, to_panels, tridiagonalize
from madlinq.matrix import Matrix, as_matrix, labelled, planned, program
from madlinq.ops import Cluster, Equation, Factor, Tiles, inexact
from madlinq.ops.spectral.drivers import gesdd


@overload
def svd(A: Any, k: int | None = ..., *, compute_uv: Literal[False], **options: Any) -> Matrix: ...
@overload
def svd(A: Any, k: int | None = ..., **options: Any) -> Triplets: ...
def svd(  # type: ignore[misc]
    A: Any,
    k: int | None = None,
    *,
    full_matrices: bool = False,
    compute_uv: bool = True,
    tol: float | None = None,
    maxiter: int = 2000,
    seed: int | None = 0,
) -> Triplets | Matrix:
    """``U``, ``s`` and ``Vh`` such that ``A = U diag(s) Vh``, with ``s`` descending.

    The factors are thin: ``U`` has ``min(A.shape)`` orthonormal columns and ``Vh`` as many rows,
    whatever the rank. The signs do not depend on the tiling or the machine.

    With ``k``, just the ``k`` largest are found, from products with ``A``. The search starts from
    ``seed`` and ends when each residual is at most ``tol`` times its own value, by default 50 ε,
    or is down to rounding. After ``maxiter`` products, computing the result raises
    ``NotConverged``. ``A`` may then be a ``LinearOperator``, and an expression such as
    ``S - S.mean(axis=0)`` is applied term by term.
    """
    A = A if isinstance(A, LinearOperator) else planar(A)
    goal = Goal.of(A, k, tol, maxiter, seed)
    if goal.suits(A):
        U, s, V = searched(search, LinearOperator(A), goal)
    elif k:
        U, s, V = deflated(_finite(formed(A)), goal, svd)
    elif compute_uv:
        U, s, V = _svd(_finite(formed(A).with_labels(None)))
    else:
        s = svdvals(formed(A))
    if not compute_uv:
        return s
    if full_matrices and not A.shape[0] == A.shape[1] == goal.k:
        raise ValueError(f"shape {A.shape} has only thin factors here; pass full_matrices=False")
    turn = phases(V)
    return labelled(U * turn, A.row_labels), s, labelled((V * turn).H, None, A.col_labels)


def svdvals(A: Any) -> Matrix:
    """The singular values that ``svd`` gives, for a fraction of its arithmetic."""
    A = planar(A)
    s: Matrix = _svdvals(_finite(A)) if A.size else svd(A)[1]
    return s


def _is_direct(A: Matrix, cluster: Cluster) -> bool:
    """If not, ``A`` is first made square by QR."""
    layout = A.layout
    return A.shape[0] == A.shape[1] or (layout.tiles == 1 and not panel_width(layout, cluster))


@planned(pure=True)
def _svdvals(A: Matrix, cluster: Cluster) -> Any:
    # The check on the values allows for sums as long as the short side, and that of qr for any.
    if not _is_direct(A, cluster) or max(A.shape) > 16 * min(A.shape):
        A = qr(A if A.shape[0] > A.shape[1] else A.H, "r", check_finite=False)
    return all_values(A, False)


@planned(pure=True)
def _svd(A: Matrix, cluster: Cluster) -> Triplets:
    """``U``, ``s`` and ``V``."""
    if _is_direct(A, cluster):
        U, s, Vh = _gesvd(A, panel_width(A.layout, cluster))
        return U, s[:, 0], Vh.H
    tall = A.shape[0] > A.shape[1]
    Q, R = qr(A if tall else A.H, check_finite=False)
    U, s, V = _svd(R)
    return (Q @ U, s, V) if tall else (V, s, Q @ U)


def _is_svd(results: Any, A: Any, _: int) -> Equation:
    """``U diag(s) Vh = A``, or its adjoint: bounds go by rows, which a tall ``U`` has too short."""
    U, s, Vh = results
    if A.layout.shape[0] > A.layout.shape[1]:
        U, Vh, A = Vh.H, U.H, A.H
    factors = Factor(U), Factor(s, "diagonal"), Factor(Vh)
    return Equation(factors, Factor(A), "factors", flops(A.layout, 12))


@program(pure=True, name="svd", fills=True, out=factor_layouts, check=_is_svd)
def _gesvd(A: Tiles, width: int) -> tuple[Tiles, ...]:
    """Only a square matrix may be cut into panels."""
    panels, layouts = to_panels(A, width), factor_layouts(A)
    if not width:
        return tuple(
            from_panels([x], like) for x, like in zip(gesdd(*panels), layouts, strict=True)
        )
    U, s, V = triplets(tridiagonalize(panels, hermitian=False, vectors=True), width, A.dtype)
    return from_panels(U, layouts[0]), from_panels([s], layouts[1]), from_panels(V, layouts[0]).H


def pinv(
    A: Any, rcond: float | None = None, hermitian: bool = False, *, rtol: float | None = None
) -> Matrix:
    """The pseudo-inverse, in which singular values that rounding can account for count as zero.

    With ``rcond``, or ``rtol``, those up to that share of the largest do. ``hermitian`` says that
    ``A`` is so, which is quicker. As in NumPy, the work is done in double precision.
    """
    if rcond is not None and rtol is not None:
        raise ValueError("give rcond or rtol, not both")
    A, share = planar(A), rtol if rcond is None else rcond
    if hermitian:
        s, U = eigh(doubled(A))
        Vh = U.H
    else:
        U, s, Vh = svd(doubled(A))
    if share is None and A.size:
        kept = significant(completed(A) if hermitian else A, abs(s), Vh.H)
    else:
        kept = abs(s) > _cutoff(s, share or 0)
    # One stands in for each value that is dropped, or its zero would be divided by zero.
    inverse: Matrix = (Vh.H * (kept / (s * kept + ~kept))) @ U.H
    return inverse.astype(inexact(A.dtype))


def matrix_rank(
    A: Any, tol: float | None = None, hermitian: bool = False, *, rtol: float | None = None
) -> Matrix:
    """How many singular values exceed ``tol``, or ``rtol`` times the largest, or else rounding."""
    if tol is not None and rtol is not None:
        raise ValueError("give tol or rtol, not both")
    A = as_matrix(A)
    if A.ndim < 2:
        return _finite(A).any().astype(np.intp)
    s = abs(eigvalsh(doubled(A))) if hermitian else svdvals(doubled(A))
    if tol is not None or rtol is not None:
        return (s > (_cutoff(s, rtol or 0) if tol is None else _tolerance(tol))).count_nonzero()
    cutoff = _cutoff(s, factoring_error(A.shape))
    if error := entry_error(A.dtype):
        cutoff = cutoff + error * (s * s).sum() ** 0.5  # ‖E‖₂ ≤ δ ‖A‖ in Frobenius's norm
    return (s > cutoff).count_nonzero()


def _finite(A: Matrix) -> Matrix:
    return prepared(A, inexact(A.dtype), "A", True)


def _cutoff(s: Matrix, share: float) -> Matrix | float:
    return _tolerance(share) * (abs(s).max() if s.size else 0.0)


def _tolerance(value: float) -> float:
    if not value >= 0:
        raise ValueError(f"a tolerance must be zero or more, not {value!r}")
    return float(value)
