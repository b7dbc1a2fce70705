"""Stages that make a matrix from nothing: uploads from the client, and generators on the nodes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from madlinq.ops.blocks import Block
from madlinq.ops.programs.retiling import RETILE
from madlinq.ops.snapshots import Snapshot
from madlinq.ops.tile import Tiles, recomputed
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.program import Recipe
from madlinq.plan.stage import Expr, Stage, Upload, is_persisted
from madlinq.plan.tokenize import digest, token
from madlinq.plan.tracer import Op


def _receive(A: Tiles) -> Tiles:
    # An argument that is returned gets copied, and the copy takes over the uploaded block.
    return A


def _generate(layout: Layout, op: Op, params: dict[str, Any], quickest: Layout | None) -> Tiles:
    A = Tiles.of(layout)
    for i, j in A.indices():
        if not layout.is_empty(i, j):
            A[i, j] = op(A[i, j], **params)
    return A


RECEIVE = recomputed("map", "from_array")(_receive)
GENERATE = recomputed("map", named_after="op")(_generate)


def upload(source: Snapshot | Block, rows: Axis, cols: Axis) -> Expr:
    """A matrix that is read block by block when a job needs it.

    A bare 2-D ndarray or SciPy sparse array must be one that no user can write to.
    """
    if not isinstance(source, Snapshot):
        source = Snapshot(source, shared=False)
    if source.shape != (rows.length, cols.length):
        raise ValueError(f"cannot tile shape {source.shape} as {(rows.length, cols.length)}")
    layout = Layout(rows, cols, source.dtype, source.sparse)
    if source.sparse:
        empty = np.ones(layout.grid, bool)
        for i, (top, bottom) in enumerate(pairwise(rows.starts)):
            strip = source.columns(slice(top, bottom))
            empty[i, np.searchsorted(cols.starts, strip, "right") - 1] = False
        layout = replace(layout.with_empty(empty), nnz=source.array.nnz)
    return sent(source.cut, layout)


def sent(cut: Callable[[slice, slice], Block], layout: Layout) -> Expr:
    """A matrix whose blocks the client makes when they are wanted."""
    stage = Stage.unique(Upload(cut), (), [layout])
    recipe = Recipe.make(RECEIVE, {}, [(layout, 0)], [layout])
    # The upload's id is like no other, so this one needs nothing more.
    return Expr(Stage(digest(f"received {stage.id}"), recipe, (Expr(stage),), (layout,)))


def generate(op: Op, layout: Layout, quickest: Layout | None = None, /, **params: Any) -> Expr:
    """A matrix whose tiles are ``op(zero, **params)``, each from the zero tile of its place.

    The entries must not depend on the tiling, for retiling the matrix generates it anew.
    If a reduction alone reads it, it is made in the ``quickest`` layout.
    """
    arguments = {"layout": layout, "op": op, "params": params, "quickest": quickest}
    return Expr(Stage.call(GENERATE, (), arguments, [layout]))


def resourced(expr: Expr) -> Expr:
    """The same matrix; but if it is an upload that was retiled, sent in its new tiling at once."""
    source = expr
    while source.stage.program in (RETILE, RECEIVE):
        (source,) = source.stage.inputs
    body = source.stage.body
    return sent(body.cut, expr.layout) if isinstance(body, Upload) else expr


def quickest(source: Expr) -> Expr | None:
    """A generator in the tiling that suits it best, if it has one and the user has chosen none."""
    stage = source.stage
    if stage.program is not GENERATE:
        return None
    layout = None if source.stored.rows.chosen else stage.params["quickest"]
    remade = layout and remake(stage, layout)
    return remade.viewed(source.view) if remade else None


def remake(stage: Stage, layout: Layout) -> Expr | None:
    """The same generator in another tiling; ``None`` if it is none, or might come out changed."""
    body = stage.body
    if is_persisted(stage) or not isinstance(body, Recipe):
        return None
    if body.program is not GENERATE or body.params["op"].repeat == "may differ":
        return None
    recipe = replace(body, params={**body.params, "layout": layout}, outputs=(layout,))
    return Expr(Stage(digest(token((stage.id, layout))), recipe, (), (layout,)))
