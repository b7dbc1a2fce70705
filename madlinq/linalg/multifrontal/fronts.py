"""The program that factors a mapped matrix, and the kernels of its large fronts.

A factor is one long vector. Its tiles are, in turn, each subtree's panels and each tile of a large
front's panels, as ``subtrees`` describes them.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, count, pairwise, product
from typing import Any, NamedTuple

import numpy as np

from madlinq.backend import allocator, blas
from madlinq.linalg.multifrontal import subtrees
from madlinq.linalg.multifrontal.arrowheads import entries, exactly
from madlinq.linalg.multifrontal.assembly import Assembly
from madlinq.linalg.multifrontal.mapping import Supernode
from madlinq.linalg.single_precision import floored
from madlinq.matrix import program
from madlinq.ops import (
    Axis,
    Cluster,
    Dense,
    Layout,
    Tile,
    Tiles,
    TileType,
    blocks,
    multiply_adds,
    tile_op,
)
from madlinq.ops.dense import trsm

Panels = dict[tuple[int, int], Tile]
"""By the tile of the front, and the tile of pivots."""

_STRIP = 128


class Forest(NamedTuple):
    """What the programs must know of a mapping. The rest of it travels in blocks."""

    supernodes: Sequence[Supernode]
    hermitian: bool

    def pieces(self) -> Iterator[tuple[tuple[int, ...], int]]:
        """Each tile of the factor, as (tile of pivots, tile of the front, side), with its size."""
        for node in self.supernodes:
            if node.stored:
                yield (node.first, 0, 0), node.stored
                continue
            for k, width in enumerate(node.pivots):
                for i, side in product(range(k, len(node.tiles)), range(2 - self.hermitian)):
                    yield (node.first + k, i, side), node.tiles[i] * width

    @property
    def subtrees(self) -> list[Supernode]:
        return [node for node in self.supernodes if node.stored]

    def unknowns(self) -> Axis:
        return exactly(size for node in self.supernodes for size in node.pivots)


def _form(rows: int, cols: int, dtype: Any) -> TileType:
    return TileType((rows,), (cols,), dtype)


def _results(
    bundles: Layout, index: Layout, forest: Forest, *_: Any, dtype: Any, **__: Any
) -> list[Layout]:
    return [
        Layout(exactly(size for _, size in forest.pieces()), Axis.whole(1), dtype),
        index.like(rows=exactly([len(node.index) for node in forest.subtrees] or [1])),
        Layout(forest.unknowns(), Axis.whole(2), bundles.dtype),
    ]


@program(pure=True, name="multifrontal", axes="..,..", in_order=True, out=_results)
def factor(
    bundles: Tiles,
    index: Tiles,
    forest: Forest,
    edges: Sequence[int],
    *,
    dtype: np.dtype[Any],
    tiny: float,
    cluster: Cluster,
) -> tuple[Tiles, Tiles, Tiles]:
    """The factor, the index of each subtree, and each pivot beside its row.

    ``edges`` are the unknowns at which the bundles start.
    """
    layouts = _results(bundles.layout(), index.layout(), forest, dtype=dtype)
    (panels, indices, pivots), hermitian = map(Tiles.of, layouts), forest.hermitian
    assembly = Assembly(bundles, edges, hermitian, dtype, cluster)
    place = {key: number for number, (key, _) in enumerate(forest.pieces())}
    subtree = count()
    for node in forest.supernodes:
        if node.stored:
            made, own, pivots[node.first, 0] = _whole(node, assembly, index, tiny)
            panels[place[node.first, 0, 0]], indices[next(subtree)] = made, own
            continue
        sides, found = _front(node, assembly, tiny)
        for side, tiles in enumerate(sides[: 2 - hermitian]):
            for (i, k), tile in tiles.items():
                panels[place[node.first + k, i, side]] = tile
        for k, tile in enumerate(found):
            pivots[node.first + k, 0] = tile
    return panels, indices, pivots


def _tiles(sizes: Sequence[int], hermitian: bool) -> list[tuple[int, int]]:
    """Those of a square, or of its lower half, each after all that lead to it."""
    every = [(i, j) for i, j in product(range(len(sizes)), repeat=2) if i >= j or not hermitian]
    return sorted(every, key=lambda at: (min(at), max(at)))


def _whole(node: Supernode, assembly: Assembly, index: Tiles, tiny: float) -> Sequence[Tile]:
    """A subtree's panels, its index and its pivots."""
    starts, own, hermitian = index.rows.starts, node.index, assembly.hermitian
    first, [(bundle, start)] = bisect_right(starts, own.start) - 1, assembly.bundles(node.start, 1)
    own = range(own.start - starts[first], own.stop - starts[first])
    step = _Subtree(node.start, node.pivots[0], node.boundary, node.stored, start, own)
    parts = [index[k] for k in range(first, bisect_left(starts, node.index.stop))]
    made = _subtree(bundle, *parts, step=step, hermitian=hermitian, dtype=assembly.dtype, tiny=tiny)
    assembly.updates[node] = dict(zip(_tiles(node.boundary, hermitian), made[3:], strict=True))
    return list(made[:3])


