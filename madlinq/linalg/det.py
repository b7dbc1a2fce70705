"""Determinants, from the pivots of a factorisation."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.linalg.factor import factor
from madlinq.linalg.operands import SlogdetResult
from madlinq.matrix import Matrix


def slogdet(A: Any, *, check_finite: bool = True) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its size; 0 and −∞ if ``A`` is singular."""
    return factor(A, check_finite=check_finite).slogdet()


def det(A: Any, *, check_finite: bool = True) -> Matrix:
    """The determinant. That of a large matrix often overflows or underflows: see ``slogdet``."""
    sign, logarithm = factor(A, check_finite=check_finite).sign_and_logarithm()
    size: Any = np.exp(logarithm)
    result: Matrix = (sign * size).astype(sign.dtype)
    return result
