"""Stages that make a matrix from nothing: uploads from the client, and generators on the nodes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.blocks import Block
from madlinq.ops.claims import RECOMPUTE
from madlinq.ops.dtypes import numeric
from madlinq.ops.tile import Tiles
from madlinq.plan.identity import digest, token
from madlinq.plan.recipe import Program, Recipe
from madlinq.plan.stage import Expr, Stage, Upload, is_persisted
from madlinq.plan.tiling import Axis, Layout
from madlinq.plan.tracer import Op


def _receive(A: Tiles) -> Tiles:
    # An argument that is returned gets copied, and the copy takes over the uploaded block.
    return A


def _generate(layout: Layout, op: Op, params: dict[str, Any]) -> Tiles:
    A = Tiles.of(layout)
    for i, j in A.indices():
        if not layout.is_empty(i, j):
            A[i, j] = op(A[i, j], **params)
    return A


RECEIVE = Program(_receive, Tiles, "map", check=RECOMPUTE)
GENERATE = Program(_generate, Tiles, "map", check=RECOMPUTE)


def upload(array: Block, rows: Axis, cols: Axis) -> Expr:
    """A 2-D ndarray or SciPy sparse array, which is read block by block when a job needs it."""
    if array.shape != (rows.length, cols.length):
        raise ValueError(f"cannot tile shape {array.shape} as {(rows.length, cols.length)}")
    layout = Layout(rows, cols, numeric(array.dtype), blocks.is_sparse(array))
    cut: Callable[[Block, np.dtype[Any], slice, slice], Block] = _cut_dense
    if layout.sparse:
        array, cut = blocks.csr(array), _cut_sparse
        empty = np.ones(layout.grid, bool)
        for i in range(rows.count):
            first, end = array.indptr[list(rows.starts[i : i + 2])]
            empty[i, np.searchsorted(cols.starts, array.indices[first:end], "right") - 1] = False
        layout = replace(layout.with_empty(empty), nnz=array.nnz)
    stage = Stage.unique(Upload(partial(cut, array, layout.dtype)), (), [layout])
    return Expr(Stage.call(RECEIVE, stage.exprs(), out=[layout]))


def generate(op: Op, layout: Layout, /, **params: Any) -> Expr:
    """A matrix whose tiles are ``op(zero, **params)``, each from the zero tile of its place.

    The entries must not depend on the tiling, for retiling the matrix generates it anew.
    """
    arguments = {"layout": layout, "op": op, "params": params}
    return Expr(Stage.call(GENERATE, (), arguments, [layout]))


def remake(stage: Stage, layout: Layout) -> Expr | None:
    """The same source in another tiling; ``None`` if it is no source, or might come out changed.

    An upload is always read in its own tiling, for only the hashes of those blocks can show that
    the user's array has changed.
    """
    body = stage.body
    if is_persisted(stage) or not isinstance(body, Recipe):
        return None
    if body.program is not GENERATE or body.params["op"].repeat == "may differ":
        return None
    recipe = replace(body, params={**body.params, "layout": layout}, outputs=(layout,))
    return Expr(Stage(digest(token((stage.id, layout))), recipe, (), (layout,)))


def _cut_dense(array: Block, dtype: np.dtype[Any], rows: slice, cols: slice) -> Block:
    return np.array(array[rows, cols], dtype, order="C")


def _cut_sparse(array: Block, dtype: np.dtype[Any], rows: slice, cols: slice) -> Block:
    block = blocks.csr(array[rows, cols], dtype=dtype, copy=True)
    block.sum_duplicates()
    return block
