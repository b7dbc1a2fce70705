"""Products, from ``dot`` to ``kron``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from madlinq.matrix import Matrix, labelled
from madlinq.numpy import contraction
from madlinq.numpy.arguments import no_out, operand
from madlinq.numpy.creation import zeros
from madlinq.numpy.kronecker import kronecker
from madlinq.numpy.manipulation import expand_dims, ravel


def dot(a: Any, b: Any, out: None = None) -> Matrix:
    no_out(out)
    A, B = operand(a), operand(b)
    return A @ B if A.ndim and B.ndim else A * B


def inner(a: Any, b: Any, /) -> Matrix:
    return dot(a, operand(b).T if np.ndim(a) else b)


def vdot(a: Any, b: Any, /) -> Matrix:
    A, B = operand(a), operand(b)
    if A.shape == B.shape and A.ndim == 2:
        return einsum("ij,ij", A.conj(), B)
    return ravel(A).conj() @ ravel(B)


def outer(a: Any, b: Any, out: None = None) -> Matrix:
    no_out(out)
    return ravel(a)[:, None] * ravel(b)


def tensordot(a: Any, b: Any, axes: Any = 2) -> Matrix:
    A, B = operand(a), operand(b)
    mine, theirs = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    mine, theirs = normalize_axis_tuple(mine, A.ndim), normalize_axis_tuple(theirs, B.ndim)
    if [A.shape[k] for k in mine] != [B.shape[k] for k in theirs]:
        raise ValueError(f"axes {mine} of shape {A.shape} do not fit {theirs} of shape {B.shape}")
    left = "ij"[: A.ndim]
    right = "".join(left[mine[theirs.index(k)]] if k in theirs else "kl"[k] for k in range(B.ndim))
    return einsum(f"{left},{right}", A, B)


def einsum(
    *operands: Any,
    out: None = None,
    optimize: Any = False,
    dtype: DTypeLike | None = None,
    order: str = "K",
    casting: Any = "safe",
) -> Matrix:
    """The order of the sums is always chosen, whatever ``optimize`` says."""
    no_out(out)
    text, given = contraction.subscripts(operands)
    matrices = [operand(x) for x in given]
    kind = np.result_type(*(A.dtype for A in matrices)) if dtype is None else np.dtype(dtype)
    if unfit := [A.dtype for A in matrices if not np.can_cast(A.dtype, kind, casting)]:
        raise TypeError(f"{unfit[0]} cannot be cast to {kind} by the rule {casting!r}")
    return contraction.contracted(*contraction.parsed(text, [A.astype(kind) for A in matrices]))


def kron(a: Any, b: Any) -> Matrix:
    """As in ``scipy.sparse``, it is sparse if either factor is."""
    A, B = labelled(operand(a)), labelled(operand(b))
    if not (A.ndim and B.ndim):
        return A * B
    if A.ndim == B.ndim == 1:
        return kron(A[:, None], B[:, None])[:, 0]
    A, B = (x if x.ndim == 2 else x[None, :] for x in (A, B))
    if not (A.size and B.size):
        return zeros(np.multiply(A.shape, B.shape), np.result_type(A.dtype, B.dtype))
    return operand(kronecker(A.tocsr(), B.tocsr()) if A.sparse or B.sparse else kronecker(A, B))


def vecdot(x1: Any, x2: Any, /, *, axis: int = -1, keepdims: bool = False) -> Matrix:
    A, B = (x.T if normalize_axis_index(axis, x.ndim) == 0 else x for x in map(operand, (x1, x2)))
    if A.shape[-1] != B.shape[-1]:
        raise ValueError(f"vectors of lengths {A.shape[-1]} and {B.shape[-1]} have no dot product")
    made = einsum("...i,...i", A.conj(), B)
    return expand_dims(made, axis) if keepdims else made


def _matvec(A: Matrix, x: Matrix) -> Matrix:
    if A.ndim != 2 or not x.ndim:
        raise ValueError(f"shapes {A.shape} and {x.shape} are not a matrix and vectors")
    return x @ A.T


GENERALISED: dict[str, Callable[..., Matrix]] = {
    "vecdot": vecdot,
    "matvec": _matvec,
    "vecmat": lambda x, A: _matvec(A.T, x.conj()),
}
"""NumPy's products that are ufuncs."""
