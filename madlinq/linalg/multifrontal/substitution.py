"""Solving with a multifrontal factor: up the tree with ``L``, and down again with ``U``.

A large front's part of the solution is one tile, which visits the front's panels in turn.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from madlinq.linalg.multifrontal import subtrees
from madlinq.linalg.multifrontal.fronts import Forest
from madlinq.linalg.multifrontal.mapping import Supernode
from madlinq.linalg.multifrontal.ordering import Indices
from madlinq.linalg.multifrontal.symbolic import runs
from madlinq.matrix import program
from madlinq.ops import (
    Axis,
    Cluster,
    Dense,
    Layout,
    Origin,
    Tile,
    Tiles,
    TileType,
    blocks,
    recut,
    tile_op,
)

_SOURCES = 12
_STRIP, _FEW_COLUMNS = 40, 8
_MOST_ENTRIES = 1 << 21
_MOVED_ENTRIES = 1 << 20
"""To move half of so many costs no more than a step."""
_STRIP_ENTRIES = 1 << 18
"""Of a tile of the right-hand sides that several supernodes share."""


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
    orders = [sum(node.tiles) for node in nodes]
    width = max(1, min(min(room, _MOST_ENTRIES) // max(orders), B.shape[1]))
    strips = [nodes[a:b] for a, b in pairwise(runs(orders, min(room, _STRIP_ENTRIES) // width))]
    rows = Axis.of((sum(sum(node.pivots) for node in strip),) for strip in strips)
    X = recut(B.astype(F.dtype), rows, Axis.regular(B.shape[1], width, width))
    index_of = {node: index[k] for k, node in enumerate(forest.subtrees)}
    pieces = {key: F[number] for number, (key, _) in enumerate(forest.pieces())}
    way = {"hermitian": forest.hermitian, "transposed": transposed}

    def visit(node: Supernode, v: Tile, upward: bool) -> Tile:
        visits = list(_visits(node, pieces, upward, **way))[:: 1 if upward else -1]
        # The tiles of a factor stay where they are, and several may lie on several nodes.
        most = 4 * room if cluster.nodes == 1 else min(4 * room, _MOVED_ENTRIES)
        for start, stop in pairwise(runs([tile.form.size for tile, _ in visits], most)):
            panels, how = zip(*visits[start:stop], strict=True)
            v = _through_panels(v, *panels, visits=how, upward=upward)
        return v

    def up(node: Supernode, b: Tile, top: int, v: dict[Supernode, Tile]) -> Tile:
        """The result for its pivots, and then what it adds to its boundary."""
        rows = slice(node.start - top, node.start - top + sum(node.pivots))
        if node.stored:
            given = index_of[node], pieces[node.first, 0, 0], b
            return cast("Tile", _forward(*given, rows=rows, size=sum(node.tiles), **way))
        for start in range(0, max(1, len(node.children)), _SOURCES):
            children = node.children[start : start + _SOURCES]
            places, size = [child.places for child in children], sum(node.tiles)
            b = _extend_add(b, *map(v.get, children), rows=rows, places=places, size=size)
            rows = slice(size)
        return visit(node, b, True)

    def down(node: Supernode, y: Tile, *parent: Tile) -> Tile:
        """The solution for its pivots, and then for a front's boundary."""
        if node.stored:
            given = index_of[node], pieces[node.first, 0, 0], y, *parent
            return cast("Tile", _backward(*given, places=node.places, **way))
        return visit(node, _inherit(y, *parent, places=node.places) if parent else y, False)

    parents = {child: [node] for node in nodes for child in node.children}
    for j in range(X.grid[1]):
        v: dict[Supernode, Tile] = {}
        for i, strip in enumerate(strips):
            for node in strip:
                v[node] = up(node, X[i, j], strip[0].start, v)
        for i, strip in reversed(list(enumerate(strips))):
            for node in reversed(strip):
                v[node] = down(node, v[node], *(v[x] for x in parents.get(node, ())))
            X[i, j] = _heads(*map(v.get, strip), rows=tuple(sum(x.pivots) for x in strip))
    return recut(X, B.rows, B.cols)


def _permuted(X: Layout, orders: Layout, column: int) -> Layout:
    return X.like(rows=orders.rows)


@program(pure=True, name="permute", axes="ij,lk->lj", whole="k", single_blocks=True, out=_permuted)
def permuted(X: Tiles, orders: Tiles, column: int) -> Tiles:
    """The rows of ``X`` that one column of ``orders`` names."""
    out = Tiles.of(_permuted(X.layout(), orders.layout(), column))
    for i, j in out.indices():
        for k in range(X.grid[0]):
            out[i, j] = _take(X[k, j], orders[i], out[i, j], column=column)
    return out


@tile_op(pure=True, name="permute", out=lambda x, orders, out, column: out.fresh())
def _take(x: Dense, orders: Dense, out: Dense, column: int, origin: Origin) -> Dense:
    rows = orders[:, column] - origin[0]
    taken, inside = x.take(rows, axis=0, mode="clip"), (rows >= 0) & (rows < len(x))
    return taken if inside.all() else np.where(inside[:, None], taken, out)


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


