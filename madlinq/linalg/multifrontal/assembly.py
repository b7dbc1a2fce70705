"""Adding up the tiles of large fronts, from the matrix's entries and their children's updates."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, pairwise, product
from typing import Any, NamedTuple

import numpy as np

from madlinq.linalg.multifrontal.arrowheads import entries
from madlinq.linalg.multifrontal.mapping import Supernode
from madlinq.linalg.multifrontal.subtrees import scatter_add
from madlinq.linalg.multifrontal.symbolic import runs
from madlinq.ops import Cluster, Dense, Tile, Tiles, TileType, blocks, tile_op

_SOURCE_BLOCKS = 6
"""What one step adds to a tile is no larger than so many of the usual blocks."""
_STRIP = 128


class _Link(NamedTuple):
    """Some rows of a child's update, and where they are in its parent."""

    source: int
    rows: slice
    target: int
    places: Dense


class _FromChild(NamedTuple):
    down: _Link
    across: _Link
    lower: bool
    """Whether the lower triangle is enough."""

    def add(self, update: Dense, tile: Dense) -> None:
        down, across, lower = self
        part, starts = update[down.rows, across.rows], down.places[:, None] * tile.shape[1]
        for rows in (slice(top, top + _STRIP) for top in range(0, len(part), _STRIP)):
            cols = slice(
                across.places.searchsorted(down.places[rows][-1], "right") if lower else None
            )
            scatter_add(tile.ravel(), starts[rows] + across.places[cols], part[rows, cols])


class _FromMatrix(NamedTuple):
    arrowheads: tuple[int, int, int]
    """Where their bundle starts, where they do, and their number."""
    others: Dense
    """The unknowns along the other side of the tile."""
    sides: tuple[bool, ...]
    """Whether it has entries of their columns, and of their rows."""

    def add(self, bundle: Dense, tile: Dense) -> None:
        own, others, in_row, values = entries(bundle, *self.arrowheads)
        places = np.minimum(self.others.searchsorted(others), len(self.others) - 1)
        for side in np.flatnonzero(self.sides):
            kept = (self.others[places] == others) & (in_row == side)
            (tile.T if side else tile)[places[kept], own[kept]] += values[kept]


_Share = tuple[Tile, _FromChild | _FromMatrix]


class Assembly:
    """What a program has yet to add to its fronts."""

    def __init__(
        self,
        bundles: Tiles,
        edges: Sequence[int],
        hermitian: bool,
        dtype: np.dtype[Any],
        cluster: Cluster,
    ) -> None:
        self.hermitian, self.dtype = hermitian, dtype
        self.updates: dict[Supernode, dict[tuple[int, int], Tile]] = {}
        self._bundles, self._edges = bundles, edges
        self._room_bytes = _SOURCE_BLOCKS * cluster.block_bytes

    def bundles(self, start: int, count: int) -> list[tuple[Tile, int]]:
        """Those with so many arrowheads from ``start``, each with the unknown where it begins."""
        ends = bisect_right(self._edges, start) - 1, bisect_left(self._edges, start + count)
        return [(self._bundles[k], self._edges[k]) for k in range(*ends)]

    def shares(self, node: Supernode) -> dict[tuple[int, int], list[_Share]]:
        """What each tile of a front is the sum of. Of a Hermitian one, only the lower are read."""
        shares: dict[tuple[int, int], list[_Share]] = defaultdict(list)
        pivots = np.arange(node.start, node.start + sum(node.pivots), dtype=np.int32)
        unknowns = np.split(np.concatenate([pivots, node.members]), np.cumsum(node.tiles))
        for i, j in product(range(len(node.tiles)), repeat=2):
            if (k := min(i, j)) < len(node.pivots):
                span, others = (int(unknowns[k][0]), node.pivots[k]), unknowns[max(i, j)]
                for tile, first in self.bundles(*span):
                    way = _FromMatrix((first, *span), others, (i >= j, i <= j))
                    shares[i, j].append((tile, way))
        for child in node.children:
            update = self.updates.pop(child)
            for down, across in product(_links(child, node), repeat=2):
                if (source := update.get((down.source, across.source))) is not None:
                    own = self.hermitian and down.target == across.target
                    shares[down.target, across.target].append(
                        (source, _FromChild(down, across, own))
                    )
        return shares

    def tile(self, node: Supernode, i: int, j: int, shares: Sequence[_Share]) -> Tile:
        form = TileType((node.tiles[i],), (node.tiles[j],), self.dtype)
        tile = self._bundles[0].zeroed(form)
        for start, stop in pairwise(runs([x.form.nbytes for x, _ in shares], self._room_bytes)):
            sources, ways = zip(*shares[start:stop], strict=True)
            tile = _extend_add(tile, *sources, ways=ways)
        return tile


def _links(child: Supernode, parent: Supernode) -> list[_Link]:
    places = child.places
    sources, targets = ([0, *accumulate(sizes)] for sizes in (child.boundary, parent.tiles))
    edges = sorted({*sources, *places.searchsorted(targets).tolist()})
    links = []
    for start, stop in pairwise(edges):
        source, target = bisect_right(sources, start) - 1, bisect_right(targets, places[start]) - 1
        rows = slice(start - sources[source], stop - sources[source])
        links.append(_Link(source, rows, target, places[start:stop] - targets[target]))
    return links


@tile_op(pure=True, overwrites=(0,))
def _extend_add(tile: Dense, *sources: Dense, ways: Sequence[_FromChild | _FromMatrix]) -> Dense:
    tile = blocks.own(tile)
    for source, way in zip(sources, ways, strict=True):
        way.add(source, tile)
    return tile
