"""Functions that are ways of writing ``A[key] = value``. Into an ndarray, NumPy's own write."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from madlinq.matrix import Matrix
from madlinq.matrix.assignment import as_value, overlaid
from madlinq.numpy.arguments import operand
from madlinq.numpy.indexing import along_axis_key, flat_key, positions
from madlinq.numpy.joining import resize
from madlinq.numpy.manipulation import at_least, ravel, reshape, with_axis


def _target(a: Any) -> Matrix:
    if not isinstance(a, Matrix):
        raise NotImplementedError("only a Matrix is written lazily")
    return a


def _size(x: Any) -> int:
    """SciPy's ``size`` would leave out the zeros of a sparse array."""
    return math.prod(np.shape(x))


def _repeated(A: Matrix, values: Any, count: int) -> Matrix:
    """So many values, by starting again when they run out. One value is broadcast."""
    line = ravel(as_value(A, values))
    return line if line.size in (1, count) else resize(line, count)


def _mask_for(A: Matrix, mask: Any) -> Matrix:
    if _size(mask) != A.size:
        raise ValueError("mask and data must be the same size")
    return reshape(mask, A.shape).astype(bool)


def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    A = _target(dst)
    source = src if isinstance(src, int | float | complex) else np.empty(1, operand(src).dtype)
    np.copyto(np.empty(0, A.dtype), source, casting)  # NumPy's own errors.
    A._become(overlaid(A, where, src))


def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if (A := _target(a)).ndim < 2:
        raise ValueError("array must be at least 2-d")
    width = A.shape[1]
    at = np.arange(0, A.size if wrap else min(A.size, width * width), width + 1)
    if _size(val):
        A[flat_key(A, at)] = _repeated(A, val, len(at))


def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    A = _target(a)
    at = positions(ind, A.size, mode).ravel()
    if _size(v):
        line = at_least(1, A)
        line[flat_key(line, at)] = _repeated(A, v, at.size)
        A._become(line._logical)


def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    A = _target(arr)
    changed, axis = with_axis(A.copy(), axis)
    changed[along_axis_key(changed, indices, axis)] = values
    A._become(reshape(changed, A.shape)._logical)


def putmask(a: Any, /, mask: Any, values: Any) -> None:
    A = _target(a)
    where = _mask_for(A, mask)
    if hasattr(values, "dtype") and np.ndim(values) and not np.can_cast(values.dtype, A.dtype):
        raise TypeError(f"cannot cast {values.dtype} to {A.dtype} according to the rule 'safe'")
    if np.shape(values) == A.shape:
        A._become(overlaid(A, where, values))
    elif _size(values):
        new = _repeated(A, values, A.size)
        A._become(overlaid(A, where, reshape(new, () if new.size == 1 else A.shape)))


def place(arr: Any, mask: Any, vals: Any) -> None:
    A = _target(arr)
    where = _mask_for(A, mask)
    if _size(vals) == 1:
        A._become(overlaid(A, where, reshape(as_value(A, vals), ())))
    elif count := int(where.sum()):
        if not _size(vals):
            raise ValueError("Cannot insert from an empty array!")
        line = at_least(1, A)
        line[at_least(1, where)] = _repeated(A, vals, count)
        A._become(line._logical)
