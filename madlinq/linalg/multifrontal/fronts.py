"""The program that factors a mapped matrix, and the kernels of its large fronts.

A factor is one long vector. Its tiles are, in turn, each subtree's panels and each tile of a large
front's panels, as ``subtrees`` describes them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple

import numpy as np

from madlinq.backend import blas
from madlinq.linalg.multifrontal import subtrees
from madlinq.linalg.multifrontal.mapping import Supernode
from madlinq.linalg.single_precision import floored
from madlinq.matrix import program
from madlinq.ops import (
    Axis,
    Dense,
    Layout,
    Tile,
    Tiles,
    TileType,
    blocks,
    multiply_adds,
    recut,
    tile_op,
)
from madlinq.ops.dense import trsm

_SOURCES = 6
"""The most updates that one step adds to a tile."""
_STRIP = 128


class Link(NamedTuple):
    """Some rows of a child's update, and where they are in its parent."""

    source: int
    rows: slice
    target: int
    places: Dense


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

    def unknowns(self) -> Axis:
        return _axis(size for node in self.supernodes for size in node.pivots)


def _axis(sizes: Iterable[int]) -> Axis:
    return Axis.of((size,) for size in sizes)


def _form(rows: int, cols: int, dtype: Any) -> TileType:
    return TileType((rows,), (cols,), dtype)


def _results(
    index: Layout, values: Layout, forest: Forest, cuts: tuple[Axis, Axis], tiny: float
) -> list[Layout]:
    wide = np.promote_types(values.dtype, float)
    return [
        values.like(rows=_axis(size for _, size in forest.pieces())),
        index.like(rows=cuts[0]),
        Layout(forest.unknowns(), Axis.whole(2), wide),
    ]


@program(pure=True, name="multifrontal", axes="..,..", out=_results)
def factor(
    index: Tiles, values: Tiles, forest: Forest, cuts: tuple[Axis, Axis], tiny: float
) -> tuple[Tiles, Tiles, Tiles]:
    """The factor, the index as substitution reads it, and each pivot beside its row."""
    panels, _, pivots = map(Tiles.of, _results(index.layout(), values.layout(), forest, cuts, tiny))
    index, values = recut(index, cuts[0], index.cols), recut(values, cuts[1], values.cols)
    place = {key: number for number, (key, _) in enumerate(forest.pieces())}
    updates: dict[Supernode, dict[tuple[int, int], Tile]] = {}
    hermitian = forest.hermitian
    for node in forest.supernodes:
        first = node.first
        if node.stored:
            sizes = node.stored, node.pivots[0], sum(node.boundary)
            panels[place[first, 0, 0]], pivots[first, 0], *update = _subtree(
                index[first], values[first], sizes=sizes, hermitian=hermitian, tiny=tiny
            )
            updates[node] = dict(zip([(0, 0)], update, strict=False))
            continue
        F, count = _assembled(node, index, values, updates, hermitian), len(node.tiles)
        for k in range(len(node.pivots)):
            block, found = _getrf(F[k, k], hermitian=hermitian, tiny=tiny * (k + 1 < count))
            pivots[first + k, 0], lower, upper = found, {}, {}
            for i in range(k + 1, count):
                lower[i] = _lower_panel(block, F[i, k], hermitian=hermitian)
                upper[i] = lower[i] if hermitian else _upper_panel(block, found, F[k, i])
            for j, i in product(range(k + 1, count), repeat=2):
                if (i, j) in F:
                    F[i, j] = _update(lower[i], upper[j], F[i, j], hermitian=hermitian, own=i == j)
            for side, made in enumerate((lower, upper)[: 2 - hermitian]):
                made[k] = _inverse(block, found, hermitian=hermitian, side=side)
                for i, tile in made.items():
                    panels[place[first + k, i, side]] = tile
        done = len(node.pivots)
        updates[node] = {(i - done, j - done): x for (i, j), x in F.items() if min(i, j) >= done}
    return panels, index, pivots


