"""Tiling a sparse matrix anew when it is kept, if it has filled in or thinned out.

Until a product exists, its entries are only estimated. In a loop the estimates would compound, so
the true number takes their place at each turn.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from madlinq.ops import reductions
from madlinq.ops.programs.elemwise import elementwise
from madlinq.ops.programs.retiling import retile
from madlinq.plan.cluster import Cluster
from madlinq.plan.sparse_tiling import refitted
from madlinq.plan.stage import Expr, Fetch, Hold

_DRIFT = 2
"""Tiles stay as they are while there are within this factor of the number that would suit."""


def is_estimated(expr: Expr) -> bool:
    layout = expr.stored
    return layout.sparse and layout.estimated and not (layout.rows.chosen or layout.cols.chosen)


def recounted(
    held: Sequence[Expr], copies: int, cluster: Cluster
) -> Generator[Fetch | Hold, tuple[Any, ...], tuple[Expr, ...]]:
    """Persisted matrices, which now know their entries and are tiled to suit them."""
    stored = [Expr(x.stage, x.output) for x in held if is_estimated(x)]
    counts = yield Fetch(tuple(_count(x, cluster) for x in stored))
    known = {x: _knowing(x, int(count[0, 0])) for x, count in zip(stored, counts, strict=True)}
    moved = {}
    for old, new in known.items():
        rows, cols = refitted(new.stored, cluster)
        had, wanted = old.stored.rows.blocks * old.stored.cols.blocks, rows.blocks * cols.blocks
        if max(had, wanted) > _DRIFT * min(had, wanted):
            moved[old] = retile(new, rows, cols)
    if moved:
        known |= zip(moved, (yield Hold(tuple(moved.values()), copies)), strict=True)
    return tuple(known.get(bare := Expr(x.stage, x.output), bare).viewed(x.view) for x in held)


def _count(expr: Expr, cluster: Cluster) -> Expr:
    return reductions.reduce(
        elementwise(np.dtype(bool), [expr], cluster), np.add, None, np.dtype(int)
    )


def _knowing(expr: Expr, nnz: int) -> Expr:
    layouts = list(expr.stage.layouts)
    layouts[expr.output] = replace(expr.stored, nnz=nnz, estimated=False)
    return expr._replace(stage=replace(expr.stage, layouts=tuple(layouts)))
