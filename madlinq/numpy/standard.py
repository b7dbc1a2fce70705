"""The rest of the array API standard: conversion, inspection, and where it is not NumPy."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from madlinq.matrix import Matrix, as_matrix
from madlinq.matrix.standard import require_device
from madlinq.matrix.three_axes import Slices
from madlinq.numpy import joining, manipulation
from madlinq.numpy.arguments import third_axis
from madlinq.ops import blocks


class _Info:
    """NumPy's dtypes and device, in two dimensions."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 2}

    def __getattr__(self, name: str) -> Any:
        return getattr(np.__array_namespace_info__(), name)


__array_namespace_info__ = _Info


def asarray(
    obj: Any, /, dtype: DTypeLike | None = None, *, device: Any = None, copy: bool | None = None
) -> Matrix:
    """A Matrix stays lazy, and is itself the result unless ``dtype`` or ``copy`` needs another."""
    require_device(device)
    if isinstance(obj, Matrix) and not copy and (dtype is None or obj.dtype == dtype):
        return obj
    if copy is False:
        raise ValueError("a new Matrix shares no entries, so it cannot be made with copy=False")
    if _has_matrices(obj):
        A = obj if isinstance(obj, Matrix) else joining.stack([asarray(x, dtype) for x in obj])
    elif blocks.is_sparse(obj) or hasattr(obj, "iloc"):
        A = as_matrix(obj.copy() if copy else obj)
    elif (entries := np.asanyarray(obj, dtype)).ndim > 2:
        raise third_axis(f"shape {entries.shape}", "a list of matrices")
    else:
        A = as_matrix(entries.copy() if copy else entries)
    return A.astype(A.dtype if dtype is None else dtype)


def _has_matrices(x: Any) -> bool:
    return any(map(_has_matrices, x)) if isinstance(x, list | tuple) else isinstance(x, Matrix)


def from_dlpack(x: Any, /, *, device: Any = None, copy: bool | None = None) -> Matrix:
    return asarray(x if isinstance(x, Matrix) else np.from_dlpack(x), device=device, copy=copy)


def finfo(type: Any, /) -> Any:
    """NumPy's, but the standard wants Python's floats."""
    info = np.finfo(np.result_type(type))
    names = ("eps", "max", "min", "resolution", "smallest_normal", "tiny")
    limits = {name: float(getattr(info, name)) for name in names}
    return SimpleNamespace(bits=info.bits, dtype=info.dtype, **limits)


def iinfo(type: Any, /) -> Any:
    return np.iinfo(np.result_type(type))


def matrix_transpose(x: Any, /) -> Matrix:
    return asarray(x).mT  # type: ignore[no-any-return]


def reshape(a: Any, /, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Any:
    if np.ndim(shape) != 1 or len(shape) != 3 or order != "C":
        return manipulation.reshape(a, shape, order, copy=copy)
    full = np.empty(np.shape(a), []).reshape(shape).shape
    refusal = third_axis("reshape", "a shape of two lengths, such as (-1, n)")
    return Slices(manipulation.reshape(a, (full[0], full[1] * full[2])), full, refusal)


def stack(arrays: Any, axis: int = 0, *args: Any, **options: Any) -> Any:
    shapes = {np.shape(x) for x in arrays} if isinstance(arrays, list | tuple) else set()
    if axis != 0 or [len(shape) for shape in shapes] != [2]:
        return joining.stack(arrays, axis, *args, **options)
    rows = joining.stack([manipulation.ravel(x) for x in arrays], 0, *args, **options)
    refusal = third_axis("np.stack", "np.vstack or np.hstack, or a list of matrices")
    return Slices(rows, (len(arrays), *shapes.pop()), refusal)
