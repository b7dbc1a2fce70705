"""Operators, norms, and refusing the options that have no meaning here."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq import linalg
from madlinq.linalg.operators import LinearOperator as LinearOperator
from madlinq.matrix import Matrix, as_matrix


def refuse(function: str, **options: Any) -> None:
    """Raise unless each option is ``None`` or ``False``."""
    for name, x in options.items():
        if x is not None and x is not False and x is not np.False_:
            raise NotImplementedError(f"madlinq's {function} cannot serve {name}=; leave it out")


def aslinearoperator(A: Any) -> LinearOperator:
    """The operator that stands for a matrix, or for the inverse that a factor applies."""
    return LinearOperator(A)


def norm(x: Any, ord: Any = None, axis: Any = None) -> Matrix:
    """The norm of a matrix, or of its rows or columns. A sparse matrix stays sparse."""
    A = as_matrix(x)
    if A.ndim == 2 and (axis is None or (isinstance(axis, tuple) and len(axis) == 2)):
        refuse("norm", ord=ord == -2)
        if ord == 2 and A.size:
            return linalg.svd(A, 1, compute_uv=False)[0]
    return linalg.norm(A, ord, axis)
