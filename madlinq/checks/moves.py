"""The stage check of a copy, slice, transpose or change of tiling.

Both sides are summed, exactly, with a random weight for each place in the output. The sums do not
depend on the tiling, and differ if any bit of any entry, or its place, does.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.checks.equations import added, concluded, stage_check, verdict_op
from madlinq.checks.verdicts import CheckFailed
from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.copying import as_slice, pieces
from madlinq.ops.generators import GOLDEN, splitmix
from madlinq.ops.operation import stored_op
from madlinq.ops.programs.retiling import ONE
from madlinq.ops.tile import Tile, Tiles
from madlinq.plan.layout import Layout
from madlinq.plan.tile_type import TileType

_SUM = TileType((1,), (1,), np.uint64)


@stage_check
def compare(source: Tiles, target: Tiles, rows: range, cols: range, seed: int) -> Tiles:
    had = _total(source, rows, cols, (0, 0), target.dtype, seed)
    has = _total(target, range(target.shape[0]), range(target.shape[1]), (0, 0), target.dtype, seed)
    return concluded(_match(had[0], has[0]))


def _total(
    A: Tiles, rows: range, cols: range, at: tuple[int, int], dtype: np.dtype[Any], seed: int
) -> Tiles:
    """The weighted sum of these rows and columns, the first of which has the place ``at``."""
    sums: list[Tile] = []
    top = at[0]
    for i, down in pieces(A.rows, rows):
        left = at[1]
        for j, across in pieces(A.cols, cols):
            if not A[i, j].is_zero:
                place = (top, left)
                sums.append(
                    _weigh(A[i, j], rows=down, cols=across, at=place, dtype=dtype, seed=seed)
                )
            left += len(across)
        top += len(down)
    total = A.blank(Layout(ONE, ONE, _SUM.dtype))
    if sums:
        total[0] = added(sums)
    return total


@stored_op(name="checksum", out=lambda *_, **__: _SUM, blocks=_total)
def _weigh(
    x: Block, rows: range, cols: range, at: tuple[int, int], dtype: np.dtype[Any], seed: int
) -> Dense:
    x = x[as_slice(rows), as_slice(cols)].astype(dtype, copy=False)
    down = _weights(at[0], len(rows), seed)
    across = _weights(at[1], len(cols), ~seed)
    if blocks.is_sparse(x):
        listed = x.tocoo()
        return np.asarray(_words(listed.data) @ (down[listed.row] * across[listed.col]))
    return np.asarray(down @ (_words(x) @ across))


@verdict_op
def _match(source: Dense, target: Dense) -> bool:
    if source[0, 0] != target[0, 0]:
        raise CheckFailed("")
    return True


def _words(x: Dense) -> Dense:
    """Each entry as 64 bits, which are 0 for a zero of either sign, stored or not."""
    if x.dtype.kind == "c":
        return np.asarray(_words(x.real) + GOLDEN * _words(x.imag))
    if x.dtype.kind != "f":
        return x.astype(np.uint64)
    words = np.where(np.isnan(x), np.nan, np.add(x, 0.0, dtype=float)).view(np.uint64)
    # Fold the high bits down, or two wrong signs would cancel modulo 2⁶⁴.
    return np.asarray(words ^ words >> np.uint64(32))


def _weights(first: int, count: int, seed: int) -> Dense:
    """Odd, so that they lose no bit of an entry."""
    words = np.arange(first, first + count, dtype=np.uint64) * GOLDEN + np.uint64(seed % 2**63)
    splitmix(words)
    return words | np.uint64(1)
