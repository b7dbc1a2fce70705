"""Squared distances between rows, each accurate however far the rows are from the origin."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

import numpy as np

from madlinq.matrix import Matrix, from_array, program
from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.operation import tile_op
from madlinq.ops.tile import Tiles
from madlinq.plan.tiling import Layout

_CANCELLED = 2.0**-26
"""A distance below this share of its row's squared length has lost half of its digits."""
_ENTRIES_AT_ONCE = 1 << 18


def distances(X: Matrix, centres: Dense) -> Matrix:
    """``‖x − c‖²`` for each row of ``X`` and each centre."""
    return _distances(X, from_array(centres))  # type: ignore[no-any-return]


@program(pure=True)
def _distances(X: Tiles, C: Tiles) -> Tiles:
    D = Tiles.of(Layout(X.rows, C.rows, X.dtype))
    for i, j in D.indices():
        parts = (squared_distances(X[i, k], C[j, k]) for k in range(X.grid[1]))
        D[i, j] = reduce(operator.add, parts)
    return D


@tile_op(
    pure=True,
    out=lambda x, c: x.fresh(cols=c.rows, sparse=False),
    flops=lambda x, c: 2 * (x.entries + x.shape[0]) * c.shape[0],
    blocks=_distances,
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
