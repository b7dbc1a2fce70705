"""Eigenvalues and eigenvectors of a Hermitian matrix."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from madlinq.linalg.dwarfed import greatest
from madlinq.linalg.lanczos import Goal, Search, leading_eigh
from madlinq.linalg.operands import prepared, require_square, square
from madlinq.linalg.signs import phases
from madlinq.linalg.spectra import eigen_decomposition, spectral_values, tiled, vector, widths
from madlinq.linalg.symmetry import agreement
from madlinq.matrix import Matrix, labelled, zeros
from madlinq.matrix.labels import common
from madlinq.ops.dense.symmetrize import completed
from madlinq.ops.dtypes import inexact


def eigh(
    A: Any, k: int | None = None, *, lower: bool | None = None, **search: Unpack[Search]
) -> tuple[Matrix, Matrix]:
    """Rising eigenvalues ``w`` and orthonormal columns ``V``, such that ``A V = V diag(w)``.

    With ``lower``, just that triangle of ``A`` is read. Without, the upper one must mirror the
    lower, or be left empty. With ``k``, the ``k`` greatest are found, by iterating as ``svd`` does.
    """
    A = require_square(A)
    labels, goal = common(A.row_labels, A.col_labels), Goal.of(A, k, **search)
    A, one = _triangle(square(A) if goal.suits(A) else tiled(A), lower)
    if goal.suits(A):
        w, V = leading_eigh(A._with(completed(A._expr)), goal)
    elif k:
        V, w, _ = greatest(A._with(completed(A._expr)), goal.k, _falling)
        w, V = w[::-1], V[:, ::-1]
    else:
        V, w = eigen_decomposition(A, widths(A)) if A.size else (A, _none(A))
        w, V = vector(w)[len(A) - goal.k :], V[:, len(A) - goal.k :]
    return w * one, labelled(V * (phases(V) * one), labels)


def eigvalsh(A: Any, *, lower: bool | None = None) -> Matrix:
    """The eigenvalues that ``eigh`` gives, for a third of its arithmetic."""
    A = require_square(A)
    common(A.row_labels, A.col_labels)
    A, one = _triangle(tiled(A), lower)
    w: Matrix = vector(spectral_values(A, widths(A), True)[0] if A.size else _none(A)) * one
    return w


def _falling(A: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    w, V = eigh(A, lower=True)
    return V[:, ::-1], w[::-1], V[:, ::-1].H


def _triangle(A: Matrix, lower: bool | None) -> tuple[Matrix, Matrix | int]:
    """The finite lower triangle that ``A`` stands for, and a 1 that fails if that is in doubt."""
    dtype = inexact(A.dtype)
    if not A.size:
        return zeros(A.shape, dtype=dtype), 1
    if lower is not None and not lower:
        return prepared(A, dtype, "A", True, "upper").H, 1
    checked = prepared(A, dtype, "A", True, "lower")
    return checked, 1 if lower else agreement(A, checked)


def _none(A: Matrix) -> Matrix:
    return zeros(0, dtype=np.finfo(A.dtype).dtype)
