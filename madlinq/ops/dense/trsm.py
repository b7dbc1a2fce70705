"""The triangular solve of a large block, at nearly the rate of a product.

OpenBLAS's ``trsm`` runs at about 70% of it. Halving the triangle leaves most of the work to
``gemm``. A small piece of the diagonal is quick to solve with if each unknown's values lie
together. If not, it is inverted and multiplied where that is provably safe (Du Croz and Higham,
"Stability of methods for matrix inversion", 1992), and else the values are copied so that they do.
"""

from __future__ import annotations

import numpy as np

from madlinq.backend import blas
from madlinq.backend.fortran import Array

_PIECE = 96
_SOLVED_PIECE = 48
_FEW_SIDES = 2
"""For so few, ``trsm``'s copy of the triangle costs more than reading it for each."""
_FEWEST_SIDES = 384
"""With fewer, inverting a piece costs more than it saves."""
_MOST_GROWTH = 16
"""How far a piece's inverse may raise the bound on the residual that substitution has."""


def solve(a: Array, b: Array, *, left: bool, lower: bool, unit_diagonal: bool = False) -> None:
    """As ``blas.trsm``."""
    if left:
        a, b, lower = a.T, b.T, not lower
    if not unit_diagonal and _has_extreme_pivot(a):
        _by_true_division(a, b, lower)
    elif len(b) <= _FEW_SIDES:
        for side in b:
            x = side.copy()[:, None]
            blas.trsv(a.T, x, lower=not lower, unit_diagonal=unit_diagonal)
            side[:] = x[:, 0]
    elif len(b) < _FEWEST_SIDES:
        blas.trsm(a, b, left=False, lower=lower, unit_diagonal=unit_diagonal)
    else:
        _by_halves(a, b, lower, unit_diagonal)


def _has_extreme_pivot(a: Array) -> bool:
    """OpenBLAS multiplies by the reciprocals of the diagonal, which may be out of range."""
    sizes, tiny = abs(a.diagonal()), np.finfo(a.dtype).tiny
    return bool(sizes.size and (sizes.min() < tiny or sizes.max() > 1 / tiny))


def _by_true_division(a: Array, b: Array, lower: bool) -> None:
    """``b = b a⁻¹``, by halves until each extreme pivot is alone."""
    if not _has_extreme_pivot(a):
        blas.trsm(a, b, left=False, lower=lower)
    elif half := len(a) // 2:
        first, second = (slice(half), slice(half, None))[:: -1 if lower else 1]
        _by_true_division(a[first, first], b[:, first], lower)
        blas.gemm(-1, b[:, first], a[first, second], 1, b[:, second])
        _by_true_division(a[second, second], b[:, second], lower)
    else:
        # NumPy's complex division takes a reciprocal too.
        scale = 1 / np.finfo(a.dtype).eps if abs(a[0, 0]) < 1 else 0.25
        b *= scale
        b /= a * scale


def _by_halves(a: Array, b: Array, lower: bool, unit: bool, inverting: bool = True) -> bool:
    """``b = b a⁻¹``. Says whether to go on ``inverting``: one unsafe piece foretells more."""
    by_columns = b.strides[0] == b.itemsize
    if len(a) > (_SOLVED_PIECE if by_columns else _PIECE):
        half = len(a) // 32 * 16
        first, second = (slice(half), slice(half, None))[:: -1 if lower else 1]
        inverting = _by_halves(a[first, first], b[:, first], lower, unit, inverting)
        blas.gemm(-1, b[:, first], a[first, second], 1, b[:, second])
        return _by_halves(a[second, second], b[:, second], lower, unit, inverting)
    if by_columns:
        blas.trsm(a, b, left=False, lower=lower, unit_diagonal=unit)
    elif inverting and (inverse := _safe_inverse(a, lower, unit)) is not None:
        blas.trmm(inverse, b, left=False, lower=lower)
        return True
    else:
        _by_halves(a, turned := np.array(b, order="F"), lower, unit)
        b[:] = turned
    return False


def _safe_inverse(a: Array, lower: bool, unit: bool) -> Array | None:
    """``x = b a⁻¹`` by the inverse has ``|x a − b| ≲ ε |b| |a⁻¹| |a|``, so this must be small.

    It is weighed as it stands and by the sizes of the columns, so that no scaling hides growth.
    """
    inverse, sizes = np.eye(len(a), dtype=a.dtype), np.abs(np.tril(a) if lower else np.triu(a))
    blas.trsm(a, inverse, left=False, lower=lower, unit_diagonal=unit)
    if unit:
        np.fill_diagonal(sizes, 1)
    weights = np.stack([np.ones(len(a)), sizes.sum(axis=0)])
    growth = weights @ np.abs(inverse) @ sizes / weights
    return inverse if growth.max() <= _MOST_GROWTH else None
