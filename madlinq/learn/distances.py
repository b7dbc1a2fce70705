"""Squared distances between rows, each accurate however far the rows are from the origin."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Any

import numpy as np

from madlinq.matrix import program
from madlinq.ops import Block, Dense, Layout, Tiles, blocks, tile_op

_CANCELLED = 2.0**-26
"""A distance below this share of its row's squared length has lost half of its digits."""
_ENTRIES_AT_ONCE = 1 << 18


@program(pure=True, axes="ik,jk->ij", fills=False)
def distances(X: Tiles, C: Tiles) -> Tiles:
    """``‖x − c‖²`` for each row of ``X`` and each row of ``C``."""
    D = Tiles.of(Layout(X.rows, C.rows, X.dtype))
    for i, j in D.indices():
        parts = (squared_distances(X[i, k], C[j, k]) for k in range(X.grid[1]))
        D[i, j] = reduce(operator.add, parts)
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
