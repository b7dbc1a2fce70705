"""Narrowing a lower band to two diagonals by chasing bulges (Lang, 1993 and 1996).

Sweep ``i`` clears column ``i`` with a reflector. That raises a bulge further down, whose first
column the next reflector clears, and so on to the end of the band. The rest of each bulge is left
to later sweeps. A Hermitian band is reflected alike on both sides; any other takes its right
reflectors from its rows, and ends bidiagonal.

With bandwidth ``b``, entry ``(r, c)`` is at ``[c, b + r − c]`` of a block that is ``3 b`` wide.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from madlinq.backend import bulges
from madlinq.ops import Dense, StepCheck, TileType, blocks, multiply_adds, probes, tile_op
from madlinq.ops.checking.probes import Seed, frobenius
from madlinq.ops.spectral.checks import agree


@tile_op(pure=True, out=lambda strip, width: strip.fresh(rows=strip.cols, cols=(3 * width,)))
def band_of(strip: Dense, width: int) -> Dense:
    """The part of the band in a strip of columns that starts at the diagonal."""
    out = np.zeros((strip.shape[1], 3 * width), strip.dtype)
    for c, row in enumerate(out):
        entries = strip[c : c + width + 1, c]
        row[width : width + len(entries)] = entries
    return out


def _chase_forms(band: TileType, first: int, sweeps: int, hermitian: bool) -> tuple[TileType, ...]:
    n, b = band.shape[0], band.shape[1] // 3
    steps = len(range(first + 1, n, b))
    reflectors = band.fresh(rows=(steps * sweeps,), cols=(b + 1,))
    return (band.fresh(), reflectors) if hermitian else (band.fresh(), reflectors, reflectors)


def _chase_flops(band: TileType, first: int, sweeps: int, hermitian: bool) -> float:
    steps, b = _chase_forms(band, first, sweeps, hermitian)[1].shape
    # Products with a vector run at a fraction of the rate of those with a matrix.
    return steps * multiply_adds(40 * b * b, band)


def _band_times(band: Dense, x: Dense, hermitian: bool) -> Dense:
    n, b = len(band), band.shape[1] // 3
    y = np.zeros_like(x)
    for d in range(min(2 * b, n)):
        y[d:] += band[: n - d, b + d] * x[: n - d]
        if d and (hermitian or d < b):
            y[: n - d] += (band[: n - d, b + d].conj() if hermitian else band[d:, b - d]) * x[d:]
    return y


def _reflected(reflectors: Dense, x: Dense, first: int, sweeps: int) -> Dense:
    """``Q x``. The reflectors of one sweep touch different rows, so they act at once."""
    steps, b = len(reflectors) // sweeps, reflectors.shape[1] - 1
    y = np.pad(x, (0, b + sweeps))
    for j in reversed(range(sweeps)):
        v, tau = reflectors[j::sweeps, :b], reflectors[j::sweeps, b]
        rows = y[first + 1 + j :][: steps * b].reshape(steps, b)
        rows -= v * (tau * np.vecdot(v, rows))[:, None]
    return y[: len(x)]


def _test_chase(
    results: Sequence[Dense],
    band: Dense,
    first: int,
    sweeps: int,
    hermitian: bool,
    seed: Seed,
) -> bool | None:
    """``Q B' x = B P x``."""
    x = probes.vector(len(band), band.dtype, seed)
    left = _reflected(results[1], _band_times(results[0], x, hermitian), first, sweeps)
    right = _band_times(band, _reflected(results[-1], x, first, sweeps), hermitian)
    return agree(left, right, 2 * frobenius(band), band.shape[1])


def _other_chase(band: Dense, **params: Any) -> Any:
    """Reflectors that leave positive entries."""
    return chase.kernel(band, **params, generator="larfgp")


@tile_op(
    pure=True,
    out=_chase_forms,
    flops=_chase_flops,
    overwrites=(0,),
    repeat="may differ",
    variant=_other_chase,
    check=StepCheck(_test_chase),
)
def chase(
    band: Dense, first: int, sweeps: int, hermitian: bool, generator: str = "larfg"
) -> list[Dense]:
    """The band after some sweeps; their left reflectors; and unless ``hermitian``, their right.

    Row ``k sweeps + j`` of those holds the vector, and then ``τ``, of step ``k`` of sweep ``j``.
    """
    band = blocks.own(band)
    sides = bulges.chase(band, first, sweeps, hermitian, generator)
    return [band, *sides]


def _gathered_form(reflectors: TileType, sweeps: int) -> TileType:
    steps, b = reflectors.shape[0] // sweeps, reflectors.shape[1] - 1
    return reflectors.fresh(rows=(steps * (b + sweeps),), cols=(2 * sweeps,))


@tile_op(
    pure=True,
    out=_gathered_form,
    flops=lambda reflectors, sweeps: multiply_adds(16 * reflectors.size * sweeps, reflectors),
)
def gathered(reflectors: Dense, sweeps: int) -> Dense:
    """Each step's reflectors, from all the sweeps, as one block for ``transform``."""
    steps, b = len(reflectors) // sweeps, reflectors.shape[1] - 1
    both = np.zeros((steps, 2 * sweeps, b + sweeps), reflectors.dtype)
    v, y, tau = both[:, :sweeps], both[:, sweeps:], reflectors[:, b].reshape(steps, sweeps)
    for j in range(sweeps):
        v[:, j, j : j + b] = reflectors[j::sweeps, :b]
    products = v @ v.conj().mT
    for j in range(sweeps):
        # yⱼ = τⱼ (vⱼ − Σ yᵢ vᵢᴴ vⱼ)
        y[:, j] = tau[:, j, None] * (v[:, j] - (products[:, j : j + 1, :j] @ y[:, :j])[:, 0])
    return both.mT.reshape(-1, 2 * sweeps)


@tile_op(
    pure=True, out=lambda band, hermitian: TileType((band.shape[0] * (2 - hermitian),), (2,), float)
)
def tridiagonal(band: Dense, hermitian: bool) -> Dense:
    """The diagonal and subdiagonal, as columns, of a band that has had all its sweeps.

    A bidiagonal ``B`` gives ``[[0, B], [Bᵀ, 0]]``, with the rows of its halves interleaved.
    """
    b = band.shape[1] // 3
    pair = band[:, b : b + 2].real.astype(float)
    return pair if hermitian else np.column_stack([np.zeros(pair.size), pair.ravel()])
