"""``A[key]``, as NumPy defines it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from madlinq.matrix import keys, masks
from madlinq.matrix.calls import call
from madlinq.matrix.keys import Pick
from madlinq.ops.programs import masking
from madlinq.ops.programs.retiling import select
from madlinq.ops.programs.taking import take
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import TRANSPOSED
from madlinq.plan.logical import LogicalExpr
from madlinq.plan.stage import Expr

if TYPE_CHECKING:
    from madlinq.matrix.matrix import Matrix


def is_flag(A: Matrix, key: Any) -> bool:
    """Whether the key is a lazy mask of no dimensions, which takes all of ``A`` or nothing."""
    return isinstance(key, type(A)) and not key.ndim and keys.is_mask(key)


def index(A: Matrix, key: Any) -> Matrix:
    if is_flag(A, key):
        return A[None][: int(key)]
    parts = keys.parts_of(A, key)
    if (mask := large_mask(A, parts)) is not None:
        kept, found = masks.counted(mask)
        return type(A)(call(partial(masking.listed, found=found), kept._logical, A._logical), 1)
    chosen = keys.selection(A, parts)
    dense = len(chosen.shape) < 2
    if chosen.paired:
        part = by_index(take, [A._logical], chosen.picks, None)
    else:
        part = crossing(A._logical, *chosen.picks, dense)
    part = keys.reshaped(part.viewed(TRANSPOSED * chosen.flipped), chosen.shape)
    return type(A)(part, len(chosen.shape), chosen.labels)


def large_mask(A: Matrix, parts: Sequence[Any]) -> Matrix | None:
    """The mask, if it is all of the key, too large to list in the client, and picks no labels."""
    mask, *rest = [part for part in parts if part is not ...] or [None]
    if rest or not keys.is_mask(mask) or (A.ndim == 1 and A.row_labels is not None):
        return None
    return None if masks.is_small(mask) else A._operand(mask)


def crossing(expr: LogicalExpr, rows: Pick, cols: Pick, dense: bool = False) -> LogicalExpr:
    """These rows by these columns. Slices go first, then columns, for that leaves least to move."""
    spans = [
        pick if isinstance(pick, range) else range(length)
        for pick, length in zip((rows, cols), expr.first.shape, strict=True)
    ]
    basic = isinstance(rows, range) and isinstance(cols, range)
    expr = call(lambda _, x: select(x, spans[0], spans[1], dense and basic), expr)
    for axis, pick in ((1, cols), (0, rows)):
        if not isinstance(pick, range):
            expr = by_index(take, [expr], [pick], axis)
    if dense and expr.first.stored.sparse:
        height, width = expr.first.shape
        return crossing(expr, range(height), range(width), dense)
    return expr


def by_index(
    stage: Callable[..., Expr],
    exprs: Sequence[LogicalExpr],
    picks: Sequence[Pick],
    axis: int | None,
) -> LogicalExpr:
    """``take`` or ``put``, of which the lazy indices are operands too."""
    count, listed = len(exprs) - 1, [None if isinstance(x, LogicalExpr) else x for x in picks]

    def build(cluster: Cluster, expr: Expr, *given: Expr) -> Expr:
        lazy = iter(given[count:])
        indices = [next(lazy) if pick is None else pick for pick in listed]
        return stage(cluster, expr, indices, axis, *given[:count])

    return call(build, *exprs, *(pick for pick in picks if isinstance(pick, LogicalExpr)))
