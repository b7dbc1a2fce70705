"""Scaling a matrix on the nodes, and routing its entries to the steps that assemble them.

An entry belongs to the *arrowhead* of whichever of its row and its column is eliminated first.
Consecutive arrowheads make a *bundle*: one block, with a key and a value in each row, sorted.
Each tile of the matrix is split among the bundles, whose sizes the client counts from the pattern.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from madlinq.linalg.multifrontal.ordering import Indices
from madlinq.linalg.multifrontal.symbolic import grouped, runs
from madlinq.matrix import program
from madlinq.ops import Axis, Dense, Layout, Tile, Tiles, TileType, recut, tile_op

_SHIFT = 32
"""A key has the arrowhead's place in its bundle, the other unknown, and a bit for its side."""
_MOST_ENTRIES = 1 << 18


class Routing(NamedTuple):
    edges: tuple[int, ...]
    """The unknown at which each bundle starts, and then their number."""
    counts: dict[tuple[int, int], tuple[tuple[int, int], ...]]
    """For each tile of the matrix, the bundles that it adds to, and how many entries to each."""


def entries(bundle: Dense, first: int, start: int, count: int) -> tuple[Dense, ...]:
    """Those of so many arrowheads from ``start``, in a bundle that begins with unknown ``first``.

    Each has its pivot, counted from ``start``, the other unknown, whether it lies in the pivot's
    row, and its value.
    """
    edges = (np.array([0, count]) + start - first) << _SHIFT
    own = bundle[slice(*(bisect_left(bundle[:, 0].real, x) for x in edges))]
    own = own[own[:, 1] != 0] if len(bundle) == 1 else own
    keys = own[:, 0].real.astype(np.int64) - edges[0]
    return keys >> _SHIFT, (keys & ((1 << _SHIFT) - 1)) >> 1, keys & 1, own[:, 1]


def routes(
    pattern: csr_array, axis: Axis, numbers: Dense, starts: Indices, hermitian: bool, room: int
) -> Routing:
    """For a matrix that is cut by ``axis``, and has these new numbers for its rows and columns.

    A bundle begins at one of the ``starts``, and if it spans more, has at most ``room`` entries.
    """
    n = len(numbers)
    most = np.bincount(numbers[:, 0], np.diff(pattern.indptr), n)
    if not hermitian:
        most[numbers[:, 1]] += np.bincount(pattern.indices, minlength=n)
    loads = np.add.reduceat(most + 1, starts)
    edges = tuple(np.append(starts, n)[runs(loads.tolist(), min(room, _MOST_ENTRIES))].tolist())
    counts, column = {}, np.repeat(np.arange(axis.count) * len(edges), np.diff(axis.starts))
    bundles = _bundles(numbers, edges)
    for i, (top, bottom) in enumerate(pairwise(axis.starts)):
        lengths = np.diff(pattern.indptr[top : bottom + 1])
        cols = pattern.indices[pattern.indptr[top] : pattern.indptr[bottom]]
        bins = np.minimum(np.repeat(bundles[top:bottom, 0], lengths), bundles[:, 1].take(cols))
        bins = bins + column.take(cols)
        if hermitian:
            bins = bins[np.repeat(numbers[top:bottom, 0], lengths) >= numbers[:, 1].take(cols)]
        found = np.bincount(bins, minlength=axis.count * len(edges)).reshape(axis.count, -1)
        for j in np.flatnonzero(found.any(axis=1)).tolist():
            counts[i, j] = tuple((k, x) for k, x in enumerate(found[j].tolist()) if x)
    return Routing(edges, counts)


def exactly(sizes: Iterable[int]) -> Axis:
    """Tiles that mean something, so that no planner may cut them."""
    return replace(Axis.of((size,) for size in sizes), chosen=True)


