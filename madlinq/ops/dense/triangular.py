"""The triangular solve: one loop, for the tiles of a matrix and the blocks of a tile."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.blocks import Dense
from madlinq.ops.checking import blas_checks
from madlinq.ops.copying import recut
from madlinq.ops.dense.products import Trans, accumulate, multiply_adds, view_of
from madlinq.ops.dense.trsm import solve
from madlinq.ops.dtypes import inexact
from madlinq.ops.operation import tile_op
from madlinq.plan.symbols import Origin
from madlinq.plan.tile_type import TileType

if TYPE_CHECKING:
    from madlinq.ops.tile import Tile, Tiles


def trsm(
    a: Tile,
    b: Tile,
    alpha: complex = 1,
    side: Literal["left", "right"] = "right",
    lower: bool = True,
    trans: Trans = "C",
    unit_diagonal: bool = False,
) -> Tile:
    """``alpha b op(a)⁻¹``, or on the left ``alpha op(a)⁻¹ b``; by default ``b a⁻ᴴ``.

    Only the lower triangle of ``a`` is read, or only the upper. ``op`` is as for ``gemm``.
    """
    if not (hasattr(a, "form") and hasattr(b, "form")):
        raise TypeError("trsm works on tiles, inside a @madlinq.program")
    if side not in ("left", "right"):
        raise ValueError(f"side is 'left' or 'right', not {side!r}")
    a, b = a.viewed(view_of(trans)), b if alpha == 1 else b * alpha
    params = {"left": side == "left", "lower": bool(lower) == (trans == "N"), "unit": unit_diagonal}
    if b.is_zero:
        return b.zeroed(_infer(a.form, b.form, **params))
    result: Tile = _trsm(a, b, **params)
    return result


def substitute(A: Tiles, B: Tiles, left: bool, lower: bool, unit: bool) -> Tiles:
    """Solve ``A X = B`` if ``left``, else ``X A = B``, by forward or back substitution.

    A zero tile of ``B`` is solved for too, so that a singular ``A`` is always noticed.
    """
    n, params = A.grid[0], {"left": left, "lower": lower, "unit": unit}
    order = range(n) if lower == left else range(n)[::-1]
    for side in range(B.grid[1 if left else 0]):
        for done, k in enumerate(order):
            if left:
                # Xₖ = Aₖₖ⁻¹ (Bₖ − Σ Aₖₘ Xₘ)
                for m in order[:done]:
                    B[k, side] = accumulate(A[k, m], B[m, side], B[k, side], alpha=-1)
                B[k, side] = _trsm(A[k, k], B[k, side], **params)
            else:
                # Xₖ = (Bₖ − Σ Xₘ Aₘₖ) Aₖₖ⁻¹
                for m in order[:done]:
                    B[side, k] = accumulate(B[side, m], A[m, k], B[side, k], alpha=-1)
                B[side, k] = _trsm(A[k, k], B[side, k], **params)
    return B


def substitute_twice(
    L: Tiles, U: Tiles, B: Tiles, unit: tuple[bool, bool] = (False, False)
) -> Tiles:
    """Solve ``L U X = B``."""
    # L Y = B, then U X = Y
    Y = substitute(L, B, left=True, lower=True, unit=unit[0])
    return substitute(U, Y, left=True, lower=False, unit=unit[1])


def require_regular(a: Dense, first: int) -> None:
    """Raise at a zero on the diagonal of a triangle that starts at index ``first``."""
    if not a.diagonal().all():
        index = first + int(np.argmin(a.diagonal() != 0))
        raise np.linalg.LinAlgError(f"singular matrix: resolution failed at diagonal {index}")


def _infer(a: TileType, b: TileType, left: bool, lower: bool, unit: bool) -> TileType:
    if a.shape != (b.shape[0 if left else 1],) * 2:
        side = "left" if left else "right"
        raise ValueError(f"a tile of shape {b.shape} cannot be divided on the {side} by {a.shape}")
    return b.fresh(dtype=inexact(a.dtype, b.dtype), sparse=False)


def _blocks(A: Tiles, B: Tiles, left: bool, lower: bool, unit: bool) -> Tiles:
    axis = B.rows if left else B.cols
    # Integers are cast first, or the updates ahead of a block's own solve could wrap.
    B = B.astype(inexact(A.dtype, B.dtype))
    return substitute(recut(A, axis, axis), B, left, lower, unit)


@tile_op(
    pure=True,
    out=_infer,
    flops=lambda a, b, **_: multiply_adds(b.size * a.shape[0] / 2, a, b),
    blocks=_blocks,
    like=1,
    overwrites=(1,),
    repeat="sensitive",
    check=blas_checks.TRSM,
)
def _trsm(a: Dense, b: Dense, left: bool, lower: bool, unit: bool, origin: Origin) -> Dense:
    if not unit:
        require_regular(a, origin[0 if left else 1])
    dtype = inexact(a.dtype, b.dtype)
    b = blocks.own(b, dtype)
    solve(a.astype(dtype, copy=False), b, left=left, lower=lower, unit_diagonal=unit)
    return b
