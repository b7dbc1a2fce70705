"""The one rule that picks a call's tilings, from what the call declares and from the cluster.

1. Axes with one name are cut alike, as in the largest operand that has one, so the least is moved.
2. An axis that must be whole is joined, and the other is cut so that blocks keep their area.
3. Wherever that pairs two axes into dense blocks that are too large, they are cut again.
4. A diagonal that must run through square tiles gets them, and the other operands follow.

A product with a sparse factor has estimates of its own, in ``products``.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from madlinq.plan import tiling
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.sparse_tiling import rescaled, subdivided

Names = tuple[Hashable, Hashable]
"""Of a matrix's rows and its columns, as in an einsum signature."""

_SLACK = 1.125  # Default blocks are rounded up, to widths that suit the cache.
_MOST_PANELS = 128  # Where memory allows, since a factorisation's graph grows with the cube.


class Needs(NamedTuple):
    """What a call declares."""

    operands: Sequence[Names]
    results: Sequence[Names] = ()
    """The dense results whose axes come from different operands. In place of a name, a side that
    the call cuts for itself has its ``Axis``."""
    whole: Collection[Hashable] = ()
    """The axes that a step must have whole."""
    fills: bool = True
    """Whether it works on sparse operands as dense ones."""
    single_blocks: bool = False
    """Whether each tile must be one block."""
    holds: int = 3
    """How many blocks a step holds."""
    square_diagonal: bool = False
    """Whether the first operand's diagonal must run through square tiles of one block each."""


def choose(layouts: Sequence[Layout], needs: Needs, cluster: Cluster) -> dict[Hashable, Axis]:
    """The cut of each axis that ``needs`` names."""
    operands = sorted(zip(layouts, needs.operands, strict=True), key=lambda pair: _rank(pair[0]))
    axes: dict[Hashable, Axis] = {}
    for layout, (down, across) in operands:
        rows, cols = _squared(layout, cluster) if down == across else (layout.rows, layout.cols)
        axes.setdefault(down, rows)
        axes.setdefault(across, cols)
    for _, (down, across) in operands:
        sides = down in needs.whole, across in needs.whole
        axes[down], axes[across] = uncut(axes[down], axes[across], *sides)
    dense = [names for x, names in operands if needs.fills or not x.sparse] + [*needs.results]

    own = [side for names in needs.results for side in names if isinstance(side, Axis)]
    axes.update(zip(own, own, strict=True))

    def fit(kept: Collection[Hashable]) -> None:
        for down, across in dense:
            if axes[down].block * axes[across].block > room:
                fixed = down in kept or down in own, across in kept or across in own
                axes[down], axes[across] = _fitted(
                    axes[down], axes[across], fixed, dtype, room, cluster
                )

    if dense or needs.square_diagonal:
        dtype = np.result_type(*(layout.dtype for layout in layouts))
        room = _room(layouts, needs, dtype, cluster)
        fit(needs.whole)
    if needs.square_diagonal:
        down, across = needs.operands[0]
        axes[down], axes[across] = _in_panels(axes[down], axes[across], room)
        fit((down, across))
    single = needs.single_blocks or needs.square_diagonal
    return {name: subdivided(x, 1) if single else x for name, x in axes.items() if name not in own}


def too_large(
    results: Sequence[Layout], axes: dict[Hashable, Axis], cluster: Cluster
) -> list[Names]:
    """The pairs of axes that have met in oversized dense blocks, as a call need not declare."""

    def names(side: Axis) -> list[Hashable]:
        return [name for name, axis in axes.items() if axis == side] or [side]

    large = (x for x in results if x.rows.block * x.cols.block * 8 > cluster.block_bytes)
    return [(i, j) for x in large if not x.sparse for i in names(x.rows) for j in names(x.cols)]


def fitted(
    result: Layout,
    operands: Sequence[Layout],
    cluster: Cluster,
    fixed: tuple[bool, bool] = (False, False),
) -> Layout:
    """A result whose axes come from ``operands``, with dense blocks that fit if those that are not
    ``fixed`` can make them."""
    room = _room(operands, Needs(()), result.dtype, cluster)
    if result.sparse or result.rows.block * result.cols.block <= room:
        return result
    rows, cols = _fitted(result.rows, result.cols, fixed, result.dtype, room, cluster)
    return result.like(rows=rows, cols=cols)


