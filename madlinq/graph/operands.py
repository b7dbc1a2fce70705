"""What the algorithms make of their arguments: the arcs of a graph, its weights, its vertices."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from madlinq import ops
from madlinq.linalg.operands import require_square
from madlinq.matrix import Matrix, common_labels, labelled, program
from madlinq.ops import Block, Cluster, Dense, Origin, Tiles, blocks, tile_op
from madlinq.ops.sparse.storage import rows_of

_VERTICES_A_ROUND = 512

graph_program = partial(program, pure=True, single_blocks=True, fills=False)
"""``@program`` for work on tiles of one block each, whose operations need no block programs."""


def graph(G: Any) -> Matrix:
    """``G`` as a Matrix whose rows and columns are alike."""
    matrix = require_square(G)
    try:
        labels = common_labels(matrix.row_labels, matrix.col_labels)
    except ValueError as error:
        # Its advice to drop the labels would give another graph.
        cause = str(error).rpartition("; ")[0]
        raise ValueError(
            f"{cause}; a graph's rows and columns are the same vertices in the same order, "
            "so use read_edges, or labels=(vertices, vertices), or frame[frame.index]"
        ) from None
    return labelled(matrix, labels, labels)


def weighted(G: Any) -> Matrix:
    """``graph(G)``, with weights in float64."""
    matrix = graph(G)
    if matrix.dtype.kind == "c":
        raise TypeError(f"the weights of a graph are real, not {matrix.dtype}; pass abs(G)")
    return matrix.astype(float)


def require_weights(g: Block, origin: Origin) -> None:
    values = g.data if blocks.is_sparse(g) else g
    if not (values.min(initial=0) >= 0 and values.max(initial=0) < np.inf):
        entries = blocks.csr(g).tocoo()
        at = np.argmin((entries.data >= 0) & (entries.data < np.inf))
        i, j = origin[0] + int(entries.row[at]), origin[1] + int(entries.col[at])
        raise ValueError(
            f"weights must be finite and not negative, but entry [{i}, {j}] is {entries.data[at]}"
        )


@graph_program(weight="map")
def arcs(G: Tiles) -> Tiles:
    """A sparse matrix that stores true where ``G`` is not zero, and nothing else."""
    A = Tiles.of(G.layout().like(dtype=np.dtype(bool), sparse=True))
    for i, j in G.indices():
        if not G[i, j].is_zero:
            A[i, j] = _arcs(G[i, j])
    return A


@tile_op(pure=True, out=lambda g: g.fresh(dtype=bool, sparse=True), sparse=True)
def _arcs(g: Block) -> Block:
    # A pivot table has NaN where there is no arc, and yet NaN is not zero.
    if g.dtype.kind in "fc" and np.isnan(g.data if blocks.is_sparse(g) else g).any():
        raise ValueError("the graph has an entry that is NaN; put 0 where there is no arc")
    return blocks.csr(g != 0)


@graph_program
def undirected(G: Tiles) -> Tiles:
    """Sparse, with the heavier of the two arcs between each pair of vertices, and no loops."""
    U = Tiles.of(G.layout().like(sparse=True))
    for i, j in G.indices():
        if not (G[i, j].is_zero and G[j, i].is_zero):
            U[i, j] = _heavier(G[i, j], G[j, i].T)
    return U


@tile_op(pure=True, out=lambda g, _: g.fresh(sparse=True), sparse=True)
def _heavier(g: Block, back: Block, origin: Origin) -> Block:
    require_weights(g, origin)
    require_weights(back.T, origin[::-1])
    edges = blocks.csr(g).maximum(blocks.csr(back))
    if origin[0] == origin[1]:
        edges.data[edges.indices == rows_of(edges)] = 0
    edges.eliminate_zeros()
    return edges


def places(G: Matrix, vertices: Iterable[Any]) -> Dense:
    """The indices of some vertices, which are given by label if ``G`` has labels."""
    labels, found = G.row_labels, []
    wanted = [x.item() if isinstance(x, np.generic) else x for x in vertices]
    if (labels is None or labels.dtype.kind in "iuf") and any(type(x) is bool for x in wanted):
        raise TypeError("vertices are not booleans; list those that a mask selects")
    if labels is None:
        known: Any = range(G.shape[0])
        try:
            wanted = list(map(operator.index, wanted))
        except TypeError:
            raise TypeError("the graph has no labels, so its vertices are integers") from None
    else:
        # Of objects, isin compares each with each, and it takes tuples apart.
        few_words = len(wanted) < 10 and all(type(x) is str for x in wanted)
        by_numpy = labels.dtype.kind in ("iufOU" if few_words else "iuf")
        asked, known = set(wanted), {}
        for at in np.flatnonzero(np.isin(labels, wanted)) if by_numpy else range(len(labels)):
            if (label := labels.item(at)) in asked and known.setdefault(label, at) != at:
                raise ValueError(f"several vertices have the label {label!r}")
    for vertex in wanted:
        if vertex not in known:
            hint = "" if labels is None or not len(labels) else f", such as {labels.item(0)!r}"
            kind = "indices from 0" if labels is None else "labels"
            raise ValueError(
                f"{vertex!r} is not among the graph's {G.shape[0]:,} vertices, "
                f"which go by {kind}{hint}"
            )
        found.append(known[vertex])
    return np.array(found, np.int64)


def sweeps(G: Tiles, rounds: int) -> range:
    """The sweeps over ``G`` to make after so many looks at whether they are done: ever more."""
    return range(min(2 << min(rounds, 5), max(2, _VERTICES_A_ROUND // math.prod(G.grid))))


def in_strips(G: Tiles, entries_a_row: float, cluster: Cluster) -> Tiles:
    """``G`` in strips of whole rows, which fit a node with so many entries in an average row."""
    nbytes = ops.ENTRY_BYTES * entries_a_row * G.shape[0] / G.grid[0]
    strips = ops.subdivided(G.rows, max(1, math.ceil(nbytes / cluster.block_bytes)))
    return ops.recut(G, strips, ops.Axis.whole(G.shape[1]))
