"""Functions that are ways of writing ``A[key]``, or that make a key."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.matrix import Matrix, from_function, masks, zeros
from madlinq.numpy.arguments import no_out, operand, third_axis
from madlinq.numpy.joining import column_stack
from madlinq.numpy.manipulation import along, at_least, ravel, with_axis


def positions(indices: Any, length: int, mode: str) -> Any:
    """Indices as ``take`` and ``put`` read them: booleans count as 0 and 1."""
    index = indices if isinstance(indices, Matrix) else np.asarray(indices)
    if index.size and not np.can_cast(index.dtype, np.intp, "same_kind"):
        raise TypeError(f"indices must be integers, not {index.dtype}")
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode is 'raise', 'wrap' or 'clip', not {mode!r}")
    index = index.astype(np.intp)
    if mode == "raise" or not length:
        return index
    return index % length if mode == "wrap" else np.minimum(np.maximum(index, 0), length - 1)


def flat_key(A: Matrix, index: Any) -> tuple[Any, ...]:
    """The key of the entries that have these places in ``A.ravel()``."""
    return (index,) if A.ndim == 1 else (index // (A.shape[1] or 1), index % (A.shape[1] or 1))


def take(
    a: Any, indices: Any, axis: int | None = None, out: None = None, mode: str = "raise"
) -> Matrix:
    no_out(out)
    A = at_least(1, a)
    if axis is None:
        return A[flat_key(A, positions(indices, A.size, mode))]
    A, axis = with_axis(A, axis)
    return A[along(axis, positions(indices, A.shape[axis], mode))]


def along_axis_key(A: Matrix, indices: Any, axis: int) -> tuple[Any, ...]:
    index = indices if isinstance(indices, Matrix) else np.asarray(indices)
    if index.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if index.ndim != A.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    if A.ndim == 1:
        return (index,)
    length = A.shape[1 - axis]
    lazy = isinstance(index, Matrix)
    other = from_function(lambda k: k, length, np.intp) if lazy else np.arange(length)
    return (other[:, None], index) if axis else (index, other[None])


def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Matrix:
    A, axis = with_axis(arr, axis)
    return A[along_axis_key(A, indices, axis)]


def compress(condition: Any, a: Any, axis: int | None = None, out: None = None) -> Matrix:
    no_out(out)
    A, axis = with_axis(a, axis)
    mask = (condition if isinstance(condition, Matrix) else np.asarray(condition)).astype(bool)
    if mask.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return A[along(axis, mask if len(mask) == A.shape[axis] else masks.nonzero(mask)[0])]


def extract(condition: Any, arr: Any) -> Matrix:
    A, mask = operand(arr), operand(condition).astype(bool)
    return A[mask] if A.ndim and mask.shape == A.shape else compress(ravel(mask), A)


def nonzero(a: Any) -> tuple[Matrix, ...]:
    if not (A := operand(a)).ndim:
        raise ValueError("Calling nonzero on 0d arrays is not allowed")
    return tuple(map(operand, masks.nonzero(A.astype(bool))))


def flatnonzero(a: Any) -> Matrix:
    *rows, cols = nonzero(A := at_least(1, a))
    return rows[0] * A.shape[1] + cols if rows else cols


def argwhere(a: Any) -> Matrix:
    A = operand(a)
    return column_stack(nonzero(A)) if A.ndim else zeros((int(bool(A)), 0), np.intp)


def ix_(*args: Any) -> tuple[Any, ...]:
    if len(args) > 2:
        raise third_axis("np.ix_", "one index for the rows and one for the columns")
    if any(np.ndim(x) != 1 for x in args):
        raise ValueError("Cross index must be 1 dimensional")
    lines = [x.copy() if isinstance(x, Matrix) else np.ix_(x)[0] for x in args]
    lines = [masks.nonzero(x)[0] if x.dtype == bool else x for x in lines]
    return (lines[0][:, None], lines[1][None]) if len(lines) == 2 else tuple(lines)
