"""The stages that multiply matrices."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, cast

import numpy as np

from madlinq.ops.checking.claims import Equation, Factor
from madlinq.ops.dense.products import accumulate, gemm, mirrored, multiply_adds, sparse_flops, syrk
from madlinq.ops.programs.mapping import retiled
from madlinq.ops.programs.retiling import retile
from madlinq.ops.reductions import combine
from madlinq.ops.sparse.stacking import Finish, stacked_product
from madlinq.ops.tile import Tiles, recomputed
from madlinq.plan import products
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import CONJUGATED, TRANSPOSED, Layout
from madlinq.plan.planner import Needs, choose
from madlinq.plan.program import MAX_VERTICES, Program
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tile_type import TileType


def _matmul(A: Tiles, B: Tiles) -> Tiles:
    C = Tiles.of(Layout(A.rows, B.cols, np.result_type(A.dtype, B.dtype), A.sparse and B.sparse))
    sums = [C.copy() for _ in range(products.chains(A.rows, A.cols, B.cols))]
    for i, j, k in _order(A.grid[0], B.grid[1], A.grid[1]):
        a, b, C = A[i, k], B[k, j], sums[k % len(sums)]
        if not (a.is_zero or b.is_zero):
            # Cᵢⱼ += Aᵢₖ Bₖⱼ
            C[i, j] = accumulate(a, b, C[i, j])
    return total(sums)


def _gram(A: Tiles) -> Tiles:
    """``A Aᴴ`` in half the work: the lower triangle, and then its mirror image."""
    n = A.grid[0]
    C = Tiles.of(Layout(A.rows, A.rows, A.dtype))
    sums = [C.copy() for _ in range(products.chains(A.rows, A.cols, A.rows))]
    for i, j, k in _order(n, n, A.grid[1]):
        C = sums[k % len(sums)]
        if i == j:
            C[i, i] = syrk(A[i, k], C[i, i], alpha=1)
        elif i > j:
            C[i, j] = gemm(A[i, k], A[j, k], C[i, j], alpha=1)
    return mirrored(total(sums))


def total(sums: Sequence[Tiles]) -> Tiles:
    """Of several chains, each has one tile."""
    C = sums[0]
    if len(sums) > 1 and (parts := [x[0, 0] for x in sums if not x[0, 0].is_zero]):
        C[0, 0] = combine(*parts, how=np.add) if len(parts) > 1 else parts[0]
    return C


def _order(rows: int, cols: int, inner: int) -> Iterable[tuple[int, ...]]:
    """Every ``(i, j, k)``. A long inner dimension goes outermost, so that it streams past."""
    if inner > max(rows, cols):
        return ((i, j, k) for k, i, j in product(range(inner), range(rows), range(cols)))
    return product(range(rows), range(cols), range(inner))


def _equation(stage: Stage) -> Equation | None:
    """``A B = C``. A product of booleans is not linear, and is left to its step checks."""
    a, c = stage.inputs[0], Expr(stage)
    b = stage.inputs[1] if len(stage.inputs) > 1 else a.viewed(TRANSPOSED | CONJUGATED)
    if c.layout.dtype.kind == "b":
        return None
    count = products.terms(a.layout, b.layout) * len(stage.inputs) / 2
    flops = multiply_adds(count, c.layout)
    if a.stored.sparse or b.stored.sparse:
        flops = sparse_flops(count, a.stored, b.stored)
    return Equation((Factor(a), Factor(b)), Factor(c), "product", flops)


MATMUL = Program(_matmul, Tiles, check=_equation)
GRAM = Program(_gram, Tiles, name="matmul", check=_equation)
STACKED = Program(stacked_product, Tiles, name="matmul", check=_equation)
FINISHED = recomputed("heavy", "product")(stacked_product)


def matmul(a: Expr, b: Expr, cluster: Cluster) -> Expr:
    """The product of two matrices whose shapes fit."""
    a, b, layout = _planned(a, b, cluster)
    if layout.sparse and layout.tiles > MAX_VERTICES and not layout.rows.chosen:
        raise ValueError(
            f"the product would have about {layout.entries:,.0f} entries, in more tiles than the "
            f"{MAX_VERTICES:,} that a matrix may have; multiply a slice of its rows at a time"
        )
    if layout.sparse:
        return Expr(Stage.call(STACKED, [a, b], _stacking_params(a, b, cluster), [layout]))
    return Expr(Stage.call(MATMUL, [a, b], out=[layout]))


def finished_product(
    a: Expr, b: Expr, finish: Finish, beside: Sequence[Expr], cluster: Cluster
) -> Expr:
    """``a @ b`` with each block finished as it is made, so that the product itself never exists.

    A tile of the product that is known to be zero stays zero, and is not finished.
    """
    a, b, layout = _planned(a, b, cluster)
    beside = retiled(beside, layout.rows, layout.cols)
    forms = [TileType((1,), (1,), x.dtype, x.sparse) for x in (layout, *(x.stored for x in beside))]
    form = cast("TileType", finish[0].infer(forms, finish[1]))
    nnz = min(layout.entries, a.layout.entries + b.layout.entries)  # Finishing is for pruning.
    layout = replace(layout, dtype=form.dtype, sparse=form.sparse, nnz=nnz)
    params = {**_stacking_params(a, b, cluster), "finish": finish}
    return Expr(Stage.call(FINISHED, [a, b, *beside], params, [layout]))


def _stacking_params(a: Expr, b: Expr, cluster: Cluster) -> dict[str, Any]:
    left, right = a.layout, b.layout
    density = products.filled(left, right) / max(left.shape[0] * right.shape[1], 1)
    return {"depth": products.depth(left, right, cluster), "density": density}


def _planned(a: Expr, b: Expr, cluster: Cluster) -> tuple[Expr, Expr, Layout]:
    """The factors, tiled to fit each other, and the layout of their product."""
    left, right = a.layout, b.layout
    nnz = products.filled(left, right) if left.sparse and right.sparse else None
    if left.sparse or right.sparse:
        cuts = products.mixed_cuts if nnz is None else products.sparse_cuts
        rows, inner, cols = cuts(left, right, cluster)
    else:
        axes = choose([left, right], Needs([("i", "k"), ("k", "j")], [("i", "j")]), cluster)
        rows, inner, cols = axes["i"], axes["k"], axes["j"]
    a, b = retile(a, rows, inner), retile(b, inner, cols)
    left, right = a.layout, b.layout
    dtype: np.dtype[Any] = np.result_type(left.dtype, right.dtype)
    layout = Layout(rows, cols, dtype, left.sparse and right.sparse, nnz=nnz, estimated=True)
    if (left.empty, right.empty) != ("none", "none") or not inner.length:
        terms = (~left.empty_mask()).astype(np.float32) @ (~right.empty_mask()).astype(np.float32)
        layout = layout.with_empty(terms == 0)
    return a, b, layout
