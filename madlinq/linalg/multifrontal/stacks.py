"""Dense kernels on contiguous stacks of matrices, in place.

Many small matrices are worked on all at once, a column at a time. A few go to LAPACK in turn.
SciPy's wrappers of that hold the GIL, but for a short call they cost far less than freeing it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from madlinq.backend import blas
from madlinq.backend import getrf as lapack
from madlinq.linalg.lu_pivots import pivot_rows
from madlinq.ops import Dense
from madlinq.ops.dense.trsm import solve

_SHORT_CALL = 1 << 21
"""The entries times the columns."""


def potrf(a: Dense) -> None:
    """Replace each lower triangle by its Cholesky factor, with NaN from a pivot that fails on."""
    if _few(a):
        short: Any = _is_short(a) and get_lapack_funcs("potrf", dtype=a.dtype)
        for one in a:
            if order := short(one.T, clean=0, overwrite_a=1)[1] if short else blas.potrf(one):
                one[order - 1 :, order - 1 :] = np.nan
        return
    for j in range(a.shape[1]):
        column = a[:, j:, j : j + 1]
        column -= a[:, j:, :j] @ a[:, j, :j, None].conj()
        column /= np.sqrt(column[:, :1].real)


def getrf(a: Dense) -> NDArray[np.intp]:
    """Replace each by ``L`` and ``U`` such that ``a[rows] = L U``, and return the ``rows``."""
    count, order, _ = a.shape
    rows = np.tile(np.arange(order), (count, 1))
    if _few(a):
        short: Any = _is_short(a) and get_lapack_funcs("getrf", dtype=a.dtype)
        for one, moved in zip(a, rows, strict=True):
            if short:
                one[:], exchanges, _ = short(one)
            else:
                exchanges = lapack.getrf(factors := np.array(one, order="F"), [one])
                one[:] = factors
            moved[:] = pivot_rows(exchanges)
        return rows
    each = np.arange(count)
    for j in range(order):
        a[:, j:, j : j + 1] -= a[:, j:, :j] @ a[:, :j, j : j + 1]
        best = j + abs(a[:, j:, j]).argmax(axis=1)
        for x in (a, rows):
            x[each, best], x[:, j] = x[:, j].copy(), x[each, best]
        a[:, j : j + 1, j + 1 :] -= a[:, j : j + 1, :j] @ a[:, :j, j + 1 :]
        pivot = a[:, j, j, None]
        a[:, j + 1 :, j] /= pivot + (pivot == 0)
    return rows


def trsm(a: Dense, b: Dense, unit_diagonal: bool = False) -> None:
    """``b = b a⁻¹``, reading the upper triangle of each ``a``."""
    if _few(a):
        short: Any = _is_short(b) and get_blas_funcs("trsm", dtype=a.dtype)
        for one, sides in zip(a, b, strict=True):
            if short:
                short(1, one.T, sides.T, lower=1, diag=unit_diagonal, overwrite_b=1)
            else:
                solve(one, sides, left=False, lower=False, unit_diagonal=unit_diagonal)
        return
    for j in range(a.shape[1]):
        column = b[:, :, j : j + 1]
        column -= b[:, :, :j] @ a[:, :j, j : j + 1]
        if not unit_diagonal:
            column /= a[:, j, j, None, None]


def _few(a: Dense) -> bool:
    return bool(min(len(a) / 3, 48) <= a.shape[1])


def _is_short(a: Dense) -> bool:
    return bool(a[0].size * a.shape[2] <= _SHORT_CALL)
