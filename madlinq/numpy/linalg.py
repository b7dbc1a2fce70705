"""``numpy.linalg``, with NumPy's signatures, defaults and result tuples."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from madlinq import client, linalg
from madlinq.linalg.operands import SlogdetResult
from madlinq.matrix import Matrix, eye, labelled
from madlinq.matrix import vector_norm as norm_of_entries
from madlinq.numpy import diagonals, products
from madlinq.numpy.arguments import Axes, no_out, operand
from madlinq.numpy.diagonals import diagonal as diagonal
from madlinq.numpy.diagonals import trace as trace
from madlinq.numpy.manipulation import moveaxis
from madlinq.numpy.mapping import entrywise
from madlinq.numpy.products import tensordot as tensordot
from madlinq.numpy.products import vecdot as vecdot
from madlinq.numpy.standard import matrix_transpose as matrix_transpose
from madlinq.ops import floating, inexact

_UNSET: Any = object()


class EighResult(NamedTuple):
    eigenvalues: Matrix
    eigenvectors: Matrix


class QRResult(NamedTuple):
    Q: Matrix
    R: Matrix


class SVDResult(NamedTuple):
    U: Matrix
    S: Matrix
    Vh: Matrix


def _plane(a: Any, square: bool = False) -> Matrix:
    A = operand(a)
    if A.ndim != 2 or (square and A.shape[0] != A.shape[1]):
        raise LinAlgError(f"shape {A.shape} is not that of a {'square ' * square}matrix")
    return A


def _mirrored(a: Any) -> Matrix:
    """The Hermitian matrix that LAPACK makes of a lower triangle, whose diagonal counts as real."""
    A = _plane(a, True)
    strict = labelled(diagonals.tril(A, -1))
    return diagonals.triu(diagonals.tril(A)).real + strict + strict.H


def cholesky(a: Any, /, *, upper: bool = False) -> Matrix:
    return linalg.cholesky(_plane(a, True), not upper, check_finite=False)


def solve(a: Any, b: Any) -> Matrix:
    return linalg.solve(_plane(a, True), operand(b), check_finite=False)


def inv(a: Any) -> Matrix:
    return linalg.inv(_plane(a, True), check_finite=False)


def det(a: Any) -> Matrix:
    return linalg.det(_plane(a, True), check_finite=False)


def slogdet(a: Any) -> SlogdetResult:
    return linalg.slogdet(_plane(a, True), check_finite=False)


def _is_lower(UPLO: str) -> bool:
    if UPLO.upper() not in ("L", "U"):
        raise ValueError(f"UPLO is 'L' or 'U', not {UPLO!r}")
    return UPLO.upper() == "L"


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    return EighResult(*linalg.eigh(_plane(a, True), lower=_is_lower(UPLO)))


def eigvalsh(a: Any, UPLO: str = "L") -> Matrix:
    return linalg.eigvalsh(_plane(a, True), lower=_is_lower(UPLO))


def qr(a: Any, mode: str = "reduced") -> Any:
    if mode == "raw":
        raise NotImplementedError("the reflectors of a Matrix are not LAPACK's; use mode='reduced'")
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode is 'reduced', 'complete', 'r' or 'raw', not {mode!r}")
    if mode == "r":
        return linalg.qr(_plane(a), "r", check_finite=False)
    Q, R = linalg.qr(_plane(a), check_finite=False)
    if mode == "reduced" or len(Q) == len(R):
        return QRResult(Q, R)
    padded = operand(np.pad(R, ((0, len(Q) - len(R)), (0, 0))))
    return QRResult(_completed(Q), labelled(padded, None, R.col_labels))


def _completed(Q: Matrix) -> Matrix:
    """Orthonormal columns, and then enough more to make them square.

    The top square of ``Q`` is ``P C Zᴴ``. The reflection that takes ``Q`` to ``−P Zᴴ`` above zeros
    takes the identity's other columns to the rest, and divides by nothing smaller than 1.
    """
    m, k = Q.shape
    if k in (0, m):
        return Q if k else eye(m, dtype=Q.dtype)
    plain = labelled(Q)
    P, cosines, Zh = linalg.svd(plain[:k])
    S = plain[k:] @ Zh.H
    rest = eye(m, m - k, -k, Q.dtype) - operand(np.vstack([P, S / (1 + cosines)])) @ S.H
    return labelled(operand(np.hstack([plain, rest])), Q.row_labels)


def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    A = _mirrored(a) if hermitian else _plane(a)
    if not compute_uv:
        return linalg.svdvals(A)
    U, s, Vh = linalg.svd(A)
    return SVDResult(_completed(U), s, _completed(Vh.H).H) if full_matrices else SVDResult(U, s, Vh)


def svdvals(x: Any, /) -> Matrix:
    return linalg.svdvals(_plane(x))


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Matrix, Matrix, Matrix, Matrix]:
    """The rank of a tall matrix decides the shape of the residuals, so that is solved at once."""
    A, B = _plane(a), operand(b)
    if B.shape[:1] != A.shape[:1]:
        raise LinAlgError(f"shapes {A.shape} and {B.shape} do not make a linear system")
    (m, n), eps = A.shape, float(np.finfo(float).eps)
    made = linalg.lstsq(A, B, eps * max(m, n) if rcond is None else eps if rcond < 0 else rcond)
    x, residuals, rank, s = client.current_client().persist(made) if m > n else made
    return x, residuals if m > n and int(rank) == n else residuals[:0], rank.astype(np.intc), s


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> Matrix:
    A = _mirrored(a) if hermitian else _plane(a)
    if rcond is not None and rtol is not _UNSET:
        raise ValueError("give rcond or rtol, not both")
    if rcond is None:
        rcond = 1e-15 if rtol is _UNSET else _rounding(A) if rtol is None else rtol
    return linalg.pinv(A, float(rcond), hermitian)


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Matrix:
    A = _mirrored(A) if hermitian and np.ndim(A) == 2 else operand(A)
    if tol is None and rtol is None:
        rtol = _rounding(A)
    return linalg.matrix_rank(A, None if tol is None else float(tol), hermitian, rtol=rtol)


def _rounding(A: Matrix) -> float:
    return max(A.shape, default=1) * float(np.finfo(inexact(A.dtype)).eps)


def cond(x: Any, p: Any = None) -> Matrix:
    A = _plane(x, p not in (None, 2, -2))
    if not A.size:
        raise LinAlgError("an empty matrix has no condition number")
    if p not in (None, 2, -2):
        return _cond_by_inverse(labelled(A).toarray(), p)
    s = svdvals(A)
    ratio = s[-1] / s[0] if p == -2 else s[0] / s[-1]
    return entrywise(np.where, ratio == ratio, ratio, np.inf)


def _cond_by_inverse(A: Matrix, p: Any) -> Matrix:
    """Infinite at a zero pivot. No norm sees the order of columns, so ``P`` is left out."""
    _, L, U = linalg.lu(A, check_finite=False)
    identity, zero = eye(len(A), dtype=U.dtype), U.diagonal() == 0
    half = linalg.solve_triangular(L, identity, lower=True, unit_diagonal=True, check_finite=False)
    inverse = linalg.solve_triangular(U + identity * zero, half, check_finite=False)
    size = norm(A, p)
    ratio = size * norm(inverse, p)
    infinite = (zero.any() | (ratio != ratio)) & (size == size)
    return entrywise(np.where, infinite, np.inf, ratio)


def norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Matrix:
    return linalg.norm(operand(x), ord, axis, keepdims)


def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Matrix:
    return norm(x, ord, (-2, -1), keepdims)


def vector_norm(x: Any, /, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Matrix:
    if isinstance(ord, str):
        raise ValueError(f"a vector has no norm of order {ord!r}")
    A = operand(x)
    return norm_of_entries(A.astype(floating(A.dtype)), 2 if ord is None else ord, axis, keepdims)


def matrix_power(a: Any, n: int) -> Matrix:
    A, n = _plane(a, True), operator.index(n)
    if n <= 0:
        identity = eye(len(A), dtype=A.dtype, sparse=A.sparse)
        return matrix_power(inv(A), -n) if n else labelled(identity, A.row_labels, A.col_labels)
    if n == 1:
        return A
    half = matrix_power(A, n // 2)
    return half @ half @ A if n % 2 else half @ half


def multi_dot(arrays: Sequence[Any], *, out: None = None) -> Matrix:
    no_out(out)
    factors = [operand(x) for x in arrays]
    if len(factors) < 2:
        raise ValueError("multi_dot takes two arrays or more")
    if len(factors) == 2:
        return products.dot(factors[0], factors[1])
    sides = [len(factors[0]) if factors[0].ndim == 2 else 1, *(len(x) for x in factors[1:])]
    sides.append(factors[-1].shape[1] if factors[-1].ndim == 2 else 1)
    for inner in factors[1:-1]:
        _plane(inner)

    @cache
    def best(i: int, j: int) -> tuple[int, int]:
        """The fewest multiplications for factors ``i`` to ``j − 1``, and where to split them."""
        splits = range(i + 1, j)
        costs = (best(i, k)[0] + best(k, j)[0] + sides[i] * sides[k] * sides[j] for k in splits)
        return min(zip(costs, splits, strict=True), default=(0, i))

    def product(i: int, j: int) -> Matrix:
        k = best(i, j)[1]
        return factors[i] if k == i else product(i, k) @ product(k, j)

    return product(0, len(factors))


def matmul(x1: Any, x2: Any, /) -> Matrix:
    return operand(x1) @ operand(x2)


def outer(x1: Any, x2: Any, /) -> Matrix:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError(f"linalg.outer takes vectors, not {np.shape(x1)} and {np.shape(x2)}")
    return products.outer(x1, x2)


def cross(x1: Any, x2: Any, /, *, axis: int = -1) -> Matrix:
    A, B = (moveaxis(x, axis, -1) for x in (x1, x2))
    if A.shape[-1] != 3 or B.shape[-1] != 3:
        raise ValueError(f"cross takes vectors of length 3, not {A.shape[-1]} and {B.shape[-1]}")
    after, before = (..., [1, 2, 0]), (..., [2, 0, 1])
    A, B = (labelled(x, x.row_labels if x.ndim == 2 else None) for x in (A, B))
    return moveaxis(A[after] * B[before] - A[before] * B[after], -1, axis)
