"""What the algorithms make of their arguments: the arcs of a graph, its weights, its vertices.

They work on tiles of one block each, so their operations need no block programs.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from madlinq.matrix import Matrix, as_matrix, labelled, program
from madlinq.matrix.labels import Labels, common
from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.checking.claims import RECOMPUTE
from madlinq.ops.operation import tile_op
from madlinq.ops.programs.mapping import map_tiles
from madlinq.ops.programs.retiling import retile
from madlinq.ops.tile import Tiles
from madlinq.plan.program import Program
from madlinq.plan.sparse_tiling import subdivided
from madlinq.plan.stage import Stage
from madlinq.plan.symbols import Origin

_VERTICES_A_ROUND = 512


def graph(G: Any, bipartite: bool = False) -> Matrix:
    """``G`` in tiles of one block. Unless it is ``bipartite``, rows and columns must be alike."""
    matrix = as_matrix(G)
    square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1]
    if not (square or (bipartite and matrix.ndim == 2)):
        kind = "a matrix" if bipartite else "a square matrix"
        raise ValueError(f"a graph is {kind}, but the shape is {matrix.shape}")
    labels = matrix.row_labels, matrix.col_labels
    if not bipartite:
        labels = (_vertex_labels(*labels),) * 2
    layout = matrix._expr.layout
    rows, cols = subdivided(layout.rows, 1), subdivided(layout.cols, 1)
    if square:
        rows = cols = max(rows, cols, key=lambda axis: axis.count)
    retiled = Matrix(retile(matrix._expr, rows, cols), 2)
    return labelled(retiled, *labels)


def _vertex_labels(rows: Labels, cols: Labels) -> Labels:
    try:
        return common(rows, cols)
    except ValueError as error:
        # Its advice to drop the labels would give another graph.
        cause = str(error).rpartition("; ")[0]
        raise ValueError(
            f"{cause}; a graph's rows and columns are the same vertices in the same order, "
            "so use read_edges, or labels=(vertices, vertices), or frame[frame.index]"
        ) from None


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


def arcs(G: Matrix) -> Matrix:
    """A sparse matrix that stores true where ``G`` is not zero, and nothing else."""
    return Matrix(map_tiles(_arcs, [G._expr], {})[0], 2)


@tile_op(pure=True, out=lambda g: g.fresh(dtype=bool, sparse=True), sparse=True)
def _arcs(g: Block) -> Block:
    # A pivot table has NaN where there is no arc, and yet NaN is not zero.
    if g.dtype.kind in "fc" and np.isnan(g.data if blocks.is_sparse(g) else g).any():
        raise ValueError("the graph has an entry that is NaN; put 0 where there is no arc")
    return blocks.csr(g != 0)


@program(pure=True)
def undirected(G: Tiles) -> Tiles:
    """Sparse, with the heavier of the two arcs between each pair of vertices, and no loops."""
    U = Tiles.of(replace(G.layout(), sparse=True))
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


def rows_of(g: Block) -> Dense:
    """The row of each stored entry."""
    return np.repeat(np.arange(g.shape[0]), np.diff(g.indptr))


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
        near = np.flatnonzero(np.isin(labels, wanted))
        known = dict(zip(labels[near].tolist(), near.tolist(), strict=True))
        if len(known) < len(near):
            for label, at in zip(labels[near].tolist(), near.tolist(), strict=True):
                if known[label] != at and label in wanted:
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


def longest_burst(G: Matrix) -> int:
    """How many sweeps over the tiles of ``G`` one round should have at most."""
    return min(64, max(2, _VERTICES_A_ROUND // G._expr.layout.tiles))


def bursts(G: Matrix) -> Iterator[int]:
    """How many sweeps to make before each look at whether they are done: ever more."""
    count, most = 2, longest_burst(G)
    while True:
        yield count
        count = min(2 * count, most)


def as_tiled(function: Callable[..., Any]) -> Callable[..., tuple[Matrix, ...]]:
    """Like ``@program``, but no argument is retiled, so strips stay strips."""
    made = Program(function, Tiles, check=RECOMPUTE)

    def call(*matrices: Matrix, **params: Any) -> tuple[Matrix, ...]:
        stage = Stage.call(made, [matrix._expr for matrix in matrices], params)
        return tuple(Matrix(expr, 2) for expr in stage.exprs())

    return call
