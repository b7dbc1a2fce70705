"""Factors in single precision, of a matrix that is scaled, cast and measured in one pass.

A factorisation that fails leaves NaN or zero on its diagonal, and raises nothing.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.backend import allocator, blas
from madlinq.linalg.equilibration import Sweep, strips, swept
from madlinq.linalg.lu import lu_layouts, lu_tiles
from madlinq.matrix import program
from madlinq.ops import Cluster, Dense, Layout, Tiles, blocks, multiply_adds, recut, tile_op
from madlinq.ops.dense.cholesky import factor

FLOOR = 2.0**-44
"""Added to each entry of a scaled matrix, which its rounding hides. Fill-in that would decay into
subnormal numbers, on which many processors crawl, levels off here."""


def single(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype("F" if dtype.kind == "c" else "f")


def floor(dtype: np.dtype[Any]) -> complex:
    return FLOOR * (1 + 1j) if dtype.kind == "c" else FLOOR


def floored(a: Dense) -> Dense:
    """``a`` itself, with the floor added if it is in single precision."""
    if a.dtype == single(a.dtype):
        a += floor(a.dtype)
    return a


def _sums(A: Layout, scales: Layout) -> Layout:
    return Layout(A.rows, scales.cols, scales.dtype)


@program(
    pure=True,
    name="cholesky",
    axes="ii,i.",
    fills=True,
    out=lambda A, scales: [
        Layout(A.rows, A.cols, single(A.dtype), empty="above"),
        _sums(A, scales),
    ],
)
def single_cholesky(A: Tiles, scales: Tiles) -> tuple[Tiles, Tiles]:
    """``L``, and the sums of the sizes in the rows and in the columns, side by side."""
    down, across, low = swept(_cast, A, scales, scales, sweep="hermitian")
    for i in range(A.grid[0]):
        down[i] = _mirrored(down[i], across[i])
    return factor(low, _potrf), down


@program(
    pure=True,
    name="lu",
    axes="ii,i.",
    fills=True,
    square_diagonal=True,
    holds=8,
    out=lambda A, scales, **_: [*lu_layouts(A.like(dtype=single(A.dtype)))[:3], _sums(A, scales)],
)
def single_lu(A: Tiles, scales: Tiles, *, cluster: Cluster) -> tuple[Tiles, ...]:
    """``L``, ``U``, the pivots, and the sums of sizes as for ``single_cholesky``."""
    down, across, low = swept(_cast, A, scales, scales, sweep="both")
    for i in range(A.grid[0]):
        down[i] += across[i]
    return *lu_tiles(low, False, cluster)[:3], down


@tile_op(pure=True, name="add", blockwise="elements")
def _mirrored(down: Dense, across: Dense) -> Dense:
    return np.asarray((down + across).sum(axis=1, keepdims=True).repeat(2, axis=1))


def _cast_blocks(*grids: Tiles, **params: Any) -> tuple[Tiles, ...]:
    return swept(_cast, *grids, **params)


@tile_op(
    pure=True,
    name="cast",
    out=lambda a, down, across, sweep: (
        down.fresh(),
        across.fresh(),
        a.fresh(dtype=single(a.dtype), sparse=False),
    ),
    blocks=_cast_blocks,
)
def _cast(a: Dense, down: Dense, across: Dense, sweep: Sweep) -> tuple[Dense, Dense, Dense]:
    by_rows, by_cols = np.zeros(down.shape), np.zeros(across.shape)
    low, hermitian = allocator.empty(a.shape, single(a.dtype)), sweep == "hermitian"
    ones = np.ones(max(a.shape), np.finfo(low.dtype).dtype)
    for rows, cols, strip, scale in strips(a, down, across, hermitian):
        turned = abs(strip.strides[0]) < abs(strip.strides[1])
        sizes = np.empty_like(strip, low.dtype)
        part = floored(np.multiply(strip, scale, out=sizes if turned else low[rows, cols]))
        if turned:
            blocks.copy_across(low[rows, cols], part)
        sizes = np.abs(part, out=None if part.dtype.kind == "c" else sizes)
        by_rows[rows, 0] += sizes @ ones[: sizes.shape[1]]
        by_cols[cols, 1] += ones[: len(sizes)] @ sizes
    if hermitian:
        blocks.clear_above(low)
        np.fill_diagonal(low, 2 * low.diagonal().real)
    return by_rows, by_cols, low


def _potrf_blocks(A: Tiles) -> Tiles:
    return recut(factor(recut(A, A.rows, A.rows), _potrf), A.rows, A.cols)


@tile_op(
    pure=True,
    name="potrf",
    flops=lambda a: multiply_adds(a.shape[0] ** 3 / 6, a),
    blocks=_potrf_blocks,
    overwrites=(0,),
    repeat="sensitive",
)
def _potrf(a: Dense) -> Dense:
    a = blocks.own(a)
    if blas.potrf(a):
        a[...] = np.nan
    blocks.clear_above(a)
    return a
