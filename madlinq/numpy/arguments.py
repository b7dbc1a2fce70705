"""Arguments that many of NumPy's functions share."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.matrix import Matrix, as_matrix
from madlinq.matrix.dispatch import third_axis
from madlinq.matrix.reducing import Axes
from madlinq.ops import blocks

__all__ = ["Axes", "no_out", "operand", "third_axis"]


def no_out(out: Any) -> None:
    if out is not None:
        raise NotImplementedError("a Matrix is lazy, so out= is not supported")


def operand(x: Any) -> Matrix:
    """``as_matrix``. What only NumPy can hold, such as text or a mask, is left to NumPy."""
    if isinstance(x, str | bytes | list | tuple):
        x = np.asarray(x)
    if isinstance(x, np.ndarray | np.generic) and (
        x.dtype.kind not in "biufc" or blocks.is_masked(x)
    ):
        raise NotImplementedError(f"a Matrix cannot hold this {type(x).__name__} of {x.dtype}")
    if isinstance(x, np.ndarray) and x.ndim > 2:
        raise third_axis(f"an operand of shape {x.shape}", "a loop over its two-dimensional slices")
    return as_matrix(x)
