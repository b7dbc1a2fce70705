"""The inverse, in the ``2 n³`` flops of LAPACK's ``getrf`` and ``getri``."""

from __future__ import annotations

from typing import Any

from madlinq.linalg.lu import check_solution, lu_factor
from madlinq.linalg.lu_pivots import restored
from madlinq.linalg.operands import dense_block, require_square
from madlinq.linalg.rcond import RCOND, column_sums, reciprocal_condition, warning
from madlinq.linalg.solve import solve
from madlinq.matrix import Matrix, eye, labelled, planned, program
from madlinq.ops import Equation, Tiles, gemm, inexact, trsm
from madlinq.ops.dense.triangular import substitute


def inv(A: Any, *, check_finite: bool = True) -> Matrix:
    """The inverse. It raises and warns as ``solve`` does, which is better for ``inv(A) @ b``."""
    A = require_square(A)
    return labelled(_by_size(A.with_labels(None), bool(check_finite)), A.col_labels, A.row_labels)


@program(pure=True, axes="ii,ii", fills=True, weight="map")
def _tiled_like(A: Tiles, B: Tiles) -> Tiles:
    return B


@planned(pure=True)
def _by_size(A: Matrix, check_finite: bool) -> Any:
    identity = _tiled_like(A, eye(len(A), dtype=inexact(A.dtype)))
    if not len(A) or dense_block(A) == A.shape:
        return solve(A.toarray(), identity, check_finite=check_finite)
    A = A.astype(identity.dtype)
    return _getri(*lu_factor(A, check_finite), identity, column_sums(A, False))[0].T


def _check(results: Any, *operands: Any) -> Equation:
    equation = check_solution([results[0].T], *operands)
    return equation._replace(flops=equation.flops * 2 / 3)


@program(
    pure=True,
    name="inv",
    axes="ii,ii,i,..,ii,i",
    fills=True,
    single_blocks=True,
    holds=5,
    out=lambda L, U, pivots, P, B, sums: (B.like(), RCOND),
    check=_check,
    warning=warning,
)
def _getri(
    L: Tiles, U: Tiles, pivots: Tiles, P: Tiles, B: Tiles, sums: Tiles
) -> tuple[Tiles, Tiles]:
    """``A⁻ᵀ = P L⁻ᵀ U⁻ᵀ``, from the identity ``B``, and the reciprocal condition number.

    With ``P`` last, ``B`` stays a triangle for the first solve. With the transpose, it moves rows.
    """
    for i in range(n := L.grid[0]):
        for k in range(i, n):
            # Yᵢₖ = (Bᵢₖ − Σ Yᵢₘ Lₖₘᵀ) Lₖₖ⁻ᵀ
            for m in range(i, k):
                B[i, k] = gemm(B[i, m], L[k, m], B[i, k], trans_b="T")
            B[i, k] = trsm(L[k, k], B[i, k], trans="T", unit_diagonal=True)
    X = restored(substitute(U.T, B, left=False, lower=True, unit=False), pivots)
    return X, reciprocal_condition(L, sums, U)
