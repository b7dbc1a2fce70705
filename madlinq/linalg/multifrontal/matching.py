"""Scaling a sparse matrix, and moving large entries to its diagonal, as HSL's MC64 does.

Scales are powers of two, and so change no digit.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching, min_weight_full_bipartite_matching

from madlinq.linalg.multifrontal.ordering import Indices
from madlinq.linalg.multifrontal.symbolic import inverse
from madlinq.ops import Dense

_WEAK_BITS = 4
"""A diagonal that is never smaller than its row and column by more than this needs no matching."""
_STEPS_A_BIT = 4
_MOST_SWEEPS = 200


class Scaled(NamedTuple):
    """``matrix = (2^row_powers · A · 2^col_powers)[rows]``, whose entries are about 1 at most."""

    matrix: csr_array
    rows: Indices
    row_powers: Indices
    col_powers: Indices


class StructurallySingular(Exception):
    """No choice of pivots reaches this column."""


def rows_of(A: csr_array) -> Indices:
    return np.repeat(np.arange(A.shape[0]), np.diff(A.indptr))


def ldexp(values: Dense, powers: Indices) -> Dense:
    """``values · 2^powers``, for complex values too."""
    parts = np.ascontiguousarray(values).view(values.real.dtype).reshape(len(values), -1)
    scaled: Dense = np.ldexp(parts, powers[:, None]).view(values.dtype)
    return scaled.reshape(values.shape)


def symmetrically(A: csr_array) -> Scaled:
    """With a diagonal that is near 1, if it is positive."""
    powers = -(np.frexp(A.diagonal().real)[1].astype(np.intp) // 2)
    return _scaled(A, np.arange(A.shape[0]), powers, powers)


def matched(A: csr_array) -> Scaled:
    """With the largest product that a diagonal can have, unless its own is large enough."""
    n, i, j = A.shape[0], rows_of(A), A.indices
    sizes = np.log2(np.maximum(abs(A.data.real), abs(A.data.imag)))
    down, across, rows = np.zeros(n), np.zeros(n), np.arange(n)
    for share in (0.5, 0.5, 0.5, 1):  # Ruiz's equilibration
        down -= share * _largest(sizes + down[i] + across[j], i, n)
        across -= share * _largest(sizes + down[i] + across[j], j, n)
    costs = -(sizes + down[i] + across[j])
    if np.count_nonzero((i == j) & (costs <= _WEAK_BITS)) < n:
        if (lacking := np.flatnonzero(maximum_bipartite_matching(A) < 0)).size:
            raise StructurallySingular(int(lacking[0]))
        # On whole numbers SciPy's search always ends, and ties make it short.
        costs = np.round(costs * _STEPS_A_BIT) + 1
        _, cols = min_weight_full_bipartite_matching(csr_array((costs, j, A.indptr), A.shape))
        rows = inverse(cols.astype(np.intp))
        down += _potentials(csr_array((costs, j, A.indptr), A.shape), rows) / _STEPS_A_BIT
        across -= _largest(sizes + down[i] + across[j], j, n)
    return _scaled(A, rows, np.round(down).astype(np.intp), np.round(across).astype(np.intp))


def _largest(values: Dense, lines: Dense, n: int) -> Dense:
    largest = np.full(n, -np.inf)
    np.maximum.at(largest, lines, values)
    return np.where(largest > -np.inf, largest, 0)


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


def _scaled(A: csr_array, rows: Indices, down: Indices, across: Indices) -> Scaled:
    values = ldexp(A.data, down[rows_of(A)] + across[A.indices])
    return Scaled(csr_array((values, A.indices, A.indptr), A.shape)[rows], rows, down, across)
