"""Sums, products, extremes and counts."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.matrix import Matrix
from madlinq.numpy.arguments import Axes, operand

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "max",
    "mean",
    "min",
    "prod",
    "ptp",
    "sum",
]


def _by(ufunc: np.ufunc) -> Any:
    def reduce(a: Any, axis: Axes = None, *args: Any, **options: Any) -> Any:
        names = ("dtype", "out", "keepdims")[ufunc not in (np.add, np.multiply) :]
        return ufunc.reduce(operand(a), axis, **dict(zip(names, args, strict=False)), **options)

    return reduce


sum, prod, all, any = _by(np.add), _by(np.multiply), _by(np.logical_and), _by(np.logical_or)
min = amin = _by(np.minimum)
max = amax = _by(np.maximum)


def mean(a: Any, *args: Any, **options: Any) -> Matrix:
    return operand(a).mean(*args, **options)


def argmin(a: Any, axis: int | None = None, out: None = None, *, keepdims: bool = False) -> Matrix:
    return operand(a).argmin(axis, out, keepdims)


def argmax(a: Any, axis: int | None = None, out: None = None, *, keepdims: bool = False) -> Matrix:
    return operand(a).argmax(axis, out, keepdims)


def ptp(a: Any, axis: Axes = None, out: None = None, keepdims: bool = False) -> Matrix:
    A = operand(a)
    return A.max(axis, out, keepdims) - A.min(axis, out, keepdims)
