"""Operations that make a block from its position alone. Each takes the zero block of its place."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.indices import Indices
from madlinq.ops.operation import tile_op
from madlinq.plan.symbols import Origin

Words = NDArray[np.uint64]

GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2⁶⁴ over the golden ratio: the step between SplitMix's states."""
_CHUNK = 1 << 15  # Entries hashed at a time, so that all the passes over them stay in the cache.
_ENTRIES_PER_SEGMENT = 8


@tile_op(pure=True, blockwise="elements")
def full(zero: Dense, value: Any) -> Dense:
    return np.full(zero.shape, value, zero.dtype)


@tile_op(pure=True, blockwise="elements", sparse=True)
def eye(zero: Block, offset: int, origin: Origin) -> Block:
    (height, width), shift = zero.shape, offset + origin[0] - origin[1]
    if not blocks.is_sparse(zero):
        return np.eye(height, width, shift, zero.dtype)
    rows = np.arange(max(0, -shift), min(height, width - shift))
    return blocks.csr((np.ones(len(rows), zero.dtype), (rows, rows + shift)), shape=zero.shape)


@tile_op(pure=True, name="from_function", blockwise="elements", repeat="may differ")
def tabulate(zero: Dense, function: Callable[..., Any], ndim: int, origin: Origin) -> Dense:
    i, j = (np.arange(start, start + n) for start, n in zip(origin, zero.shape, strict=True))
    indices = (i[:, None], j[None, :]) if ndim == 2 else (i,)[:ndim]
    shape = zero.shape[:ndim]
    values = function(*(index.view(Indices) for index in indices))
    if blocks.is_masked(values):
        raise TypeError(
            "a Matrix has no mask; have from_function's function return x.filled(value)"
        )
    values = np.asarray(values)
    if values.dtype.kind not in ("biufc" if zero.dtype.kind == "c" else "biuf"):
        raise TypeError(
            f"the function of from_function returned {values.dtype} where {zero.dtype} was "
            "expected; declare it with dtype="
        )
    if zero.dtype.kind in "iu" and values.size:
        limits = np.iinfo(zero.dtype)
        for value in values.min().item(), values.max().item():
            if not limits.min - 1 < value < limits.max + 1:
                raise OverflowError(
                    f"the function of from_function returned {value}, "
                    f"which {zero.dtype} cannot hold"
                )
    try:
        values = np.broadcast_to(values, shape)
    except ValueError:
        raise ValueError(
            f"the function of from_function returned shape {values.shape} for indices that "
            f"broadcast to {shape}"
        ) from None
    return np.array(values, zero.dtype, order="C").reshape(zero.shape)


@tile_op(pure=True, name="random", blockwise="elements")
def uniform(zero: Dense, key: int, width: int, origin: Origin) -> Dense:
    """Each entry is a hash of its index in the whole matrix, so the tiling cannot matter."""
    out = np.empty(zero.shape, zero.dtype)
    down = _state(_row_starts(origin[0], zero.shape[0], width), key)
    across = np.arange(origin[1], origin[1] + zero.shape[1], dtype=np.uint64) * GOLDEN
    rows = max(1, _CHUNK // len(across))
    for top in range(0, len(down), rows):
        for left in range(0, len(across), _CHUNK):
            states = down[top : top + rows, None] + across[left : left + _CHUNK]
            _unit_interval(states, out[top : top + rows, left : left + _CHUNK])
    return out


@tile_op(pure=True, name="random", blockwise="elements", sparse=True)
def scattered(
    zero: Block, key: int, gap_key: int, density: float, width: int, origin: Origin
) -> Block:
    """The entries of ``uniform``, each kept with probability ``density``.

    The gaps between kept entries are drawn, so the work follows their number. The drawing starts
    afresh in each segment of a row, and the segments do not depend on the tiling.
    """
    left, right = origin[1], origin[1] + zero.shape[1]
    segment = math.ceil(min(width, _ENTRIES_PER_SEGMENT / density))
    firsts = np.arange(left - left % segment, right, segment)
    starts = _row_starts(origin[0], zero.shape[0], width)
    row, col = np.repeat(np.arange(len(starts)), len(firsts)), np.tile(firsts, len(starts))
    end = np.minimum(col + segment, right)
    found = []
    while len(row):
        chance = _draw(starts[row] + col.astype(np.uint64), gap_key, np.dtype(float))
        col = col + np.minimum(np.log1p(-chance) / np.log1p(-density), segment).astype(np.int64)
        row, col, end = (x[col < end] for x in (row, col, end))
        found.append(np.stack([row, col])[:, col >= left])
        col = col + 1
    row, col = np.concatenate(found, axis=1)
    values = _draw(starts[row] + col.astype(np.uint64), key, zero.dtype)
    return blocks.csr((values, (row, col - left)), shape=zero.shape)


def _row_starts(first: int, count: int, width: int) -> Words:
    return np.arange(first, first + count, dtype=np.uint64) * np.uint64(width)


def _state(indices: Words, key: int) -> Words:
    return indices * GOLDEN + np.uint64(key)


def _draw(indices: Words, key: int, dtype: np.dtype[Any]) -> Dense:
    out = np.empty(len(indices), dtype)
    _unit_interval(_state(indices, key), out)
    return out


def splitmix(states: Words) -> None:
    """SplitMix64's output function, in place."""
    spare = np.empty_like(states)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        states ^= np.right_shift(states, np.uint64(shift), out=spare)
        states *= np.uint64(factor)
    states ^= np.right_shift(states, np.uint64(31), out=spare)


def _unit_interval(states: Words, out: Dense) -> None:
    """As many of the top bits of each state's output as ``out`` holds exactly."""
    splitmix(states)
    bits = np.finfo(out.dtype).nmant + 1
    states >>= np.uint64(64 - bits)
    np.multiply(states.view(np.int64), 2.0**-bits, out=out)
