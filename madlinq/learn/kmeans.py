"""k-means by Lloyd's iteration, seeded by k-means‖ (Bahmani and others)."""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import Any

import numpy as np

from madlinq.errors import NotConverged
from madlinq.matrix import Matrix, from_array, iterative, keep, labelled, random
from madlinq.counts import count
from madlinq.learn.distances import distances
from madlinq.learn.kmeans_plusplus import best_centres
from madlinq.learn.operands import real_matrix
from madlinq.linalg.stalling import Progress
from madlinq.ops import Dense, blocks

_SEEDING_ROUNDS = 5
_OVERSAMPLING = 2
_MEDIAN_OF = 15


def _members(nearest: Matrix, k: int) -> Matrix:
    return nearest[:, None] == np.arange(k)


def _rows(X: Matrix, chosen: Dense) -> Generator[Any, Any, Dense]:
    ones, places = np.ones(len(chosen), X.dtype), np.arange(len(chosen))
    selector = blocks.csr((ones, (places, chosen)), shape=(len(chosen), X.shape[0]))
    return blocks.dense((yield from_array(selector) @ X))


def _centred(X: Matrix, rng: np.random.Generator) -> Generator[Any, Any, tuple[Matrix, Any, float]]:
    """``(X − origin) / unit``, in which few distances cancel and none underflows, and those two.

    No outlier moves a median, and it is zero in columns that are mostly zero, so they stay sparse.
    """
    X = yield keep(X, copies=1)
    origin = np.median((yield from _rows(X, rng.integers(len(X), size=_MEDIAN_OF))), axis=0)
    origin = origin.astype(float)
    unit = min(1.0, float((yield abs(X).max())) or 1.0)
    unit = math.ldexp(0.5, math.frexp(unit)[1])  # A power of two is exact.
    X = X.astype(float)
    if origin.any():
        X = X - (from_array(blocks.csr(origin[None])) if X.sparse else origin)
    return (yield keep(X / unit, copies=1)), origin, unit


def _has_distinct(rows: Dense, k: int) -> bool:
    return len({blocks.digest(np.ascontiguousarray(row)) for row in rows}) >= k


def _seeds(X: Matrix, k: int, rng: np.random.Generator) -> Generator[Any, Any, Any]:
    """Sample rows by their squared distance from those so far, then cluster the sample."""
    n = len(X)
    sample = yield from _rows(X, rng.integers(n, size=1))
    far = yield keep(distances(X, sample).min(axis=1))
    for done in range(_SEEDING_ROUNDS + k):
        # Where a few rows are far beyond the rest, a round draws only those few.
        if done >= _SEEDING_ROUNDS and (_has_distinct(sample, k) or not (yield far.any())):
            break
        draws = random(n, seed=int(rng.integers(2**63)))
        chosen = np.flatnonzero((yield draws * far.sum() < far * (_OVERSAMPLING * k + 8)))
        if len(chosen):
            rows = yield from _rows(X, chosen)
            far = yield keep(np.minimum(far, distances(X, rows).min(axis=1)))
            sample = np.concatenate([sample, rows])
    weights = yield _members(distances(X, sample).argmin(axis=1), len(sample)).sum(axis=0)
    return best_centres(sample, weights, k, rng)


@iterative(out=lambda X, k, *_: [(k, X.shape[1]), (X.shape[0],)], dtype=[float, np.intp])
def _kmeans(
    X: Matrix, k: int, seed: int | None, tol: float, iterations: int
) -> Generator[Any, Any, tuple[Any, Matrix]]:
    rng = np.random.default_rng(seed)
    X, origin, unit = yield from _centred(X, rng)
    if not np.isfinite((yield 4 * (X * X).sum())):
        raise ValueError("the squares of the entries of X overflow; scale it down")
    C = yield from _seeds(X, k, rng)
    # Every move lowers the spread, so centres that move and do not are moved by rounding.
    progress = Progress(patience=4, gain=1)
    for done in range(iterations):
        apart = distances(X, C)
        members = _members(apart.argmin(axis=1), k)
        sums, sizes, spread = yield (
            members.T.astype(float) @ X,
            members.sum(axis=0)[:, None],
            apart.min(axis=1).mean(),
        )
        last, C = C, np.where(sizes, sums / np.maximum(sizes, 1), C)
        if ((C - last) ** 2).sum() <= tol * spread or progress.stalled(spread, done):
            return C * unit + origin, distances(X, C).argmin(axis=1)
    raise NotConverged(
        f"kmeans was still moving its centres after {iterations} iterations; "
        "allow more with max_iterations=, or raise tol="
    )


def kmeans(
    X: Any, k: int, seed: int | None = 0, *, tol: float = 1e-8, max_iterations: int = 1000
) -> tuple[Matrix, Matrix]:
    """``k`` centres for the rows of ``X``, and the number of each row's nearest centre.

    It stops when the centres' squared movement is at most ``tol`` times the rows' mean squared
    distance from them.
    """
    X = real_matrix(X, "X")
    if count("k", k) > X.shape[0] or not X.size:
        raise ValueError(f"X of shape {X.shape} cannot make {k} clusters")
    if not tol >= 0:
        raise ValueError(f"tol must not be negative, but it is {tol}")
    centres, nearest = _kmeans(X, k, seed, tol, count("max_iterations", max_iterations))
    return labelled(centres.astype(X.dtype), None, X.col_labels), labelled(nearest, X.row_labels)
