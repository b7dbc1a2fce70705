"""The programs that find all the eigenvalues or singular values, with or without their vectors."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from madlinq import client
from madlinq.linalg.stedc import eigenpairs, triplets
from madlinq.linalg.tridiagonalize import (
    Reduction,
    condense,
    from_panels,
    multiplied,
    narrow,
    to_panels,
)
from madlinq.matrix import Matrix, program
from madlinq.ops.checking.claims import Equation, Factor
from madlinq.ops.dense.products import multiply_adds
from madlinq.ops.dense.symmetrize import complete
from madlinq.ops.programs.retiling import ONE, for_dense_work, retile
from madlinq.ops.spectral.panels import invariants, peak, rescale, weights
from madlinq.ops.spectral.secular import values_alone
from madlinq.ops.spectral.whole import gesdd, heevd, spectrum
from madlinq.ops.tile import Tile, Tiles
from madlinq.plan.stage import Expr
from madlinq.plan.tiling import CONJUGATED, TRANSPOSED, Axis, Layout

_BAND = 96  # A wider band is quicker to reach, and slower to chase.
_PANEL = 256
_BLOCKS_A_PANEL = 2

_ADJOINT = TRANSPOSED | CONJUGATED


class Widths(NamedTuple):
    """The columns in a panel of the matrix, and in one of its vectors."""

    band: int
    vectors: int


def tiled(A: Matrix) -> Matrix:
    """``A`` in tiles that the programs below leave as they are, and that can be made dense."""
    expr = for_dense_work(A._expr, client.likely_cluster())
    rows, cols = expr.layout.rows, expr.layout.cols
    if rows.length == cols.length and rows != cols:
        # Either axis on both sides could make blocks far larger, or far more, than they were.
        axis = narrow(rows.length, math.isqrt(rows.block * cols.block))
        expr = retile(expr, axis, axis)
    return A._with(expr)


def widths(A: Matrix) -> Widths | None:
    """How to cut ``A`` into panels that fit in memory; ``None`` if LAPACK is to have it whole."""
    layout, limit = A._expr.layout, client.likely_cluster().block_bytes
    room = _BLOCKS_A_PANEL * limit if limit else None
    if layout.tiles == 1 and (A.block == A.shape or room is None or layout.nbytes <= room):
        return None
    most = max(A.block)
    if room is not None:
        most = min(most, max(1, room // (min(A.shape) * max(A.dtype.itemsize, 8))))
    return Widths(min(most, _BAND), min(most, _PANEL))


def vector(column: Matrix) -> Matrix:
    return Matrix(column._expr, 1)


def _factors(A: Layout, *_: Any) -> list[Layout]:
    inner = min(A.rows, A.cols, key=lambda axis: axis.length)
    values = Layout(inner, ONE, np.finfo(A.dtype).dtype)
    return [Layout(A.rows, inner, A.dtype), values, Layout(inner, A.cols, A.dtype)]


def _values(A: Layout, _: Widths | None, hermitian: bool) -> list[Layout]:
    values, sums = _factors(A)[1], Axis.whole(1 + hermitian)
    return [values, replace(values, cols=sums), replace(values, rows=sums)]


def _flops(A: Expr, per_cube: float) -> float:
    m, n = A.layout.shape
    return multiply_adds(per_cube * m * n * min(m, n), A.layout)


def _is_eigh(results: tuple[Expr, ...], A: Expr, _: Widths | None) -> Equation:
    """``V diag(w) Vᴴ = A``"""
    V, w = results
    factors = Factor(V), Factor(w, "diagonal"), Factor(V.viewed(_ADJOINT))
    return Equation(factors, Factor(A, "hermitian"), "factors", _flops(A, 4.5))


def _is_svd(results: tuple[Expr, ...], A: Expr, cut: Widths | None) -> Equation:
    """``U diag(s) Vh = A``, or its adjoint: bounds go by rows, which a tall ``U`` has too short."""
    U, s, Vh = results
    if A.layout.shape[0] > A.layout.shape[1]:
        U, Vh, A = (x.viewed(_ADJOINT) for x in (Vh, U, A))
    factors = Factor(U), Factor(s, "diagonal"), Factor(Vh)
    return Equation(factors, Factor(A), "factors", _flops(A, 12))


def _keeps_invariants(results: tuple[Expr, ...], A: Expr, *_: Any) -> Equation:
    """``Σ s² = ‖A‖²``, and for eigenvalues also ``Σ s = trace A``."""
    s, weighted, sums = results
    factors = Factor(weighted.viewed(TRANSPOSED)), Factor(s)
    return Equation(factors, Factor(sums), "factors", _flops(A, 1.5))


@program(pure=True, out=lambda A, cut: _factors(A)[:2], check=_is_eigh)
def eigen_decomposition(A: Tiles, cut: Widths | None) -> tuple[Tiles, ...]:
    layouts = _factors(A.layout())[:2]
    A = complete(A)
    if cut is None:
        return _placed(heevd(A[0, 0]), layouts)
    (T, Q, _), largest = _reduced(to_panels(A, narrow(A.shape[1], cut.band)), True, True)
    w, Z = eigenpairs(T, narrow(A.shape[1], cut.vectors).starts, layouts[1].dtype)
    V = from_panels([multiplied(Q, panel).astype(A.dtype) for panel in Z], layouts[0])
    return V, from_panels([_restored(w, largest, layouts[1])], layouts[1])


@program(pure=True, out=_factors, check=_is_svd)
def singular_decomposition(A: Tiles, cut: Widths | None) -> tuple[Tiles, ...]:
    """Only a square matrix may be cut into panels."""
    layouts = _factors(A.layout())
    if cut is None:
        return _placed(gesdd(A[0, 0]), layouts)
    (T, Q, P), largest = _reduced(to_panels(A, narrow(A.shape[1], cut.band)), False, True)
    left, s, right = triplets(T, narrow(A.shape[1], cut.vectors).starts, layouts[1].dtype)
    U, V = (
        from_panels([multiplied(factors, panel).astype(A.dtype) for panel in panels], layouts[0])
        for factors, panels in ((Q, left), (P, right))
    )
    return U, from_panels([_restored(s, largest, layouts[1])], layouts[1]), V.H


@program(pure=True, out=_values, check=_keeps_invariants)
def spectral_values(A: Tiles, cut: Widths | None, hermitian: bool) -> tuple[Tiles, ...]:
    """Eigenvalues or singular values, and for their check their weights and weighted sums."""
    layouts = _values(A.layout(), cut, hermitian)
    A = complete(A) if hermitian else A
    if cut is None:
        panels = [A[0, 0]]
        values = spectrum(A[0, 0], hermitian=hermitian)
    else:
        panels = to_panels(A, narrow(A.shape[1], cut.band))
        (T, _, _), largest = _reduced(panels, hermitian, False)
        values = _restored(values_alone(T, hermitian=hermitian), largest, layouts[0])
    width = panels[0].shape[1]
    sums = (invariants(x, at=j * width if hermitian else None) for j, x in enumerate(panels))
    found = values, weights(values, count=1 + hermitian), reduce(add, sums).astype(values.dtype)
    return tuple(from_panels([x], layout) for x, layout in zip(found, layouts, strict=True))


def _reduced(panels: list[Tile], hermitian: bool, vectors: bool) -> tuple[Reduction, Tile]:
    """The reduction of the matrix scaled to entries near 1, and the largest that it had."""
    largest = peak(*map(peak, panels))
    return condense([rescale(panel, largest) for panel in panels], hermitian, vectors), largest


def _restored(values: Tile, largest: Tile, layout: Layout) -> Tile:
    restored: Tile = rescale(values, largest, back=True).astype(layout.dtype)
    return restored


def _placed(tiles: Any, layouts: list[Layout]) -> tuple[Tiles, ...]:
    grids = tuple(map(Tiles.of, layouts))
    for grid, tile in zip(grids, tiles, strict=True):
        grid[0, 0] = tile
    return grids
