"""The kernels that factor a whole subtree in one step.

The fronts of one depth and of like sizes are padded to one shape, and go as a batch. A front
``[[A₁₁, A₁₂], [A₂₁, A₂₂]]`` with ``P A₁₁ = L₁₁ U₁₁`` leaves two panels in the factor,

    lower = [U₁₁⁻¹; L₂₁]        upper = [(L₁₁⁻¹ P)ᵀ; U₁₂ᵀ]

so that substitution is products alone, and a transposed solve just swaps the two. In a Cholesky
factor the upper panel is the conjugate of the lower, and is not stored.

A subtree's index names unknowns by their *slots*: its pivots, its boundary, and one for padding.
It has a table of the batches, the fronts' pivots and boundaries with their padding, the number of
each front's pivots, each one's parent, and the unknowns of the boundary, counted from the pivots.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np

from madlinq.backend import allocator
from madlinq.linalg.multifrontal import stacks
from madlinq.linalg.single_precision import floored
from madlinq.ops import Dense
from madlinq.ops.sparse.blas import loop

_CSC_MATVEC = loop("csc_matvec")
_STRIP_ROWS = 192
_STRIP_ENTRIES = 1 << 17
"""An update is made and added to its parent in strips that stay in cache."""


class FrontBatch(NamedTuple):
    depth: int
    """Below the subtree's top, which is a front with no pivots that collects the update."""
    pivots: Dense
    boundary: Dense
    """The slots of each front."""

    @property
    def order(self) -> int:
        return int(self.pivots.shape[1] + self.boundary.shape[1])

    @property
    def entries(self) -> int:
        return len(self.pivots) * self.order**2


def packed(*arrays: Dense) -> Dense:
    """Vectors of integers as one, which can be a block."""
    return np.concatenate([[len(arrays), *map(len, arrays)], *arrays], dtype=np.int32)


def unpacked(index: Dense) -> list[Dense]:
    index = index.ravel()
    return np.split(index[1 + index[0] :], np.cumsum(index[1 : index[0]]))


def slots(unknowns: Dense, pivots: int, outer: Dense) -> Dense:
    """In place of unknowns that are counted from a subtree's first."""
    outside = np.flatnonzero(unknowns >= pivots)
    unknowns[outside] = pivots + outer.searchsorted(unknowns[outside])
    return unknowns


def batches(index: Dense) -> Iterator[FrontBatch]:
    """The deepest first."""
    table, pivots, boundaries, *_ = unpacked(index)
    p = b = 0
    for depth, count, width, rest in table.reshape(-1, 4).tolist():
        own = pivots[p : (p := p + count * width)].reshape(count, width)
        yield FrontBatch(depth, own, boundaries[b : (b := b + count * rest)].reshape(count, rest))


def scatter_add(target: Dense, places: Dense, values: Dense) -> None:
    """As ``np.add.at`` on a vector, but twice as fast, and without the GIL."""
    span, one = np.array([0, places.size], places.dtype), np.ones(1, target.dtype)
    _CSC_MATVEC(target.size, 1, span, places.ravel(), values.ravel(), one, target)


class _Places:
    """Where things go among the fronts of a level, which lie one after another."""

    def __init__(self, index: Dense) -> None:
        table, _, self._boundaries, self._counts, self._parents, self._outer = unpacked(index)
        depth, count, width, rest = table.reshape(-1, 4).T.astype(np.intp)
        depth, self._width, self._rest = (np.repeat(x, count) for x in (depth, width, rest))
        self._order, opens = self._width + self._rest, np.diff(depth, prepend=-1) != 0
        before = np.cumsum(self._order**2) - self._order**2
        self._base = before - before[opens][np.cumsum(opens) - 1]
        self._first = np.cumsum(self._counts) - self._counts
        self._edges = np.cumsum(self._rest) - self._rest
        self._levels, self._pivots = self._first[opens], int(self._first[-1])
        self._padding = self._pivots + len(self._outer)
        holders = np.arange(len(depth)) * (self._padding + 1)
        self._keys = np.repeat(holders, self._rest) + self._boundaries

    def of_entries(self, pivots: Dense, others: Dense, in_row: Dense) -> tuple[Dense, Dense]:
        """For those of some arrowheads, in order; and where those of each level start."""
        fronts = np.repeat(np.arange(len(self._counts)), self._counts)[pivots]
        own = pivots - self._first[fronts]
        other = self._rows(fronts, slots(others, self._pivots, self._outer))
        down, across = np.where(in_row, own, other), np.where(in_row, other, own)
        places = self._base[fronts] + down * self._order[fronts] + across
        return places, np.append(pivots.searchsorted(self._levels), len(pivots))

    def of_updates(self) -> tuple[Dense, Dense]:
        """For each row of each update: where that row of its parent starts, and its number."""
        parents = np.repeat(self._parents.astype(np.intp), self._rest[:-1])
        members = self._boundaries[: len(parents)]
        rows = np.where(members == self._padding, 0, self._rows(parents, members))
        starts = self._base[parents] + self._order[parents] * rows
        return starts.astype(np.int32), rows.astype(np.int32)

    def _rows(self, fronts: Dense, slots: Dense) -> Dense:
        rows: Dense = slots - self._first[fronts]
        outside = np.flatnonzero(rows >= self._counts[fronts])
        fronts = fronts[outside]
        found = self._keys.searchsorted(fronts * (self._padding + 1) + slots[outside])
        rows[outside] = (self._width - self._edges)[fronts] + found
        return rows


