"""Markov clustering (van Dongen, 2000): square the matrix of a random walk, prune, inflate, repeat.

Chances are whole multiples of 2⁻²⁶, so their products and sums are exact in any order. Otherwise
rounding, and with it the tiling, would decide where a vertex halfway between two clusters ends up.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np

from madlinq import client
from madlinq.counts import count
from madlinq.errors import NotConverged
from madlinq.graph.components import components
from madlinq.graph.operands import as_tiled, undirected, weighted
from madlinq.graph.pruning import expand, prune
from madlinq.graph.vectors import INDEX
from madlinq.matrix import Matrix, iterative, keep, labelled, zeros
from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.copying import recut
from madlinq.ops.operation import tile_op
from madlinq.ops.sparse.storage import only
from madlinq.ops.tile import Tiles
from madlinq.plan.sparse_tiling import ENTRY_BYTES, subdivided
from madlinq.plan.symbols import Origin
from madlinq.plan.tile_type import TileType
from madlinq.plan.tiling import Axis, Layout

_UNIT = 2.0**-26
_PANEL_BYTES = 256 << 20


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
    largest. ``NotConverged`` is raised after ``max_iterations``.
    """
    G = weighted(G)
    if not 1 < inflation < math.inf:
        raise ValueError(f"inflation must be above 1, not {inflation}")
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold is a chance, from 0 to 1, not {threshold}")
    select, max_iterations = count("select", select), count("max_iterations", max_iterations)
    if len(G) < 2:
        return labelled(zeros(len(G), INDEX), G.row_labels)
    limit_bytes = min(client.likely_cluster().block_bytes, _PANEL_BYTES)
    found = _mcl(G, float(inflation), float(threshold), select, max_iterations, limit_bytes)
    return labelled(found, G.row_labels)


@iterative(out=lambda G, *_: G.shape[:1], dtype=INDEX)
def _mcl(
    G: Matrix, inflation: float, threshold: float, select: int, iterations: int, limit_bytes: int
) -> Generator[Any, Any, Any]:
    n, axis = len(G), G._expr.layout.rows
    # The walk is kept in strips of whole rows, which fit in memory however they fill.
    height = max(1, min(limit_bytes // (ENTRY_BYTES * min(n, select)), max(256, n // 16)))
    strips = subdivided(axis, -(-axis.block // height))
    M, rows = yield keep(_start(undirected(G), strips=strips))
    entries = yield rows[:, 1].sum()
    for _ in range(iterations):
        panels = subdivided(Axis.whole(n), math.ceil(entries * ENTRY_BYTES / limit_bytes))
        M, rows = yield keep(
            _iterate(M, panels=panels, threshold=threshold, select=select, power=inflation)
        )
        gap, entries = yield rows[:, 0].max(), rows[:, 1].sum()
        # In the limit a row's entries are equal, but for what inflation is too weak to round apart.
        if gap <= _UNIT * 2 * inflation / (inflation - 1):
            return components(_attractors(M, axis=axis)[0])
    raise NotConverged(
        f"mcl had not settled after {iterations:,} iterations; raise inflation or max_iterations"
    )


def _blank(rows: Axis) -> tuple[Tiles, Tiles]:
    """A walk, and for each row the gap between its extreme entries, and their number."""
    walk = Layout(rows, Axis.whole(rows.length), np.dtype(float), sparse=True)
    return Tiles.of(walk), Tiles.of(replace(walk, cols=Axis.whole(2), sparse=False))


@as_tiled
def _start(G: Tiles, strips: Axis) -> tuple[Tiles, Tiles]:
    G, (M, rows) = recut(G, strips, Axis.whole(strips.length)), _blank(strips)
    for i in range(strips.count):
        M[i], rows[i] = _inflate(_with_loops(G[i]), power=1.0)
    return M, rows


@as_tiled
def _iterate(
    M: Tiles, panels: Axis, threshold: float, select: int, power: float
) -> tuple[Tiles, Tiles]:
    right = recut(M, M.cols, panels)
    square = Tiles.of(Layout(M.rows, panels, M.dtype, sparse=True))
    for i, j in square.indices():
        square[i, j] = expand(M[i], right[0, j], threshold=threshold, select=select)
    square, (M, rows) = recut(square, M.rows, M.cols), _blank(M.rows)
    for i in range(M.grid[0]):
        if panels.count > 1:  # What survives in a whole row has survived in its panel.
            square[i] = prune(square[i], threshold=threshold, select=select)
        M[i], rows[i] = _inflate(square[i], power=power)
    return M, rows


@as_tiled
def _attractors(M: Tiles, axis: Axis) -> Tiles:
    for i in range(M.grid[0]):
        M[i] = _first_of_rows(M[i])
    return recut(M, axis, axis)


@tile_op(pure=True, sparse=True)
def _with_loops(g: Block, origin: Origin) -> Block:
    heaviest, at = g.max(axis=1).toarray().ravel(), np.arange(g.shape[0] + 1)
    return g + blocks.csr((np.where(heaviest, heaviest, 1), origin[0] + at[:-1], at), g.shape)


@tile_op(pure=True, out=lambda m, power: (m.fresh(), TileType(m.rows, (2,), float)), sparse=True)
def _inflate(m: Block, power: float) -> tuple[Block, Dense]:
    starts, counts = m.indptr[:-1], np.diff(m.indptr)
    x = m.data / np.repeat(np.maximum.reduceat(m.data, starts), counts)
    x = np.rint(x**power / _UNIT)
    x /= np.repeat(np.add.reduceat(x, starts) * _UNIT, counts)
    x = np.rint(x) * _UNIT
    if not np.maximum.reduceat(x, starts).all():
        raise OverflowError(f"mcl takes vertices of fewer than {round(2 / _UNIT):,} neighbours")
    m = only(blocks.csr((x, m.indices, m.indptr), m.shape), x > 0)
    most, least = (f.reduceat(m.data, m.indptr[:-1]) for f in (np.maximum, np.minimum))
    return m, np.stack([most - least, np.diff(m.indptr)], axis=1)


@tile_op(pure=True, sparse=True)
def _first_of_rows(m: Block) -> Block:
    """A vertex that two clusters attract goes to the one with the first attractor."""
    first = m.indptr[:-1]
    return blocks.csr((m.data[first], m.indices[first], np.arange(len(m.indptr))), m.shape)
