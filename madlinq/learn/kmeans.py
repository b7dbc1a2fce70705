"""k-means by Lloyd's iteration, seeded by k-means‖ (Bahmani and others)."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madlinq.errors import NotConverged
from madlinq.learn.operands import count, real_matrix
from madlinq.learn.seeding import best_centres
from madlinq.matrix import Matrix, from_array, iterative, keep, labelled, random
from madlinq.ops import blocks

_SEEDING_ROUNDS = 5
_OVERSAMPLING = 2


def _distances(X: Matrix, C: Any) -> Matrix:
    """``‖x − c‖² − ‖x‖²`` for each row of ``X`` and each centre."""
    return X @ (-2 * C).T + (C * C).sum(axis=1)  # type: ignore[no-any-return]


def _members(nearest: Matrix, k: int) -> Matrix:
    return nearest[:, None] == np.arange(k)


def _rows(X: Matrix, chosen: NDArray[Any]) -> Generator[Any, Any, NDArray[Any]]:
    ones, places = np.ones(len(chosen), X.dtype), np.arange(len(chosen))
    selector = blocks.csr((ones, (places, chosen)), shape=(len(chosen), X.shape[0]))
    return blocks.dense((yield from_array(selector) @ X))


def _seeds(X: Matrix, lengths: Matrix, k: int, seed: int | None) -> Generator[Any, Any, Any]:
    """Sample rows by their squared distance from those so far, then cluster the sample."""
    n, rng = X.shape[0], np.random.default_rng(seed)
    sample = yield from _rows(X, rng.integers(n, size=1))
    far = yield keep(_distances(X, sample)[:, 0] + lengths)
    for _ in range(_SEEDING_ROUNDS):
        draws = random(n, seed=int(rng.integers(2**63)))
        chosen = np.flatnonzero((yield draws * abs(far).sum() < far * (_OVERSAMPLING * k + 8)))
        if len(chosen):
            rows = yield from _rows(X, chosen)
            far = yield keep(np.minimum(far, _distances(X, rows).min(axis=1) + lengths))
            sample = np.concatenate([sample, rows])
    weights = yield _members(_distances(X, sample).argmin(axis=1), len(sample)).sum(axis=0)
    return best_centres(sample, weights, k, rng)


@iterative(out=lambda X, k, *_: [(k, X.shape[1]), (X.shape[0],)], dtype=[float, np.intp])
def _kmeans(
    X: Matrix, k: int, seed: int | None, tol: float, iterations: int
) -> Generator[Any, Any, tuple[Any, Matrix]]:
    X = yield keep(X, copies=1)
    # Far from the origin the distances would cancel. Sparse rows stay as they are, and sparse.
    mean = yield X.mean(axis=0)
    origin = np.zeros_like(mean) if X.sparse else mean
    X = X if X.sparse else (yield keep(X - origin, copies=1))
    lengths = yield keep((X * X).sum(axis=1))
    variance = abs((yield lengths.mean()) - np.sum((mean - origin) ** 2))
    if not np.isfinite(variance):
        raise ValueError(f"the squares of the entries of X overflow {X.dtype}; scale it down")
    C = yield from _seeds(X, lengths, k, seed)
    for _ in range(iterations):
        members = _members(_distances(X, C).argmin(axis=1), k)
        sums, sizes = yield members.T.astype(X.dtype) @ X, members.sum(axis=0)[:, None]
        last, C = C, np.where(sizes, sums / np.maximum(sizes, 1), C).astype(X.dtype)
        if np.sum((C - last) ** 2) <= tol * variance:
            return C + origin, _distances(X, C).argmin(axis=1)
    raise NotConverged(
        f"kmeans was still moving its centres after {iterations} iterations; "
        "allow more with max_iterations=, or raise tol="
    )


def kmeans(
    X: Any, k: int, seed: int | None = 0, *, tol: float = 1e-8, max_iterations: int = 1000
) -> tuple[Matrix, Matrix]:
    """``k`` centres for the rows of ``X``, and the number of each row's nearest centre.

    It stops when the centres' squared movement is at most ``tol`` times the variance of the rows.
    """
    X = real_matrix(X, "X")
    if count("k", k) > X.shape[0] or not X.size:
        raise ValueError(f"X of shape {X.shape} cannot make {k} clusters")
    centres, nearest = _kmeans(X, k, seed, tol, count("max_iterations", max_iterations))
    return labelled(centres.astype(X.dtype), None, X.col_labels), labelled(nearest, X.row_labels)
