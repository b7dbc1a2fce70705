"""The singular value decomposition, and what follows from it."""

from __future__ import annotations

from typing import Any, Literal, Unpack, overload

import numpy as np

from madlinq.linalg.dwarfed import greatest
from madlinq.linalg.eigh import eigh, eigvalsh
from madlinq.linalg.lanczos import Goal, Search, leading_svd
from madlinq.linalg.operands import planar, prepared, square
from madlinq.linalg.qr import qr
from madlinq.linalg.rank import doubled, entry_error, factoring_error, significant
from madlinq.linalg.signs import phases
from madlinq.linalg.spectra import singular_decomposition, spectral_values, tiled, vector, widths
from madlinq.matrix import Matrix, as_matrix, labelled, zeros
from madlinq.ops.dense.symmetrize import completed
from madlinq.ops.dtypes import inexact

Triplets = tuple[Matrix, Matrix, Matrix]


@overload
def svd(
    A: Any,
    k: int | None = ...,
    *,
    full_matrices: bool = ...,
    compute_uv: Literal[True] = ...,
    **search: Unpack[Search],
) -> Triplets: ...
@overload
def svd(
    A: Any,
    k: int | None = ...,
    *,
    full_matrices: bool = ...,
    compute_uv: Literal[False],
    **search: Unpack[Search],
) -> Matrix: ...
def svd(
    A: Any,
    k: int | None = None,
    *,
    full_matrices: bool = False,
    compute_uv: bool = True,
    **search: Unpack[Search],
) -> Triplets | Matrix:
    """``U``, ``s`` and ``Vh`` such that ``A = U diag(s) Vh``, with ``s`` falling.

    The factors are thin: ``U`` has ``min(A.shape)`` orthonormal columns and ``Vh`` as many rows,
    whatever the rank. The signs do not depend on the tiling or the machine.

    With ``k``, just the ``k`` largest are found, from products with ``A``. The search starts from
    ``seed`` and ends when each residual is at most ``tol`` times its own value, by default 50 ε,
    or is down to rounding. After ``maxiter`` products, by default 2000, computing the result
    raises ``NotConverged``.
    """
    A = planar(A)
    goal = Goal.of(A, k, **search)
    if goal.suits(A):
        U, s, Vh = leading_svd(A, goal)
    elif k:
        U, s, Vh = greatest(_finite(A), goal.k, svd)
    elif compute_uv:
        U, s, Vh = _decomposed(_finite(tiled(A)))
        U, s, Vh = U[:, : goal.k], s[: goal.k], Vh[: goal.k]
    else:
        s = svdvals(A)[: goal.k]
    if not compute_uv:
        return s
    if full_matrices and not A.shape[0] == A.shape[1] == goal.k:
        raise ValueError(f"shape {A.shape} has only thin factors here; pass full_matrices=False")
    turn = phases(Matrix(Vh._expr, 2).H)
    return labelled(U * turn, A.row_labels), s, labelled((Vh.T * turn.conj()).T, None, A.col_labels)


def svdvals(A: Any) -> Matrix:
    """The singular values that ``svd`` gives, for a fraction of its arithmetic."""
    A = _finite(tiled(planar(A)))
    if not A.size:
        return _decomposed(A)[1]
    # The check on the values allows for sums as long as the short side, and that of qr for any.
    if (A.shape[0] != A.shape[1] and widths(A)) or max(A.shape) > 16 * min(A.shape):
        A = tiled(qr(A if A.shape[0] > A.shape[1] else A.H, "r", check_finite=False))
    return vector(spectral_values(A, widths(A), False)[0])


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
        kept = significant(_whole(A) if hermitian else A, abs(s), Vh.H)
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


def _whole(A: Matrix) -> Matrix:
    """The Hermitian matrix that the lower triangle stands for."""
    return A._with(completed(square(A)._expr))


def _finite(A: Matrix) -> Matrix:
    return prepared(A, inexact(A.dtype), "A", True)


def _decomposed(A: Matrix) -> Triplets:
    m, n = A.shape
    if not A.size:
        real = np.finfo(A.dtype).dtype
        return zeros((m, 0), dtype=A.dtype), zeros(0, dtype=real), zeros((0, n), dtype=A.dtype)
    cut = widths(A)
    if m == n or cut is None:
        U, s, Vh = singular_decomposition(A, cut)
        return U, vector(s), Vh
    if m < n:
        V, s, Uh = _decomposed(A.H)
        return Uh.H, s, V.H
    Q, R = qr(A, check_finite=False)
    U, s, Vh = _decomposed(tiled(R))
    return Q @ U, s, Vh


def _cutoff(s: Matrix, share: float) -> Matrix | float:
    return _tolerance(share) * (abs(s).max() if s.size else 0.0)


def _tolerance(value: float) -> float:
    if not value >= 0:
        raise ValueError(f"a tolerance must be zero or more, not {value!r}")
    return float(value)
