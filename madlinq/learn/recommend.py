"""Collaborative filtering: items are alike when the same users rate them."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import numpy as np

from madlinq.counts import count
from madlinq.learn.operands import real_matrix
from madlinq.matrix import Matrix, iterative, keep, labelled, map_product
from madlinq.ops import Block, blocks, keep_top, tile_op


@tile_op(pure=True, out=lambda x, *_, **__: x.fresh(sparse=True), sparse=True, as_stored=True)
def _best_unrated(scores: Block, ratings: Block, k: int) -> Block:
    if isinstance(scores, np.ndarray):
        scores[ratings.nonzero()] = 0
    else:
        scores = scores - scores.multiply(blocks.csr(ratings != 0))
    best: Block = keep_top(scores, k, axis=0)
    return best


@tile_op(pure=True, out=lambda x, *_, **__: x.fresh(sparse=True), sparse=True, as_stored=True)
def _sizes(scores: Any) -> Block:
    """The sums of the columns' magnitudes, in the first row."""
    sizes = blocks.csr(abs(scores).sum(axis=0)[None, :])
    sizes.resize(scores.shape)
    return sizes


def _factors(R: Matrix) -> tuple[Matrix, Matrix]:
    """``(R Rᵀ) R = R (Rᵀ R)``, so take the smaller square."""
    return (R @ R.T, R) if R.shape[0] <= R.shape[1] else (R, R.T @ R)


@iterative(pure=True, out=lambda R: [R, R.shape[1:]], dtype=float)
def _scaled(R: Matrix) -> Generator[Any, Any, tuple[Matrix, Matrix]]:
    """The ratings, and the total size of each user's scores."""
    least, most = yield R.min(), R.max()
    # The scale cancels in the end. A power of two is exact, and keeps the cubes in range.
    # So does float64: in float32, one huge rating would make the others' cubes zero.
    R = yield keep(R.astype(float) / np.ldexp(0.5, np.frexp(max(-least, most))[1]), copies=1)
    if least >= 0:
        return R, (R @ R.sum(axis=0)) @ R
    return R, map_product(_sizes, *_factors(R)).sum(axis=0)


def recommend(R: Any, k: int = 5) -> Matrix:
    """For each user, the ``k`` best items among those that they have not rated.

    ``R`` is items × users, and zero where there is no rating. The result is sparse and has the
    same shape: the scores ``(R @ R.T @ R).normalize(axis=0)`` of just those items.
    """
    R = real_matrix(R, "R")
    k, (ratings, totals) = count("k", k), _scaled(R)
    best = map_product(_best_unrated, *_factors(ratings), ratings, k=k).top_k(k, axis=0)
    return labelled((best / (totals + (totals == 0))).astype(R.dtype), R.row_labels, R.col_labels)
