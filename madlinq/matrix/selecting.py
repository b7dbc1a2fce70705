"""The arguments of ``normalize``, ``prune`` and ``top_k``."""

from __future__ import annotations

import math
import numbers
import operator
from typing import TYPE_CHECKING

from numpy.lib.array_utils import normalize_axis_index

from madlinq.matrix import reducing
from madlinq.matrix.calls import call, calls
from madlinq.ops import normalizing, selecting
from madlinq.plan.tiling import TRANSPOSED

if TYPE_CHECKING:
    from madlinq.matrix.matrix import Matrix


def normalize(A: Matrix, axis: int | None, order: float) -> Matrix:
    if not (isinstance(order, numbers.Real) and 0 < order < math.inf):
        raise ValueError(f"ord must be a positive, finite number, not {order!r}")
    A = A if A.dtype.kind in "fc" else A.astype(float)
    axes = reducing.axes_of(A, axis)
    if not A.size:
        return A
    if A.ndim and not axes:
        raise ValueError("axis=() reduces nothing")
    side = axes[0] if len(axes) < A.ndim else None
    found = calls(lambda _, x: normalizing.scaled_norms(x, float(order), side), A._logical)
    factors, norms = (type(A)(expr, A.ndim) for expr in found)
    scaled: Matrix = A * factors / (norms + (norms == 0))
    return scaled.astype(A.dtype)


def prune(A: Matrix, threshold: float) -> Matrix:
    if not isinstance(threshold, numbers.Real):
        raise TypeError(f"a threshold is a real number, not {type(threshold).__name__}")
    if not threshold >= 0:
        raise ValueError(f"a threshold is a size, so it cannot be {threshold}")
    return A._with(call(lambda _, x: selecting.prune(x, threshold), A._logical))


def top_k(A: Matrix, k: int, axis: int) -> Matrix:
    k, axis = operator.index(k), normalize_axis_index(axis, A.ndim)
    if k < 0:
        raise ValueError(f"k cannot be negative, but is {k}")
    if A.dtype.kind == "c":
        raise TypeError("complex entries have no order; use top_k of abs(A) or of A.real")
    turn = 0 if axis else TRANSPOSED
    best = call(lambda on, x: selecting.top_k(x, k, on), A._logical.viewed(turn))
    return A._with(best.viewed(turn))
