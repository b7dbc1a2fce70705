"""Semi-clusters, as in Pregel (Malewicz and others, 2010): small, close groups that may overlap.

Each vertex starts as a group of its own. In each superstep it hears its neighbours' best groups,
joins those that have room, passes the best on, and remembers the best that it belongs to.

A *record* is a group's members in order, padded with infinity, then the weight of the edges inside
it, then the sum of its members' degrees. A *table* has a row of ``count`` records for each vertex.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from madlinq import counts
from madlinq.graph.operands import graph_program, in_strips, undirected, weighted
from madlinq.graph.vectors import INDEX
from madlinq.matrix import Matrix, iterative, keep, labelled, zeros
from madlinq.ops import Axis, Cluster, Dense, Layout, Origin, Tiles, tile_op
from madlinq.ops.blocks import Sparse

_ENTRIES_AT_ONCE = 1 << 19


class _Rules(NamedTuple):
    size: int
    groups: int
    boundary: float


def semi_clusters(
    G: Any, size: int = 4, count: int = 2, boundary: float = 0.5, iterations: int | None = None
) -> tuple[Matrix, Matrix]:
    """For each vertex, its ``count`` best groups of up to ``size`` vertices: ``members, scores``.

    A group scores the weight of the edges inside it, less ``boundary`` times that of the edges that
    leave it, over its number of pairs. Two vertices are joined by the heavier arc between them.

    A row of ``members`` holds ``size`` indices for each group, best group first, padded with −1. A
    vertex alone scores −inf, and a missing group NaN. It stops when no vertex finds a better group,
    or after ``iterations``.
    """
    G = weighted(G)
    size, count = counts.count("size", size), counts.count("count", count)
    iterations = None if iterations is None else counts.count("iterations", iterations, least=0)
    if not 0 <= boundary < math.inf:
        raise ValueError(f"boundary must be finite and not negative, not {boundary}")
    members, scores = (
        _semi_clusters(G, _Rules(size, count, float(boundary)), iterations)
        if G.size
        else (zeros((0, count * size), INDEX), zeros((0, count)))
    )
    return labelled(members, G.row_labels), labelled(scores, G.row_labels)


@iterative(
    pure=True,
    out=lambda G, rules, _: [(len(G), rules.groups * rules.size), (len(G), rules.groups)],
    dtype=[INDEX, float],
)
def _semi_clusters(G: Matrix, rules: _Rules, iterations: int | None) -> Generator[Any, Any, Any]:
    G = yield keep(undirected(G), copies=1)
    degree = int((yield G.count_nonzero())) / len(G)
    G, own = yield keep(_start(G, degree, rules), copies=1)
    told, done = own, 0
    while done != iterations:
        old, done = own, done + 1
        told, own = yield keep(_superstep(G, told, own, rules=rules))
        if not (yield (own != old).any()):
            break
    records = own.reshape(-1, rules.size + 2)
    members = np.nan_to_num(records[:, : rules.size], posinf=-1).astype(INDEX)
    return members.reshape(len(G), -1), _scores(records, rules).reshape(len(G), -1)


@graph_program
def _start(G: Tiles, degree: float, rules: _Rules, cluster: Cluster) -> tuple[Tiles, Tiles]:
    width = rules.groups * (rules.size + 2)
    G = in_strips(G, max(degree, width), cluster)
    own = Tiles.of(Layout(G.rows, Axis.whole(width), G.dtype))
    for i in range(G.grid[0]):
        own[i] = _alone(own[i], G[i], rules=rules)
    return G, own


@graph_program(axes="ij,ik,ik", whole="jk", holds=6)
def _superstep(G: Tiles, told: Tiles, own: Tiles, rules: _Rules) -> tuple[Tiles, Tiles]:
    heard = Tiles.zeros(own)
    for i in range(G.grid[0]):
        heard[i] = heard[i] + np.inf
        for j, start in enumerate(G.rows.starts[:-1]):
            heard[i], own[i] = _hear(heard[i], own[i], G[i], told[j], start=start, rules=rules)
    return heard, own


@tile_op(pure=True, sparse=True)
def _alone(zero: Dense, g: Sparse, rules: _Rules, origin: Origin) -> Dense:
    table = np.full(zero.shape, np.inf)
    table[:, 0] = origin[0] + np.arange(len(table))
    table[:, rules.size], table[:, rules.size + 1] = 0, g.sum(axis=1)
    if table[:, rules.size + 1].max() * rules.size * (1 + rules.boundary) == np.inf:
        raise ValueError("the weights of a vertex's edges are too large; scale them")
    return table


@tile_op(pure=True, out=lambda heard, own, *_, **__: (heard.fresh(), own.fresh()), sparse=True)
def _hear(
    heard: Dense, own: Dense, g: Sparse, told: Dense, start: int, rules: _Rules, origin: Origin
) -> tuple[Dense, Dense]:
    """Rows ``g`` of the graph take in what the vertices from ``start`` on have ``told``."""
    heard, own, size = heard.copy(), own.copy(), rules.size
    edges, degree = g[:, start : start + len(told)].tocoo(), g.sum(axis=1)
    step = max(1, _ENTRIES_AT_ONCE // told.shape[1])
    for first in range(0, edges.nnz, step):
        row = np.repeat(edges.row[first : first + step].astype(INDEX), rules.groups)
        records = told[edges.col[first : first + step]].reshape(len(row), -1)
        row, records = (x[records[:, 0] < np.inf] for x in (row, records))
        inside = (records[:, :size] == origin[0] + row[:, None]).any(axis=1)
        room = ~inside & (records[:, size - 1] == np.inf)
        joiner, grown = row[room], records[room]
        for members in grown[:, : size - 1].T:
            if len(at := np.flatnonzero(members < np.inf)):
                grown[at, size] += g[joiner[at], members[at].astype(INDEX)]
        grown[:, size + 1] += degree[joiner]
        grown[:, size - 1] = origin[0] + joiner
        grown[:, :size].sort(axis=1)
        _enter(heard, np.append(row, joiner), np.vstack([records, grown]), rules)
        _enter(own, np.append(row[inside], joiner), np.vstack([records[inside], grown]), rules)
    return heard, own


def _enter(table: Dense, row: Dense, records: Dense, rules: _Rules) -> None:
    """Keep each row's best distinct groups, old or new. Of equals, the first members win."""
    slots = table.reshape(len(table), rules.groups, -1)
    # Most fall at once, for the row is full of better ones.
    hopeful = ~(_scores(records, rules) < _scores(slots[row, -1], rules))
    row, records = row[hopeful], records[hopeful]
    touched = np.unique(row)
    old, slot = np.nonzero(slots[touched, :, 0] < np.inf)
    row, records = np.append(row, touched[old]), np.vstack([records, slots[touched[old], slot]])
    keys, scores = np.column_stack([row, records[:, : rules.size]]), _scores(records, rules)
    order = np.lexsort([-records[:, -1], -records[:, -2], -scores, *keys.T[::-1]])
    order = order[np.append(True, (keys[order[1:]] != keys[order[:-1]]).any(axis=1))[: len(order)]]
    order = order[np.lexsort([-scores[order], row[order]])]
    place = np.arange(len(order)) - np.searchsorted(row[order], row[order])
    best = place < rules.groups
    slots[row[order[best]], place[best]] = records[order[best]]


def _scores(records: Any, rules: _Rules) -> Any:
    members = (records[:, : rules.size] < np.inf).sum(axis=1)
    inner, degrees = records[:, rules.size :].T
    score = (inner - rules.boundary * (degrees - 2 * inner)) / (members * (members - 1) / 2)
    return np.where(members == 1, -np.inf, score)
