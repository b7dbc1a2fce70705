"""Rewrites that replace one stage, looking no further than its inputs."""

from __future__ import annotations

from dataclasses import replace

from madlinq.ops.programs.matmul import GRAM, MATMUL
from madlinq.ops.programs.retiling import RETILE
from madlinq.ops.programs.sources import RECEIVE, remake
from madlinq.plan.layout import CONJUGATED, TRANSPOSED, Layout
from madlinq.plan.stage import Expr, Stage, is_persisted

_SMALL_BYTES = 1 << 18


def unreceived(stage: Stage) -> tuple[Expr, ...] | None:
    """Heavy work on small arrays takes them straight from the client, which spares a step each."""
    if not (stage.program and stage.program.weight == "heavy" and stage.inputs):
        return None
    if not all(
        x.stage.program is RECEIVE and not is_persisted(x.stage) and _is_small(x.stored)
        for x in stage.inputs
    ):
        return None
    return stage.with_inputs([x.stage.inputs[0].viewed(x.view) for x in stage.inputs]).exprs()


def _is_small(layout: Layout) -> bool:
    return layout.rows.blocks * layout.cols.blocks == 1 and layout.nbytes <= _SMALL_BYTES


def simplify(stage: Stage) -> list[Expr] | None:
    better = None
    if stage.program is RETILE:
        better = _retiled_source(stage)
    elif stage.program is MATMUL:
        better = _gram(stage)
    return None if better is None else [better]


def _retiled_source(stage: Stage) -> Expr | None:
    """Make a source in the tiling that is wanted, rather than make it and then move it."""
    (source,), (layout,) = stage.inputs, stage.layouts
    old = source.stored
    if (
        source.view
        or replace(old, rows=layout.rows, cols=layout.cols, empty=layout.empty) != layout
    ):
        return None
    return remake(source.stage, layout)


def _gram(stage: Stage) -> Expr | None:
    """``A @ A.H`` is Hermitian, so half of it is enough."""
    (a, b), (layout,) = stage.inputs, stage.layouts
    adjoint = a.viewed(TRANSPOSED | CONJUGATED)
    if (b.stage.id, b.output, b.view) != (a.stage.id, a.output, adjoint.view):
        return None
    if layout.sparse or layout.dtype.kind not in "fc" or layout.shape == (1, 1):
        return None
    return Expr(Stage.call(GRAM, [a], out=[layout]))
