"""Systems, inverses, determinants and norms."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq import linalg
from madlinq.linalg.operands import planar, prepared, require_square, require_system
from madlinq.linalg.rank import doubled
from madlinq.matrix import Matrix, as_matrix, eye, labelled, persist, zeros
from madlinq.ops import floating, inexact
from madlinq.scipy.options import require_default

_ABBREVIATED = {
    None: "general",
    "gen": "general",
    "sym": "symmetric",
    "her": "hermitian",
    "pos": "positive definite",
}
_BANDS = {
    "diagonal": (0, 0),
    "tridiagonal": (-1, 1),
    "upper triangular": (0, None),
    "lower triangular": (None, 0),
}


def _band(A: Any, first: int | None, last: int | None) -> Matrix:
    A = A if first is None else np.triu(A, first)
    return as_matrix(A if last is None else np.tril(A, last))


def _as_assumed(A: Matrix, structure: str, lower: bool) -> Matrix:
    """The whole matrix that SciPy would take ``A`` to stand for."""
    if structure in _BANDS:
        return _band(A, *_BANDS[structure])
    if structure in ("symmetric", "hermitian"):
        strict = labelled(_band(A, None, -1) if lower else _band(A, 1, None))
        diagonal = _band(A, 0, 0)
        if structure == "symmetric":
            return as_matrix(diagonal + strict + strict.T)
        return as_matrix(diagonal.real + strict + strict.H)
    if structure not in ("general", "banded"):
        raise ValueError(f"{structure} is not a recognized matrix structure")
    return A


def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Matrix:
    """Solve ``a x = b``. With no ``assume_a`` it uses LU, without looking for a structure."""
    structure = _ABBREVIATED.get(assume_a, str(assume_a))
    A, b = require_system(a, b)
    if structure == "positive definite":
        A, lower = (A.T, not lower) if transposed else (A, lower)
        return linalg.solve(A, b, "pos", lower, check_finite=check_finite)
    if structure in ("upper triangular", "lower triangular", "diagonal"):
        A = _band(A, 0, 0) if structure == "diagonal" else A
        lower = structure == "lower triangular"
        return linalg.solve_triangular(A, b, int(transposed), lower, check_finite=check_finite)
    A = _as_assumed(A, structure, lower)
    return linalg.solve(A.T if transposed else A, b, check_finite=check_finite)


def inv(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Matrix:
    """The inverse."""
    A = require_square(a)
    if assume_a is None:
        return linalg.inv(A, check_finite=check_finite)
    identity = eye(len(A), dtype=inexact(A.dtype)).with_labels(None, A.row_labels)
    return solve(A, identity, lower, check_finite=check_finite, assume_a=assume_a)


def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Matrix:
    """The determinant, in double precision."""
    return linalg.det(doubled(require_square(a)), check_finite=check_finite)


def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Matrix:
    """A norm of a vector or a matrix."""
    A = as_matrix(a)
    return linalg.norm(prepared(A, floating(A.dtype), "a", check_finite), ord, axis, keepdims)


def lstsq(
    a: Any,
    b: Any,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Matrix, Matrix, int, Matrix]:
    """``x, residues, rank, s``. The rank decides a shape, so ``x`` is computed at the call.

    With no ``cond``, singular values that rounding can account for count as zero.
    """
    require_default("lapack_driver", lapack_driver, None, "gelsd")
    A, b = planar(a), as_matrix(b)
    x, _, rank, s = linalg.lstsq(A, b, cond, check_finite=check_finite)
    x, rank = persist(x, rank)
    if A.shape[0] > A.shape[1] == (found := int(rank)):
        return x, linalg.norm(b - A @ x, axis=0) ** 2, found, s
    return x, zeros(0, x.dtype), int(rank), s


def block_diag(*arrs: Any) -> Matrix:
    """The matrices along a diagonal, with zeros elsewhere."""
    parts = [as_matrix(x) for x in arrs or [np.empty((1, 0))]]
    parts = [labelled(A[(*[None] * (2 - A.ndim), ...)]) for A in parts]
    ends = np.cumsum([A.shape[1] for A in parts]).tolist()
    rows = [
        np.pad(A, ((0, 0), (end - A.shape[1], ends[-1] - end)))
        for A, end in zip(parts, ends, strict=True)
    ]
    return as_matrix(np.concatenate(rows))
