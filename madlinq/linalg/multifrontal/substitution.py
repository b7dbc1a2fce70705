"""Solving with a multifrontal factor: up the tree with ``L``, and down again with ``U``.

A large front's part of the solution is one tile, which visits the front's panels in turn.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from madlinq.linalg.multifrontal import subtrees
from madlinq.linalg.multifrontal.fronts import Forest
from madlinq.linalg.multifrontal.mapping import Supernode
from madlinq.linalg.multifrontal.ordering import Indices
from madlinq.matrix import program
from madlinq.ops import Axis, Cluster, Dense, Tile, Tiles, TileType, blocks, recut, tile_op

_SOURCES = 12
_MOST_ENTRIES = 1 << 21


class _Visit(NamedTuple):
    """A tile of a panel: the pivots that it belongs to, and its rows."""

    pivots: slice
    rows: slice
    conjugated: bool


@program(pure=True, axes="..,..,..", out=lambda F, index, B, *_, **__: B.like(dtype=F.dtype))
def substitute(
    F: Tiles, index: Tiles, B: Tiles, forest: Forest, transposed: bool, cluster: Cluster
) -> Tiles:
    """``A⁻¹ B``, or ``A⁻ᵀ B``, in the factor's own numbering and precision."""
    room, nodes = cluster.block_bytes // F.dtype.itemsize, forest.supernodes
    width = max(1, min(room, _MOST_ENTRIES) // max(sum(node.tiles) for node in nodes))
    rows = Axis.of((sum(node.pivots),) for node in nodes)
    X = recut(B.astype(F.dtype), rows, Axis.regular(B.shape[1], width, width))
    pieces = {key: F[number] for number, (key, _) in enumerate(forest.pieces())}
    way = {"hermitian": forest.hermitian, "transposed": transposed}

    def visit(node: Supernode, v: Tile, upward: bool) -> Tile:
        visits = list(_visits(node, pieces, upward, **way))[:: 1 if upward else -1]
        # The tiles of a factor stay where they are, so only one node can take several at once.
        most = max(1, 4 * room // visits[0][0].form.size) if cluster.nodes == 1 else 1
        for start in range(0, len(visits), most):
            panels, how = zip(*visits[start : start + most], strict=True)
            v = _through_panels(v, *panels, visits=how, upward=upward)
        return v

    for j in range(X.grid[1]):
        # On the way up, a tile ends with what it adds to its boundary; and down, with the solution.
        v: dict[Supernode, Tile] = {}
        for i, node in enumerate(nodes):
            if node.stored:
                given = index[node.first], pieces[node.first, 0, 0], X[i, j]
                v[node] = _forward(*given, boundary=sum(node.boundary), **way)
                continue
            v[node] = X[i, j]
            for start in range(0, max(1, len(node.children)), _SOURCES):
                children = node.children[start : start + _SOURCES]
                places, size = [child.places for child in children], sum(node.tiles)
                v[node] = _extend_add(v[node], *map(v.get, children), places=places, size=size)
            v[node] = visit(node, v[node], True)
        for i, node in reversed(list(enumerate(nodes))):
            if node.stored:
                given = index[node.first], pieces[node.first, 0, 0], v[node]
                X[i, j] = _backward(*given, pivots=node.pivots[0], **way)
                continue
            known = visit(node, v[node], False)
            X[i, j] = _head(known, rows=sum(node.pivots))
            for child in node.children:
                v[child] = _inherit(v[child], known, places=child.places)
    return recut(X, B.rows, B.cols)


def _visits(
    node: Supernode,
    pieces: dict[tuple[int, ...], Tile],
    upward: bool,
    hermitian: bool,
    transposed: bool,
) -> Iterator[tuple[Tile, _Visit]]:
    spans = [slice(*ends) for ends in pairwise(accumulate(node.tiles, initial=0))]
    for k in range(len(node.pivots)):
        for i in range(k, len(spans)):
            upper = ((i == k) == upward) != transposed
            tile = pieces[node.first + k, i, int(upper and not hermitian)]
            yield tile, _Visit(spans[k], spans[i], upper and hermitian)


def _flops(*forms: TileType, **_: Any) -> float:
    """Reading the factor takes as long as arithmetic on a dozen columns."""
    return 2.0 * sum(form.size for form in forms) * (max(x.shape[1] for x in forms) + 12)


_forward = tile_op(
    pure=True,
    name="substitute",
    out=lambda index, panels, b, boundary, **_: b.fresh(rows=(b.shape[0] + boundary,)),
    flops=_flops,
    repeat="sensitive",
)(subtrees.forward)

_backward = tile_op(
    pure=True,
    name="substitute",
    out=lambda index, panels, v, pivots, **_: v.fresh(rows=(pivots,)),
    flops=_flops,
    repeat="sensitive",
)(subtrees.backward)


@tile_op(pure=True, name="substitute", flops=_flops, overwrites=(0,), repeat="sensitive")
def _through_panels(v: Dense, *panels: Dense, visits: Sequence[_Visit], upward: bool) -> Dense:
    v = blocks.own(v)
    for panel, (pivots, rows, conjugated) in zip(panels, visits, strict=True):
        panel = panel.reshape(rows.stop - rows.start, -1)
        source, target = (pivots, rows) if upward else (rows, pivots)
        panel = panel.T if (pivots == rows) == upward else panel
        product = (panel @ v[source].conj()).conj() if conjugated else panel @ v[source]
        v[target] = product if pivots == rows else v[target] - product
    return v


@tile_op(pure=True, name="extend_add", out=lambda v, *_, places, size: v.fresh(rows=(size,)))
def _extend_add(v: Dense, *children: Dense, places: Sequence[Indices], size: int) -> Dense:
    v = np.concatenate([v, np.zeros((size - len(v), v.shape[1]), v.dtype)])
    for child, rows in zip(children, places, strict=True):
        v[rows] += child[-len(rows) :]
    return v


@tile_op(pure=True, name="substitute")
def _inherit(v: Dense, parent: Dense, places: Indices) -> Dense:
    return np.concatenate([v[: -len(places)], parent[places]])


@tile_op(pure=True, name="substitute", out=lambda v, rows: v.fresh(rows=(rows,)))
def _head(v: Dense, rows: int) -> Dense:
    return v[:rows]
