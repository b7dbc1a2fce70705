"""Reducing a square matrix to real tridiagonal form in two stages, on panels.

The first stage does nearly all the arithmetic, in matrix products, and leaves a band as wide as a
panel. The second works on that band alone. Vectors go back through the reflectors of both.
"""

from __future__ import annotations

from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from madlinq.ops import Axis, Cluster, Layout, Tile, Tiles, accumulate, gemm, recut, selected
from madlinq.ops.spectral.bulge_chasing import band_of, chase, gathered, tridiagonal
from madlinq.ops.spectral.panels import Edges, part, peak, rescale, split, stack
from madlinq.ops.spectral.reflectors import reflect, transform

_BAND = 96  # A wider band is quicker to reach, and slower to chase.
_PANEL = 256
_BLOCKS_A_PANEL = 2
_COPIES = 12  # Of its matrix, that one call of LAPACK needs with its workspace and results
_MOST_ENTRIES = 1 << 28  # The length of that workspace is a 32-bit integer.
_FEW_NODES = 3  # Two stages take three times the work, so one of these is quicker than all.
_CHAINS = 4
"""A sum over panels has this many partial sums or, if it is longer, the root of its length."""


class Reflectors(NamedTuple):
    """One factor of a unitary matrix, as ``transform`` takes it."""

    q: Tile
    at: int
    stride: int = 0


class Reduction(NamedTuple):
    """``A = Q B Pᴴ``, scaled to entries near 1. ``T`` is ``B``, or stands for a bidiagonal one."""

    T: Tile
    Q: list[Reflectors]
    P: list[Reflectors]
    largest: Tile

    def unscaled(self, values: Tile, dtype: np.dtype[Any]) -> Any:
        return rescale(values, self.largest, back=True).astype(np.finfo(dtype).dtype)


def panel_width(A: Layout, cluster: Cluster) -> int:
    """The columns in a panel that fits in memory; or zero, if LAPACK is to have ``A`` whole."""
    entries, entry_bytes = A.shape[0] * A.shape[1], max(A.dtype.itemsize, 8)
    fits = entries <= min(_MOST_ENTRIES, cluster.memory / (_COPIES * entry_bytes))
    if fits and (A.tiles == 1 or (cluster.nodes <= _FEW_NODES and not A.rows.chosen)):
        return 0
    room = _BLOCKS_A_PANEL * cluster.block_bytes // (min(A.shape) * entry_bytes)
    return max(1, min(room, max(A.rows.block, A.cols.block), _PANEL))


def to_panels(A: Tiles, width: int) -> list[Tile]:
    height, length = A.shape
    if not width:
        return [recut(A, Axis.whole(height), Axis.whole(length))[0, 0]]
    cols = Axis.regular(length, min(width, _BAND), width)
    # Cutting comes before joining, so that no step holds a whole column of tiles.
    strips = selected(A, range(height), range(length), Layout(A.rows, cols, A.dtype))
    joined = recut(strips, Axis.whole(height), cols)
    return [joined[0, j] for j in range(cols.count)]


def from_panels(panels: list[Tile], like: Layout) -> Tiles:
    height = like.shape[0]
    cols = Axis.of((panel.shape[1],) for panel in panels)
    joined = Tiles.of(like.like(rows=Axis.whole(height), cols=cols))
    for j, panel in enumerate(panels):
        joined[0, j] = panel
    return recut(recut(joined, like.rows, cols), like.rows, like.cols)


def tridiagonalize(panels: list[Tile], hermitian: bool, vectors: bool) -> Reduction:
    """Reduce the matrix of these panels. ``Q`` and ``P`` are complete only with ``vectors``."""
    largest = peak(*map(peak, panels))
    band, Q, P = _to_band([rescale(panel, largest) for panel in panels], hermitian)
    n, width = band.shape[0], panels[0].shape[1]
    # Gathering more sweeps makes for better products, but pads their reflectors with more zeros.
    group = -(-width // 2)
    for first in range(0, n - 1, group):
        sweeps = min(group, n - 1 - first)
        band, *sides = chase(band, first=first, sweeps=sweeps, hermitian=hermitian)
        for factors, side in zip((Q, P), sides if vectors else (), strict=False):
            factors.append(Reflectors(gathered(side, sweeps=sweeps), first + 1, width))
    return Reduction(tridiagonal(band, hermitian=hermitian), Q, P, largest)


def multiplied(factors: list[Reflectors], panel: Tile) -> Tile:
    for q, at, stride in reversed(factors):
        panel = transform(q, panel, at=at, stride=stride)
    return panel


def _to_band(
    panels: list[Tile], hermitian: bool
) -> tuple[Tile, list[Reflectors], list[Reflectors]]:
    n, width = panels[0].shape
    Q: list[Reflectors] = []
    P: list[Reflectors] = []
    strips = []
    dropped = 0
    for start in range(0, n, width):
        stop = min(start + width, n)
        if 4 * (start - dropped) > n - dropped:
            # Finished rows cost arithmetic, and dropping them costs a copy.
            panels = [part(panel, start - dropped, n - dropped) for panel in panels]
            dropped = start
        top, below = start - dropped, stop - dropped
        if not hermitian:
            # This row of blocks becomes a lower triangle.
            q, _ = reflect(stack(*(part(panel, top, below).H for panel in panels)), at=0)
            P.append(Reflectors(q, start))
        if factors := Q if hermitian else P:
            panels = _times(panels, factors[-1].q, (*range(0, n - start, width), n - start))
        first, *panels = panels
        strip = part(first, top, below)
        if panels:
            # What is under its first block becomes an upper triangle.
            q, r = reflect(first, at=below)
            Q.append(Reflectors(q, stop))
            panels = [transform(q, panel, at=below, adjoint=True) for panel in panels]
            strip = stack(strip, r)
        strips.append(band_of(strip, width=width))
    return stack(*strips), Q, P


def _times(panels: list[Tile], q: Tile, edges: Edges) -> list[Tile]:
    """``A Q = A − (A Y) Vᴴ``."""
    count = q.shape[1] // 2
    pieces = split(q, rows=edges, cols=(0, count, 2 * count))
    chains = min(len(panels), max(_CHAINS, int(len(panels) ** 0.5)))
    sums = [panels[0].zeroed(panels[0].form.fresh(cols=(count,)))] * chains
    for j, (panel, y) in enumerate(zip(panels, pieces[1::2], strict=True)):
        sums[j % chains] = accumulate(panel, y, sums[j % chains])
    product = reduce(add, sums)
    return [gemm(product, v, panel) for panel, v in zip(panels, pieces[0::2], strict=True)]
