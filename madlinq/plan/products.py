"""Dividing a product: a long sum into chains, and sparse factors by how much they will hold."""

from __future__ import annotations

import math

import numpy as np

from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import TRANSPOSED, Axis, Layout
from madlinq.plan.sparse_tiling import DEEPEST, ENTRY_BYTES, blocks_wanted, capped, subdivided
from madlinq.plan.tiling import choose_axes

_ROOMY_BYTES = 128 << 20
_FEWEST_TERMS = 1 << 20  # A step of fewer is not worth splitting off.
_NARROWEST = 16
_MOST_PASSES = 64
_MOST_CHAINS = 32
_SLENDER = 32


Cuts = tuple[Axis, Axis, Axis]
"""Of a product's rows, of its inner dimension, and of its columns."""


def chains(rows: Axis, inner: Axis, cols: Axis) -> int:
    """How many partial sums to make side by side. A small result alone would occupy one thread.

    Together they are no larger than a block of a factor. Their number does not depend on the
    cluster, so neither do the bits of the result.
    """
    return min(inner.count, _MOST_CHAINS) if is_slender(rows, inner, cols) else 1


def is_slender(rows: Axis, inner: Axis, cols: Axis) -> bool:
    """Whether the result is one block, which is far smaller than those of the factors."""
    longer = max(rows.length, cols.length, _SLENDER)
    return rows.blocks * cols.blocks == 1 and inner.block >= _SLENDER * longer


def terms(left: Layout, right: Layout) -> float:
    """About how many products of two entries there are. Hubs meet hubs, and make many."""
    skew = math.sqrt(left.cols.skew * right.rows.skew) if left.sparse and right.sparse else 1
    even = left.entries * right.entries / max(left.shape[1], 1)
    return min(even * skew, left.entries * right.shape[1], right.entries * left.shape[0])


def filled(left: Layout, right: Layout) -> float:
    """About how many entries the product has."""
    size = max(left.shape[0] * right.shape[1], 1)
    return -size * math.expm1(-terms(left, right) / size)


def depth(left: Layout, right: Layout, cluster: Cluster) -> int:
    """How many pairs of blocks one step can stack."""
    pair_bytes = sum(
        ENTRY_BYTES * x.entries / max(x.rows.blocks * x.cols.blocks, 1) + 4 * x.rows.block
        for x in (left, right)
    )
    return max(
        1, min(DEEPEST, int(2 * min(cluster.block_bytes, 2 * _ROOMY_BYTES) / (pair_bytes + 1)))
    )


def sparse_cuts(left: Layout, right: Layout, cluster: Cluster) -> Cuts:
    """The factors' own axes, cut further if the product is too large or too much work for them."""
    inner = left.cols if left.entries >= right.entries else right.rows
    rows, cols = left.rows, right.cols
    size = max(rows.length * cols.length, 1)
    entries = filled(left, right)
    nbytes = min(ENTRY_BYTES * entries, 8 * size) if 5 * entries < size else 8 * size
    wanted = max(
        nbytes / min(cluster.block_bytes, _ROOMY_BYTES),
        min(blocks_wanted(cluster) / 2, terms(left, right) / _FEWEST_TERMS),
    )
    down = across = 1
    while rows.blocks * down * cols.blocks * across < min(wanted, size):
        if rows == cols:
            down = across = down + 1
        elif rows.length / (rows.blocks * down) >= cols.length / (cols.blocks * across):
            down += 1
        else:
            across += 1
    if down == across == 1:
        return rows, inner, cols
    return subdivided(rows, down), inner, subdivided(cols, across)


def mixed_cuts(left: Layout, right: Layout, cluster: Cluster) -> Cuts:
    """A thin dense factor is cut to fit the sparse one, and a sparse one to fit a wide one."""
    if right.sparse:
        return mixed_cuts(right.viewed(TRANSPOSED), left.viewed(TRANSPOSED), cluster)[::-1]
    dtype = np.result_type(left.dtype, right.dtype)
    room = min(cluster.block_bytes, _ROOMY_BYTES // 2) // max(dtype.itemsize, 8)
    rows, inner, cols = left.rows, left.cols, right.cols
    if max(rows.block, inner.block) * cols.block <= room and (
        left.tiles > 1 or left.entries >= right.entries
    ):
        return rows, inner, cols
    if right.rows.blocks <= _MOST_PASSES and left.entries < right.entries and cols.block > 256:
        shape = rows.length, cols.length
        square = rows.length == inner.length
        rows = right.rows if square else choose_axes(shape, dtype, None, None, cluster)[0]
        return capped(rows, max(right.rows.block, room // cols.block)), right.rows, cols
    cols = capped(cols, max(_NARROWEST, room // max(rows.block, inner.block, 1)))
    longest = max(1, room // max(cols.block, 1))
    return capped(rows, longest), capped(inner, longest), cols
