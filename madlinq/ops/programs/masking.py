"""Stages that read or write where a mask is true.

To list entries, the mask is cut ``in_order`` and the client learns how many each tile has.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from madlinq.backend import allocator
from madlinq.ops import blocks, picking
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.elemwise import Entrywise
from madlinq.ops.operation import stored_op
from madlinq.ops.programs import mapping
from madlinq.ops.programs.elemwise import elementwise
from madlinq.ops.programs.places import staged
from madlinq.ops.programs.retiling import ONE, axes_like, retile
from madlinq.ops.reductions import count_in_tile
from madlinq.ops.sparse import storage
from madlinq.ops.tile import Tiles, recomputed
from madlinq.ops.windows import sweep
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.stage import Expr
from madlinq.plan.symbols import Origin
from madlinq.plan.tile_type import TileType


def _places(mask: Block) -> tuple[Dense, Dense]:
    """Of the true entries, row by row."""
    if blocks.is_sparse(mask):
        listed = storage.compressed(mask).sorted_indices().tocoo()
        return listed.row.astype(np.intp), listed.col.astype(np.intp)
    return np.divmod(np.flatnonzero(mask), mask.shape[1])


def counts(mask: Expr) -> Expr:
    """How many entries of each tile are true."""
    return mapping.map_tiles(count_in_tile, [mask], {})[0]


@stored_op(out=lambda mask, x, count: TileType((count,), (1,), x.dtype))
def _compress(mask: Block, x: Block, count: int) -> Dense:
    if blocks.is_sparse(mask) or blocks.is_sparse(x):
        return picking.entries(x, *_places(mask))
    out, done, x = allocator.empty((count, 1), x.dtype), 0, np.ascontiguousarray(x)
    for at in sweep(x, mask):
        wanted = np.flatnonzero(mask[at])
        x[at].take(wanted, out=out[done : done + len(wanted), 0], mode="clip")
        done += len(wanted)
    return out[:done]


@stored_op(out=lambda mask, count, axis: TileType((count,), (1,), np.intp))
def _nonzero(mask: Block, count: int, axis: int, origin: Origin) -> Dense:
    return _places(mask)[axis] + origin[axis]


def _filled(mask: Tiles, found: Sequence[int]) -> Iterator[tuple[int, tuple[int, int]]]:
    return enumerate(at for at, count in zip(mask.indices(), found, strict=True) if count)


@recomputed("map", "compress", reads_all=False)
def _listed(mask: Tiles, *A: Tiles, layout: Layout, found: Sequence[int], axis: int) -> Tiles:
    out = Tiles.of(layout)
    for k, at in _filled(mask, found):
        count = out[k].shape[0]
        out[k] = (
            _compress(mask[at], A[0][at], count=count)
            if A
            else _nonzero(mask[at], count=count, axis=axis)
        )
    return out


def _cut(found: Sequence[int]) -> Axis:
    return Axis.of((count,) for count in found if count)


def listed(
    cluster: Cluster, mask: Expr, *source: Expr, found: Sequence[int], axis: int = 0
) -> Expr:
    """Where the mask is true: the entries of ``source``, or with none their places on ``axis``."""
    given = [retile(x, mask.layout.rows, mask.layout.cols) for x in source]
    layout = Layout(_cut(found), ONE, source[0].dtype if source else np.dtype(np.intp))
    column = staged(_listed, [mask, *given], layout, found=found, axis=axis)
    rows, cols = axes_like(layout, None, None, cluster)
    # Blocks that are about as large as the usual ones are not worth a copy.
    fits = layout.rows.blocks <= 4 * rows.blocks and layout.rows.block <= 2 * rows.block
    return column if fits else retile(column, rows, cols)


@stored_op(overwrites=(0,))
def _expand(x: Block, mask: Block, values: Dense) -> Block:
    return picking.with_entries(x, *_places(mask), values.ravel())


@recomputed("map", "assign", reads_all=False)
def _expanded(A: Tiles, mask: Tiles, V: Tiles, layout: Layout, found: Sequence[int]) -> Tiles:
    for k, at in _filled(mask, found):
        A[at] = _expand(A[at], mask[at], V[k])
    return A


def expand(cluster: Cluster, expr: Expr, mask: Expr, values: Expr, found: Sequence[int]) -> Expr:
    """With the column ``values`` in place of what ``listed`` gives."""
    cut = retile(expr, mask.layout.rows, mask.layout.cols)
    layout = replace(cut.layout, nnz=cut.layout.nnz and cut.layout.nnz + sum(found))
    made = staged(_expanded, [cut, mask, retile(values, _cut(found), ONE)], layout, found=found)
    return retile(made, expr.layout.rows, expr.layout.cols)


@stored_op(blockwise="elements", overwrites=(0,))
def _overlay(x: Block, mask: Block, value: Block) -> Block:
    if not blocks.is_sparse(x):
        return np.where(blocks.dense(mask), blocks.dense(value), x)
    if mask.shape != x.shape:
        axis = int(mask.shape[1] > 1)
        at = np.flatnonzero(blocks.dense(mask))
        at = np.arange(x.shape[0]) if mask.shape == (1, 1) and len(at) else at
        value = picking.lines(value, at, axis) if value.shape[axis] > 1 else value
        return picking.with_lines(x, *picking.along(axis, at), value)
    rows, cols = _places(mask)
    values = picking.entries(value, rows % value.shape[0], cols % value.shape[1])
    return picking.with_entries(x, rows, cols, values)


@recomputed("map", "assign", reads_all=False)
def _overlaid(A: Tiles, mask: Tiles, V: Tiles, layout: Layout) -> Tiles:
    for i, j in A.indices():
        where, value = mask.broadcast(i, j), V.broadcast(i, j)
        if not (where.is_zero or (A[i, j].is_zero and value.is_zero)):
            A[i, j] = _overlay(A[i, j], where, value)
    return A


def overlay(cluster: Cluster, expr: Expr, mask: Expr, value: Expr) -> Expr:
    """With ``value`` wherever the mask is true. Both are broadcast, and sparse stays sparse."""
    exprs = [expr, mask, value]
    if expr.stored.empty == mask.stored.empty == "none" and not any(x.stored.sparse for x in exprs):
        return elementwise(Entrywise(picking.where), [mask, value, expr], cluster)  # That fuses.
    exprs = mapping.retiled(exprs, *mapping.tiled_for(exprs, cluster, expr.stored.sparse))
    return staged(_overlaid, exprs, replace(exprs[0].layout, estimated=True))
