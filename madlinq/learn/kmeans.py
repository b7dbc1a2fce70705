"""k-means by Lloyd's iteration, seeded by k-means‖ (Bahmani and others)."""

from __future__ import annotations

import math
from collections.abc import Generator
from functools import reduce
from typing import Any

import numpy as np

from madlinq.counts import count
from madlinq.errors import NotConverged
from madlinq.learn.operands import real_matrix
from madlinq.linalg.operands import settled
from madlinq.linalg.stalling import Stall
from madlinq.matrix import Matrix, from_array, iterative, keep, labelled, program, random
from madlinq.ops import Block, Dense, Layout, Tiles, blocks, tile_op

_SEEDING_ROUNDS = 5
_OVERSAMPLING = 2
_MEDIAN_OF = 15
_CANCELLED = 2.0**-26
"""A distance below this share of its row's squared length has lost half of its digits."""
_ENTRIES_AT_ONCE = 1 << 18
_TRIES = 5
_REFINEMENTS = 10


def _members(nearest: Matrix, k: int) -> Matrix:
    return nearest[:, None] == np.arange(k)


def _rows(X: Matrix, chosen: Dense) -> Generator[Any, Any, Dense]:
    return blocks.dense((yield X[chosen]))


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


def _seeds(X: Matrix, k: int, rng: np.random.Generator) -> Generator[Any, Any, Any]:
    """Sample rows by their squared distance from those so far, then cluster the sample."""
    n = len(X)
    sample = yield from _rows(X, rng.integers(n, size=1))
    far = yield keep(distances(X, sample).min(axis=1))
    for done in range(_SEEDING_ROUNDS + k):
        # Where a few rows are far beyond the rest, a round draws only those few.
        distinct = {blocks.digest(np.ascontiguousarray(row)) for row in sample}
        if done >= _SEEDING_ROUNDS and (len(distinct) >= k or not (yield far.any())):
            break
        draws = random(n, seed=int(rng.integers(2**63)))
        chosen = np.flatnonzero((yield draws * far.sum() < far * (_OVERSAMPLING * k + 8)))
        if len(chosen):
            rows = yield from _rows(X, chosen)
            far = yield keep(np.minimum(far, distances(X, rows).min(axis=1)))
            sample = np.concatenate([sample, rows])
    weights = yield _members(distances(X, sample).argmin(axis=1), len(sample)).sum(axis=0)
    return best_centres(sample, weights, k, rng)


@iterative(pure=True, out=lambda X, k, *_: [(k, X.shape[1]), (X.shape[0],)], dtype=[float, np.intp])
def _kmeans(
    X: Matrix, k: int, seed: int | None, tol: float, iterations: int
) -> Generator[Any, Any, tuple[Any, Matrix]]:
    rng = np.random.default_rng(seed)
    X, origin, unit = yield from _centred(X, rng)
    if not np.isfinite((yield 4 * (X * X).sum())):
        raise ValueError("the squares of the entries of X overflow; scale it down")
    C = yield from _seeds(X, k, rng)
    # Every move lowers the spread, so centres that move and do not are moved by rounding.
    progress = Stall(patience=4, gain=1)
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
    if count("k", k) > X.shape[0]:
        raise ValueError(f"X of shape {X.shape} cannot make {k} clusters")
    if not tol >= 0:
        raise ValueError(f"tol must not be negative, but it is {tol}")
    centres, nearest = _kmeans(X, k, settled(seed), tol, count("max_iterations", max_iterations))
    return labelled(centres.astype(X.dtype), None, X.col_labels), labelled(nearest, X.row_labels)


@program(pure=True, axes="ik,jk->ij", fills=False)
def distances(X: Tiles, C: Tiles) -> Tiles:
    """``‖x − c‖²`` for each row of ``X`` and of ``C``, accurate however far from the origin."""
    D = Tiles.of(Layout(X.rows, C.rows, X.dtype))
    for i, j in D.indices():
        D[i, j] = reduce(np.add, (squared_distances(X[i, k], C[j, k]) for k in range(X.grid[1])))
    return D


@tile_op(
    pure=True,
    out=lambda x, c: x.fresh(cols=c.rows, sparse=False),
    flops=lambda x, c: 2 * (x.entries + x.shape[0]) * c.shape[0],
    blocks=distances,
    sparse=True,
)
def squared_distances(x: Block, c: Block) -> Dense:
    """As ``‖x‖² − 2 x·c + ‖c‖²``, which is fast, and by subtracting the rows where that cancels."""
    c, lengths = blocks.dense(c), _lengths(x)[:, None]
    d = np.asarray(x @ (-2 * c).T)
    d += lengths
    d += _lengths(c)
    rows, cols = np.divmod(np.flatnonzero(d < _CANCELLED * lengths), len(c))
    c, width = (blocks.csr(c), np.count_nonzero(c, axis=1).max()) if blocks.is_sparse(x) else (c, 0)
    step = max(1, _ENTRIES_AT_ONCE // (width or c.shape[1]))
    for first in range(0, len(rows), step):
        i, j = rows[first : first + step], cols[first : first + step]
        d[i, j] = _lengths(x[i] - c[j])
    return d


def _lengths(x: Block) -> Any:
    return x.multiply(x).sum(axis=1) if blocks.is_sparse(x) else np.einsum("ij,ij->i", x, x)


def best_centres(sample: Dense, weights: Dense, k: int, rng: np.random.Generator) -> Dense:
    """The best of several runs of greedy k-means++, each refined a little."""
    # All the work is on the rows' distances, for they may be far longer than the sample is tall.
    apart = squared_distances.kernel(sample, sample)
    runs = [_refined(apart, weights, _spread(apart, weights, k, rng)) for _ in range(_TRIES)]
    mix = min(runs, key=lambda mix: weights @ _distances(apart, mix).min(axis=1))
    centres: Dense = mix.astype(sample.dtype) @ sample
    return centres


def _distances(apart: Dense, mix: Dense) -> Dense:
    """The squared distance from each row to each centre, which is a ``mix`` of the rows."""
    mean = apart @ mix.T
    return np.maximum(mean - (mix.T * mean).sum(axis=0) / 2, 0)  # type: ignore[no-any-return]


def _spread(apart: Dense, weights: Dense, k: int, rng: np.random.Generator) -> Dense:
    chosen = [rng.choice(len(apart), p=weights / weights.sum())]
    far = apart[chosen[0]]
    while len(chosen) < k:
        odds = weights * far if weights @ far > 0 else weights
        tried = rng.choice(len(apart), 2 + int(math.log(k)), p=odds / odds.sum())
        chosen.append(tried[np.argmin(np.minimum(far, apart[tried]) @ weights)])
        far = np.minimum(far, apart[chosen[-1]])
    return np.eye(len(apart))[chosen]


def _refined(apart: Dense, weights: Dense, mix: Dense) -> Dense:
    for _ in range(_REFINEMENTS):
        members = (_distances(apart, mix).argmin(axis=1) == np.arange(len(mix))[:, None]) * weights
        sizes = members.sum(axis=1, keepdims=True)
        mix = np.where(sizes, members / np.maximum(sizes, 1), mix)
    return mix
