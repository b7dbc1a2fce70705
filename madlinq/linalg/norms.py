"""Norms of vectors and matrices. Unlike NumPy's, they overflow only if the result does."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from madlinq.linalg.svd import svdvals
from madlinq.matrix import Matrix, as_matrix
from madlinq.matrix.reducing import Axes, along, axes_of
from madlinq.ops.dtypes import floating
from madlinq.ops.reductions import reduce


def norm(
    x: Any, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Matrix:
    """As ``numpy.linalg.norm``."""
    A = as_matrix(x)
    A = A.astype(floating(A.dtype))
    axes = axes_of(A, axis)
    if ord is None or (len(axes) == 2 and ord in ("fro", "f")):
        return _vector_norm(A, 2, axis, keepdims)
    if len(axes) == 1 and not isinstance(ord, str) and not math.isnan(ord):
        return _vector_norm(A, ord, axis, keepdims)
    if len(axes) == 2 and not isinstance(ord, str) and abs(ord) in (1, math.inf):
        sums = abs(A).sum(axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
        return _vector_norm(sums, math.copysign(math.inf, ord), None, keepdims)
    if len(axes) == 2 and ord in (2, -2, "nuc"):
        order = 1 if isinstance(ord, str) else math.copysign(math.inf, ord)
        return _vector_norm(svdvals(A)[:, None], order, None, keepdims)
    raise ValueError(f"there is no norm of order {ord!r} over {len(axes)} axes")


def _vector_norm(A: Matrix, order: float, axis: Axes, keepdims: bool) -> Matrix:
    real = np.finfo(A.dtype).dtype
    if order == 0:
        return A.count_nonzero(axis, keepdims).astype(real)
    # With no entries, the largest is taken as zero, which is what their sum is.
    if order == 1 or (order > 0 and not A.size):
        return abs(A).sum(axis, keepdims=keepdims)
    if math.isinf(order):
        return (abs(A).max if order > 0 else abs(A).min)(axis, keepdims=keepdims)
    return along(
        A,
        axis,
        keepdims,
        lambda expr, axis: reduce(expr, float(order), axis, real),
        lambda x, **options: np.linalg.norm(x, order, **options),
    )
