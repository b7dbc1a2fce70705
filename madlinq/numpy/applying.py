"""A user's function along an axis, and flat indices."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from madlinq.matrix import Matrix, labelled, tile_op
from madlinq.numpy.arguments import operand, third_axis
from madlinq.numpy.mapping import entrywise
from madlinq.ops import Dense


def copy(a: Any, order: str = "K", subok: bool = False) -> Matrix:
    return operand(a)


def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Matrix:
    """As in NumPy, the first line decides the shape and the dtype. So that is done at the call."""
    A = operand(arr)
    axis = normalize_axis_index(axis, A.ndim)
    if A.ndim != 2 or not A.size:
        raise NotImplementedError("the function needs all the entries at once")
    lines = A if axis else A.T
    first = np.asarray(func1d(lines[0].compute(), *args, **kwargs))
    if first.ndim > 1:
        raise third_axis("apply_along_axis", "a function that gives a number or a vector")
    if first.dtype.kind not in "biufc" or not first.size:
        raise NotImplementedError("a Matrix cannot hold what the function gives")
    width, dtype, shape = first.size, first.dtype, first.shape

    @tile_op(
        name="apply_along_axis", blockwise="rows", dtype=dtype, out=lambda x: (x.shape[0], width)
    )
    def each(x: Dense) -> Dense:
        out = np.empty((len(x), *shape), dtype)
        for k, line in enumerate(x):
            out[k] = func1d(line.copy(), *args, **kwargs)
        return out.reshape(len(x), width)

    made = labelled(operand(each(labelled(lines).toarray())), lines.row_labels)
    return made[:, 0] if not shape else made if axis else made.T


def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Matrix:
    A = operand(a)
    for axis in np.atleast_1d(axes).tolist():
        axis = normalize_axis_index(axis, A.ndim)
        made = operand(func(A, axis))
        if made.ndim not in (A.ndim, A.ndim - 1):
            raise ValueError(f"the function made shape {made.shape} of shape {A.shape}")
        A = made if made.ndim == A.ndim else operand(np.expand_dims(made, axis))
    return A


def _lengths(shape: Any) -> tuple[int, ...]:
    return tuple(np.atleast_1d(np.asarray(shape)).tolist())


def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[Matrix, ...]:
    shape = _lengths(shape)
    if not (shape and math.prod(shape)):
        raise NotImplementedError("this shape has no entries to find")
    flat = operand(indices).toarray()
    return tuple(entrywise(_place, flat, shape=shape, order=order, k=k) for k in range(len(shape)))


def _place(flat: Dense, shape: tuple[int, ...], order: Any, k: int) -> Dense:
    return np.unravel_index(flat.ravel(), shape, order)[k].reshape(flat.shape)


def ravel_multi_index(multi_index: Any, dims: Any, mode: Any = "raise", order: Any = "C") -> Matrix:
    return entrywise(_flat, *multi_index, dims=_lengths(dims), mode=mode, order=order)


def _flat(*places: Any, **options: Any) -> Any:
    return np.ravel_multi_index(places, **options)
