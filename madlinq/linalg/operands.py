"""What factorisations and solvers ask of their operands."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from madlinq import client
from madlinq.matrix import Matrix, as_matrix, labelled
from madlinq.matrix.labels import common
from madlinq.ops.dtypes import inexact
from madlinq.ops.finite import Part, require_finite
from madlinq.ops.programs.retiling import align, conform, for_dense_work


def planar(A: Any) -> Matrix:
    matrix = as_matrix(A)
    if matrix.ndim != 2:
        raise ValueError(f"expected a matrix of two dimensions, but the shape is {matrix.shape}")
    return matrix


def require_square(A: Any) -> Matrix:
    matrix = as_matrix(A)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"expected a square matrix, but the shape is {matrix.shape}")
    return matrix


def require_system(A: Any, b: Any) -> tuple[Matrix, Matrix]:
    left, right = require_square(A), as_matrix(b)
    if right.shape[:1] != left.shape[:1]:
        raise ValueError(f"shapes {left.shape} and {right.shape} do not make a linear system")
    return left, right


def square(A: Any) -> Matrix:
    """``A`` as a square matrix whose diagonal runs through square tiles."""
    matrix = require_square(A)
    return matrix._with(align([matrix._expr], client.likely_cluster())[0])


def system(A: Any, b: Any, check_finite: bool) -> tuple[Matrix, Matrix]:
    """A square matrix, and right-hand sides that fit it, checked and in the solution's dtype."""
    left, right = require_system(A, b)
    # Sparse tiles may be far too large to fill in.
    left = square(left._with(for_dense_work(left._expr, client.likely_cluster())))
    roomy = for_dense_work(right._expr, client.likely_cluster())
    left, right = map(
        Matrix._with, (left, right), align([left._expr, roomy], client.likely_cluster())
    )
    if (layout := right._expr.layout).empty != "none":
        # Zero tiles would skip their divisions, and with them the test for a singular matrix.
        right = right._with(conform(right._expr, replace(layout, empty="none")))
    return left, prepared(right, inexact(left.dtype, right.dtype), "b", check_finite)


def solution(x: Matrix, A: Matrix, b: Matrix) -> Matrix:
    """``x`` with the labels that it has as the solution of ``A x = b``."""
    common(A.row_labels, b.row_labels)
    return labelled(x, A.col_labels, b.col_labels)


def prepared(
    A: Matrix,
    dtype: np.dtype[Any],
    name: str,
    check_finite: bool,
    part: Part = "all",
    mirrored: bool = False,
) -> Matrix:
    """``A`` as ``dtype``, of which ``part`` is fit for LAPACK and the rest must not be read."""
    if not check_finite:
        return A.astype(dtype)
    return A._with(require_finite(A._expr, dtype, name, A.ndim, part, mirrored))