def _front(
    node: Supernode, assembly: Assembly, tiny: float
) -> tuple[tuple[Panels, Panels], list[Tile]]:
    """The panels and the pivots. Each tile is finished before the next is begun, so few spill."""
    hermitian, done = assembly.hermitian, len(node.pivots)
    lower: Panels = {}
    upper: Panels = lower if hermitian else {}
    shares, found, update = assembly.shares(node), [], {}
    for i, j in _tiles(node.tiles, hermitian):
        tile = assembly.tile(node, i, j, shares[i, j])
        for k in range(min(i, j, done)):
            tile = _update(lower[i, k], upper[j, k], tile, hermitian=hermitian, own=i == j)
        if min(i, j) >= done:
            update[i - done, j - done] = tile
        elif i == j:
            block, pivots = _getrf(tile, hermitian=hermitian, tiny=tiny * (i + 1 < len(node.tiles)))
            found.append(pivots)
            for side, made in enumerate((lower, upper)[: 2 - hermitian]):
                made[i, i] = _inverse(block, pivots, hermitian=hermitian, side=side)
        elif i > j:
            lower[i, j] = _lower_panel(block, tile, hermitian=hermitian)
        else:
            upper[j, i] = _upper_panel(block, pivots, tile)
    assembly.updates[node] = update
    return (lower, upper), found


class _Subtree(NamedTuple):
    start: int
    pivots: int
    boundary: Sequence[int]
    stored: int
    bundle: int
    """The unknown at which the bundle with its entries starts."""
    span: range
    """Its part of some tiles of the index."""


def _subtree_results(
    *_: TileType, step: _Subtree, hermitian: bool, dtype: np.dtype[Any], tiny: float
) -> tuple[TileType, ...]:
    sizes = step.boundary
    return (
        _form(step.stored, 1, dtype),
        _form(len(step.span), 1, np.int32),
        _form(step.pivots, 2, np.promote_types(dtype, float)),
        *(_form(sizes[i], sizes[j], dtype) for i, j in _tiles(sizes, hermitian)),
    )


@tile_op(
    pure=True,
    name="subtree",
    out=_subtree_results,
    flops=lambda *_, step, **__: step.stored * (2.0 * step.stored / step.pivots + 1000),
    repeat="may differ",
)
def _subtree(
    bundle: Dense, *parts: Dense, step: _Subtree, hermitian: bool, dtype: np.dtype[Any], tiny: float
) -> tuple[Dense, ...]:
    index = np.concatenate(parts)[step.span.start : step.span.stop]
    own, others, in_row, values = entries(bundle, step.bundle, step.start, step.pivots)
    panels, pivots, update = subtrees.factor(
        index,
        (own, others - step.start, in_row),
        values.astype(dtype),
        step.stored,
        (step.pivots, sum(step.boundary)),
        hermitian,
        tiny,
    )
    spans = [slice(*ends) for ends in pairwise(accumulate(step.boundary, initial=0))]
    tiles = (update[spans[i], spans[j]] for i, j in _tiles(step.boundary, hermitian))
    return panels, index, pivots, *tiles


@tile_op(
    pure=True,
    name="pivot",
    out=lambda a, **_: (a.fresh(), _form(a.shape[0], 2, np.promote_types(a.dtype, float))),
    flops=lambda a, hermitian, tiny: multiply_adds(a.shape[0] ** 3 / (3 + 3 * hermitian), a),
    overwrites=(0,),
    repeat="may differ",
)
def _getrf(a: Dense, hermitian: bool, tiny: float) -> tuple[Dense, Dense]:
    a = blocks.own(a)
    return a, np.concatenate(subtrees.pivoted(a[None], hermitian, tiny)).T


def _flat(block: TileType, *others: TileType, **_: Any) -> TileType:
    return _form(others[-1].size, 1, block.dtype)


def _trsm_flops(block: TileType, *others: TileType, **_: Any) -> float:
    return multiply_adds(others[-1].size * block.shape[0] / 2, block)


def _rows(pivots: Dense) -> Dense:
    return pivots[:, 1].real.astype(np.intp)


@tile_op(pure=True, name="trsm", out=_flat, flops=_trsm_flops, overwrites=(1,), repeat="sensitive")
def _lower_panel(block: Dense, a: Dense, hermitian: bool) -> Dense:
    a = floored(blocks.own(a))
    trsm.solve(block.T.conj() if hermitian else block, a, left=False, lower=False)
    return a.reshape(-1, 1)


@tile_op(pure=True, name="trsm", out=_flat, flops=_trsm_flops, repeat="sensitive")
def _upper_panel(block: Dense, pivots: Dense, a: Dense) -> Dense:
    panel = allocator.empty(a.shape[::-1], a.dtype)
    blocks.copy_across(panel, a[_rows(pivots)].T)
    trsm.solve(block.T, floored(panel), left=False, lower=False, unit_diagonal=True)
    return panel.reshape(-1, 1)


@tile_op(
    pure=True,
    name="trtri",
    out=lambda block, pivots, **_: _flat(block, block),
    flops=lambda block, pivots, **_: _trsm_flops(block, block) / 3,
    repeat="sensitive",
)
def _inverse(block: Dense, pivots: Dense, hermitian: bool, side: int) -> Dense:
    upper = block.T.conj() if hermitian else block.T if side else block
    inverse = np.eye(len(block), dtype=block.dtype)
    for top in range(0, len(block), 2 * _STRIP):
        rows = inverse[top : top + 2 * _STRIP, top:]
        blas.trsm(upper[top:, top:], rows, left=False, lower=False, unit_diagonal=bool(side))
    return (inverse[np.argsort(_rows(pivots))] if side else inverse).reshape(-1, 1)


@tile_op(
    pure=True,
    name="update",
    like=2,
    flops=lambda a, b, c, hermitian, own: multiply_adds(
        a.size * c.shape[1] / (1 + hermitian * own), c
    ),
    overwrites=(2,),
)
def _update(lower: Dense, upper: Dense, c: Dense, hermitian: bool, own: bool) -> Dense:
    c = blocks.own(c)
    lower, upper = lower.reshape(c.shape[0], -1), upper.reshape(c.shape[1], -1)
    if hermitian and own:
        blas.herk(-1, lower, 1, c)
    else:
        blas.gemm(-1, lower, upper.T.conj() if hermitian else upper.T, 1, c)
    return c
