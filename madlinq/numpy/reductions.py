"""Sums, products, extremes and counts, and their forms that skip NaN."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from madlinq.matrix import Matrix
from madlinq.numpy import ufuncs
from madlinq.numpy.arguments import Axes, no_out, operand
from madlinq.numpy.mapping import entrywise, unless, without_nan


def _total(ufunc: np.ufunc, skip_nan: bool = False) -> Callable[..., Matrix]:
    def total(a: Any, axis: Axes = None, *args: Any, **options: Any) -> Matrix:
        A = without_nan(operand(a), ufunc.identity) if skip_nan else operand(a)
        return ufuncs.reduce(ufunc, A, axis, *args, **options)

    return total


def _extreme(ufunc: np.ufunc) -> Callable[..., Matrix]:
    """These have no ``dtype``."""

    def extreme(a: Any, axis: Axes = None, *args: Any, **options: Any) -> Matrix:
        return ufuncs.reduce(ufunc, operand(a), axis, None, *args, **options)

    return extreme


def _place(largest: bool, skip_nan: bool = False) -> Callable[..., Matrix]:
    def place(a: Any, axis: Any = None, out: None = None, *, keepdims: bool = False) -> Matrix:
        no_out(out)
        A = operand(a)
        B = without_nan(A, -np.inf if largest else np.inf) if skip_nan else A
        found = (B.argmax if largest else B.argmin)(axis, keepdims=keepdims)
        if B is A:
            return found
        missing = entrywise(np.isnan, A).all(axis, keepdims=keepdims)
        return unless(missing, found, "All-NaN slice encountered")

    return place


sum, nansum = _total(np.add), _total(np.add, True)
prod, nanprod = _total(np.multiply), _total(np.multiply, True)
all, any = _extreme(np.logical_and), _extreme(np.logical_or)
min = amin = _extreme(np.minimum)
max = amax = _extreme(np.maximum)
nanmin, nanmax = _extreme(np.fmin), _extreme(np.fmax)
argmin, nanargmin = _place(False), _place(False, True)
argmax, nanargmax = _place(True), _place(True, True)


def ptp(a: Any, axis: Axes = None, out: None = None, keepdims: bool = False) -> Matrix:
    return max(a, axis, out, keepdims) - min(a, axis, out, keepdims)


def count_nonzero(a: Any, axis: Axes = None, *, keepdims: bool = False) -> Matrix:
    return operand(a).count_nonzero(axis, keepdims)
