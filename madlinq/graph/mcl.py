"""Markov clustering (van Dongen, 2000): square the matrix of a random walk, prune, inflate, repeat.

Probabilities are multiples of 2⁻²⁶, so their products and sums are exact in any order. Otherwise
rounding, and with it the tiling, would decide where a vertex halfway between two clusters ends up.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import Any

import numpy as np

from madlinq.errors import NotConverged
from madlinq.matrix import Matrix, iterative, keep, labelled, zeros
from madlinq.counts import count
from madlinq.graph.components import components
from madlinq.graph.operands import graph_program, in_strips, rows_of, undirected, weighted
from madlinq.graph.pruning import expand, prune
from madlinq.graph.splitmix import hashed
from madlinq.graph.vectors import INDEX
from madlinq.ops import ENTRY_BYTES, Axis, Block, Cluster, Dense, Layout, Origin, Tiles, TileType, blocks, only, recut, subdivided, tile_op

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


@iterative(out=lambda G, *_: G.shape[:1], dtype=INDEX)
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
    rows = Tiles.of(Layout(M.rows, Axis.whole(3), INDEX))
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
    n, room = M.shape[0], min(cluster.block_bytes, _PANEL_BYTES) / ENTRY_BYTES
    height = max(1, min(int(room / max(mean, most)), max(256, n // max(16, 4 * cluster.threads))))
    strips, panels = (subdivided(M.cols, math.ceil(x)) for x in (n / height, n * mean / room))
    left, right = recut(M, strips, M.cols), recut(M, M.cols, panels)
    square = Tiles.of(Layout(strips, panels, M.dtype, sparse=True))
    for i, j in square.indices():
        square[i, j] = expand(left[i], right[0, j], threshold=threshold, select=select)
    M = recut(square, strips, M.cols)
    for i in range(M.grid[0] if panels.count > 1 else 0):
        # What survives in a whole row has survived in its panel.
        M[i] = prune(M[i], threshold=threshold, select=select)
    return _inflated(M, power)


@graph_program(axes="ij,ik,gg", whole="jk")
def _attractors(M: Tiles, rows: Tiles, G: Tiles, level: float) -> Tiles:
    for i in range(M.grid[0]):
        M[i] = _first_of_rows(M[i], rows[i], level=level)
    return recut(M, G.rows, G.cols)


@tile_op(pure=True, sparse=True)
def _with_loops(g: Block, origin: Origin) -> Block:
    heaviest, at = g.max(axis=1).toarray().ravel(), np.arange(g.shape[0] + 1)
    return g + blocks.csr((np.where(heaviest, heaviest, 1), origin[0] + at[:-1], at), g.shape)


@tile_op(pure=True, out=lambda m, power: (m.fresh(), TileType(m.rows, (3,), INDEX)), sparse=True)
def _inflate(m: Block, power: float, origin: Origin) -> tuple[Block, Dense]:
    starts, counts = m.indptr[:-1], np.diff(m.indptr)
    x = m.data / np.repeat(np.maximum.reduceat(m.data, starts), counts)
    x = np.rint(x**power / _UNIT)
    x /= np.repeat(np.add.reduceat(x, starts) * _UNIT, counts)
    x = np.rint(x) * _UNIT
    if not np.maximum.reduceat(x, starts).all():
        raise OverflowError(f"mcl takes vertices of fewer than {round(2 / _UNIT):,} neighbours")
    m = only(blocks.csr((x, m.indices, m.indptr), m.shape), x > 0)
    units, starts = (m.data / _UNIT).astype(INDEX), m.indptr[:-1]
    gap = np.maximum.reduceat(units, starts) - np.minimum.reduceat(units, starts)
    entries = np.add.reduceat(hashed(units, m.indices), starts)
    state = hashed(entries, origin[0] + np.arange(len(starts))).view(INDEX)
    return m, np.stack([gap, np.diff(m.indptr), state], axis=1)


@tile_op(pure=True, sparse=True)
def _first_of_rows(m: Block, rows: Dense, level: float) -> Block:
    """A vertex that two clusters attract goes to the first. One that never settled joins all."""
    kept = rows[rows_of(m), 0] > level
    kept[m.indptr[:-1]] = True
    return only(m, kept)
