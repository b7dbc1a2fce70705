"""NumPy's conventions for reductions: ``axis``, ``keepdims``, dtypes and empty input."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ParamSpec, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from madlinq.matrix.arrays import uploaded
from madlinq.matrix.calls import call
from madlinq.matrix.temporaries import writes_out
from madlinq.ops import reductions
from madlinq.ops.dtypes import numeric, widened
from madlinq.plan.layout import TRANSPOSED
from madlinq.plan.stage import Expr

if TYPE_CHECKING:
    from madlinq.matrix.matrix import Matrix

P = ParamSpec("P")
Axes = int | tuple[int, ...] | None


def _or_numpys(method: Callable[P, Matrix]) -> Callable[P, Matrix]:
    """With further arguments, such as ``out`` or ``where``, it is NumPy's function of that name.

    That loads all of ``madlinq.numpy``, which the usual calls should not wait for.
    """
    names = inspect.signature(method).parameters.keys()

    @wraps(method)
    def either(*args: P.args, **kwargs: P.kwargs) -> Matrix:
        if len(args) < len(names) and kwargs.keys() <= names:  # All but keepdims have a place.
            return method(*args, **kwargs)
        return cast("Matrix", getattr(np, method.__name__)(*args, **kwargs))

    return writes_out(either)


class ReductionMethods:
    __slots__ = ()

    @_or_numpys
    def sum(self: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Matrix:
        """The sum of the entries, or of those along ``axis``."""
        return reduce(self, np.add, axis, keepdims, dtype)

    @_or_numpys
    def mean(self: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Matrix:
        """The mean of the entries, or of those along ``axis``."""
        result = numeric(np.zeros(1, self.dtype).mean(dtype=dtype).dtype)
        count = math.prod(self.shape[k] for k in axes_of(self, axis))
        return (reduce(self, np.add, axis, keepdims, widened(result)) / count).astype(result)

    @_or_numpys
    def min(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Matrix:
        """The least entry, or the least along ``axis``."""
        return reduce(self, np.minimum, axis, keepdims)

    @_or_numpys
    def max(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Matrix:
        """The greatest entry, or the greatest along ``axis``."""
        return reduce(self, np.maximum, axis, keepdims)

    @_or_numpys
    def any(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Matrix:
        """Whether any entry is non-zero, or any along ``axis``."""
        return reduce(self, np.logical_or, axis, keepdims)

    @_or_numpys
    def all(self: Any, axis: Axes = None, *, keepdims: bool = False) -> Matrix:
        """Whether every entry is non-zero, or every one along ``axis``."""
        return reduce(self, np.logical_and, axis, keepdims)

    @writes_out
    def argmin(self: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Matrix:
        """The index of the least entry, as in NumPy."""
        return locate(self, False, axis, out, keepdims)

    @writes_out
    def argmax(self: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Matrix:
        """The index of the greatest entry, as in NumPy."""
        return locate(self, True, axis, out, keepdims)

    def count_nonzero(self: Any, axis: Axes = None, keepdims: bool = False) -> Matrix:
        """How many entries are not zero, in all or along ``axis``."""
        return reduce(self.astype(bool), np.add, axis, keepdims, np.intp)


def axes_of(A: Matrix, axis: Axes) -> tuple[int, ...]:
    if not A.ndim and axis in (0, -1):  # NumPy allows these of a scalar.
        return ()
    return tuple(range(A.ndim)) if axis is None else normalize_axis_tuple(axis, A.ndim)


def along(
    A: Matrix,
    axis: Axes,
    keepdims: bool,
    stage: Callable[..., Expr],
    eager: Callable[..., Any],
) -> Matrix:
    """Reduce ``A`` by ``stage``. If it is empty, NumPy's ``eager`` has the answer or the error."""
    axes = axes_of(A, axis)
    ids = tuple(
        None if k in axes else x for k, x in enumerate(A._labels) if keepdims or k not in axes
    )
    if not A.size:
        value = eager(np.empty(A.shape, A.dtype), axis=axis, keepdims=keepdims)
        return type(A)(*uploaded(value), ids)
    plane_axis = None if len(axes) == A.ndim else axes[0]
    expr = call(lambda _, x: stage(x, axis=plane_axis), A._logical)
    turn = TRANSPOSED if plane_axis == 0 and not keepdims else 0
    return type(A)(expr.viewed(turn), len(ids), ids)


def reduce(A: Matrix, ufunc: np.ufunc, axis: Axes, keepdims: bool, dtype: Any = None) -> Matrix:
    result = numeric(ufunc.reduce(np.zeros(1, A.dtype), dtype=dtype).dtype)
    if axis == ():
        return A.astype(result)
    stage = partial(reductions.reduce, how=ufunc, dtype=result)
    return along(A, axis, keepdims, stage, partial(ufunc.reduce, dtype=result))


def vector_norm(A: Matrix, order: float, axis: Axes, keepdims: bool) -> Matrix:
    """The norm of each vector along ``axis``, or of all the entries. ``A`` is floating point."""
    real = np.finfo(A.dtype).dtype
    if order == 0:
        return A.count_nonzero(axis, keepdims).astype(real)
    # With no entries, the largest is taken as zero, which is what their sum is.
    if order == 1 or axis == () or (order > 0 and not A.size):
        return abs(A).sum(axis, keepdims=keepdims)
    if math.isinf(order):
        return (abs(A).max if order > 0 else abs(A).min)(axis, keepdims=keepdims)
    stage = partial(reductions.reduce, how=float(order), dtype=real)
    return along(A, axis, keepdims, stage, partial(np.linalg.norm, ord=order))


def locate(A: Matrix, largest: bool, axis: int | None, out: Any, keepdims: bool) -> Matrix:
    function: Any = np.argmax if largest else np.argmin
    if out is not None:
        return cast("Matrix", function(A, axis, out, keepdims=keepdims))
    axis = axis if axis is None else operator.index(axis)
    stage = partial(reductions.locate, largest=largest)
    return along(A, axis, keepdims, stage, function)