@tile_op(
    pure=True,
    name="substitute",
    out=lambda index, panels, b, size, **_: b.fresh(rows=(size,)),
    flops=_flops,
    repeat="sensitive",
)
def _forward(index: Dense, panels: Dense, b: Dense, rows: slice, size: int, **way: bool) -> Dense:
    """Through a subtree's ``L``: the result for the pivots, then what to add to the boundary."""
    sides = b.shape[1]
    x, across = np.zeros((size + 1, sides), panels.dtype), np.arange(sides)
    x[: rows.stop - rows.start] = b[rows]
    for batch, lower, upper in _panels(index, panels, **way):
        width = batch.pivots.shape[1]
        x[batch.pivots] = y = upper[:, :width].mT @ x.take(batch.pivots, axis=0)
        places = batch.boundary[:, :, None] * np.intp(sides) + across
        subtrees.scatter_add(x.ravel(), places, lower[:, width:] @ -y)
    return x[:-1]


@tile_op(
    pure=True,
    name="substitute",
    out=lambda index, panels, v, *_, places, **__: v.fresh(rows=(v.shape[0] - len(places),)),
    flops=_flops,
    repeat="sensitive",
)
def _backward(
    index: Dense, panels: Dense, v: Dense, *parent: Dense, places: Indices, **way: bool
) -> Dense:
    """Through a subtree's ``U``. The solution on its boundary is at these places in the parent."""
    y, known = v[: len(v) - len(places)], parent[0][places] if parent else v[:0]
    x = np.concatenate([y, known, np.zeros_like(y[:1])])
    for batch, lower, upper in reversed(list(_panels(index, panels, **way))):
        width = batch.pivots.shape[1]
        rest = upper[:, width:].mT @ x.take(batch.boundary, axis=0)
        x[batch.pivots] = lower[:, :width] @ (x.take(batch.pivots, axis=0) - rest)
    return x[: len(y)]


def _panels(
    index: Dense, panels: Dense, hermitian: bool, transposed: bool
) -> Iterator[tuple[subtrees.FrontBatch, Dense, Dense]]:
    """Each batch with the lower and upper panels of the matrix, or of its transpose."""
    panels, at = panels.ravel(), 0
    for batch in subtrees.batches(index):
        if size := (2 - hermitian) * batch.pivots.size * batch.order:
            both = panels[at : (at := at + size)].reshape(
                2 - hermitian, len(batch.pivots), batch.order, -1
            )
            pair = both[0], both[0].conj() if hermitian else both[1]
            yield batch, *(pair[::-1] if transposed else pair)


@tile_op(pure=True, name="substitute", flops=_flops, overwrites=(0,), repeat="sensitive")
def _through_panels(v: Dense, *panels: Dense, visits: Sequence[_Visit], upward: bool) -> Dense:
    v = blocks.own(v)
    for panel, (pivots, rows, conjugated) in zip(panels, visits, strict=True):
        panel = panel.reshape(rows.stop - rows.start, -1)
        source, target = (pivots, rows) if upward else (rows, pivots)
        x = v[source].conj() if conjugated else v[source]
        product = _times(panel, x, transposed=(pivots == rows) == upward)
        product = product.conj() if conjugated else product
        v[target] = product if pivots == rows else v[target] - product
    return v


def _times(a: Dense, x: Dense, transposed: bool) -> Dense:
    """With a few columns, BLAS takes longer to copy ``a`` than to multiply, but not its strips."""
    end = len(a) - len(a) % _STRIP if 1 < x.shape[1] <= _FEW_COLUMNS else 0
    if not end:
        return (a.T if transposed else a) @ x
    strips = a[:end].reshape(-1, _STRIP, a.shape[1])
    if not transposed:
        return np.concatenate([(strips @ x).reshape(end, -1), a[end:] @ x])
    parts = x[:end].reshape(len(strips), _STRIP, -1).mT @ strips
    return np.transpose(parts.sum(axis=0) + x[end:].T @ a[end:])


@tile_op(pure=True, name="extend_add", out=lambda b, *_, size, **__: b.fresh(rows=(size,)))
def _extend_add(
    b: Dense, *children: Dense, rows: slice, places: Sequence[Indices], size: int
) -> Dense:
    v = np.concatenate([b[rows], np.zeros((size - len(b[rows]), b.shape[1]), b.dtype)])
    for child, at in zip(children, places, strict=True):
        v[at] += child[-len(at) :]
    return v


@tile_op(pure=True, name="substitute")
def _inherit(v: Dense, parent: Dense, places: Indices) -> Dense:
    return np.concatenate([v[: -len(places)], parent[places]])


@tile_op(pure=True, name="substitute", out=lambda v, *_, rows: v.fresh(rows=(sum(rows),)))
def _heads(*vectors: Dense, rows: Sequence[int]) -> Dense:
    return np.concatenate([v[:count] for v, count in zip(vectors, rows, strict=True)])