def uncut(rows: Axis, cols: Axis, down: bool, across: bool) -> tuple[Axis, Axis]:
    """Axes whose blocks span all the rows if ``down``, and all the columns if ``across``."""
    if down and across:
        return Axis.whole(rows.length), Axis.whole(cols.length)
    if across:
        return _strips(rows, cols)
    return _strips(cols, rows)[::-1] if down else (rows, cols)


def _rank(x: Layout) -> tuple[int, bool, bool, bool]:
    """Of equal operands, a dense one leads; then one that has been divided, by choice or not."""
    undivided = x.rows.blocks * x.cols.blocks == 1
    return -x.shape[0] * x.shape[1], x.sparse, undivided, not x.rows.chosen


def _squared(x: Layout, cluster: Cluster) -> tuple[Axis, Axis]:
    """One axis for both sides. Either of its own could make far too many blocks, or too few."""
    if x.rows == x.cols or x.rows.chosen:
        return x.rows, x.rows
    if not x.sparse:
        return tiling.choose_axes(x.shape, x.dtype, cluster=cluster)
    finer = max(x.rows, x.cols, key=lambda axis: axis.blocks)
    return (rescaled(finer, math.ceil(math.sqrt(x.rows.blocks * x.cols.blocks))),) * 2


def _in_panels(rows: Axis, cols: Axis, room: float) -> tuple[Axis, Axis]:
    """Tiles of one block, about as large as these blocks, and square along the diagonal."""
    area, short = rows.block * cols.block, min(cols, rows, key=lambda axis: axis.length)
    nearly_square = area / 2 <= short.block**2 <= 2 * area
    edge = max(short.block if nearly_square else math.isqrt(area), -(-short.length // _MOST_PANELS))
    edge = max(1, min(edge, short.length, math.isqrt(int(room))))
    diagonal, long = Axis.regular(short.length, edge, edge).cuts, max(edge, area // edge)
    down, across = (
        Axis.of(diagonal + Axis.regular(axis.length - short.length, long, long).cuts)
        for axis in (rows, cols)
    )
    return down, across


def _strips(cut: Axis, whole: Axis) -> tuple[Axis, Axis]:
    """Axes whose tiles and blocks span ``whole``, and have about the area that they had."""
    if whole.blocks <= 1:
        return cut, whole
    length = whole.length
    block = max(1, cut.block * whole.block // length)
    tile = block * max(1, cut.tile * whole.tile // length // block)
    down = Axis.regular(cut.length, tile, block)
    chosen = cut.chosen and whole.count == 1 and down.starts == cut.starts
    return replace(down, chosen=chosen), replace(Axis.whole(length), chosen=chosen)


def _room(layouts: Sequence[Layout], needs: Needs, dtype: np.dtype, cluster: Cluster) -> float:
    """The entries that a dense block may have: as many as one has already, if a step can fit."""
    entry_bytes = max(dtype.itemsize, 8)
    room = _SLACK * min(cluster.block_bytes // entry_bytes, tiling.UNDIVIDED_EDGE**2)
    most = cluster.memory // (needs.holds * entry_bytes)
    had = [(x.rows.block * x.cols.block, x.rows.chosen) for x in layouts if not x.sparse]
    return max(min(room, most), *(n if chosen else min(n, most) for n, chosen in had), 1)


def _fitted(
    rows: Axis, cols: Axis, fixed: tuple[bool, bool], dtype: np.dtype, room: float, cluster: Cluster
) -> tuple[Axis, Axis]:
    """Each side that is longer than the default is cut again; if one is, it takes all the room."""
    limited = replace(cluster, block_bytes=min(cluster.block_bytes, int(room) * 8))
    down, across = tiling.choose_axes((rows.length, cols.length), dtype, cluster=limited)
    tall = not fixed[0] and (fixed[1] or rows.block > down.block)
    wide = not fixed[1] and (fixed[0] or cols.block > across.block)
    if tall and wide:
        return _reblocked(rows, down.block), _reblocked(cols, across.block)
    most = int(min(room / _SLACK, tiling.LARGEST_EDGE**2))
    if tall:
        return _reblocked(rows, most // cols.block), cols
    return rows, _reblocked(cols, most // rows.block) if wide else cols


def _reblocked(axis: Axis, block: int) -> Axis:
    """With shorter blocks, in the user's own tiles if those are not too many."""
    block = max(block, 1)
    if axis.chosen and axis.tile <= block * math.isqrt(tiling.MAX_BLOCKS):
        cuts = (Axis.regular(sum(cut), sum(cut), block).cuts[0] for cut in axis.cuts)
        return replace(Axis.of(cuts), chosen=True)
    return tiling.default_axis(axis.length, block)
