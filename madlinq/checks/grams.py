"""The cheapest stage check of a real ``C = Aᵀ A``: ``xᵀ C x = ‖A x‖²``.

It reads ``A`` once and takes none of its norms, since ``C`` bounds the rounding.
"""

from __future__ import annotations

import numpy as np

from madlinq.checks.equations import FAN_IN, added, concluded, drawn, stage_check, times, verdict_op
from madlinq.checks.verdicts import CheckFailed, Inconclusive
from madlinq.ops.blocks import Dense
from madlinq.ops.checking import probes
from madlinq.ops.copying import recut
from madlinq.ops.operation import tile_op
from madlinq.ops.tile import Tiles
from madlinq.plan.tile_type import TileType

_USUAL = 32
"""Rounding stays below so many ε, unless the terms of a sum are all alike."""


@stage_check
def gram_form(A: Tiles, C: Tiles, seed: int) -> Tiles:
    x = drawn(C.cols, C.dtype, seed)
    y = times(A, x, "all", role="result", guard=False)
    z = recut(times(C, x, "all", role="first", guard=False), x.rows, x.cols)
    images = [y[i] for i in range(y.grid[0])]
    squares = [_squares(*images[k : k + FAN_IN]) for k in range(0, len(images), FAN_IN)]
    forms = [_form(x[i], z[i]) for i in range(x.grid[0])]
    inner = A.rows.block + A.rows.blocks + A.cols.block + A.cols.blocks
    return concluded(_conclude(added(squares), added(forms), dtype=C.dtype, inner=inner))


@tile_op(pure=True, name="probe", out=lambda *_: TileType((1,), (1,), float))
def _squares(*images: Dense) -> Dense:
    return np.array([np.square(np.concatenate([y[:, 0] for y in images]), dtype=float).sum()])


@tile_op(pure=True, name="probe", out=lambda *_: TileType((1,), (3,), float))
def _form(x: Dense, z: Dense) -> Dense:
    """These rows' part of ``xᵀ C x``; their bounds' sum, which exceeds the trace; and its norm."""
    z = z.astype(float)
    return np.array([(x[:, 0] * z[:, 0]).sum(), z[:, 1].sum(), probes.frobenius(z[:, 1:])])


@verdict_op
def _conclude(squares: Dense, form: Dense, dtype: np.dtype[np.floating], inner: int) -> bool:
    expected, (found, trace, norm), limits = squares[0, 0], form[0], probes.limits_of(dtype)
    error = abs(found - expected)
    if error <= _USUAL * limits.eps * (expected + norm) < np.inf:
        return True
    if not expected < limits.max * probes.HEADROOM:
        raise Inconclusive("product")
    if error > probes.tolerance(dtype, inner) * (expected + trace) + limits.tiny / limits.eps:
        raise CheckFailed("a weighted sum of its entries")
    # As for a doubtful solution, the stage runs again with every step checked.
    raise Inconclusive("solution")
