"""Markov clustering (van Dongen, 2000): square the matrix of a random walk, prune, inflate, repeat.

Probabilities are multiples of 2⁻²⁶, so their products and sums are exact in any order. Otherwise
rounding, and with it the tiling, would decide where a vertex halfway between two clusters ends up.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from itertools import pairwise
from typing import Any

import numpy as np

from madlinq import ops
from madlinq.counts import count
from madlinq.errors import NotConverged
from madlinq.graph.components import components
from madlinq.graph.operands import graph_program, in_strips, undirected, weighted
from madlinq.graph.splitmix import hashed
from madlinq.graph.vectors import INDEX
from madlinq.matrix import Matrix, iterative, keep, labelled, zeros
from madlinq.ops import Block, Cluster, Dense, Origin, Sparse, Tiles, blocks, tile_op
from madlinq.ops.sparse.blas import loop, product
from madlinq.ops.sparse.storage import rows_of

_UNIT = 2.0**-26
_PANEL_BYTES = 256 << 20
_PRODUCTS_AT_ONCE = 1 << 21
_DENSE_ENTRIES = 1 << 17  # They stay in the cache.
_SCANNED_A_PRODUCT = 24
"""Adding one product into a dense row, not a sparse one, saves the time to scan so many entries."""
_PRODUCTS_A_CALL = 400
_TINY = np.finfo(float).tiny


def mcl(
    G: Any,
    inflation: float = 2.0,
    threshold: float = 1e-4,
    select: int = 1100,
    max_iterations: int = 1000,
) -> Matrix:
    """A cluster number for each vertex, from 0 in the order of the clusters' first vertices.

    More ``inflation`` gives smaller clusters. Two vertices are joined by the heavier arc between
    them, and each vertex's loop is set to its heaviest edge. After each squaring, a row loses its
    entries below ``threshold``, unless they are its largest, and then all but the ``select``
    largest. It stops when the walk has settled, or comes back to an earlier state, as on a ring.
    ``NotConverged`` is raised after ``max_iterations``.
    """
    G = weighted(G)
    if not 1 < inflation < math.inf:
        raise ValueError(f"inflation must be above 1, not {inflation}")
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold is a probability, from 0 to 1, not {threshold}")
    select, max_iterations = count("select", select), count("max_iterations", max_iterations)
    if len(G) < 2:
        return labelled(zeros(len(G), INDEX), G.row_labels)
    found = _mcl(G, float(inflation), float(threshold), select, max_iterations)
    return labelled(found, G.row_labels)


@iterative(pure=True, out=lambda G, *_: G.shape[:1], dtype=INDEX)
def _mcl(
    G: Matrix, inflation: float, threshold: float, select: int, iterations: int
) -> Generator[Any, Any, Any]:
    # In the limit a row's entries are equal, but for what inflation is too weak to round apart.
    n, level, seen = len(G), 2 * inflation / (inflation - 1), set()
    G = yield keep(undirected(G), copies=1)
    M, rows = yield keep(_start(G, 1 + int((yield G.count_nonzero())) / n))
    for done in range(iterations + 1):
        (gap, longest, _), (_, entries, state) = yield rows.max(axis=0), rows.sum(axis=0)
        # An error that stops falling proves nothing: clusters may be forming from a path's ends.
        if (done and gap <= level) or state in seen:
            return components(_attractors(M, rows, G, level))
        seen.add(state)
        if done < iterations:
            sizes = int(entries) / n, min(n, select, int(longest) ** 2)
            M, rows = yield keep(_iterate(M, *sizes, threshold, select, inflation))
    raise NotConverged(
        f"mcl had not settled after {iterations:,} iterations; raise inflation or max_iterations"
    )


def _inflated(M: Tiles, power: float) -> tuple[Tiles, Tiles]:
    """The walk, and for each row the gap between its extreme entries, their number and a hash."""
    rows = Tiles.of(ops.Layout(M.rows, ops.Axis.whole(3), INDEX))
    for i in range(M.grid[0]):
        M[i], rows[i] = _inflate(M[i], power=power)
    return M, rows


@graph_program
def _start(G: Tiles, degree: float, cluster: Cluster) -> tuple[Tiles, Tiles]:
    M = in_strips(G, degree, cluster)
    for i in range(M.grid[0]):
        M[i] = _with_loops(M[i])
    return _inflated(M, 1.0)


@graph_program(axes="ij", whole="j")
def _iterate(
    M: Tiles, mean: float, most: int, threshold: float, select: int, power: float, cluster: Cluster
) -> tuple[Tiles, Tiles]:
    """Rows have ``mean`` entries, and will have ``most`` at most. The tiles follow both."""
    n, room = M.shape[0], min(cluster.block_bytes, _PANEL_BYTES) / ops.ENTRY_BYTES
    height = max(1, min(int(room / max(mean, most)), max(256, n // max(16, 4 * cluster.threads))))
    strips, panels = (ops.subdivided(M.cols, math.ceil(x)) for x in (n / height, n * mean / room))
    left, right = ops.recut(M, strips, M.cols), ops.recut(M, M.cols, panels)
    square = Tiles.of(ops.Layout(strips, panels, M.dtype, sparse=True))
    for i, j in square.indices():
        square[i, j] = expand(left[i], right[0, j], threshold=threshold, select=select)
    M = ops.recut(square, strips, M.cols)
    for i in range(M.grid[0] if panels.count > 1 else 0):
        # What survives in a whole row has survived in its panel.
        M[i] = prune(M[i], threshold=threshold, select=select)
    return _inflated(M, power)


@graph_program(axes="ij,ik,gg", whole="jk")
def _attractors(M: Tiles, rows: Tiles, G: Tiles, level: float) -> Tiles:
    for i in range(M.grid[0]):
        M[i] = _first_of_rows(M[i], rows[i], level=level)
    return ops.recut(M, G.rows, G.cols)


@tile_op(pure=True, sparse=True)
def _with_loops(g: Block, origin: Origin) -> Block:
    heaviest, at = g.max(axis=1).toarray().ravel(), np.arange(g.shape[0] + 1)
    return g + blocks.csr((np.where(heaviest, heaviest, 1), origin[0] + at[:-1], at), g.shape)


@tile_op(
    pure=True, out=lambda m, power: (m.fresh(), ops.TileType(m.rows, (3,), INDEX)), sparse=True
)
def _inflate(m: Sparse, power: float, origin: Origin) -> tuple[Block, Dense]:
    starts, counts = m.indptr[:-1], np.diff(m.indptr)
    x = m.data / np.repeat(np.maximum.reduceat(m.data, starts), counts)
    x = np.rint(x**power / _UNIT)
    x /= np.repeat(np.add.reduceat(x, starts) * _UNIT, counts)
    x = np.rint(x) * _UNIT
    if not np.maximum.reduceat(x, starts).all():
        raise OverflowError(f"mcl takes vertices of fewer than {round(2 / _UNIT):,} neighbours")
    m = ops.only(blocks.csr((x, m.indices, m.indptr), m.shape), x > 0)
    units, starts = (m.data / _UNIT).astype(INDEX), m.indptr[:-1]
    gap = np.maximum.reduceat(units, starts) - np.minimum.reduceat(units, starts)
    entries = np.add.reduceat(hashed(units, m.indices), starts)
    state = hashed(entries, origin[0] + np.arange(len(starts))).view(INDEX)
    return m, np.stack([gap, np.diff(m.indptr), state], axis=1)


@tile_op(pure=True, sparse=True)
def _first_of_rows(m: Sparse, rows: Dense, level: float) -> Block:
    """A vertex that two clusters attract goes to the first. One that never settled joins all."""
    kept = rows[rows_of(m), 0] > level
    kept[m.indptr[:-1]] = True
    return ops.only(m, kept)


@tile_op(pure=True, out=lambda a, b, **_: a.fresh(cols=b.cols), sparse=True)
def expand(a: Sparse, b: Sparse, threshold: float, select: int) -> Block:
    """``a @ b``, pruned a few rows at a time, so that it never exists whole. No row is empty."""
    from scipy.sparse import vstack

    lengths = np.diff(b.indptr)
    products = np.add.reduceat(lengths.take(a.indices), a.indptr[:-1], dtype=np.int64)
    batch = np.minimum(products, b.shape[1]).cumsum() // _PRODUCTS_AT_ONCE
    parts = []
    for top, end in pairwise([0, *np.flatnonzero(np.diff(batch)) + 1, a.shape[0]]):
        crowded = products[top:end].mean() > _PRODUCTS_A_CALL + b.shape[1] / _SCANNED_A_PRODUCT
        if crowded:
            part = _through_dense_rows(a[top:end], b, max(threshold, _TINY))
        else:
            part = blocks.csr(product([(a[top:end], b)], in_order=False))
        parts.append(prune.kernel(part, threshold, select))
    return vstack(parts, format="csr")


def _through_dense_rows(a: Sparse, b: Sparse, threshold: float) -> Block:
    """The entries of ``a @ b`` that reach the threshold, or are the largest of their row."""
    # SciPy's loop adds up spans of b's arrays, each of which ends where the next starts. Backwards,
    # the span from the end of one wanted row to the start of the next is empty, so none is copied.
    if not a.has_sorted_indices or a.shape[1] != b.shape[0]:
        raise ValueError("the left factor must have sorted rows, and fit the right one")
    wanted, width, add = a.indices[::-1], b.shape[1], loop("csc_matvec")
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
def prune(m: Sparse, threshold: float, select: int) -> Block:
    """Among equal entries, the first columns win."""
    counts = np.diff(m.indptr)
    filled = np.flatnonzero(counts)
    floor = np.minimum(np.maximum.reduceat(m.data, m.indptr[filled]), threshold)
    m = ops.only(m, m.data >= np.repeat(floor, counts[filled]))
    long = np.flatnonzero(np.diff(m.indptr) > select)
    for i in long:
        x, cols = (each[m.indptr[i] : m.indptr[i + 1]] for each in (m.data, m.indices))
        least = np.partition(x, -select)[-select]
        x[x < least] = 0
        equal = np.flatnonzero(x == least)
        x[equal[np.argsort(-cols[equal])[: np.count_nonzero(x) - select]]] = 0
    return ops.only(m, m.data > 0) if len(long) else m
