"""The singular value decomposition, and what follows from it."""

from __future__ import annotations

from typing import Any, Literal, Unpack, overload

import numpy as np

from madlinq.linalg.eigen import eigh, eigvalsh
from madlinq.linalg.leading import Goal, Search, leading_svd
from madlinq.linalg.operands import planar, prepared
from madlinq.linalg.orthogonal import qr
from madlinq.linalg.spectra import singular_decomposition, spectral_values, tiled, vector, widths
from madlinq.matrix import Matrix, as_matrix, labelled, zeros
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
    whatever the rank. Their signs are arbitrary, so compute the two in one job.

    With ``k``, just the ``k`` largest are found, from products with ``A``. The search starts from
    ``seed`` and ends when each residual is at most ``tol * s[0]``, by default 50 ε. After
    ``maxiter`` products, by default 2000, computing the result raises ``NotConverged``.
    """
    A = planar(A)
    goal = Goal.of(A, k, **search)
    if goal.suits(A):
        U, s, Vh = leading_svd(A, goal)
    elif compute_uv:
        U, s, Vh = _decomposed(_finite(tiled(A)))
        U, s, Vh = U[:, : goal.k], s[: goal.k], Vh[: goal.k]
    else:
        s = svdvals(A)[: goal.k]
    if not compute_uv:
        return s
    if full_matrices and not A.shape[0] == A.shape[1] == goal.k:
        raise ValueError(f"shape {A.shape} has only thin factors here; pass full_matrices=False")
    return labelled(U, A.row_labels), s, labelled(Vh, None, A.col_labels)


def svdvals(A: Any) -> Matrix:
    """The singular values that ``svd`` gives, for a fraction of its arithmetic."""
    A = _finite(tiled(planar(A)))
    if not A.size:
        return _decomposed(A)[1]
    if A.shape[0] != A.shape[1] and widths(A):
        A = tiled(qr(A if A.shape[0] > A.shape[1] else A.H, "r", check_finite=False))
    return vector(spectral_values(A, widths(A), False)[0])


def pinv(
    A: Any, rcond: float | None = None, hermitian: bool = False, *, rtol: float | None = None
) -> Matrix:
    """The pseudo-inverse, in which singular values up to ``rcond`` times the largest count as zero.

    ``rtol`` is another name for ``rcond``, which is ``max(A.shape)`` times machine epsilon unless
    given. With ``hermitian``, only the lower triangle is read, which is quicker.
    """
    if rcond is not None and rtol is not None:
        raise ValueError("give rcond or rtol, not both")
    A = planar(A)
    if hermitian:
        s, U = eigh(A)
        Vh = U.H
    else:
        U, s, Vh = svd(A)
    kept = abs(s) > _cutoff(A, s, rtol if rcond is None else rcond)
    # One stands in for each value that is dropped, or its zero would be divided by zero.
    return (Vh.H * (kept / (s * kept + ~kept))) @ U.H


def matrix_rank(
    A: Any, tol: float | None = None, hermitian: bool = False, *, rtol: float | None = None
) -> Matrix:
    """How many singular values exceed ``tol``, or ``rtol`` times the largest, as in ``pinv``."""
    if tol is not None and rtol is not None:
        raise ValueError("give tol or rtol, not both")
    A = as_matrix(A)
    if A.ndim < 2:
        return _finite(A).any().astype(np.intp)
    s = abs(eigvalsh(A)) if hermitian else svdvals(A)
    return (s > (_cutoff(A, s, rtol) if tol is None else _tolerance(tol))).count_nonzero()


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


def _cutoff(A: Matrix, s: Matrix, share: float | None) -> Matrix | float:
    share = max(A.shape) * float(np.finfo(s.dtype).eps) if share is None else _tolerance(share)
    return abs(s).max() * share if s.size else 0.0


def _tolerance(value: float) -> float:
    if not value >= 0:
        raise ValueError(f"a tolerance must be zero or more, not {value!r}")
    return float(value)
