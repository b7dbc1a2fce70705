"""Gaussian elimination with row exchanges: ``A = P L U``."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from madlinq.linalg.lu_panels import factor_panel, lu_flops
from madlinq.linalg.lu_pivots import ONE, ROW, exchange_rows, permutation, permuted, pivots_for
from madlinq.linalg.operands import planar
from madlinq.linalg.rcond import RCOND, reciprocal_condition, warning
from madlinq.linalg.triangular import solves
from madlinq.matrix import Matrix, give_up, labelled, program
from madlinq.ops import Cluster, Equation, Factor, Layout, Tiles, inexact, trsm
from madlinq.ops.dense.finite import finite
from madlinq.ops.dense.triangular import substitute_twice

_PANEL_BLOCKS = 4
"""A step may take as much of a panel as this many of the largest blocks that suit the nodes."""


class LU(NamedTuple):
    L: Matrix
    U: Matrix
    pivots: Matrix
    """LAPACK's, as a column. They are quicker to apply than ``P``, which is made only if read."""
    P: Matrix


def lu_layouts(A: Layout | Tiles, *_: Any, **__: Any) -> list[Layout]:
    inner = min(A.rows, A.cols, key=lambda axis: axis.length)
    return [
        Layout(A.rows, inner, A.dtype, empty="above"),
        Layout(inner, A.cols, A.dtype, empty="below"),
        Layout(inner, ONE, ROW),
        Layout(A.rows, A.rows, np.finfo(A.dtype).dtype, sparse=True),
    ]


def _check_factors(factors: Any, A: Any, *_: Any, **__: Any) -> Equation:
    L, U, _pivots, P = map(Factor, factors)
    return Equation((P, L, U), Factor(A), "factors", lu_flops(A.shape, A))


# A panel needs pivots from all its rows before the next can start, so there is nothing to pipeline
# within a tile.
@program(
    pure=True,
    name="lu",
    axes="ij",
    fills=True,
    square_diagonal=True,
    holds=8,
    out=lu_layouts,
    check=_check_factors,
)
def lu_tiles(A: Tiles, check_finite: bool, cluster: Cluster) -> tuple[Tiles, Tiles, Tiles, Tiles]:
    (m, n), step_bytes = A.grid, _PANEL_BLOCKS * cluster.block_bytes
    *layouts, of_P = lu_layouts(A)
    L, U, pivots = map(Tiles.of, layouts)
    # Tested here rather than in a stage before, the first panel need not wait for the other tiles.
    for i, j in A.indices() if check_finite else ():
        if not A[i, j].is_zero:
            A[i, j] = finite(A[i, j], dtype=A.dtype, name="A", ndim=2, part="all")
    for k in range(min(m, n)):
        # Aᵢₖ = Lᵢₖ Uₖₖ, with pivots from all of i ≥ k
        U[k, k], rows, column = factor_panel([A[i, k] for i in range(k, m)], step_bytes)
        for i, tile in enumerate(column, k):
            A[i, k] = tile
        pivots[k] = pivots_for(rows, first=A.rows.starts[k])
        exchange_rows(A, k, pivots[k])
        for j in range(k + 1, n):
            # Uₖⱼ = Lₖₖ⁻¹ Aₖⱼ
            U[k, j] = trsm(A[k, k], A[k, j], side="left", trans="N", unit_diagonal=True)
            for i in range(k + 1, m):
                A[i, j] -= A[i, k] @ U[k, j]
    for i, j in L.indices():
        if i >= j:
            L[i, j] = A[i, j]
    return L, U, pivots, permutation(pivots, of_P)


def lu_factor(A: Matrix, check_finite: bool) -> LU:
    return LU(*lu_tiles(A.astype(inexact(A.dtype)), bool(check_finite)))


def lu(
    A: Any, *, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Matrix, Matrix, Matrix]:
    """``P, L, U`` with ``A = P L U``, as in SciPy, but that the permutation ``P`` is sparse.

    ``A`` may have any shape. If it is singular, so is ``U``, and that is no error. With
    ``overwrite_a``, a persisted ``A`` gives up its memory to the factors.
    """
    A = planar(A)
    if overwrite_a:
        give_up(A)
    L, U, _, P = lu_factor(A, check_finite)
    return labelled(P, A.row_labels), L, labelled(U, None, A.col_labels)


def check_solution(results: Any, L: Any, U: Any, pivots: Any, P: Any, B: Any, *_: Any) -> Equation:
    return solves(results[0], B, Factor(U.H), Factor(L.H), Factor(P.H), triangles=2)


@program(
    pure=True,
    name="lu_solve",
    axes="ii,ii,i,..,ij,i",
    fills=True,
    single_blocks=True,
    holds=5,
    out=lambda L, U, pivots, P, B, sums: (B, RCOND),
    check=check_solution,
    warning=warning,
)
def lu_solve_with_rcond(
    L: Tiles, U: Tiles, pivots: Tiles, P: Tiles, B: Tiles, sums: Tiles
) -> tuple[Tiles, Tiles]:
    """``X`` and the reciprocal condition number, from an ``LU`` and ``column_sums(A)``."""
    X = substitute_twice(L, U, permuted(B, pivots), (True, False))
    return X, reciprocal_condition(L, sums, U)
