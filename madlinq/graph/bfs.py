"""Breadth-first search, by Bellman–Ford relaxation: ``xⱼ = min(xⱼ, xᵢ + step)`` along each arc.

Only a vertex whose value fell tells its neighbours. A value crosses a whole diagonal tile in one
sweep, so a long path costs a sweep for each time that it changes tiles, not for each arc.
"""

from __future__ import annotations

from collections.abc import Generator
from itertools import count
from typing import Any

import numpy as np

from madlinq.graph.operands import arcs, graph, graph_program, places, sweeps
from madlinq.graph.vectors import INDEX, vertices
from madlinq.matrix import Matrix, iterative, keep, labelled
from madlinq.ops import Dense, Tiles, blocks, tile_op
from madlinq.ops.blocks import Sparse

FAR = 1 << 52
"""Above every value, and exact as a double."""


def bfs(G: Any, source: Any) -> Matrix:
    """For each vertex, the fewest arcs on a path to it from ``source``, or −1 if there is none.

    ``source`` is a label if ``G`` has labels, and otherwise an index. Weights play no part.
    """
    G = graph(G)
    return labelled(_bfs(G, int(places(G, [source])[0])), G.row_labels)


@iterative(pure=True, out=lambda G, _: G.shape[:1], dtype=INDEX)
def _bfs(G: Matrix, source: int) -> Generator[Any, Any, Any]:
    G = yield keep(arcs(G), copies=1)
    level = yield from relax(G, (vertices(G) != source) * FAR, step=1)
    return (level + 1) * (level < FAR) - 1


def relax(G: Matrix, x: Matrix, step: int) -> Generator[Any, Any, Matrix]:
    told = np.maximum(x, FAR)
    for rounds in count():
        x, told = yield keep(_sweeps(G, x, told, step, rounds))
        if not (yield (x < told).any()):
            break
    return x


@graph_program
def _sweeps(G: Tiles, x: Tiles, told: Tiles, step: int, rounds: int) -> tuple[Tiles, Tiles]:
    for _ in sweeps(G, rounds):
        for i in range(G.grid[0]):
            if not G[i, i].is_zero:
                x[i] = _settle(x[i], G[i, i], told[i], step=step)
        news = x.copy()
        for i, j in G.indices():
            if i != j and not G[i, j].is_zero:
                x[j] = offer(x[j], G[i, j], news[i], told[i], step=step)
        told = news
    return x, told


@tile_op(pure=True, overwrites=(0,), sparse=True)
def offer(x: Dense, g: Sparse, news: Dense, told: Dense, step: int) -> Dense:
    """Lower ``x`` by the arcs of ``g`` from the rows whose ``news`` is below what they ``told``."""
    x, rows = blocks.own(x), np.flatnonzero(news < told)
    if len(rows):
        part = g[rows]
        offers = np.repeat(news[rows, 0] + step, np.diff(part.indptr))
        np.minimum.at(x[:, 0], part.indices, offers)
    return x


@tile_op(pure=True, sparse=True)
def _settle(x: Dense, g: Sparse, told: Dense, step: int) -> Dense:
    from scipy.sparse.csgraph import dijkstra

    near = offer.kernel(x.copy(), g, x, told, step)
    rows = np.flatnonzero(near < x).astype(g.indices.dtype)
    if not len(rows):
        return x
    # Shortest paths from an extra vertex, which reaches each of those at the cost of its value.
    n = len(x)
    costs = np.concatenate([np.full(g.nnz, float(step)), near[rows, 0]])
    starts = np.append(g.indptr, g.indptr.dtype.type(g.nnz + len(rows)))
    paths = blocks.csr((costs, np.append(g.indices, rows), starts), shape=(n + 1, n + 1))
    return np.asarray(np.minimum(x[:, 0], dijkstra(paths, indices=[n])[0, :n]), x.dtype)
