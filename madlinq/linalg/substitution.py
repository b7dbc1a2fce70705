"""Substituting a few columns through factors that are on one node, in one step a column.

Tile by tile, each step would take less time than the scheduler needs to place the next.
"""

from __future__ import annotations

from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from madlinq.backend import blas
from madlinq.linalg.lu_pivots import pivot_rows
from madlinq.linalg.triangular_factors import Triangles
from madlinq.matrix import Matrix, program
from madlinq.ops import Axis, Cluster, Dense, Tiles, blocks, recut, tile_op

_MOST_COLUMNS = 4
_MOST_TILES = 16


def substituted(factors: Triangles, B: Matrix, cluster: Cluster) -> Any:
    """``A⁻¹ B``, for factors that are regular."""
    L = factors.L
    few = B.shape[1] <= _MOST_COLUMNS and L.layout.rows.count <= _MOST_TILES
    fits = cluster.nodes == 1 and 4 * L.size * L.dtype.itemsize <= cluster.memory
    if few and fits and L.tile == L.block:
        return _by_columns(L, B.astype(L.dtype), factors.U, factors.pivots)
    return factors.substituted(B)


@program(pure=True, name="substitute", axes="ii,i.,ii,i.", fills=True, out=lambda L, B, *_: B)
def _by_columns(L: Tiles, B: Tiles, U: Tiles | None, pivots: Tiles | None) -> Tiles:
    lower = [(i, j) for i, j in L.indices() if i >= j]
    tiles, whole = [L[index] for index in lower], Axis.whole(B.shape[0])
    if U is not None and pivots is not None:
        tiles += [*(U[j, i] for i, j in lower), recut(pivots, whole, pivots.cols)[0, 0]]
    X = recut(B, whole, Axis.regular(B.shape[1], 1, 1))
    for k in range(X.grid[1]):
        X[0, k] = _substitute(X[0, k], *tiles, sizes=tuple(map(sum, L.rows.cuts)))
    return recut(X, B.rows, B.cols)


@tile_op(pure=True, name="substitute", repeat="sensitive")
def _substitute(b: Dense, *tiles: Dense, sizes: tuple[int, ...]) -> Dense:
    """The tiles are those of ``L`` by rows; and for LU, of ``U`` by columns, and the pivots."""
    lower = [(i, j) for i in range(len(sizes)) for j in range(i + 1)]
    lu = len(tiles) > len(lower)
    x = b[pivot_rows(tiles[-1][:, 0])] if lu else b.copy()
    parts = [x[top:bottom] for top, bottom in pairwise(accumulate(sizes, initial=0))]

    def eliminate(a: Dense, i: int, j: int, forward: bool) -> None:
        if i == j:
            blas.trsv(a, parts[i], lower=forward, unit_diagonal=lu and forward)
        elif not blocks.is_zero(a):
            blas.gemm(-1, a, parts[j], 1, parts[i])

    for (i, j), a in zip(lower, tiles, strict=False):
        eliminate(a, i, j, True)
    if not lu:
        np.conjugate(x, out=x)  # Lᵀ x̄ = ȳ needs no conjugate copy of L.
    upper = tiles[len(lower) : -1] if lu else [a.T for a in tiles]
    for (j, i), a in zip(reversed(lower), reversed(upper), strict=True):
        eliminate(a, i, j, False)
    return x if lu else x.conj()
