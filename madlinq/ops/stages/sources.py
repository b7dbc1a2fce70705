"""Stages that make a matrix from nothing: uploads from the client, and generators on the nodes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from madlinq.net import buffers
from madlinq.ops import blocks
from madlinq.ops.blocks import Block
from madlinq.ops.checking.claims import RECOMPUTE
from madlinq.ops.dtypes import numeric
from madlinq.ops.sparse import storage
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
        array, empty = by_rows(array), np.ones(layout.grid, bool)
        cut, places = _cut_sparse, array.col if array.format == "coo" else array.indices
        for i in range(rows.count):
            strip = places[_strip(array, *rows.starts[i : i + 2])]
            empty[i, np.searchsorted(cols.starts, strip, "right") - 1] = False
        layout = replace(layout.with_empty(empty), nnz=array.nnz)
    stage = Stage.unique(Upload(partial(cut, array, layout.dtype)), (), [layout])
    return Expr(Stage.call(RECEIVE, stage.exprs(), out=[layout]))


def by_rows(array: Block) -> Block:
    """A sparse array as CSR, or as COO in the order of its rows if nearly all of them are empty."""
    if array.format == "csr" or array.shape[0] < max(1 << 20, 8 * array.nnz):
        return blocks.csr(array)
    from scipy.sparse import coo_array

    listed = array.tocoo()
    order = np.argsort(listed.row, kind="stable")
    return coo_array((listed.data[order], (listed.row[order], listed.col[order])), array.shape)


def _strip(array: Block, top: int, bottom: int) -> slice:
    """Where the entries of these rows are stored."""
    edges = [top, bottom]
    return slice(
        *np.searchsorted(array.row, edges) if array.format == "coo" else array.indptr[edges]
    )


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
    return buffers.copy(array[rows, cols], dtype)


def _cut_sparse(array: Block, dtype: np.dtype[Any], rows: slice, cols: slice) -> Block:
    if array.format == "csr":
        block = blocks.csr(array[rows, cols], dtype=dtype, copy=True)
        block.sum_duplicates()
        return storage.tidied(block)
    strip = _strip(array, rows.start, rows.stop)
    row, col = (x[strip].astype(np.int64) for x in array.coords)
    inside = (cols.start <= col) & (col < cols.stop)
    places = row[inside] - rows.start, col[inside] - cols.start
    shape = rows.stop - rows.start, cols.stop - cols.start
    return storage.tidied(blocks.csr((array.data[strip][inside], places), shape, dtype))