def _assembled(
    node: Supernode,
    index: Tiles,
    values: Tiles,
    updates: dict[Supernode, dict[tuple[int, int], Tile]],
    hermitian: bool,
) -> dict[tuple[int, int], Tile]:
    """A front's tiles, of a Hermitian one the lower, from the matrix and from its children."""
    shares: dict[tuple[int, int], list[tuple[Tile, tuple[Link, Link]]]] = defaultdict(list)
    for child in node.children:
        update = updates.pop(child)
        for down, across in product(_links(child, node), repeat=2):
            tile = update.get((down.source, across.source))
            if tile is not None:
                shares[down.target, across.target].append((tile, (down, across)))
    F = {}
    for (j, width), (i, height) in product(enumerate(node.tiles), repeat=2):
        if hermitian and i < j:
            continue
        if span := node.spans.get((i, j)):
            k = node.first + min(i, j)
            F[i, j] = _entries(index[k], values[k], span=span, shape=(height, width))
        else:
            F[i, j] = values[0].zeroed(_form(height, width, values.dtype))
        for start in range(0, len(shares[i, j]), _SOURCES):
            tiles, links = zip(*shares[i, j][start : start + _SOURCES], strict=True)
            F[i, j] = _extend_add(F[i, j], *tiles, links=links, lower=hermitian and i == j)
    return F


def _links(child: Supernode, parent: Supernode) -> list[Link]:
    places = child.places
    sources, targets = ([0, *accumulate(sizes)] for sizes in (child.boundary, parent.tiles))
    edges = np.union1d(sources, np.searchsorted(places, targets)).tolist()
    links = []
    for start, stop in pairwise(edges):
        source = int(np.searchsorted(sources, start, "right")) - 1
        target = int(np.searchsorted(targets, places[start], "right")) - 1
        rows = slice(start - sources[source], stop - sources[source])
        inside = (places[start:stop] - targets[target]).astype(np.int32)
        links.append(Link(source, rows, target, inside))
    return links


def _subtree_results(
    index: TileType, values: TileType, sizes: tuple[int, int, int], **_: Any
) -> tuple[TileType, ...]:
    (stored, pivots, boundary), dtype = sizes, values.dtype
    made = _form(stored, 1, dtype), _form(pivots, 2, np.promote_types(dtype, float))
    return (*made, _form(boundary, boundary, dtype)) if boundary else made


@tile_op(
    pure=True,
    name="subtree",
    out=_subtree_results,
    flops=lambda index, values, sizes, **_: sizes[0] * (2.0 * sizes[0] / sizes[1] + 1000),
    repeat="may differ",
)
def _subtree(
    index: Dense, values: Dense, sizes: tuple[int, int, int], hermitian: bool, tiny: float
) -> tuple[Dense, ...]:
    made = subtrees.factor(index, values, sizes[0], sizes[1:], hermitian, tiny)
    return made if sizes[2] else made[:2]


@tile_op(
    pure=True,
    name="assemble",
    out=lambda _, values, span, shape: _form(shape[0], shape[1], values.dtype),
)
def _entries(index: Dense, values: Dense, span: slice, shape: tuple[int, int]) -> Dense:
    tile = np.zeros(shape, values.dtype)
    tile.ravel()[subtrees.unpacked(index)[0][span]] = values[span, 0]
    return tile


@tile_op(pure=True, name="extend_add", overwrites=(0,))
def _extend_add(
    tile: Dense, *updates: Dense, links: Sequence[tuple[Link, Link]], lower: bool
) -> Dense:
    tile = blocks.own(tile)
    for update, (down, across) in zip(updates, links, strict=True):
        part, starts = update[down.rows, across.rows], down.places[:, None] * tile.shape[1]
        for rows in (slice(top, top + _STRIP) for top in range(0, len(part), _STRIP)):
            cols = slice(
                across.places.searchsorted(down.places[rows][-1], "right") if lower else None
            )
            subtrees.scatter_add(tile.ravel(), starts[rows] + across.places[cols], part[rows, cols])
    return tile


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
    panel = np.empty(a.shape[::-1], a.dtype)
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
