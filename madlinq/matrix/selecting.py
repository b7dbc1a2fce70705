"""The methods ``normalize``, ``prune`` and ``top_k``."""

from __future__ import annotations

import math
import numbers
import operator
from typing import TYPE_CHECKING, Any

from numpy.lib.array_utils import normalize_axis_index

from madlinq.matrix import reducing
from madlinq.matrix.calls import call, calls
from madlinq.ops import selecting
from madlinq.ops.elemwise import Entrywise
from madlinq.plan.layout import TRANSPOSED

if TYPE_CHECKING:
    from madlinq.matrix.matrix import Matrix


class SelectionMethods:
    __slots__ = ()

    def normalize(self: Any, axis: int | None = 0, ord: float = 1) -> Matrix:
        """Each column (axis 0) or row (axis 1) divided by its norm; zero ones stay zero.

        The default norm is the sum of the entries' sizes, so that weights come to add up to 1.
        """
        if not (isinstance(ord, numbers.Real) and 0 < ord < math.inf):
            raise ValueError(f"ord must be a positive, finite number, not {ord!r}")
        A: Matrix = self if self.dtype.kind in "fc" else self.astype(float)
        axes = reducing.axes_of(A, axis)
        if not A.size:
            return A
        if A.ndim and not axes:
            raise ValueError("axis=() reduces nothing")
        side = axes[0] if len(axes) < A.ndim else None
        from madlinq.ops import normalizing

        found = calls(lambda _, x: normalizing.scaled_norms(x, float(ord), side), A._logical)
        factors, norms = (type(A)(expr, A.ndim) for expr in found)
        scaled: Matrix = A * factors / (norms + (norms == 0))
        return scaled.astype(A.dtype)

    def prune(self: Any, threshold: float) -> Matrix:
        """With zero in place of each entry that is smaller in size than ``threshold``."""
        A: Matrix = self
        if not isinstance(threshold, numbers.Real):
            raise TypeError(f"a threshold is a real number, not {type(threshold).__name__}")
        if not threshold >= 0:
            raise ValueError(f"a threshold is a size, so it cannot be {threshold}")
        return A._mapped(Entrywise(selecting.drop_small, threshold=threshold))

    def top_k(self: Any, k: int, axis: int = -1) -> Matrix:
        """With zero in place of all but the ``k`` largest non-zero entries of each row, or with
        ``axis=0`` of each column. Of equal entries the first are kept, and NaN is the largest."""
        A: Matrix = self
        k, axis = operator.index(k), normalize_axis_index(axis, A.ndim)
        if k < 0:
            raise ValueError(f"k cannot be negative, but is {k}")
        if A.dtype.kind == "c":
            raise TypeError("complex entries have no order; use top_k of abs(A) or of A.real")
        turn = 0 if axis else TRANSPOSED
        best = call(lambda on, x: selecting.top_k(x, k, on), A._logical.viewed(turn))
        return A._with(best.viewed(turn))
