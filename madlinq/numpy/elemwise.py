"""Choosing, clipping, rounding and comparing, entry by entry."""

from __future__ import annotations

from typing import Any

from madlinq.matrix import Matrix
from madlinq.numpy.arguments import operand

__all__ = ["imag", "real"]


def real(val: Any) -> Matrix:
    return operand(val).real


def imag(val: Any) -> Matrix:
    return operand(val).imag
