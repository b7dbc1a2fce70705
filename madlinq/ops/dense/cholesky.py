"""The Cholesky factorisation: one loop, for the tiles of a matrix and the blocks of a tile."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from madlinq.backend import blas
from madlinq.ops import blocks
from madlinq.ops.blocks import Dense
from madlinq.ops.checking import blas_checks
from madlinq.ops.copying import recut
from madlinq.ops.dense.products import gemm, multiply_adds, syrk
from madlinq.ops.dense.triangular import trsm
from madlinq.ops.dtypes import inexact
from madlinq.ops.operation import tile_op
from madlinq.plan.symbols import Origin
from madlinq.plan.tile_type import TileType

if TYPE_CHECKING:
    from madlinq.ops.tile import Tile, Tiles


def factor(A: Tiles, diagonal: Callable[[Tile], Tile] | None = None) -> Tiles:
    """``L`` such that ``A = L Lᴴ``, from the lower triangle. ``diagonal`` stands for ``potrf``."""
    n = A.grid[0]
    for k in range(n):
        # Lₖₖ Lₖₖᴴ = Aₖₖ
        A[k, k] = (diagonal or potrf)(A[k, k])
        for i in range(k + 1, n):
            # Lᵢₖ = Aᵢₖ Lₖₖ⁻ᴴ
            A[i, k] = trsm(A[k, k], A[i, k])
        for j in range(k + 1, n):
            # Aᵢⱼ −= Lᵢₖ Lⱼₖᴴ
            A[j, j] = syrk(A[j, k], A[j, j])
            for i in range(j + 1, n):
                A[i, j] = gemm(A[i, k], A[j, k], A[i, j])
    return A.lower()


def potrf(a: Tile, lower: bool = True) -> Tile:
    """``L`` such that ``a = L Lᴴ``, from the lower triangle; or ``Lᴴ``, from the upper.

    The other triangle of the result is zero.
    """
    result: Tile = factor_block(a) if lower else factor_block(a.H).H
    return result


def _infer(a: TileType) -> TileType:
    if a.shape[0] != a.shape[1]:
        raise ValueError(f"potrf takes a square tile, not one of shape {a.shape}")
    return a.fresh(dtype=inexact(a.dtype), sparse=False)


@tile_op(
    pure=True,
    name="potrf",
    out=_infer,
    flops=lambda a: multiply_adds(a.shape[0] ** 3 / 6, a),
    blocks=lambda A: recut(factor(recut(A, A.rows, A.rows)), A.rows, A.cols),
    overwrites=(0,),
    repeat="sensitive",
    check=blas_checks.POTRF,
)
def factor_block(a: Dense, origin: Origin) -> Dense:
    a = blocks.own(a, inexact(a.dtype))
    if order := blas.potrf(a):
        raise np.linalg.LinAlgError(
            f"{origin[0] + order}-th leading minor of the array is not positive definite"
        )
    blocks.clear_above(a)
    return a
