"""The stage for ``Fᵀ B``, where both are tall and thin, and ``F`` has the values of a formula.

It is a sum over their rows, so ``F`` need exist only a window at a time.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.blocks import Dense
from madlinq.ops.dense.products import multiply_adds
from madlinq.ops.elemwise import Formula
from madlinq.ops.operation import tile_op
from madlinq.ops.programs.matmul import GRAM, total
from madlinq.ops.tile import Tiles, recomputed
from madlinq.ops.windows import sweep
from madlinq.plan import products
from madlinq.plan.layout import Layout
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tile_type import TileType


def _summed(sums: Sequence[Tiles], *operands: Tiles, formula: Formula) -> Tiles:
    """The operands are the formula's, and then ``B``. Without that, it is ``F`` again."""
    for k in range(max(A.grid[0] for A in operands)):
        C = sums[k % len(sums)]
        C[0, 0] = _add_product(C[0, 0], *(A.broadcast(k, 0) for A in operands), formula=formula)
    return total(sums)


def _flops(c: TileType, *given: TileType, formula: Formula) -> float:
    share = 1 if len(given) > formula.arity else 0.5
    return multiply_adds(share * c.size * max(x.shape[0] for x in given), c)


@tile_op(
    pure=True,
    name="gemm",
    flops=_flops,
    overwrites=(0,),
    blocks=lambda C, *operands, formula: _summed([C], *operands, formula=formula),
)
def _add_product(c: Dense, *given: Dense, formula: Formula) -> Dense:
    c, mine, other = blocks.own(c), given[: formula.arity], given[formula.arity :]
    outline = np.broadcast_to(0, (max(map(len, given)), max(c.shape)))
    for rows, _ in sweep(outline, *given, longest=max(c.shape)):
        f = formula.of_window(mine, (rows, slice(None)))
        c += f.T @ (other[0][rows] if other else f)
    return c


@recomputed("heavy", "matmul")
def _map_gram(*operands: Tiles, formula: Formula, layout: Layout, side: int) -> Tiles:
    inner = max((A.rows for A in operands), key=lambda axis: axis.length)
    C = Tiles.of(layout).T if side else Tiles.of(layout)
    sums = [C.copy() for _ in range(products.chains(C.rows, inner, C.cols))]
    C = _summed(sums, *operands, formula=formula)
    return C.T if side else C


def map_gram(
    product: Stage, factor: Expr, formula: Formula, operands: Sequence[Expr]
) -> Stage | None:
    """A ``product`` whose ``factor`` is a formula of these operands; ``None`` if it is not thin."""
    (layout,), side = product.layouts, product.inputs.index(factor)
    tall = [x if k else x.T for k, x in enumerate(product.inputs)]
    plain = all(x.stored.empty == "none" and not x.stored.sparse for x in tall)
    kinds = "f" if product.program is GRAM else "fc"
    if not (plain and layout.dtype.kind in kinds):
        return None
    if not products.is_slender(layout.rows, tall[0].layout.rows, layout.cols):
        return None
    inputs = [*(x if side else x.T for x in operands), *tall[:side], *tall[side + 1 :]]
    params = {"formula": formula, "layout": layout, "side": side}
    return Stage.call(_map_gram, inputs, params, [layout])
