"""Tiling a sparse matrix anew when it is kept, if it has filled in or thinned out.

Until a product exists, its entries are only estimated. In a loop the estimates would compound, so
the true number takes their place at each turn.
"""

from __future__ import annotations

from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import Any, cast

from madlinq.client.leases import Lease
from madlinq.ops import reductions
from madlinq.ops.blocks import Dense
from madlinq.ops.programs.retiling import retile
from madlinq.plan.cluster import Cluster
from madlinq.plan.sparse_tiling import refitted
from madlinq.plan.stage import Expr, Hold

_TOO_FEW, _TOO_MANY = 2, 8
"""Tiles stay as they are while their number is within these factors of that which would suit.
Spare tiles cost only a few steps, and moving the entries takes longer than a product does."""


def counts_of(exprs: Sequence[Expr]) -> dict[int, Expr]:
    """By its place, the entries of each matrix that is only estimated.

    Ask for them in the round that makes it: a later one would verify each block's hash first.
    """
    return {
        place: reductions.count_stored(Expr(x.stage, x.output))
        for place, x in enumerate(exprs)
        if x.stored.provisional
    }


def recounted(
    held: Sequence[Expr], counts: dict[int, Dense], copies: int, cluster: Cluster
) -> Generator[Hold, tuple[Any, ...], tuple[Expr, ...]]:
    """Persisted matrices, which now know their entries and are tiled to suit them."""
    stored = {Expr(held[k].stage, held[k].output): int(n[0, 0]) for k, n in counts.items()}
    known = {x: _knowing(x, nnz) for x, nnz in stored.items()}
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
    """The lease learns it too, since a matrix that is kept again comes back from there."""
    layouts, lease = list(expr.stage.layouts), cast(Lease, expr.stage.lease)
    layouts[expr.output] = replace(expr.stored, nnz=nnz, estimated=False)
    lease.bare = replace(lease.bare, layouts=tuple(layouts))
    return expr._replace(stage=replace(lease.bare, lease=lease))