def _results(A: Layout, lines: Layout, routes: Routing, hermitian: bool) -> list[Layout]:
    sizes = [0] * (len(routes.edges) - 1)
    for bundle, count in chain(*routes.counts.values()):
        sizes[bundle] += count
    rows = exactly(max(size, 1) for size in sizes)
    return [replace(A, estimated=False), Layout(rows, Axis.whole(2), A.dtype)]


@program(pure=True, name="route", axes="ii,..", fills=False, single_blocks=True, out=_results)
def routed(A: Tiles, lines: Tiles, routes: Routing, hermitian: bool) -> tuple[Tiles, Tiles]:
    """``A`` scaled, and the bundles. Those of a Hermitian matrix have its lower triangle.

    The columns of ``lines`` are the new numbers of the rows and the columns, and then their powers.
    """
    bundles = Tiles.of(_results(A.layout(), lines.layout(), routes, hermitian)[1])
    lines, parts = recut(lines, A.rows, Axis.whole(4)), [list[Tile]() for _ in routes.edges[1:]]
    for i, j in A.indices():
        if not A[i, j].is_zero:
            counts = routes.counts.get((i, j), ())
            A[i, j], *made = _split(
                A[i, j], lines[i], lines[j], edges=routes.edges, counts=counts, hermitian=hermitian
            )
            for (bundle, _), part in zip(counts, made, strict=True):
                parts[bundle].append(part)
    for bundle, own in enumerate(parts):
        if own:  # A tile cannot be empty, so any other has one entry that is zero.
            bundles[bundle] = _joined(*own)
    return A, bundles


def _bundles(numbers: Dense, edges: Sequence[int]) -> Indices:
    found = np.searchsorted(edges[1:], numbers, "right")
    return found.astype(np.min_scalar_type(len(edges)))


def _ldexp(values: Dense, powers: Dense) -> Any:
    """``values · 2^powers``, for complex values too."""
    if values.dtype.kind == "c":
        return np.ldexp(values.real, powers) + 1j * np.ldexp(values.imag, powers)
    return np.ldexp(values, powers)


@tile_op(
    pure=True,
    name="route",
    sparse=True,
    out=lambda a, *_, counts, **__: (
        a.fresh(),
        *(TileType((n,), (2,), a.dtype) for _, n in counts),
    ),
)
def _split(
    a: csr_array,
    down: Dense,
    across: Dense,
    edges: tuple[int, ...],
    counts: tuple[tuple[int, int], ...],
    hermitian: bool,
) -> tuple[csr_array | Dense, ...]:
    a = a.tocsr()
    lengths = np.diff(a.indptr)
    values = _ldexp(a.data, np.repeat(down[:, 2], lengths) + across[:, 3].take(a.indices))
    scaled = csr_array((values, a.indices.copy(), a.indptr.copy()), a.shape)
    rows, cols = np.repeat(down[:, 0], lengths), across[:, 1].take(a.indices)
    bundles = np.repeat(_bundles(down[:, 0], edges), lengths)
    np.minimum(bundles, _bundles(across[:, 1], edges).take(a.indices), out=bundles)
    if hermitian:
        bundles[rows < cols] = len(edges)
    order = grouped(bundles)
    ends, parts = bundles.take(order).searchsorted(np.arange(len(edges))), []
    for bundle, _ in counts:
        own = order[ends[bundle] : ends[bundle + 1]]
        i, j, part = rows.take(own), cols.take(own), np.empty((len(own), 2), a.dtype)
        pivots = np.minimum(i, j) - np.int64(edges[bundle])
        part[:, 0] = (pivots << _SHIFT) + np.maximum(i, j) * np.int64(2) + (i < j)
        part[:, 1] = values.take(own)
        parts.append(part)
    return scaled, *parts


@tile_op(pure=True, name="route", out=lambda *xs: xs[0].fresh(rows=(sum(x.shape[0] for x in xs),)))
def _joined(*parts: Dense) -> Dense:
    bundle = np.concatenate(parts)
    return bundle.take(np.argsort(bundle[:, 0].real), axis=0)
