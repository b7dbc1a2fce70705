"""What the learning algorithms ask of their arguments."""

from __future__ import annotations

from typing import Any

from madlinq.linalg.operands import planar, prepared
from madlinq.matrix import Matrix
from madlinq.ops import inexact


def real_matrix(x: Any, name: str) -> Matrix:
    """``x`` in floating point. Computing with it raises at an entry that is not finite."""
    A = planar(x)
    if not A.size:
        raise ValueError(f"{name} has no entries: its shape is {A.shape}")
    if A.dtype.kind == "c":
        raise TypeError(f"{name} must be real, not {A.dtype}")
    return prepared(A, inexact(A.dtype), name, check_finite=True)
