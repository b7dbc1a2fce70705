"""Householder reflectors in blocks: ``Q = I − Y Vᴴ``, stored side by side as ``[V Y]``."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from madlinq.backend import blas
from madlinq.ops import Dense, StepCheck, TileType, blocks, multiply_adds, probes, tile_op
from madlinq.ops.checking.probes import Seed, frobenius
from madlinq.ops.qr import reflectors
from madlinq.ops.spectral.checks import agree


def _reflect_forms(panel: TileType, at: int) -> tuple[TileType, TileType]:
    height = panel.shape[0] - at
    count = min(height, panel.shape[1])
    return panel.fresh(rows=(height,), cols=(2 * count,)), panel.fresh(rows=(count,))


def _test_reflect(results: Sequence[Dense], panel: Dense, at: int, seed: Seed) -> bool | None:
    """``Q R`` is the panel, and ``Qᴴ Q = I``."""
    q, r = results
    x, y = probes.vector(r.shape[1], r.dtype, seed), probes.vector(len(q), r.dtype, seed)
    qrx = _apply(q, np.pad(r @ x, (0, len(q) - len(r)))[:, None], 0)[:, 0]
    back = _apply(q, _apply(q, y[:, None].copy(), 0), 0, adjoint=True)[:, 0]
    unitary = agree(back, y, frobenius(y), len(q))
    return unitary and agree(qrx, panel[at:] @ x, frobenius(panel), len(q))


def _side_by_side(packed: Dense, r: Dense) -> tuple[Dense, Dense]:
    """``I − V T Vᴴ`` with ``Y = V T``, which a product from the right needs in pieces."""
    ((_, v, t),) = reflectors.groups(reflectors.widened(packed), reflectors.WIDE)
    q = np.empty((len(v), 2 * len(t)), v.dtype)
    q[:, : len(t)] = v
    blas.gemm(1, v, np.triu(t), 0, q[:, len(t) :])
    return q, r


@tile_op(
    pure=True,
    out=_reflect_forms,
    flops=lambda panel, at: multiply_adds(4 * (panel.shape[0] - at) * panel.shape[1] ** 2, panel),
    repeat="may differ",
    variant=lambda panel, at: _side_by_side(*reflectors.with_other_signs(panel[at:])),
    check=StepCheck(_test_reflect),
)
def reflect(panel: Dense, at: int) -> tuple[Dense, Dense]:
    """``Q`` and ``R`` of the rows from ``at`` on, for at most ``reflectors.WIDE`` columns."""
    return _side_by_side(*reflectors.of_tile(panel[at:]))


def _apply(q: Dense, z: Dense, at: int, stride: int = 0, adjoint: bool = False) -> Dense:
    count = q.shape[1] // 2
    length = stride + count if stride else len(q)
    for k in range(len(q) // length):
        rows = z[at + k * stride :][:length]
        block = q[k * length :][: len(rows)]
        v, y = block[:, :count], block[:, count:]
        v, y = (y, v) if adjoint else (v, y)
        blas.gemm(-1, y, v.T.conj() @ rows, 1, rows)
    return z


def _before_transform(q: Dense, panel: Dense, seed: Seed, **_: Any) -> tuple[Dense, Dense, float]:
    x = probes.vector(panel.shape[1], q.dtype, seed)[:, None]
    return x, panel @ x, float(np.linalg.norm(panel))


def _test_transform(
    results: Sequence[Dense], q: Dense, _: Dense, kept: Any, seed: Seed, **params: Any
) -> bool | None:
    """``(Q Z) x = Q (Z x)``."""
    x, zx, norm = kept
    # Panels are scaled, so one whose squares underflow is too small to matter.
    least = float(np.finfo(q.dtype).eps)
    return agree(results[0] @ x, _apply(q, zx, **params), norm + least, max(len(zx), len(x)))


@tile_op(
    pure=True,
    out=lambda q, panel, **_: panel.fresh(dtype=q.dtype),
    flops=lambda q, panel, **_: multiply_adds(q.size * panel.shape[1], q),
    like=1,
    overwrites=(1,),
    check=StepCheck(_test_transform, _before_transform),
)
def transform(q: Dense, panel: Dense, at: int, stride: int = 0, adjoint: bool = False) -> Dense:
    """Multiply the rows from ``at`` on by ``Q``, or by ``Qᴴ``.

    With a ``stride``, ``q`` is a stack of blocks, each of which starts that many rows further down.
    """
    return _apply(q, blocks.own(panel, q.dtype), at, stride, adjoint)


@tile_op(pure=True, out=lambda r, height, at: r.fresh(rows=(height,)))
def signs(r: Dense, height: int, at: int) -> Dense:
    """The columns of the identity from ``at`` on, with the signs of the diagonal of ``r``."""
    out = np.zeros((height, r.shape[1]), r.dtype)
    np.fill_diagonal(out[at:], np.where(r.diagonal() < 0, -1, 1))
    return out
