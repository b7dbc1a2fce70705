"""Breadth-first search."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

from madlinq.matrix import Matrix, iterative, keep, labelled
from madlinq.graph.operands import arcs, graph, places
from madlinq.graph.relaxation import FAR, relax
from madlinq.graph.vectors import INDEX, vertices


def bfs(G: Any, source: Any) -> Matrix:
    """For each vertex, the fewest arcs on a path to it from ``source``, or −1 if there is none.

    ``source`` is a label if ``G`` has labels, and otherwise an index. Weights play no part.
    """
    G = graph(G)
    return labelled(_bfs(G, int(places(G, [source])[0])), G.row_labels)


@iterative(out=lambda G, _: G.shape[:1], dtype=INDEX)
def _bfs(G: Matrix, source: int) -> Generator[Any, Any, Any]:
    G = yield keep(arcs(G), copies=1)
    level = yield from relax(G, (vertices(G) != source) * FAR, step=1)
    return (level + 1) * (level < FAR) - 1
