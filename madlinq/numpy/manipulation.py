"""Moving entries about: turning, flipping and reshaping."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from madlinq.matrix import Matrix, keys, labels
from madlinq.numpy.arguments import Axes, operand, third_axis


def _hollow(shape: tuple[int, ...]) -> Any:
    """An array that takes no memory, to see what NumPy makes of some arguments."""
    return np.empty(shape, [])


def _turning(function: Callable[..., Any]) -> Callable[..., Matrix]:
    def turned(a: Any, *args: Any, **kwargs: Any) -> Matrix:
        A = operand(a)
        probe = _hollow((1, 2)[: A.ndim])
        return A if function(probe, *args, **kwargs).shape == probe.shape else A.T

    return turned


moveaxis, rollaxis, swapaxes = map(_turning, (np.moveaxis, np.rollaxis, np.swapaxes))


def transpose(a: Any, axes: Any = None) -> Matrix:
    return operand(a).transpose(axes)


def flip(m: Any, axis: Axes = None) -> Matrix:
    A = operand(m)
    axes = range(A.ndim) if axis is None else normalize_axis_tuple(axis, A.ndim)
    return A[tuple(slice(None, None, -1 if k in axes else None) for k in range(A.ndim))]


def fliplr(m: Any) -> Matrix:
    return flip(m, 1)


def flipud(m: Any) -> Matrix:
    return flip(m, 0)


def rot90(m: Any, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Matrix:
    A = operand(m)
    np.rot90(_hollow(A.shape), k, axes)
    turns = (-k if axes[0] % 2 else k) % 4
    flipped = flip(A, ((), (1,), (0, 1), (0,))[turns])
    return flipped.T if turns % 2 else flipped


def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Matrix:
    A = operand(a)
    shape = _hollow((A.size,)).reshape(shape, order=order).shape
    if len(shape) > 2:
        raise third_axis("reshape", "a shape of two lengths, such as (-1, n)")
    if order in ("F", "f"):
        return reshape(A.T, shape[::-1]).T
    if [n for n in shape if n != 1] != [n for n in A.shape if n != 1] or not A.size:
        flat = Matrix(keys.reshaped(A._logical, shape), 2)
        return flat if len(shape) == 2 else flat[:, 0]
    if shape == A.shape:
        return A.copy()
    # Only axes of length 1 come or go, so the other keeps its labels.
    line = A[tuple(0 if n == 1 else slice(None) for n in A.shape)] if len(shape) < 2 else A
    if line.ndim == 2:
        return line.T
    long = shape.index(A.size) if line.ndim else -1
    return line[tuple(slice(None) if k == long else None for k in range(len(shape)))]


def ravel(a: Any, order: Any = "C") -> Matrix:
    return reshape(a, -1, "C" if order in ("K", "k") else order)


def with_axis(x: Any, axis: int | None) -> tuple[Matrix, int]:
    """A matrix and one of its axes; for ``None``, the vector of its entries."""
    A = ravel(x) if axis is None else operand(x)
    return A, normalize_axis_index(axis or 0, A.ndim)


def along(axis: int, key: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, key)


def squeeze(a: Any, axis: Axes = None) -> Matrix:
    A = operand(a)
    return reshape(A, _hollow(A.shape).squeeze(axis).shape)


def expand_dims(a: Any, axis: Any) -> Matrix:
    A = operand(a)
    shape = np.expand_dims(_hollow(A.shape), axis).shape
    if len(shape) > 2:
        raise third_axis("np.expand_dims", "the matrix as it is, or np.vstack to join matrices")
    return reshape(A, shape)


def at_least(ndim: int, x: Any) -> Matrix:
    A = operand(x)
    return A[(None,) * (ndim - A.ndim)] if A.ndim < ndim else A.copy()


def atleast_1d(*arys: Any) -> Matrix | tuple[Matrix, ...]:
    return at_least(1, arys[0]) if len(arys) == 1 else tuple(at_least(1, x) for x in arys)


def atleast_2d(*arys: Any) -> Matrix | tuple[Matrix, ...]:
    return at_least(2, arys[0]) if len(arys) == 1 else tuple(at_least(2, x) for x in arys)


def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Matrix:
    A = operand(array)
    shape = np.broadcast_to(_hollow(A.shape), shape).shape
    if len(shape) > 2:
        raise third_axis("np.broadcast_to", "np.tile, to lay the copies side by side")
    return Matrix(keys.stretched(A, shape), len(shape), labels.broadcast([A._labels], shape))


def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Matrix, ...]:
    matrices = list(map(operand, args))
    shape = np.broadcast_shapes(*(A.shape for A in matrices))
    return tuple(broadcast_to(A, shape) for A in matrices)


def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Matrix, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing is 'xy' or 'ij', not {indexing!r}")
    if len(xi) > 2:
        raise third_axis("np.meshgrid", "two vectors, and np.repeat or np.tile for a third")
    lines = tuple(map(ravel, xi))
    if len(lines) == 2:
        x, y = lines
        lines = (x[None], y[:, None]) if indexing == "xy" else (x[:, None], y[None])
    return lines if sparse else broadcast_arrays(*lines)
