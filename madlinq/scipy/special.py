"""The reductions of ``scipy.special``. Its ufuncs take a Matrix as they are, and are here too."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from madlinq.matrix import Matrix, as_matrix
from madlinq.ops import floating

__all__ = ["log_softmax", "logsumexp", "softmax"]


def __getattr__(name: str) -> np.ufunc:
    if isinstance(found := getattr(special, name, None), np.ufunc):
        return found
    raise AttributeError(f"madlinq has no lazy form of scipy.special.{name}")


def _inexact(x: Any, *beside: Any) -> Matrix:
    A: Matrix = as_matrix(x).toarray()
    return A.astype(floating(np.result_type(A.dtype, *beside)))


def _finite_or_zero(top: Any) -> Any:
    return np.where(np.isfinite(top), top, 0)


def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """``log(sum(b * exp(a)))``, without overflow."""
    weights: Any = b if b is None or np.isscalar(b) else as_matrix(b).toarray()
    A: Any = _inexact(a, *[] if b is None else [getattr(weights, "dtype", weights)])
    A = A if b is None else np.where(weights == 0, -np.inf, A)
    A = A if A.ndim else A[None]
    top = np.max(A.real, axis, keepdims=True, initial=-np.inf)
    shift = _finite_or_zero(top)
    terms = np.exp(A - shift) if b is None else weights * np.exp(A - shift)
    # The largest terms are added apart, so that the others are not lost beside them.
    first = np.where(A.real == top, terms, 0).sum(axis, keepdims=True)
    rest = np.where(A.real == top, 0, terms).sum(axis, keepdims=True)
    total, share = first + rest, rest / first
    size = np.log(abs(total) if return_sign else total)
    if A.dtype.kind == "f":
        apart = np.log1p(share) + np.log(abs(first) if return_sign else first)
        size = np.where(abs(share) < 1, apart, size)
    made = [size + shift, np.sign(total)][: 1 + return_sign]
    made = made if keepdims else [np.squeeze(x, axis) for x in made]
    return tuple(made) if return_sign else made[0]


def softmax(x: Any, axis: Any = None) -> Matrix:
    """``exp(x)`` over its sum, without overflow."""
    X = _inexact(x)
    terms = as_matrix(np.exp(X - X.max(axis, keepdims=True)))
    return as_matrix(terms / terms.sum(axis, keepdims=True))


def log_softmax(x: Any, axis: Any = None) -> Matrix:
    """The logarithm of ``softmax``, also where that would underflow."""
    X = _inexact(x)
    shifted = X - _finite_or_zero(X.max(axis, keepdims=True))
    return as_matrix(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)))
