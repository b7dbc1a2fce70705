"""Keeping some entries in their places, and making the rest zero: by size, or by rank in a row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from madlinq.ops import blocks, picking
from madlinq.ops.blocks import Block, Dense, Sparse
from madlinq.ops.copying import extract
from madlinq.ops.dtypes import storable_sparse
from madlinq.ops.operation import stored_op
from madlinq.ops.programs.retiling import retile
from madlinq.ops.reductions import FAN_IN, tree
from madlinq.ops.sparse import storage
from madlinq.ops.tile import Tile, Tiles, recomputed
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.sparse_tiling import capped
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tile_type import TileType

_CHUNK = 1 << 17  # Entries ranked at a time, so that all the passes over them stay in the cache.


def drop_small(x: Dense, threshold: float) -> Dense:
    """With zero in place of the entries that are smaller in size than ``threshold``."""
    sizes = np.abs(x)
    if sizes.dtype.kind == "i":  # The size of the least integer does not fit its own type.
        sizes = sizes.view(f"u{sizes.itemsize}")
    return np.where(sizes < threshold, x.dtype.type(0), x)


@stored_op(
    name="top_k", out=lambda x, k, axis: x.fresh(sparse=x.dtype != np.float16), blockwise="elements"
)
def keep_top(x: Block, k: int, axis: int) -> Block:
    """The ``k`` largest non-zero entries of each of this block's rows (axis 1) or columns (0).

    They include all that are among the largest of the whole matrix's line.
    """
    if axis == 0:
        turned: Block = keep_top.kernel(x.T, k, 1)
        return turned.T
    if isinstance(x, np.ndarray):
        kept = storage.only(x, _top(x, k))
        return kept if x.dtype == np.float16 else storage.compressed(kept)
    x = x.tocsr()
    counts = np.diff(x.indptr)
    keep = np.repeat(counts <= k, counts)
    # Rows of like length are padded with zeros to one length, and ranked together.
    long = np.flatnonzero(counts > k)
    classes = np.ceil(2 * np.log2(counts[long]))
    for each in np.unique(classes):
        rows = long[classes == each]
        ranks = np.arange(counts[rows].max())
        for part in np.array_split(rows, min(len(rows), 1 + len(rows) * len(ranks) // _CHUNK)):
            places = x.indptr[part, None] + ranks
            padded = x.data.take(places, mode="clip")
            padded[ranks >= counts[part, None]] = 0
            keep[places[_top(padded, k)]] = True
    return storage.only(x, keep)


def _top(x: Dense, k: int) -> Dense:
    """Which entries are the first ``k`` largest non-zero ones of their rows. NaN is the largest."""
    keep = x != 0
    if k >= x.shape[1] or not k:
        return np.asarray(keep & bool(k))
    x = x.view(np.uint8) if x.dtype.kind == "b" else x
    lowest = x.dtype.type(-np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)
    step = max(1, _CHUNK // x.shape[1])
    for top in range(0, len(x), step):
        values, wanted = x[top : top + step], keep[top : top + step]
        keys = np.where(wanted, values, lowest)
        keys.partition(-k, axis=1)
        least = keys[:, -k, None]
        wanted &= ~(values < least)
        # What remains to settle is ties, and rows in which the k-th largest is NaN.
        rows = np.flatnonzero(np.count_nonzero(wanted, axis=1) > k)
        values, least, among = values[rows], least[rows], wanted[rows]
        odd = values != values
        above = among & ((values > least) | (odd & (least == least)))
        tied = among & ((values == least) | (odd & (least != least)))
        room = k - np.count_nonzero(above, axis=1, keepdims=True)
        wanted[rows] = above | (tied & (tied.cumsum(axis=1) <= room))
    return np.asarray(keep)


def _best_of(parts: Sequence[Tile], k: int) -> Tile:
    """Candidates are merged a few at a time, so that no step holds those of a whole line."""
    best: Tile = tree(parts, partial(_merged, k=k)) if len(parts) > 1 else _merged(*parts, k=k)
    return best


def _merged_blocks(*grids: Tiles, k: int) -> Tiles:
    width, dtype = sum(A.shape[1] for A in grids), storable_sparse(grids[0].dtype)
    out = grids[0].blank(Layout(grids[0].rows, Axis.whole(width), dtype, True))
    for i in range(out.grid[0]):
        out[i, 0] = _best_of([A[i, j] for A in grids for j in range(A.grid[1])], k)
    return out


def _merged_form(*forms: TileType, k: int) -> TileType:
    width = sum(form.shape[1] for form in forms)
    return TileType(forms[0].rows, (width,), storable_sparse(forms[0].dtype), True)


@stored_op(name="top_k", out=_merged_form, blocks=_merged_blocks)
def _merged(*parts: Sparse, k: int) -> Block:
    """The largest of each row that runs through all these blocks."""
    dtype = storable_sparse(parts[0].dtype)
    line = picking.joined([storage.compressed(x.astype(dtype, copy=False)) for x in parts], 1)
    top: Block = keep_top.kernel(line, k, 1)
    return top


@stored_op(name="top_k", blockwise="elements")
def _without(x: Block, taken: Any) -> Block:
    if isinstance(x, np.ndarray):
        return storage.only(x, blocks.dense(taken) == 0)
    x = x.tocsr()
    return storage.only(x, taken[x.tocoo().coords] == 0) if x.nnz else x


def _kept(line: Sequence[Tile], k: int, most: int) -> list[Tile]:
    """The best ``k`` of a row of tiles, in passes that each find the best ``most`` of the rest."""
    rest, rows = line, (range(line[0].shape[0]),)
    spans = list(pairwise(accumulate((tile.shape[1] for tile in line), initial=0)))
    for done in range(0, k or 1, most):
        wanted = min(most, k - done)
        best = _best_of([keep_top(tile, k=wanted, axis=1) for tile in rest], wanted)
        taken = [
            extract(best, rows=rows, cols=(range(*span),), form=tile.form.fresh())
            for tile, span in zip(line, spans, strict=True)
        ]
        if k <= most:
            return taken
        rest = list(map(_without, rest, taken))
    return list(map(_without, line, rest))


@recomputed("light")
def _top_k(A: Tiles, k: int, most: int, layout: Layout) -> Tiles:
    out = Tiles.of(layout)
    for i in range(A.grid[0]):
        if cols := [j for j in range(A.grid[1]) if not A[i, j].is_zero]:
            for j, tile in zip(cols, _kept([A[i, j] for j in cols], k, most), strict=True):
                out[i, j] = tile
    return out


def top_k(expr: Expr, k: int, cluster: Cluster) -> Expr:
    """The ``k`` largest non-zero entries of each row; of equal ones, the first."""
    old = expr.layout
    if k >= old.shape[1]:
        return expr
    # A fifth of a block is enough to have it stored dense.
    most = max(1, cluster.memory // ((FAN_IN + 1) * 5 * max(old.dtype.itemsize, 8)))
    a_row = min(k, old.entries / max(old.shape[0], 1))
    expr = retile(expr, capped(old.rows, max(1, int(most / max(a_row, 1)))), old.cols)
    layout = expr.layout
    if layout.sparse:
        layout = replace(layout, nnz=min(layout.entries, k * layout.shape[0]))
    return Expr(Stage.call(_top_k, [expr], {"k": k, "most": most, "layout": layout}, [layout]))
