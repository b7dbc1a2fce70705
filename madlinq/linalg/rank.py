"""Telling a singular value from rounding.

There are two roundings: that of the entries as they were given, and that of the factorisation,
which is made in double precision as in NumPy. Neither grows in step with the number of rows.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from madlinq.matrix import Matrix
from madlinq.ops import inexact

_EPS = float(np.finfo(float).eps)


def doubled(A: Matrix) -> Matrix:
    return A.astype(np.promote_types(inexact(A.dtype), float))


def factoring_error(shape: tuple[int, ...]) -> float:
    """How far factorising may move a singular value, over the largest.

    Constant columns are the worst, since their roundings do not cancel. They were measured to leave
    7 ε at a thousand rows, 35 ε at a million or more, and n ε / 9 in a square matrix.
    """
    short, long = sorted(shape)
    return min(long, short + math.sqrt(long)) * _EPS


def entry_error(dtype: np.dtype[Any]) -> float:
    """Four roundings in single precision. Those in double are within the ``factoring_error``."""
    eps = float(np.finfo(inexact(dtype)).eps)
    return 2 * eps if eps > _EPS else 0.0


def significant(A: Matrix, s: Matrix, V: Matrix) -> Matrix:
    """Which of the singular values ``s``, with right vectors ``V``, rounding cannot account for."""
    kept: Matrix = s > factoring_error(A.shape) * s.max()
    if error := entry_error(A.dtype):
        # Changing each entry by a share δ moves uᴴ A v by up to δ |u|ᵀ |A| |v|, and u is A v / s.
        A = doubled(A)
        kept = kept & (s * s > error * (abs(A @ V) * (abs(A) @ abs(V))).sum(axis=0))
    return kept
