"""The greatest ``k`` values of a matrix that is too small for a search, each to its own precision.

A full decomposition errs by ε times its largest value. But it does set the vectors of the large
values apart from the rest, so the matrix is projected on the rest, and decomposed again.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from madlinq.linalg.lanczos import SPREAD, Goal
from madlinq.matrix import Matrix, from_array, keep
from madlinq.ops import Dense, blocks


def deflate(A: Matrix, goal: Goal, decompose: Callable[..., Any]) -> Generator[Any, Any, Any]:
    """``U, values, V`` for the first ``k`` of ``U, values, Vh = decompose(A)``, which descend."""
    U, s, Vh = yield keep(decompose(A), copies=1)
    values = np.array((yield s))
    floor = float(np.finfo(A.dtype).eps) ** 2 * float(abs(values).max())
    rest = np.arange(len(values))
    while (largest := abs(values[rest]).max()) > floor:
        rest = rest[abs(values[rest]) < largest / SPREAD]
        if not (rest < goal.k).any():
            break
        pick, others = _rows(rest, Vh), ~np.isin(np.arange(len(values)), rest)
        left, right = U @ pick.T, pick @ Vh
        X, s, Yh = yield keep(decompose(left.H @ (A @ right.H)), copies=1)
        values[rest] = yield s
        U, Vh = U * others + left @ X @ pick, others[:, None] * Vh + pick.T @ Yh @ right
        U, Vh = yield keep((U, Vh), copies=1)
    # Two values that were nearly equal may have changed places.
    top = np.argsort(-values, kind="stable")[: goal.k]
    return U @ _rows(top, Vh).T, values[top], (_rows(top, Vh) @ Vh).H


def _rows(chosen: Dense, X: Matrix) -> Matrix:
    """The matrix that picks these rows of ``X``."""
    entries = np.ones(len(chosen), X.dtype), chosen, np.arange(len(chosen) + 1)
    return from_array(blocks.csr(entries, shape=(len(chosen), len(X))))
