"""Keeping some entries in their places, and making the rest zero: by size, or by rank in a row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.checking.claims import RECOMPUTE
from madlinq.ops.operation import tile_op
from madlinq.ops.sparse import storage
from madlinq.ops.tile import Tiles
from madlinq.plan.program import Program
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tiling import Layout

_CHUNK = 1 << 17  # Entries ranked at a time, so that all the passes over them stay in the cache.


@tile_op(pure=True, name="prune", blockwise="elements", sparse=True, as_stored=True, any_order=True)
def drop_small(x: Block, threshold: float) -> Block:
    """Without the entries that are smaller in size than ``threshold``."""
    values = x if isinstance(x, np.ndarray) else (x := x.tocsr()).data
    sizes = np.abs(values)
    if sizes.dtype.kind == "i":  # The size of the least integer does not fit its own type.
        sizes = sizes.view(f"u{sizes.itemsize}")
    return storage.only(x, ~(sizes < threshold))


@tile_op(
    pure=True,
    name="top_k",
    out=lambda x, k, axis: x.fresh(sparse=x.dtype != np.float16),
    blockwise="elements",
    sparse=True,
    as_stored=True,
)
def keep_top(x: Block, k: int, axis: int) -> Block:
    """The ``k`` largest non-zero entries of each of this block's rows (axis 1) or columns (0).

    They include all that are among the largest of the whole matrix's line.
    """
    if axis == 0:
        return keep_top.kernel(x.T, k, 1).T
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


def _across_blocks(*grids: Tiles, k: int, sparse: bool) -> Sequence[Tiles]:
    for i in range(grids[0].grid[0]):
        places = [(A, j) for A in grids for j in range(A.grid[1])]
        results = _across(*(A[i, j] for A, j in places), k=k, sparse=sparse)
        for (A, j), result in zip(places, results, strict=True):
            A[i, j] = result
    return grids


@tile_op(
    pure=True,
    name="top_k",
    out=lambda *forms, k, sparse: tuple(form.fresh(sparse=sparse) for form in forms),
    blocks=_across_blocks,
    sparse=True,
    as_stored=True,
)
def _across(*parts: Block, k: int, sparse: bool) -> list[Block]:
    """The largest of each row that runs through all these blocks."""
    from scipy.sparse import hstack

    whole: Block
    if parts[0].dtype == np.float16:
        whole = np.hstack(parts)
    else:
        whole = hstack([storage.compressed(part) for part in parts], format="csr")
    best = keep_top.kernel(whole, k, 1)
    edges = accumulate((part.shape[1] for part in parts), initial=0)
    pieces = [best[:, left:right] for left, right in pairwise(edges)]
    return pieces if sparse else [blocks.dense(piece) for piece in pieces]


def _top_k(A: Tiles, k: int, layout: Layout) -> Tiles:
    out = Tiles.of(layout)
    for i in range(A.grid[0]):
        cols = [j for j in range(A.grid[1]) if not A[i, j].is_zero]
        candidates = [keep_top(A[i, j], k=k, axis=1) for j in cols]
        best = _across(*candidates, k=k, sparse=layout.sparse) if cols else ()
        for j, tile in zip(cols, best, strict=True):
            out[i, j] = tile
    return out


def _prune(A: Tiles, threshold: float) -> Tiles:
    for index in A.indices():
        if not A[index].is_zero:
            A[index] = drop_small(A[index], threshold=threshold)
    return A


TOP_K = Program(_top_k, Tiles, "light", check=RECOMPUTE)
PRUNE = Program(_prune, Tiles, "map", check=RECOMPUTE)


def top_k(expr: Expr, k: int) -> Expr:
    """The ``k`` largest non-zero entries of each row; of equal ones, the first."""
    layout = expr.layout
    if layout.sparse:
        layout = replace(layout, nnz=min(layout.entries, k * layout.shape[0]))
    return Expr(Stage.call(TOP_K, [expr], {"k": k, "layout": layout}, [layout]))


def prune(expr: Expr, threshold: float) -> Expr:
    """Without the entries that are smaller in size than ``threshold``."""
    stored = Expr(expr.stage, expr.output)
    stage = Stage.call(
        PRUNE, [stored], {"threshold": threshold}, [replace(stored.layout, estimated=True)]
    )
    return Expr(stage).viewed(expr.view)
