"""Norms of vectors and matrices. Unlike NumPy's, they overflow only if the result does."""

from __future__ import annotations

import math
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from madlinq.linalg.svd import svdvals
from madlinq.matrix import Matrix, as_matrix, vector_norm
from madlinq.ops import floating

Axes = int | tuple[int, ...] | None


def norm(
    x: Any, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Matrix:
    """As ``numpy.linalg.norm``."""
    A = as_matrix(x)
    A = A.astype(floating(A.dtype))
    axes = range(A.ndim) if axis is None else normalize_axis_tuple(axis, A.ndim)
    if ord is None or (len(axes) == 2 and ord in ("fro", "f")):
        return vector_norm(A, 2, axis, keepdims)
    if len(axes) == 1 and not isinstance(ord, str) and not math.isnan(ord):
        return vector_norm(A, ord, axis, keepdims)
    if len(axes) == 2 and not isinstance(ord, str) and abs(ord) in (1, math.inf):
        sums = abs(A).sum(axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
        return vector_norm(sums, math.copysign(math.inf, ord), None, keepdims)
    if len(axes) == 2 and ord in (2, -2, "nuc"):
        order = 1 if isinstance(ord, str) else math.copysign(math.inf, ord)
        return vector_norm(svdvals(A)[:, None], order, None, keepdims)
    raise ValueError(f"there is no norm of order {ord!r} over {len(axes)} axes")
