"""Collaborative filtering: items are alike when the same users rate them."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np

from madlinq import client
from madlinq.counts import count
from madlinq.learn.operands import real_matrix
from madlinq.matrix import Matrix, iterative, keep, labelled
from madlinq.ops import blocks
from madlinq.ops.blocks import Block
from madlinq.ops.operation import Operation, tile_op
from madlinq.ops.programs.matmul import finished_product
from madlinq.ops.selecting import keep_top
from madlinq.ops.sparse.stacking import Finish
from madlinq.plan.tile_type import TileType


def _sparse(scores: TileType, *_: TileType, **__: Any) -> TileType:
    return scores.fresh(sparse=True)


@tile_op(pure=True, out=_sparse, sparse=True, as_stored=True)
def _best_unrated(scores: Block, ratings: Block, k: int) -> Block:
    if isinstance(scores, np.ndarray):
        scores[ratings.nonzero()] = 0
    else:
        scores = scores - scores.multiply(blocks.csr(ratings != 0))
    return keep_top.kernel(scores, k, axis=0)


@tile_op(pure=True, out=_sparse, sparse=True, as_stored=True)
def _sizes(scores: Block, ratings: Block) -> Block:
    """The sums of the columns' magnitudes, in the first row."""
    sizes = blocks.csr(abs(scores).sum(axis=0)[None, :])
    sizes.resize(scores.shape)
    return sizes


@iterative(out=lambda R, k: replace(R._expr.layout, sparse=True, empty="none"))
def _recommend(R: Matrix, k: int) -> Generator[Any, Any, Matrix]:
    least, most = yield R.min(), R.max()
    # The scale cancels in the end. A power of two is exact, and keeps the cubes in range.
    # So does float64: in float32, one huge rating would make the others' cubes zero.
    R = yield keep(R.astype(float) / np.ldexp(0.5, np.frexp(max(-least, most))[1]), copies=1)
    # (R Rᵀ) R = R (Rᵀ R), so take the smaller square.
    wide = R.shape[0] <= R.shape[1]
    S = R @ R.T if wide else R.T @ R
    left, right = (S, R) if wide else (R, S)

    def scores(op: Operation, **params: Any) -> Matrix:
        """Each block of scores is cut down by ``op`` in the step that makes it."""
        finish = Finish(op, params)
        made = finished_product(left._expr, right._expr, finish, [R._expr], client.likely_cluster())
        return Matrix(made, 2)

    totals = (R @ R.sum(axis=0)) @ R if least >= 0 else scores(_sizes).sum(axis=0)
    best: Matrix = scores(_best_unrated, k=k).top_k(k, axis=0) / (totals + (totals == 0))
    return best


def recommend(R: Any, k: int = 5) -> Matrix:
    """For each user, the ``k`` best items among those that they have not rated.

    ``R`` is items × users, and zero where there is no rating. The result is sparse and has the
    same shape: the scores ``(R @ R.T @ R).normalize(axis=0)`` of just those items.
    """
    R = real_matrix(R, "R")
    if not R.size:
        raise ValueError(f"R has no entries: its shape is {R.shape}")
    return labelled(_recommend(R, count("k", k)), R.row_labels, R.col_labels)
