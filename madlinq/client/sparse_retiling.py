"""Tiling a sparse matrix anew when it is kept, if it has filled in or thinned out.

Until a product exists, its entries are only estimated. In a loop the estimates would compound, so
the true number takes their place at each turn.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

from madlinq.ops import reductions
from madlinq.ops.programs.retiling import retile
from madlinq.plan.cluster import Cluster
from madlinq.plan.sparse_tiling import refitted
from madlinq.plan.stage import Expr, Fetch, Hold

_TOO_FEW, _TOO_MANY = 2, 8
"""Tiles stay as they are while their number is within these factors of that which would suit.
Spare tiles cost only a few steps, and moving the entries takes longer than a product does."""


def is_estimated(expr: Expr) -> bool:
    layout = expr.stored
    return layout.sparse and layout.estimated and not (layout.rows.chosen or layout.cols.chosen)


def recounted(
    held: Sequence[Expr], copies: int, cluster: Cluster
) -> Generator[Fetch | Hold, tuple[Any, ...], tuple[Expr, ...]]:
    """Persisted matrices, which now know their entries and are tiled to suit them."""
    stored = [Expr(x.stage, x.output) for x in held if is_estimated(x)]
    counts = yield Fetch(tuple(reductions.count_stored(x) for x in stored))
    known = {x: _knowing(x, int(count[0, 0])) for x, count in zip(stored, counts, strict=True)}
    moved = {}
    for old, new in known.items():
        rows, cols = refitted(new.stored, cluster)
        had, wanted = old.stored.rows.blocks * old.stored.cols.blocks, rows.blocks * cols.blocks
        if not wanted / _TOO_FEW <= had <= wanted * _TOO_MANY:
            moved[old] = retile(new, rows, cols)
    if moved:
        known |= zip(moved, (yield Hold(tuple(moved.values()), copies)), strict=True)
    return tuple(known.get(bare := Expr(x.stage, x.output), bare).viewed(x.view) for x in held)


def _knowing(expr: Expr, nnz: int) -> Expr:
    layouts = list(expr.stage.layouts)
    layouts[expr.output] = replace(expr.stored, nnz=nnz, estimated=False)
    return expr._replace(stage=replace(expr.stage, layouts=tuple(layouts)))
