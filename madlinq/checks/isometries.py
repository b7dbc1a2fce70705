"""The stage check of a unitary transformation that is never formed: it keeps inner products.

Each matrix meets one random vector, so like an equation's probe this reads every tile once.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.checks.equations import added, concluded, drawn, stage_check, times, verdict_op
from madlinq.checks.verdicts import CheckFailed, Inconclusive
from madlinq.ops.blocks import Dense
from madlinq.ops.checking import probes
from madlinq.ops.copying import recut
from madlinq.ops.operation import tile_op
from madlinq.ops.tile import Tile, Tiles
from madlinq.plan.tile_type import TileType


@stage_check
def isometry(*matrices: Tiles, dtype: np.dtype[Any], seed: int) -> Tiles:
    count = len(matrices) // 2
    vectors = [drawn(M.cols, dtype, seed) for M in matrices[:count]]
    sums = [_inner_products(side, vectors) for side in (matrices[:count], matrices[count:])]
    inner = max(M.rows.block + M.cols.block + sum(M.grid) for M in matrices)
    return concluded(_conclude(*sums, dtype=dtype, inner=inner))


def _inner_products(matrices: tuple[Tiles, ...], vectors: list[Tiles]) -> Tile:
    images = [
        times(M, x, "all", role="first", guard=False)
        for M, x in zip(matrices, vectors, strict=True)
    ]
    images = [recut(y, images[0].rows, y.cols) for y in images]
    return added([_products(*(y[i] for y in images)) for i in range(images[0].grid[0])])


@tile_op(pure=True, name="probe", out=lambda *images: TileType((len(images),), (2,), complex))
def _products(*images: Dense) -> Dense:
    """For each image, its inner product with the first, and the square of its bound."""
    wide = [image.astype(complex) for image in images]
    return np.array([[np.vdot(wide[0][:, 0], y[:, 0]), np.vdot(y[:, 1], y[:, 1])] for y in wide])


@verdict_op
def _conclude(before: Dense, after: Dense, dtype: np.dtype[Any], inner: int) -> bool:
    sizes, limits = np.sqrt(before[:, 1].real), np.finfo(dtype)
    least = max(float(limits.tiny / limits.eps), 1e-140)
    if not ((sizes < min(float(limits.max) / 1e4, 1e140)).all() and sizes[0] > least):
        raise Inconclusive("factors")
    allowed = probes.tolerance(dtype, inner) * sizes[0] * (sizes + least)
    if not (np.abs(before[:, 0] - after[:, 0]) <= allowed).all():
        raise CheckFailed("the inner products of its columns")
    return True
