"""Dense kernels on stacks of matrices, in place.

Many small matrices are worked on all at once, a column at a time. A few large ones go to LAPACK.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from madlinq.backend import blas
from madlinq.backend import getrf as lapack
from madlinq.ops import Dense


def potrf(a: Dense) -> None:
    """Replace each lower triangle by its Cholesky factor, with NaN from a pivot that fails on."""
    if _few(a):
        for one in a:
            if order := blas.potrf(one):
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
        for one, moved in zip(a, rows, strict=True):
            exchanges = lapack.getrf(factors := np.array(one, order="F"), [one])
            one[:] = factors
            places = list(range(order))
            for j, other in enumerate(exchanges.tolist()):
                places[j], places[other] = places[other], places[j]
            moved[:] = places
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
        for one, sides in zip(a, b, strict=True):
            blas.trsm(one, sides, left=False, lower=False, unit_diagonal=unit_diagonal)
        return
    for j in range(a.shape[1]):
        column = b[:, :, j : j + 1]
        column -= b[:, :, :j] @ a[:, :j, j : j + 1]
        if not unit_diagonal:
            column /= a[:, j, j, None, None]


def _few(a: Dense) -> bool:
    return bool(min(2 * len(a), 48) <= a.shape[1])
