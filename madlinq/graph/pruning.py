"""The expansion of MCL, pruned a few rows at a time, so that the unpruned product never exists.

A row keeps its entries from ``threshold`` up, or its largest if it has none, and then the
``select`` largest of those. Among equals the first columns win.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from madlinq.ops import Block, blocks, only, tile_op
from madlinq.ops.sparse.blas import product
from madlinq.ops.sparse.loops import loop

_PRODUCTS_AT_ONCE = 1 << 21
_DENSE_ENTRIES = 1 << 17  # They stay in the cache.
_SCANNED_A_PRODUCT = 24
"""Adding one product into a dense row, not a sparse one, saves the time to scan so many entries."""
_PRODUCTS_A_CALL = 400
_TINY = np.finfo(float).tiny


@tile_op(pure=True, out=lambda a, b, **_: a.fresh(cols=b.cols), sparse=True)
def expand(a: Block, b: Block, threshold: float, select: int) -> Block:
    """``a @ b``, pruned. No row of ``a`` is empty."""
    from scipy.sparse import vstack

    lengths = np.diff(b.indptr)
    products = np.add.reduceat(lengths.take(a.indices), a.indptr[:-1], dtype=np.int64)
    batch = np.minimum(products, b.shape[1]).cumsum() // _PRODUCTS_AT_ONCE
    parts = []
    for top, end in pairwise([0, *np.flatnonzero(np.diff(batch)) + 1, a.shape[0]]):
        crowded = products[top:end].mean() > _PRODUCTS_A_CALL + b.shape[1] / _SCANNED_A_PRODUCT
        if crowded and (add := loop("csc_matvec")):
            part = _through_dense_rows(a[top:end], b, max(threshold, _TINY), add)
        else:
            part = blocks.csr(product([(a[top:end], b)], in_order=False))
        parts.append(prune.kernel(part, threshold, select))
    return vstack(parts, format="csr")


def _through_dense_rows(a: Block, b: Block, threshold: float, add: Callable[..., None]) -> Block:
    """The entries of ``a @ b`` that reach the threshold, or are the largest of their row."""
    # SciPy's loop adds up spans of b's arrays, each of which ends where the next starts. Backwards,
    # the span from the end of one wanted row to the start of the next is empty, so none is copied.
    if not a.has_sorted_indices or a.shape[1] != b.shape[0]:
        raise ValueError("the left factor must have sorted rows, and fit the right one")
    wanted, width = a.indices[::-1], b.shape[1]
    spans = np.column_stack([b.indptr[wanted], b.indptr[wanted + 1]]).ravel()
    weights = np.repeat(a.data[::-1], 2)
    rows = list(pairwise((2 * (a.nnz - a.indptr.astype(np.int64))).tolist()))
    spare = np.empty((max(1, _DENSE_ENTRIES // width), width))
    places, values = [], []
    for top in range(0, len(rows), len(spare)):
        sums = spare[: len(rows) - top]
        sums.view(np.uint8).fill(0)
        for y, (end, start) in zip(sums, rows[top : top + len(sums)], strict=True):
            span = slice(start, end)
            add(width, end - start - 1, spans[span], b.indices, b.data, weights[span], y)
        kept = sums >= threshold
        if not kept.any(axis=1).all():
            kept = sums >= sums.max(axis=1, keepdims=True).clip(_TINY, threshold)
        at = kept.ravel().nonzero()[0]
        values.append(sums.take(at))
        places.append(at + top * width)
    at = np.concatenate(places)
    starts = np.searchsorted(at, np.arange(len(rows) + 1) * width)
    index = b.indices.dtype
    made = np.concatenate(values), (at % width).astype(index), starts.astype(index)
    return blocks.csr(made, (len(rows), width))


@tile_op(pure=True, sparse=True)
def prune(m: Block, threshold: float, select: int) -> Block:
    counts = np.diff(m.indptr)
    filled = np.flatnonzero(counts)
    floor = np.minimum(np.maximum.reduceat(m.data, m.indptr[filled]), threshold)
    m = only(m, m.data >= np.repeat(floor, counts[filled]))
    long = np.flatnonzero(np.diff(m.indptr) > select)
    for i in long:
        x, cols = (each[m.indptr[i] : m.indptr[i + 1]] for each in (m.data, m.indices))
        least = np.partition(x, -select)[-select]
        x[x < least] = 0
        equal = np.flatnonzero(x == least)
        x[equal[np.argsort(-cols[equal])[: np.count_nonzero(x) - select]]] = 0
    return only(m, m.data > 0) if len(long) else m
