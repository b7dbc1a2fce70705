"""Stages that read or write the rows, columns or entries that an index names.

A block of the result that draws on few blocks reads them, so a sorted selection streams. Otherwise
each block of the index sends its wishes to the blocks that it names, and they send their lines.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from madlinq.backend import allocator
from madlinq.ops import blocks, picking
from madlinq.ops.block_calls import blocks_of, on_blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.copying import recut
from madlinq.ops.exchange import Load, batches, deal, exchange
from madlinq.ops.operation import stored_op
from madlinq.ops.programs.places import Counts, Places, by_block, routed, staged, zeros
from madlinq.ops.programs.retiling import ONE, retile
from madlinq.ops.tile import Tile, Tiles, recomputed
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.sparse_tiling import sparse_axes, subdivided
from madlinq.plan.stage import Expr
from madlinq.plan.tile_type import TileType
from madlinq.plan.tiling import choose_axes, default_axis

_MOST_READ = 4
"""So many blocks may be read for one of the result."""
_MOST_UNGROUPED = 128


def take(cluster: Cluster, expr: Expr, indices: Sequence[Expr | Dense], axis: int | None) -> Expr:
    """The lines along ``axis`` that one index names; or with no axis, a column of the entries that
    two name."""
    old, places = expr.layout, Places.of(expr.layout, axis)
    cut = _cut_for(cluster, old, indices[0].shape[0], axis)
    cut = cut if cut.chosen else subdivided(cut, 1)
    if axis is None:
        layout = Layout(cut, ONE, old.dtype)
    else:
        nnz = old.nnz and old.nnz * cut.length / max(old.shape[axis], 1)
        other = old.rows if axis else old.cols
        # Each block is made as a tile, and to group them again would take a step for each.
        other = other if other.chosen or other.blocks > _MOST_UNGROUPED else subdivided(other, 1)
        rows, cols = (other, cut) if axis else (cut, other)
        layout = replace(old, rows=rows, cols=cols, empty="none", nnz=nnz)
    if not layout.tiles:
        return zeros(layout)

    def build(counts: Counts, keys: Expr, A: Expr) -> Expr:
        program = _read if _is_local(counts) else _fetch
        return staged(program, [A, keys], layout, counts=counts, places=places)

    return routed("take", build, [expr], indices, places, subdivided(cut, 1), layout, cluster)


def put(
    cluster: Cluster, expr: Expr, indices: Sequence[Expr | Dense], axis: int | None, value: Expr
) -> Expr:
    """With ``value`` in place of what ``take`` gives. It is broadcast, and the last repeat wins."""
    old, places = expr.layout, Places.of(expr.layout, axis)
    cut = subdivided(_cut_for(cluster, old, indices[0].shape[0], axis), 1)
    if not cut.length or 0 in value.shape:
        return expr
    sides = (subdivided(old.rows, 1), cut) if axis else (cut, subdivided(old.cols, 1))
    value = retile(value, *(ONE if n == 1 else x for n, x in zip(value.shape, sides, strict=True)))
    added = value.layout.entries * (cut.length if value.shape[axis or 0] == 1 else 1)
    layout = replace(old, empty="none", nnz=old.nnz and old.nnz + added)

    def build(counts: Counts, keys: Expr, A: Expr, V: Expr) -> Expr:
        program = _SEND if _is_local(counts) else _SHUFFLE
        return staged(program, [A, keys, V], layout, counts=counts, places=places)

    return routed("put", build, [expr, value], indices, places, cut, layout, cluster)


def _is_local(counts: Counts) -> bool:
    return max(len(named) for named, _ in counts) <= _MOST_READ


def _cut_for(cluster: Cluster, old: Layout, length: int, axis: int | None) -> Axis:
    """Blocks like the matrix's own, or longer if it was too short to be cut."""
    if axis is None:
        return choose_axes((length, 1), old.dtype, cluster=cluster)[0]
    own, other = (old.cols, old.rows) if axis else (old.rows, old.cols)
    if own.chosen and own.blocks > 1:
        return replace(Axis.regular(length, own.tile, own.block), chosen=True)
    if old.sparse:
        nnz = old.entries * length / max(own.length, 1)
        usual = sparse_axes((length, other.length), nnz, cluster=cluster)[0].block
        mean = -(-own.length // max(own.blocks, 1))
        return default_axis(length, mean if own.blocks > 1 else max(usual, 1))
    width = max(other.block, 1)
    usual = choose_axes((length * width, 1), old.dtype, cluster=cluster)[0].block // width
    return default_axis(length, max(own.block, usual, 1))


def _in_blocks(A: Tiles) -> Tiles:
    return recut(A, subdivided(A.rows, 1), subdivided(A.cols, 1))


def _strips(A: Tiles, block: int, axis: int | None) -> list[tuple[int, int]]:
    """The blocks that hold the lines, or the entries, of one block of ``Places``."""
    if axis is None:
        return [divmod(block, A.cols.blocks)]
    count = A.rows.blocks if axis else A.cols.blocks
    return [(k, block) if axis else (block, k) for k in range(count)]


def _form(*_: TileType, form: TileType, **__: Any) -> TileType:
    return form


@stored_op(name="take", out=_form)
def _pick(
    keys: Dense, *sources: Any, span: int, stride: int, axis: int | None, form: TileType
) -> Block:
    block = keys.ravel() // span
    inside = keys.ravel() - block * span
    if len(sources) == 1:
        return picking.picked(sources[0], inside, axis, stride)
    order = np.argsort(block, kind="stable") if (block[1:] < block[:-1]).any() else None
    block, inside = (block, inside) if order is None else (block[order], inside[order])
    shares = np.split(inside, np.flatnonzero(block[1:] != block[:-1]) + 1)
    plain = all(isinstance(x, np.ndarray) and x.flags.c_contiguous for x in sources)
    if order is None and axis == 0 and plain:
        out = allocator.empty(form.shape, form.dtype)
        for x, at, to in zip(sources, shares, picking.split(out, [*map(len, shares)]), strict=True):
            x.take(at, 0, to, mode="clip")
        return out
    parts = [picking.picked(x, at, axis, stride) for x, at in zip(sources, shares, strict=True)]
    side = axis or 0
    return picking.joined(parts, side) if order is None else picking.placed(parts, order, side)


@recomputed("map", "take", reads_all=False)
def _read(A: Tiles, keys: Tiles, layout: Layout, counts: Counts, places: Places) -> Tiles:
    parts, out, axis = blocks_of(A), _in_blocks(Tiles.of(layout)), places.axis
    params = {"span": places.span, "stride": A.cols.block, "axis": axis}
    for k, (named, _) in enumerate(counts):
        strips = (_strips(A, block, axis) for block in named.tolist())
        for to, *sources in zip(_strips(out, k, axis), *strips, strict=True):
            read = [parts[i][j] for i, j in sources]
            if not all(part.tile.is_zero for part in read):
                out[to] = on_blocks(_pick, keys[k], *read, form=out[to].form.fresh(), **params)
    return recut(out, layout.rows, layout.cols)


@stored_op(out=_form)
def _place(order: Dense, *parts: Block, axis: int, form: TileType) -> Block:
    return picking.placed(parts, order.ravel(), axis)


def _wishes(
    keys: Tiles, counts: Counts, span: int, axis: int, values: Sequence[Sequence[Tile]] = ()
) -> tuple[list[Load], dict[int, Tile]]:
    """Loads of the places that each block of keys names, and of its ``values`` if it has any. Once
    they are dealt, the order in which each block's keys went."""
    orders: dict[int, Tile] = {}

    def places(k: int, sizes: Sequence[int]) -> Any:
        orders[k], *pieces = by_block(keys[k], span=span, sizes=sizes, axis=axis)
        return pieces

    def lines(k: int, tile: Tile, sizes: Sequence[int]) -> Any:
        return deal(tile, orders[k], sizes=sizes, axis=axis)

    loads = []
    for k, named in enumerate(counts):
        carried = [partial(lines, k, tile) for tile in values[k]] if values else []
        loads.append(Load([partial(places, k), *carried], *named))
    return loads, orders


@recomputed("light", "take", reads_all=False)
def _fetch(A: Tiles, keys: Tiles, layout: Layout, counts: Counts, places: Places) -> Tiles:
    parts, out, axis = blocks_of(A), _in_blocks(Tiles.of(layout)), places.axis
    most, side = keys.rows.block, axis or 0
    answer = partial(on_blocks, deal, axis=axis, stride=A.cols.block)
    askers: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for k, (named, times) in enumerate(counts):
        for block, count in zip(named.tolist(), times.tolist(), strict=True):
            askers[block].append((k, count))
    wishes, orders = _wishes(keys, counts, places.span, 0)
    loads = []
    for block, pieces in exchange(wishes, 0, most).items():
        to, times = np.array(askers.pop(block)).T
        for batch in batches(pieces, most):
            wanted = [piece.tiles[0] for piece in batch]
            end = np.searchsorted(np.cumsum(times), sum(x.shape[0] for x in wanted)) + 1
            deals = [partial(answer, parts[i][j], *wanted) for i, j in _strips(A, block, axis)]
            loads.append(Load(deals, to[:end], times[:end]))
            to, times = to[end:], times[end:]
    for k, pieces in exchange(loads, side, most).items():
        for at, *got in zip(_strips(out, k, axis), *(x.tiles for x in pieces), strict=True):
            out[at] = _place(orders[k], *got, axis=side, form=out[at].form.fresh())
    return recut(out, layout.rows, layout.cols)


@stored_op(name="put", overwrites=(0,))
def _write(x: Block, *given: Any, pieces: int, axis: int | None, stride: int) -> Block:
    """So many pieces of places are given, and then their values."""
    at = np.concatenate(given[:pieces], axis=None)
    value = picking.joined(given[pieces:], axis or 0)
    if axis is None:
        return picking.with_entries(x, at // stride, at % stride, blocks.dense(value).ravel())
    return picking.with_lines(x, *picking.along(axis, at), value)


def _send(A: Tiles, keys: Tiles, V: Tiles, layout: Layout, counts: Counts, places: Places) -> Tiles:
    A, axis, side = _in_blocks(A), places.axis, places.axis or 0
    values = [[V[at] for at in _strips(V, k, side)] for k in range(V.grid[side])]
    stretched = V.shape[side] == 1
    loads, _ = _wishes(keys, counts, places.span, side, () if stretched else values)
    for block, pieces in exchange(loads, side, keys.rows.block).items():
        for batch in batches(pieces, keys.rows.block):
            wanted, *strips = zip(*(piece.tiles for piece in batch), strict=True)
            strips = strips or [(tile,) for tile in values[0]]
            params = {"pieces": len(wanted), "axis": axis, "stride": A.cols.block}
            for k, at in enumerate(_strips(A, block, axis)):
                new = strips[k if len(strips) > 1 else 0]
                if not all(tile.is_zero for tile in (A[at], *new)):
                    A[at] = _write(A[at], *wanted, *new, **params)
    return recut(A, layout.rows, layout.cols)


_SEND = recomputed("map", "put", reads_all=False)(_send)
_SHUFFLE = recomputed("light", "scatter", reads_all=False)(_send)
