"""The element-wise map that most functions are built from. Chains of it are fused."""

from __future__ import annotations

import builtins
from collections.abc import Callable
from typing import Any

import numpy as np

from madlinq.matrix import Matrix
from madlinq.matrix.broadcasting import by_entries
from madlinq.numpy.arguments import operand
from madlinq.ops import Dense
from madlinq.ops.elemwise import SCALARS, Entrywise


def entrywise(function: Callable[..., Any], /, *operands: Any, **options: Any) -> Matrix:
    """``function(*operands, **options)``, for a function that broadcasts as a ufunc does.

    It is tried on zeros at the call, which gives its dtype and NumPy's errors. The result is sparse
    if the operands are, and it keeps zeros zero.
    """
    values = [scalar_or_matrix(x) for x in operands]
    if not any(isinstance(x, Matrix) for x in values):
        values[0] = operand(values[0])
    return Matrix(*by_entries(Entrywise(function, **options), values)[0])


def scalar_or_matrix(x: Any) -> Any:
    """Python's numbers stay as they are, so that they give way to the other operands' dtype."""
    if isinstance(x, np.ndarray) and not x.ndim:
        x = x[()]
    return x if isinstance(x, SCALARS) and not isinstance(x, np.flexible) else operand(x)


def unless(wrong: Any, A: Any, message: str, error: type[Exception] = ValueError) -> Matrix:
    """``A``, but computing it raises a built-in ``error`` if any entry of ``wrong`` is true."""
    return entrywise(_unless, A, wrong, message=message, error=error.__name__)


def _unless(x: Dense, wrong: Dense, message: str, error: str) -> Dense:
    if np.any(wrong):
        raise getattr(builtins, error)(message)
    return x


def without_nan(A: Matrix, value: float) -> Matrix:
    return entrywise(_without_nan, A, value=value) if A.dtype.kind in "fc" else A


def _without_nan(x: Dense, value: float) -> Dense:
    return np.where(np.isnan(x), x.dtype.type(value), x)
