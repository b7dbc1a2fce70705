"""New matrices: ranges, constants, and those shaped like another."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from madlinq import matrix
from madlinq.matrix import Matrix, labelled, tile_op
from madlinq.matrix.assignment import aligned
from madlinq.numpy.arguments import operand, third_axis
from madlinq.numpy.mapping import entrywise, scalar_or_matrix
from madlinq.ops import Dense, Origin

Dtype = DTypeLike | None


def zeros(shape: Any, dtype: Dtype = None, order: str = "C", *, device: Any = None) -> Matrix:
    if np.iterable(shape) and len(shape := tuple(shape)) > 2:
        raise third_axis(f"shape {shape}", "a list of matrices")
    return matrix.zeros(shape, np.dtype(dtype))


empty = zeros


def ones(shape: Any, dtype: Dtype = None, order: str = "C", *, device: Any = None) -> Matrix:
    return matrix.ones(zeros(shape).shape, np.dtype(dtype))


def full(
    shape: Any, fill_value: Any, dtype: Dtype = None, order: str = "C", *, device: Any = None
) -> Matrix:
    value = scalar_or_matrix(fill_value)
    blank = zeros(shape, np.result_type(value) if dtype is None else dtype)
    if isinstance(value, Matrix):
        value = aligned(value, blank.shape, ())
    return entrywise(np.full_like, blank, value)


def full_like(a: Any, fill_value: Any, *args: Any, **options: Any) -> Matrix:
    blank = zeros_like(a, *args, **options)
    return _under_labels(full(blank.shape, fill_value, blank.dtype), blank)


def zeros_like(
    a: Any,
    dtype: Dtype = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Matrix:
    A = operand(a)
    kind = A.dtype if dtype is None else np.dtype(dtype)
    if shape is not None:
        return zeros(shape, kind)
    if A.sparse and kind != np.float16:
        rows, cols = A.shape
        return _under_labels(matrix.eye(rows, cols, cols, kind, sparse=True), A)
    return _under_labels(zeros(A.shape, kind), A)


empty_like = zeros_like


def ones_like(a: Any, *args: Any, **options: Any) -> Matrix:
    blank = zeros_like(a, *args, **options)
    return _under_labels(ones(blank.shape, blank.dtype), blank)


def _under_labels(A: Matrix, of: Matrix) -> Matrix:
    return labelled(A, of.row_labels, of.col_labels)


def eye(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: Dtype = float,
    order: str = "C",
    *,
    device: Any = None,
) -> Matrix:
    return matrix.eye(N, M, k, np.dtype(dtype))


def identity(n: int, dtype: Dtype = None) -> Matrix:
    return eye(n, dtype=dtype)


@tile_op(pure=True, name="arange", blockwise="elements")
def _positions(zero: Dense, origin: Origin) -> Dense:
    return np.arange(origin[0], origin[0] + len(zero)).reshape(zero.shape)


def arange(
    start: Any = 0, stop: Any = None, step: Any = 1, dtype: Dtype = None, *, device: Any = None
) -> Matrix:
    given = (0, start, step) if stop is None else (start, stop, step)
    start, stop, step = (x.compute() if isinstance(x, Matrix) else x for x in given)
    step = 1 if step is None else step
    if dtype is None:
        dtype = np.result_type(np.intp, *(np.asarray(x).dtype for x in (start, stop, step)))
    index = _positions(zeros(max(0, math.ceil((stop - start) / step)), np.intp))
    # As in NumPy, the step is the difference of the first two entries, once they are rounded.
    first, second = np.array([start, start + step if len(index) > 1 else start]).astype(dtype)
    return entrywise(_stepped, index, first, second)


def _stepped(index: Dense, first: Any, second: Any) -> Any:
    working = np.float32 if first.dtype == np.float16 else first.dtype
    step = np.subtract(second, first, dtype=working)
    return np.where(index == 1, second, (first + index.astype(working) * step).astype(first.dtype))


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Dtype = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    if (num := operator.index(num)) < 0:
        raise ValueError(f"the number of samples cannot be negative, but is {num}")
    ends = [scalar_or_matrix(x) for x in (start, stop)]
    if (ndim := max(map(np.ndim, ends))) > 1:
        raise third_axis("linspace between matrices", "vectors or scalars as its ends")
    working = np.result_type(*(getattr(x, "dtype", x) for x in ends), 1.0)
    first, last = (x.astype(working) if isinstance(x, Matrix) else working.type(x) for x in ends)
    index, steps = _positions(zeros(num, np.intp)), num - bool(endpoint)
    final = num - 1 if endpoint and num > 1 else -1
    fades = ((last - first) / max(steps, 1) == 0).any()
    made = entrywise(_spaced, index[:, None] if ndim else index, first, last, fades, steps, final)
    if dtype is not None:
        made = (entrywise(np.floor, made) if np.dtype(dtype).kind in "iu" else made).astype(dtype)
    made = made.T if np.lib.array_utils.normalize_axis_index(axis, made.ndim) else made
    return (made, (last - first) / steps if steps > 0 else np.nan) if retstep else made


def _spaced(index: Dense, first: Any, last: Any, fades: Any, steps: int, final: int) -> Any:
    span, count, steps = last - first, index.astype(first.dtype), max(steps, 1)
    # As in NumPy, no step is formed if any underflows.
    offsets = np.where(fades, count / steps * span, count * (span / steps))
    return np.where(index == final, last, offsets + first)


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Dtype = None,
    axis: int = 0,
) -> Matrix:
    if np.ndim(base):
        raise NotImplementedError("logspace of a Matrix takes one base")
    made: Matrix = np.power(base, linspace(start, stop, num, endpoint, axis=axis))
    return made if dtype is None else made.astype(dtype)
