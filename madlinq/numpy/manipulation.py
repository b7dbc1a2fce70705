"""Moving entries about: turning, flipping, joining and reshaping."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.matrix import Matrix
from madlinq.numpy.arguments import Axes, operand

__all__ = ["flip", "moveaxis", "rollaxis", "transpose"]


def transpose(a: Any, axes: Any = None) -> Matrix:
    return operand(a).transpose(axes)


def moveaxis(a: Any, source: Any, destination: Any) -> Matrix:
    A = operand(a)
    probe = np.empty((1, 2)[: A.ndim])
    return A if np.moveaxis(probe, source, destination).shape == probe.shape else A.T


def rollaxis(a: Any, axis: int, start: int = 0) -> Matrix:
    A = operand(a)
    probe = np.empty((1, 2)[: A.ndim])
    return A if np.rollaxis(probe, axis, start).shape == probe.shape else A.T


def flip(m: Any, axis: Axes = None) -> Matrix:
    A = operand(m)
    axes = range(A.ndim) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, A.ndim)
    return A[tuple(slice(None, None, -1 if k in axes else None) for k in range(A.ndim))]
