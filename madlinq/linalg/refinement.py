"""Iterative refinement: an accurate solution from a factor that is only roughly right."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from madlinq.matrix import Matrix, keep
from madlinq.ops import Phase

_FAST = 1 / 16
"""A step that gains less than this is followed by ones that remember it."""
_MOST_STEPS = 30
_PASSING = 16
"""The backward error that passes, in units of ε, if it can get no smaller."""


def refine(
    A: Matrix,
    B: Matrix,
    approximate: Callable[[Matrix], Matrix],
    backward_error: Callable[[Matrix, Matrix], Matrix],
    eps: float,
) -> Generator[Any, Any, tuple[Matrix, bool]]:
    """Within an iteration: ``X`` such that ``A X = B``, and whether its residual has passed.

    ``approximate(R)`` is near ``A⁻¹ R``, and ``backward_error(X, R)`` judges a solution by its
    residual. Plain steps go on while they gain fast. After that each minimises the residual over
    all the corrections so far, which is flexible GMRES in the form called GCR.
    """
    X, basis = approximate(B), list[tuple[Matrix, Matrix]]()
    best, least, slow, idle = X, np.inf, False, 0
    for _ in range(_MOST_STEPS):
        yield Phase.TRIAL
        X = yield keep(X, copies=1)
        yield Phase.PROOF
        R = yield keep(B - A @ X, copies=1)
        error = float((yield backward_error(X, R)))
        slow, idle = slow or not error <= _FAST * least, 0 if error <= least / 2 else idle + 1
        if error < least:
            best, least = X, error
        if least <= eps or not np.isfinite(error) or idle > (0 if least <= _PASSING * eps else 2):
            break
        Z = approximate(R)
        if slow:
            yield Phase.TRIAL
            Z = yield keep(Z, copies=1)
            Z, W = yield keep(_orthonormal(Z, A @ Z, basis), copies=1)
            basis.append((Z, W))
            Z = Z * _dots(W, R)
        X = X + Z
    yield Phase.PASSED
    return best, least <= _PASSING * eps


def _orthonormal(Z: Matrix, W: Matrix, basis: list[tuple[Matrix, Matrix]]) -> tuple[Matrix, Matrix]:
    """With each column of ``W = A Z`` made orthogonal to those before it, and of length 1."""
    size = largest(W)
    Z, W = Z / size, W / size
    for Y, V in basis:
        share = _dots(V, W)
        Z, W = Z - Y * share, W - V * share
    size = _dots(W, W).real ** 0.5
    size = size + (size == 0)
    return Z / size, W / size


def largest(X: Matrix) -> Matrix:
    """The size of the largest entry of each column, or 1 where all are zero."""
    size = abs(X).max(axis=0, keepdims=True)
    result: Matrix = size + (size == 0)
    return result


def _dots(X: Matrix, Y: Matrix) -> Matrix:
    result: Matrix = (X.conj() * Y).sum(axis=0, keepdims=True)
    return result
