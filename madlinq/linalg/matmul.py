"""The matrix product, as a function."""

from __future__ import annotations

from typing import Any

from madlinq.matrix import Matrix, as_matrix


def matmul(a: Any, b: Any) -> Matrix:
    """``a @ b``, which is lazy even if both are NumPy or SciPy arrays."""
    return as_matrix(a) @ as_matrix(b)
