"""Eigenvalues and eigenvectors of a Hermitian matrix."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from madlinq.linalg.leading import Goal, Search, leading_eigh
from madlinq.linalg.operands import prepared, require_square, square
from madlinq.linalg.spectra import eigen_decomposition, spectral_values, tiled, vector, widths
from madlinq.matrix import Matrix, labelled, zeros
from madlinq.matrix.labels import common
from madlinq.ops.dense.completing import completed
from madlinq.ops.dtypes import inexact


def eigh(
    A: Any, k: int | None = None, *, lower: bool = True, **search: Unpack[Search]
) -> tuple[Matrix, Matrix]:
    """Rising eigenvalues ``w`` and orthonormal columns ``V``, such that ``A V = V diag(w)``.

    Only the lower triangle of ``A`` is read, or only the upper. The signs of the vectors are
    arbitrary. With ``k``, just the ``k`` greatest are found, by iterating as ``svd`` does.
    """
    A = require_square(A)
    labels, goal = common(A.row_labels, A.col_labels), Goal.of(A, k, **search)
    A = _triangle(square(A) if goal.suits(A) else tiled(A), lower)
    if goal.suits(A):
        w, V = leading_eigh(A._with(completed(A._expr)), goal)
        return w, labelled(V, labels)
    V, w = eigen_decomposition(A, widths(A)) if A.size else (A, _none(A))
    return vector(w)[len(A) - goal.k :], labelled(V[:, len(A) - goal.k :], labels)


def eigvalsh(A: Any, *, lower: bool = True) -> Matrix:
    """The eigenvalues that ``eigh`` gives, for a third of its arithmetic."""
    A = require_square(A)
    common(A.row_labels, A.col_labels)
    A = _triangle(tiled(A), lower)
    return vector(spectral_values(A, widths(A), True)[0] if A.size else _none(A))


def _triangle(A: Matrix, lower: bool) -> Matrix:
    """A matrix with the finite lower triangle that ``A`` stands for."""
    dtype = inexact(A.dtype)
    if not A.size:
        return zeros(A.shape, dtype=dtype)
    checked = prepared(A, dtype, "A", True, "lower" if lower else "upper")
    return checked if lower else checked.H


def _none(A: Matrix) -> Matrix:
    return zeros(0, dtype=np.finfo(A.dtype).dtype)
