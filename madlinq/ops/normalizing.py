"""Norms to divide by, which may lie beyond the range of the entries that they are of.

Each comes as a factor, and the norm of its line times that factor. The factor is a power of two, so
it rounds nothing, and it is 1 unless the norm is near an end of the range.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from madlinq.ops import blocks, reductions
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.operation import stored_op, tile_op
from madlinq.ops.tile import Tiles, recomputed
from madlinq.plan.layout import Layout
from madlinq.plan.stage import Expr, Stage


def scaled_norms(expr: Expr, order: float, axis: int | None) -> tuple[Expr, ...]:
    """The factors and the norms, with 1 as the length of each axis that is reduced."""
    dtype = np.promote_types(np.finfo(expr.stored.dtype).dtype, np.float32)
    layout = Layout(*reductions.kept(expr.layout, axis), dtype)
    params = {"order": order, "axis": axis, "dtype": dtype}
    return Stage.call(SCALED_NORMS, [expr], params, [layout, layout]).exprs()


def _scaled_norms(A: Tiles, order: float, axis: int | None, dtype: np.dtype[Any]) -> list[Tiles]:
    start = partial(_of_tile, order=order, axis=axis, dtype=dtype)
    return reductions.fold(A, axis, [dtype, dtype], start, partial(_merged, order=order))


@stored_op(
    name="reduce",
    out=lambda x, order, axis, dtype: (reductions.partial_form(x, axis, dtype),) * 2,
    blocks=_scaled_norms,
    any_order=True,
)
def _of_tile(x: Block, order: float, axis: int | None, dtype: np.dtype[Any]) -> tuple[Dense, Dense]:
    def norms_of(x: Block) -> Dense:
        found: Dense = reductions.reduce_tile.kernel(x, order, axis, dtype)
        return found.reshape((1, -1) if axis == 0 else (-1, 1))

    norms, step = norms_of(x), np.ldexp(dtype.type(1), np.finfo(dtype).maxexp // 4)
    # The least factor of a line's parts is that of the whole, so zeros take the greatest.
    factors = np.where(norms > step**2, 1 / step, np.where(norms < step**-2, step, 1))
    if ((factors != 1) & (norms != 0)).any():
        norms = norms_of(x.multiply(factors).tocsr() if blocks.is_sparse(x) else x * factors)
    return factors, norms


@tile_op(
    pure=True,
    name="combine",
    out=lambda *pairs, order: (pairs[0].fresh(), pairs[1].fresh()),
    blockwise="elements",
)
def _merged(*pairs: Dense, order: float) -> tuple[Dense, Dense]:
    factors, norms = np.stack(pairs[::2]), np.stack(pairs[1::2])
    least = factors.min(axis=0)
    return least, reductions.combine.kernel(*(norms * (least / factors)), how=order)


SCALED_NORMS = recomputed("light", "reduce")(_scaled_norms)
