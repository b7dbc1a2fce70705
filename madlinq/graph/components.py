"""Connected components.

Weak ones come from FastSV (Zhang, Azad and Hu, 2020), whose rounds grow with the logarithm of the
number of vertices, whatever the diameter.

For strong ones, vertices get random ranks, and each learns the least rank that reaches it and the
least that it reaches. The two agree just in the component of the vertex with that rank. No cycle
joins vertices that learnt different ranks, so the arcs between them go, and the rest starts again.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

from madlinq.graph.bfs import FAR, offer, relax
from madlinq.graph.operands import arcs, graph, graph_program, undirected
from madlinq.graph.vectors import INDEX, gather, numbered, scatter, vertices
from madlinq.matrix import Matrix, iterative, keep, labelled, zeros
from madlinq.ops import Block, Dense, Sparse, Tiles, only, tile_op
from madlinq.ops.sparse.storage import rows_of


def components(G: Any, connection: str = "weak") -> Matrix:
    """A component number for each vertex, from 0 in the order of the components' first vertices.

    In a ``"weak"`` component arcs may be followed either way. In a ``"strong"`` one, each vertex
    reaches every other along them.
    """
    if connection not in ("weak", "strong"):
        raise ValueError(f"connection is 'weak' or 'strong', not {connection!r}")
    G = graph(G)
    if len(G) < 2:
        return labelled(zeros(len(G), INDEX), G.row_labels)
    return labelled(_components(G, connection == "strong"), G.row_labels)


@iterative(pure=True, out=lambda G, _: G.shape[:1], dtype=INDEX)
def _components(G: Matrix, strong: bool) -> Generator[Any, Any, Any]:
    G = (yield from _on_cycles(arcs(G))) if strong else arcs(G)
    G = yield keep(undirected(G), copies=1)
    parent = vertices(G)
    while True:
        old, parent = parent, (yield keep(_hook(G, parent)))
        if not (yield (parent < old).any()):
            return numbered(parent)


@graph_program
def _hook(G: Tiles, parent: Tiles) -> Tiles:
    grandparent = gather(parent, parent)
    least = grandparent.copy()
    for i in range(G.grid[0]):
        untold = grandparent[i] + 1
        for j in range(G.grid[1]):
            if not G[i, j].is_zero:
                least[j] = offer(least[j], G[i, j], grandparent[i], untold, step=0)
    # Both a vertex and its parent adopt the least grandparent around the vertex.
    return scatter(least, parent, least)


def _on_cycles(G: Matrix) -> Generator[Any, Any, Any]:
    """The arcs of ``G`` whose ends are in one strong component."""
    # Each line permutes the integers below FAR, so no two vertices get one rank.
    rank = vertices(G)
    for factor in (0x3779B97F4A7C15, 0x58476D1CE4E5B9, 0x5049BB133111EB):
        rank = (rank * factor) & (FAR - 1)
        rank = rank ^ (rank >> 26)
    while True:
        G, back = yield keep((G, arcs(G.T)), copies=1)
        reached_by = yield from relax(G, rank, step=0)
        reaches = yield from relax(back, rank, step=0)
        G = _between_equals(G, reached_by, reaches)
        if not (yield (reached_by != reaches).any()):
            return G


@graph_program
def _between_equals(G: Tiles, x: Tiles, y: Tiles) -> Tiles:
    for i, j in G.indices():
        if not G[i, j].is_zero:
            G[i, j] = _cut(G[i, j], x[i], x[j], y[i], y[j])
    return G


@tile_op(pure=True, sparse=True)
def _cut(g: Sparse, x_from: Dense, x_to: Dense, y_from: Dense, y_to: Dense) -> Block:
    rows, cols = rows_of(g), g.indices
    return only(g, (x_from[rows, 0] == x_to[cols, 0]) & (y_from[rows, 0] == y_to[cols, 0]))
