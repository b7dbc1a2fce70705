"""Scaling a sparse matrix, and moving large entries to its diagonal, as HSL's MC64 does.

Scales are powers of two, and so change no digit.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra, maximum_flow

from madlinq.linalg.multifrontal.ordering import Indices
from madlinq.ops import Dense
from madlinq.ops.sparse.storage import rows_of

CODES_A_BIT = 16
"""The size of an entry is given as so many times its binary logarithm."""
_WEAK_BITS = 4
"""A diagonal that is never smaller than its row and column by more than this needs no matching."""
_STEPS_A_BIT = 4
_MOST_SWEEPS = 200


class Scaling(NamedTuple):
    """The entries of ``(2^row_powers · A · 2^col_powers)[rows]`` are about 1 at most."""

    rows: Indices
    row_powers: Indices
    col_powers: Indices


class SingularMatrix(np.linalg.LinAlgError):
    def __init__(self, column: int) -> None:
        super().__init__(f"singular matrix: resolution failed at diagonal {column}")

    def __reduce__(self) -> tuple[Any, ...]:
        return np.linalg.LinAlgError, self.args


def symmetrically(diagonal: Dense) -> Scaling:
    """With a diagonal that is near 1, if it is positive."""
    powers = -(np.frexp(diagonal)[1].astype(np.intp) // 2)
    return Scaling(np.arange(len(diagonal)), powers, powers)


def matched(A: csr_array) -> Scaling:
    """With the largest product that a diagonal can have, unless its own is large enough.

    ``A`` has the sizes of the entries.
    """
    n, i, j, sizes = A.shape[0], rows_of(A), A.indices.astype(np.intp), A.data / CODES_A_BIT
    down, across, rows, costs = np.zeros(n), np.zeros(n), np.arange(n), -sizes
    for share in (0.5, 0.5, 0.5, 1):  # Ruiz's equilibration
        for powers, lines in (down, i), (across, j):
            powers += (step := share * _least(costs, lines, n))
            costs -= step.take(lines)
    if np.count_nonzero(costs[i == j] <= _WEAK_BITS) < n:
        costs = np.round(costs * _STEPS_A_BIT)  # Whole numbers tie, and ties make the search short.
        rows = _cheapest(i, j, costs, n)
        down += _potentials(csr_array((costs, j, A.indptr), A.shape), rows) / _STEPS_A_BIT
        across += _least(-(sizes + down[i] + across[j]), j, n)
    return Scaling(rows, np.round(down).astype(np.intp), np.round(across).astype(np.intp))


def _cheapest(i: Indices, j: Indices, costs: Dense, n: int) -> Indices:
    """The row of each column in a matching of least cost, by the Hungarian method.

    Each phase matches all that it can at no cost, and then makes the shortest path to each column
    that is left free of cost. SciPy's own matchings take minutes on a shuffled grid of 40,000.
    """
    costs = costs - _least(costs, i, n)[i]
    rows, own = np.full(n, -1), i[(i == j) & (costs == 0)]
    rows[own] = own
    while True:
        _augment(rows, i[tight := costs == 0], j[tight])
        spare, lacking = _unmatched(rows)
        if not len(lacking):
            return rows
        # A column that is matched shares the vertex of its row.
        vertex = np.where(rows < 0, n + np.arange(n), rows)
        starts = np.searchsorted(i, np.arange(2 * n + 1))
        graph = csr_array((costs, vertex[j], starts), (2 * n, 2 * n))
        far = dijkstra(graph, indices=spare, min_only=True)
        if (lost := lacking[np.isinf(far[n + lacking])]).size:
            raise SingularMatrix(lost[0])  # No choice of pivots reaches this column.
        far = np.minimum(far, far[n + lacking].max())
        costs = costs + far[i] - far[graph.indices]


def _unmatched(rows: Indices) -> tuple[Indices, Indices]:
    """The rows and the columns."""
    taken = np.bincount(rows + 1, minlength=len(rows) + 1)[1:]
    return np.flatnonzero(taken == 0), np.flatnonzero(rows < 0)


def _augment(rows: Indices, i: Indices, j: Indices) -> None:
    """Match as many more as these entries allow, as a flow from spare rows to spare columns."""
    n, (spare, lacking), used = len(rows), _unmatched(rows), rows[j] == i
    source, sink = 2 * n, 2 * n + 1
    tails = np.concatenate([np.where(used, n + j, i), np.full(len(spare), source), n + lacking])
    heads = np.concatenate([np.where(used, i, n + j), spare, np.full(len(lacking), sink)])
    pipes = csr_array((np.ones(len(tails), np.int32), (tails, heads)), (sink + 1,) * 2)
    flow = maximum_flow(pipes, source, sink).flow.tocoo()
    new = (flow.data > 0) & (flow.row < n)
    rows[flow.col[new] - n] = flow.row[new]


def _least(values: Dense, lines: Dense, n: int) -> Dense:
    least = np.full(n, np.inf)
    np.minimum.at(least, lines, values)
    return np.where(least < np.inf, least, 0)


def _potentials(costs: csr_array, rows: Indices) -> Dense:
    """How far to scale each row, so that the matched entry is the largest of each column.

    These are shortest paths, by Bellman and Ford. Stopping early only leaves a poorer scaling.
    """
    owner = rows[costs.indices]
    slack = costs.data - costs[rows].diagonal()[costs.indices]
    potentials = np.zeros(len(rows))
    for _ in range(_MOST_SWEEPS):
        lower = np.minimum.reduceat(slack + potentials[owner], costs.indptr[:-1])
        if np.array_equal(lower, potentials):
            break
        potentials = lower
    return potentials
