"""Reducing a square matrix to real tridiagonal form in two stages, on panels.

The first stage does nearly all the arithmetic, in matrix products, and leaves a band as wide as a
panel. The second works on that band alone. Vectors go back through the reflectors of both.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from operator import add
from typing import NamedTuple

from madlinq.ops.copying import recut, selected
from madlinq.ops.dense.products import accumulate, gemm
from madlinq.ops.spectral.chasing import band_of, chase, gathered, tridiagonal
from madlinq.ops.spectral.panels import Edges, split, stack
from madlinq.ops.spectral.reflectors import reflect, transform
from madlinq.ops.tile import Tile, Tiles
from madlinq.plan.tiling import Axis, Layout

_CHAINS = 4
"""A sum over panels has this many partial sums or, if it is longer, the root of its length."""


class Reflectors(NamedTuple):
    """One factor of a unitary matrix, as ``transform`` takes it."""

    q: Tile
    at: int
    stride: int = 0


class Reduction(NamedTuple):
    """``A = Q B Pᴴ``, where ``T`` is ``B`` if that is Hermitian, and else stands for it."""

    T: Tile
    Q: list[Reflectors]
    P: list[Reflectors]


def narrow(length: int, width: int) -> Axis:
    return Axis.regular(length, width, width)


def to_panels(A: Tiles, cols: Axis) -> list[Tile]:
    # Cutting comes before joining, so that no step holds a whole column of tiles.
    height, width = A.shape
    strips = selected(A, range(height), range(width), Layout(A.rows, cols, A.dtype))
    joined = recut(strips, Axis.whole(height), cols)
    return [joined[0, j] for j in range(cols.count)]


def from_panels(panels: list[Tile], like: Layout) -> Tiles:
    height = like.shape[0]
    cols = Axis.of((panel.shape[1],) for panel in panels)
    joined = Tiles.of(replace(like, rows=Axis.whole(height), cols=cols))
    for j, panel in enumerate(panels):
        joined[0, j] = panel
    return recut(recut(joined, like.rows, cols), like.rows, like.cols)


def condense(panels: list[Tile], hermitian: bool, vectors: bool) -> Reduction:
    """Reduce the matrix of these panels. ``Q`` and ``P`` are complete only with ``vectors``."""
    band, Q, P = _to_band(panels, hermitian)
    n, width = band.shape[0], panels[0].shape[1]
    # Gathering more sweeps makes for better products, but pads their reflectors with more zeros.
    group = -(-width // 2)
    for first in range(0, n - 1, group):
        sweeps = min(group, n - 1 - first)
        band, *sides = chase(band, first=first, sweeps=sweeps, hermitian=hermitian)
        for factors, side in zip((Q, P), sides if vectors else (), strict=False):
            factors.append(Reflectors(gathered(side, sweeps=sweeps), first + 1, width))
    return Reduction(tridiagonal(band, hermitian=hermitian), Q, Q if hermitian else P)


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
            panels = [_rows(panel, start - dropped, n - dropped) for panel in panels]
            dropped = start
        top, below = start - dropped, stop - dropped
        if not hermitian:
            # This row of blocks becomes a lower triangle.
            q, _ = reflect(stack(*(_rows(panel, top, below).H for panel in panels)), at=0)
            P.append(Reflectors(q, start))
        if factors := Q if hermitian else P:
            panels = _times(panels, factors[-1].q, (*range(0, n - start, width), n - start))
        first, *panels = panels
        strip = _rows(first, top, below)
        if panels:
            # What is under its first block becomes an upper triangle.
            q, r = reflect(first, at=below)
            Q.append(Reflectors(q, stop))
            panels = [transform(q, panel, at=below, adjoint=True) for panel in panels]
            strip = stack(strip, r)
        strips.append(band_of(strip, width=width))
    return stack(*strips), Q, P


def _rows(panel: Tile, start: int, stop: int) -> Tile:
    part: Tile = split(panel, rows=(start, stop))[0]
    return part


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
