"""The greatest ``k`` values of a matrix that is too small for a search, each to its own precision.

A full decomposition errs by ε times its largest value. But it does set the vectors of the large
values apart from the rest, so the matrix is projected on the rest, and decomposed again.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madlinq.linalg.lanczos import SPREAD
from madlinq.matrix import Matrix, from_array, iterative, keep
from madlinq.ops import blocks

Triplets = tuple[Matrix, Matrix, Matrix]
Decompose = Callable[[Matrix], Triplets]


def greatest(A: Matrix, k: int, decompose: Decompose) -> Triplets:
    """The first ``k`` of each in ``U, values, Vh = decompose(A)``, whose values fall."""
    shapes = [(A.shape[0], k), (k,), (k, A.shape[1])]
    dtypes = [A.dtype, np.finfo(A.dtype).dtype, A.dtype]
    U, values, Vh = iterative(out=shapes, dtype=dtypes)(_decompose)(
        Matrix(A._expr, 2), k, decompose
    )
    return U, values, Vh


def _decompose(A: Matrix, k: int, decompose: Decompose) -> Generator[Any, Any, Any]:
    U, s, Vh = yield keep(decompose(A), copies=1)
    values = np.array((yield s))
    floor = float(np.finfo(A.dtype).eps) ** 2 * float(abs(values).max())
    rest = np.arange(len(values))
    while (largest := abs(values[rest]).max()) > floor:
        rest = rest[abs(values[rest]) < largest / SPREAD]
        if not (rest < k).any():
            break
        pick, others = _rows(rest, Vh), ~np.isin(np.arange(len(values)), rest)
        left, right = U @ pick.T, pick @ Vh
        X, s, Yh = yield keep(decompose(left.H @ (A @ right.H)), copies=1)
        values[rest] = yield s
        U, Vh = U * others + left @ X @ pick, others[:, None] * Vh + pick.T @ Yh @ right
        U, Vh = yield keep((U, Vh), copies=1)
    # Two values that were nearly equal may have changed places.
    top = np.argsort(-values, kind="stable")[:k]
    return U @ _rows(top, Vh).T, values[top], _rows(top, Vh) @ Vh


def _rows(chosen: NDArray[Any], X: Matrix) -> Matrix:
    """The matrix that picks these rows of ``X``."""
    entries = np.ones(len(chosen), X.dtype), chosen, np.arange(len(chosen) + 1)
    return from_array(blocks.csr(entries, shape=(len(chosen), len(X))))
