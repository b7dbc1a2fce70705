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
from numpy.lib.stride_tricks import as_strided

from madlinq.backend.fortran import integer, routine
from madlinq.ops import Dense, StepCheck, TileType, blocks, multiply_adds, probes, tile_op
from madlinq.ops.spectral.checks import Seed, agree, size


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
    return agree(left, right, 2 * size(band), band.shape[1])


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
    n, b, dtype, item = len(band), band.shape[1] // 3, band.dtype, band.itemsize
    if hermitian:
        for d in range(1, min(b, n)):
            band[d:, b - d] = band[:-d, b + d].conj()
    # Only entries near the diagonal of this view are the matrix's, and no others are touched.
    across = (3 * b - 1) * item
    A = as_strided(band.reshape(-1)[b:], (n, n), (item, across))
    sides = np.zeros((2 - hermitian, len(range(first + 1, n, b)) * sweeps, b + 1), dtype)
    larfg, larf = routine(generator, dtype, "ixxix"), routine("larf", dtype, "ciixixxix")
    scratch = np.empty(2 * b + 1, dtype)
    # This loop runs n² / 2b times in all, so it works on bare addresses.
    corner, left, right = A.ctypes.data, sides[0].ctypes.data, sides[-1].ctypes.data
    tau, work, lead = scratch.ctypes.data, scratch[1:].ctypes.data, integer(3 * b - 1)
    ints = [integer(k) for k in range(2 * b + 1)]
    one = ints[1]

    def clear(x: Dense, v: Dense, address: int) -> None:
        v[: len(x)] = x
        larfg(ints[len(x)], address, address + item, one, address + b * item)
        x.fill(0)
        x[0], v[0] = v[0], 1

    for j in range(sweeps):
        c = first + j
        for k, s in enumerate(range(c + 1, n, b)):
            end, row = min(s + b, n), k * sweeps + j
            u, v = left + row * (b + 1) * item, right + row * (b + 1) * item
            if hermitian:
                # The block has moved on by one since the last sweep, which kept the rest whole.
                np.conjugate(A[end - 1, s : end - 1], out=A[s : end - 1, end - 1])
            clear(A[s:end, c], sides[0, row], u)
            scratch[0] = sides[0, row, b].conjugate()
            at = corner + s * item + (c + 1) * across
            larf(b"L", ints[end - s], ints[end - c - 1], u, one, tau, at, lead, work)
            top = s
            if not hermitian:
                x = A[s, s:end]
                clear(np.conjugate(x, out=x), sides[1, row], v)
                top += 1
            at, height = corner + top * item + s * across, min(end + b, n) - top
            larf(b"R", ints[height], ints[end - s], v, one, v + b * item, at, lead, work)
            c = s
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
