"""Randomised maximal matching in a bipartite graph, as in Pregel (Malewicz and others, 2010).

In each round every free row asks all its columns, each free column grants one request at random,
and each row accepts one grant at random. The rounds grow with the logarithm of the size.
"""

from __future__ import annotations

from collections.abc import Generator
from itertools import count
from typing import Any

import numpy as np

from madlinq.graph.operands import arcs, graph_program
from madlinq.graph.splitmix import hashed, key_of
from madlinq.graph.vectors import INDEX, gather, scatter, vertices
from madlinq.linalg.operands import planar
from madlinq.matrix import Matrix, iterative, keep, labelled, ones
from madlinq.ops import Dense, Origin, Tiles, blocks, tile_op
from madlinq.ops.blocks import Sparse

_NO_TICKET = np.iinfo(INDEX).max
_NAME = (1 << 40) - 1
"""A ticket is random bits above the index of its holder, so the least one names the winner."""


def matching(G: Any, seed: int | None = 0) -> Matrix:
    """For each row, the index of the column that it is matched with, or −1.

    Entry ``[i, j]``, unless zero, allows the pair. No column is used twice, and no pair can be
    added, so there are at least half as many as there could be. The tiling does not matter.
    """
    G = planar(G)
    if not G.size:
        return labelled(-ones(len(G), INDEX), G.row_labels)
    return labelled(_matching(G, key_of(seed)), G.row_labels)


@iterative(pure=True, out=lambda G, _: G.shape[:1], dtype=INDEX)
def _matching(G: Matrix, key: int) -> Generator[Any, Any, Any]:
    G = yield keep(arcs(G), copies=1)
    mate, taken = vertices(G) * 0 - 1, vertices(G.T) < 0
    for round in count():
        old = mate
        mate, taken = yield keep(_propose(G, mate, taken, vertices(G.T), key_of(key, round)))
        if not (yield (mate != old).any()):
            break
    return mate


@graph_program(axes="ij,i,j,j")
def _propose(G: Tiles, mate: Tiles, taken: Tiles, column: Tiles, key: int) -> tuple[Tiles, Tiles]:
    granted, tickets, best = column.copy(), column.copy(), mate.copy()
    for j in range(G.grid[1]):
        drawn = column[j] * 0 + _NO_TICKET
        for i in range(G.grid[0]):
            if not G[i, j].is_zero:
                drawn = _ask(G[i, j], mate[i], taken[j], drawn, key=key)
        granted[j] = drawn & _NAME  # Out of range if nobody asked.
        tickets[j] = _tickets(column[j], key=key)
    for i in range(G.grid[0]):
        best[i] = mate[i] * 0 + _NO_TICKET
    best = scatter(best, granted, tickets)
    for i in range(G.grid[0]):
        mate[i] = _accept(mate[i], best[i])
    accepted = gather(mate, granted)
    for j in range(G.grid[1]):
        taken[j] = taken[j] | (accepted[j] == column[j])
    return mate, taken


@tile_op(pure=True)
def _tickets(holders: Dense, key: Any) -> Dense:
    return np.asarray((hashed(key, holders) >> np.uint64(2)).astype(INDEX) & ~_NAME | holders)


@tile_op(pure=True, out=lambda *forms, key: forms[-1].fresh(), overwrites=(3,), sparse=True)
def _ask(g: Sparse, mate: Dense, taken: Dense, drawn: Dense, key: int, origin: Origin) -> Dense:
    free = np.flatnonzero(mate < 0)
    asked, drawn = g[free].tocoo(), blocks.own(drawn)
    open = ~taken[asked.col, 0]
    rows, cols = free[asked.row[open]], asked.col[open].astype(INDEX)
    tickets = _tickets.kernel(origin[0] + rows, hashed(key, origin[1] + cols))
    np.minimum.at(drawn[:, 0], cols, tickets)
    return drawn


@tile_op(pure=True)
def _accept(mate: Dense, best: Dense) -> Dense:
    return np.where(best == _NO_TICKET, mate, best & _NAME)
