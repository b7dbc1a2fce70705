"""Betweenness centrality, by Brandes's algorithm on many sources at once (Buluç and Gilbert, 2011).

A *level* is a sparse matrix with a row for each source. It counts the shortest paths to the
vertices at one distance from that source. Levels are found outwards, and credited inwards.
"""

from __future__ import annotations

from collections.abc import Generator, Iterable
from typing import Any

import numpy as np

from madlinq import counts, ops
from madlinq.graph.operands import arcs, graph, graph_program, places, sweeps
from madlinq.matrix import Matrix, from_array, iterative, keep, labelled, zeros
from madlinq.ops import Block, Cluster, Dense, Sparse, Tiles, blocks, tile_op
from madlinq.ops.sparse.storage import rows_of

_BLOCK_BYTES = 16 << 20
_STRIPS = 4
_FEWEST_SOURCES = 64


def betweenness(
    G: Any, sources: Iterable[Any] | None = None, samples: int | None = None, seed: int | None = 0
) -> Matrix:
    """For each vertex, its share of the shortest paths, summed over ordered pairs of others.

    Halve it for an undirected graph. Weights play no part. Given ``sources``, only paths from those
    count. Given ``samples``, so many sources are drawn, and the sum is scaled up to estimate all.
    """
    G = graph(G)
    n, scale = len(G), 1.0
    samples = None if samples is None else counts.count("samples", samples)
    chosen = None
    if sources is not None:
        if samples is not None:
            raise ValueError("betweenness takes sources= or samples=, not both")
        several = np.iterable(sources) and not isinstance(sources, str)
        chosen = np.unique(places(G, sources if several else [sources]))
    elif samples is not None and samples < n:
        chosen, scale = np.sort(np.random.default_rng(seed).choice(n, samples, False)), n / samples
    if n < 3:
        return labelled(zeros(n), G.row_labels)
    return labelled(_betweenness(G, chosen) * scale, G.row_labels)


@iterative(pure=True, out=lambda G, *_, **__: G.shape[:1], dtype=float)
def _betweenness(G: Matrix, chosen: Dense | None, cluster: Cluster) -> Generator[Any, Any, Any]:
    G = arcs(G).astype(float)
    G, back = yield keep((G, arcs(G.T).astype(float)), copies=1)
    batch = _STRIPS * max(
        1, min(cluster.block_bytes, _BLOCK_BYTES) // (ops.ENTRY_BYTES * G.block[1])
    )
    total, sources = zeros(len(G)), range(len(G)) if chosen is None else chosen
    for first in range(0, len(sources), batch):
        level: Any = _first_level(G, np.array(sources[first : first + batch]))
        seen = level.astype(bool)
        rounds: list[list[Matrix]] = []
        while level is not None:
            seen, *found = yield keep(_outwards(G, level, seen, len(rounds)), copies=1)
            sizes = yield tuple(level.max() for level in found)
            rounds.append(found[: np.count_nonzero(sizes)])
            level = found[-1] if sizes[-1] else None
        owed = None
        for levels in filter(None, reversed(rounds)):
            total, owed = yield keep(_inwards(back, total, owed, *levels))
    return total


def _first_level(G: Matrix, sources: Dense) -> Matrix:
    count, n = len(sources), len(G)
    height = -(-count // min(_STRIPS, max(1, count * n // _FEWEST_SOURCES**2)))
    marks = blocks.csr((np.ones(count), sources, np.arange(count + 1)), (count, n))
    return from_array(marks, tile=(height, G.tile[1]))


@graph_program(axes="ii,si,si")
def _outwards(G: Tiles, level: Tiles, seen: Tiles, rounds: int) -> list[Tiles]:
    """The vertices seen so far, and the next few levels."""
    levels = []
    for _ in sweeps(G, rounds):
        level = _times(level, G)
        for at in level.indices():
            if not level[at].is_zero:
                level[at], seen[at] = _discover(level[at], seen[at])
        levels.append(level)
    return [seen, *levels]


@graph_program(axes="ii,i,si,si")
def _inwards(back: Tiles, total: Tiles, owed: Tiles | None, *levels: Tiles) -> tuple[Tiles, Tiles]:
    """Credit levels, the last first. ``owed`` is what each path to the level after them earns."""
    for level in reversed(levels):
        owed = Tiles.zeros(level) if owed is None else _times(owed, back)
        for i, j in level.indices():
            if level[i, j].is_zero:
                owed[i, j] = level[i, j]
            else:
                owed[i, j], total[j] = _credit(level[i, j], owed[i, j], total[j])
    return total, owed or levels[0]


def _times(A: Tiles, G: Tiles) -> Tiles:
    # Stacking the tiles of G would copy them all for each level, however few vertices it has.
    C = Tiles.zeros(A)
    for i, j in C.indices():
        for k in range(G.grid[0]):
            C[i, j] += A[i, k] @ G[k, j]
    return C


@tile_op(
    pure=True,
    out=lambda paths, seen: (paths.fresh(), seen.fresh(sparse=False)),
    overwrites=(1,),
    sparse=True,
)
def _discover(paths: Sparse, seen: Block) -> tuple[Block, Dense]:
    seen, at = blocks.own(seen), (rows_of(paths), paths.indices)
    paths = ops.only(paths, ~seen[at])
    seen[at] = True
    if paths.data.max(initial=0) > 1e300:
        raise OverflowError("two vertices have over 1e300 shortest paths, too many to count")
    return paths, seen


@tile_op(pure=True, out=lambda paths, _, x: (paths.fresh(), x.fresh()), sparse=True)
def _credit(paths: Sparse, owed: Block, total: Dense) -> tuple[Block, Dense]:
    # δᵥ = σᵥ Σ (1 + δᵤ) / σᵤ, over the arcs from v to the next level.
    each = owed[rows_of(paths), paths.indices] if paths.nnz else paths.data
    earned = np.bincount(paths.indices, each * paths.data, len(total))
    passed = blocks.csr((each + 1 / paths.data, paths.indices, paths.indptr), paths.shape)
    return passed, total[:, 0] + earned
