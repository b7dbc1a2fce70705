"""``np.pad``."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.matrix import Matrix
from madlinq.matrix.assignment import as_value
from madlinq.numpy.arguments import operand
from madlinq.numpy.joining import concatenate
from madlinq.numpy.manipulation import along, broadcast_to

_STATISTICS: dict[str, Any] = {
    "maximum": np.max,
    "mean": np.mean,
    "median": np.median,
    "minimum": np.min,
}
_FILLS = {"constant": "constant_values", "empty": "", "linear_ramp": "end_values"}


def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Matrix:
    if callable(mode) or kwargs.get("reflect_type") == "odd":
        raise NotImplementedError("a Matrix is not padded by a function, or by odd reflection")
    A = operand(array)
    if isinstance(pad_width, dict):
        given = {range(A.ndim)[axis]: np.broadcast_to(x, 2) for axis, x in pad_width.items()}
        pad_width = [given.get(axis, (0, 0)) for axis in range(A.ndim)]
    small = np.ones([min(n, 1) for n in A.shape])
    np.pad(small, np.minimum(pad_width, 1), mode, **kwargs)  # NumPy's own errors.
    option = "stat_length" if mode in _STATISTICS else _FILLS.get(mode, "")
    widths, options = (
        np.broadcast_to(np.asarray(x, object), (A.ndim, 2)).tolist()
        for x in (pad_width, kwargs.get(option, None if mode in _STATISTICS else 0))
    )
    for axis in range(A.ndim):
        before, after = (
            [_margin(A, axis, end, widths[axis], mode, options[axis][end])] if width else []
            for end, width in enumerate(widths[axis])
        )
        A = concatenate([*before, A, *after], axis) if before or after else A
    return A.copy()


def _margin(A: Matrix, axis: int, end: int, widths: list[int], mode: Any, option: Any) -> Matrix:
    """The lines that go before the matrix, or at ``end`` 1 after it."""
    length, width = A.shape[axis], widths[end]
    if mode in ("wrap", "reflect", "symmetric"):
        period = {"wrap": length, "reflect": 2 * length - 2, "symmetric": 2 * length}[mode] or 1
        at = (np.arange(width) + (length if end else -width)) % period
        return A[along(axis, np.where(at < length, at, period - at - (mode == "symmetric")))]
    if mode in ("constant", "empty"):
        lines = as_value(A, np.asarray(option).astype(A.dtype))
    elif mode in _STATISTICS:
        count = length if option is None else min(round(option), length)
        part = A[along(axis, slice(length - count, None) if end else slice(count))]
        lines = operand(_STATISTICS[mode](part, axis=axis, keepdims=True))
        lines = (
            operand(np.rint(lines)) if A.dtype.kind in "iu" and lines.dtype.kind == "f" else lines
        )
    else:
        lines = A[along(axis, slice(-1, None) if end else slice(1))]
    if mode == "linear_ramp":
        steps = np.arange(width, dtype=float)[:: -1 if end else 1]
        slope = (lines.astype(np.result_type(A.dtype, float)) - option) / width
        lines = slope * (steps[:, None] if axis < A.ndim - 1 else steps) + option
        lines = np.floor(lines) if A.dtype.kind in "iu" else lines
    return broadcast_to(lines.astype(A.dtype), (*A.shape[:axis], width, *A.shape[axis + 1 :]))