def factor(
    index: Dense,
    entries: tuple[Dense, Dense, Dense],
    values: Dense,
    stored: int,
    shape: tuple[int, int],
    hermitian: bool,
    tiny: float,
) -> tuple[Dense, Dense, Dense]:
    """The panels, the pivots beside the rows that they came from, and the update.

    ``shape`` counts the subtree's pivots and its boundary, and ``stored`` the panels' entries.
    """
    where, padding = _Places(index), sum(shape)
    (places, ends), targets = where.of_entries(*entries), where.of_updates()
    levels = [list(level) for _, level in groupby(batches(index), lambda batch: batch.depth)]
    sizes = [sum(batch.entries for batch in level) for level in levels]
    # A level needs only the one above it, so two buffers take turns.
    buffers = [allocator.empty((max(sizes[k::2]),), values.dtype) for k in range(2)]
    panels = allocator.empty((stored,), values.dtype)
    pivots = np.empty((padding + 1, 2), np.promote_types(values.dtype, float))
    at = row = 0

    def opened(level: int) -> Dense:
        work, own = buffers[level % 2][: sizes[level]], slice(*ends[level : level + 2])
        work[:] = 0
        work[places[own]] = values[own]
        return work

    work = opened(0)
    for number, level in enumerate(levels[:-1]):
        above, start = opened(number + 1), 0
        for batch in level:
            (count, width), order = batch.pivots.shape, batch.order
            fronts = work[start : (start := start + batch.entries)].reshape(count, order, order)
            padded, place = np.nonzero(batch.pivots == padding)
            fronts[padded, place, place] = 1
            made = panels[at : (at := at + (2 - hermitian) * count * order * width)]
            made = made.reshape(-1, count, order, width)
            found, rows = eliminate(fronts, made, tiny if order > width else 0)
            pivots[batch.pivots, 0] = found
            pivots[batch.pivots, 1] = np.take_along_axis(batch.pivots, rows, axis=1)
            span = slice(row, row := row + batch.boundary.size)
            starts, columns = (x[span].reshape(batch.boundary.shape) for x in targets)
            _extend_add(fronts[:, width:, width:], made[:, :, width:], starts, columns, above)
        work = above
    return panels, pivots[: shape[0]].copy(), work.reshape(shape[1], shape[1])


def eliminate(fronts: Dense, panels: Dense, tiny: float) -> tuple[Dense, Dense]:
    """Fill one panel for Cholesky or two for LU, and return the pivots and their rows."""
    width = panels.shape[3]
    block = np.ascontiguousarray(fronts[:, :width, :width])
    found, rows = pivoted(block, len(panels) == 1, tiny)
    identity = np.eye(width, dtype=block.dtype)
    panels[0, :, :width], panels[0, :, width:] = identity, fronts[:, width:, :width]
    stacks.trsm(block.mT.conj() if len(panels) == 1 else block, floored(panels[0]))
    if len(panels) == 2:
        panels[1, :, :width] = identity[rows].mT
        panels[1, :, width:] = fronts[np.arange(len(rows))[:, None], rows, width:].mT
        stacks.trsm(block.mT, floored(panels[1]), unit_diagonal=True)
    return found, rows


def pivoted(block: Dense, hermitian: bool, tiny: float) -> tuple[Dense, Dense]:
    """Factor a stack in place, and return the pivots and their rows.

    A pivot of LU that is no larger than ``tiny`` is made huge. That leaves its row and column out
    of the rest, so one pass finds all the pivots that must be delayed.
    """
    diagonal = np.einsum("kii->ki", floored(block))
    if hermitian:
        stacks.potrf(block)
        return diagonal.real.astype(float) ** 2, np.arange(block.shape[1])[None]
    rows = stacks.getrf(block)
    found = diagonal.copy()
    diagonal[abs(found) <= tiny] = 1 / np.finfo(block.dtype).eps
    return found, rows


def _extend_add(rest: Dense, panels: Dense, starts: Dense, columns: Dense, parents: Dense) -> None:
    """Add each ``rest − L₂₁ U₁₂`` to its parent. Padding adds zeros to a place that exists."""
    hermitian, (count, size, _) = len(panels) == 1, rest.shape
    left, right = panels[0], (panels[0].conj() if hermitian else panels[1]).mT
    for top in range(0, size, _STRIP_ROWS):
        rows = slice(top, top + _STRIP_ROWS)
        cols = slice(rows.stop if hermitian else size)
        step = max(1, _STRIP_ENTRIES // (size * min(size, _STRIP_ROWS)))
        for some in (slice(first, first + step) for first in range(0, count, step)):
            update = left[some, rows] @ right[some, :, cols]
            np.subtract(rest[some, rows, cols], update, out=update)
            scatter_add(parents, starts[some, rows, None] + columns[some, None, cols], update)
