"""Cutting an assembly tree into steps, and saying where each entry of the matrix goes.

Small subtrees are one step each. A front above them is a tiled matrix. Unknowns are numbered anew,
so that the pivots of each subtree, and of each tile of a front, are one tile of a vector.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from madlinq.linalg.multifrontal.ordering import Indices
from madlinq.linalg.multifrontal.subtrees import packed
from madlinq.linalg.multifrontal.symbolic import AssemblyTree, climb, grouped, inverse
from madlinq.ops import Dense

_STEPS_A_THREAD = 3
_LEAST_FLOPS = 2e9
"""A subtree that costs no more is not cut up for the sake of threads."""
_SHARED_BOUNDARY = 256
"""Siblings whose boundaries together are no larger share a step, however little those meet."""
_BATCHED_ORDER = 256
"""A larger front is not padded."""


class Limits(NamedTuple):
    entries: int
    """Of a subtree's factor."""
    tile: int
    threads: int


@dataclass(eq=False)
class Supernode:
    """A whole subtree, or one large front."""

    first: int
    """The tile of a vector at which its pivots start."""
    pivots: list[int]
    boundary: list[int]
    """The sizes of their tiles."""
    stored: int
    """The entries of a subtree's factor; none for a front."""
    children: list[Supernode] = field(default_factory=list)
    places: Indices = field(default_factory=lambda: np.arange(0))
    """Of its boundary, in its parent."""
    spans: dict[tuple[int, int], slice] = field(default_factory=dict)
    """For each tile of a front, the entries of the matrix that it starts from."""

    @property
    def tiles(self) -> list[int]:
        return self.pivots + self.boundary


@dataclass(eq=False)
class Mapping:
    hermitian: bool
    order: Indices
    """The unknowns of the tree, by their new numbers."""
    supernodes: list[Supernode]
    """Each after its children."""
    index: list[Dense]
    entries: list[Indices]
    """For each tile of a vector: how its step is put together, and from which entries."""
    last: Indices
    """For each unknown, whether its pivot was chosen among all the rows that were left."""
    flops: float
    stored: int
    """The entries of the factor, with the zeros that dense fronts hold."""

    @property
    def tiles(self) -> list[int]:
        return [size for node in self.supernodes for size in node.pivots]


def mapped(
    tree: AssemblyTree, rows: Indices, cols: Indices, hermitian: bool, limits: Limits
) -> Mapping:
    """The steps for a matrix with entries at these places, in the tree's numbering."""
    p, b = tree.pivots.astype(float), tree.boundaries.astype(float)
    flops = (2 - hermitian) * (p**3 / 3 + p * p * b + p * b * b)
    stored = int((2 - hermitian) * p @ ((p + 1) / 2 + b))
    tree, large = _with_tops(tree, flops, 2 - hermitian, limits)
    fronts = _Fronts(tree, large)
    rows, cols = fronts.number[rows], fronts.number[cols]
    kept = np.flatnonzero(rows >= cols) if hermitian else np.arange(len(rows))
    holder = fronts.of[np.minimum(rows, cols)[kept]]
    order = grouped(fronts.level[holder])
    kept, holder = kept[order], holder[order]
    down, across = fronts.place(holder, rows[kept]), fronts.place(holder, cols[kept])
    by_level = np.searchsorted(fronts.level[holder], np.arange(fronts.level[-1] + 2))

    last = fronts.boundary[fronts.of] == 0
    made = Mapping(hermitian, inverse(fronts.number), [], [], [], last, float(flops.sum()), stored)
    waiting: dict[int, list[tuple[Supernode, int]]] = {}
    for first, stop in pairwise([0, *(np.flatnonzero(fronts.depth == 0) + 1).tolist()]):
        top, ends = stop - 1, by_level[fronts.level[first] : fronts.level[stop - 1] + 2]
        own, (start, size) = slice(ends[0], ends[-1]), (fronts.start[top], fronts.pivots[top])
        if size:
            cuts = _cut(size, limits.tile), _cut(fronts.boundary[top], limits.tile)
            node = Supernode(len(made.index), *cuts, 0)
            _spread(made, node, kept[own], down[own], across[own])
            last[start : start + size - node.pivots[-1]] = False
        else:
            whose = holder[own]
            places = fronts.base[whose] + down[own] * fronts.order[whose] + across[own]
            node = _subtree(made, fronts, slice(first, stop), np.diff(ends), places)
            made.entries.append(kept[own])
        for child, below in waiting.pop(top, ()):
            child.places = fronts.in_parent[fronts.span(below)].astype(np.int32)
            node.children.append(child)
        waiting.setdefault(fronts.parent[top], []).append((node, top))
        made.supernodes.append(node)
    return made


def _cut(length: int, most: int) -> list[int]:
    count = -(-int(length) // most)
    return [(int(length) + k) // count for k in range(count)]


def _spread(
    made: Mapping, node: Supernode, entries: Indices, down: Indices, across: Indices
) -> None:
    """Share a front's entries among its tiles. Each travels with the pivots that it touches."""
    starts, count = np.cumsum([0, *node.tiles]), len(node.tiles)
    i, j = (np.searchsorted(starts, x, "right") - 1 for x in (down, across))
    places = (down - starts[i]) * np.diff(starts)[j] + across - starts[j]
    for k in range(len(node.pivots)):
        own = np.flatnonzero(np.minimum(i, j) == k)
        own = own[grouped((i * count + j)[own])]
        tiles, firsts = np.unique((i * count + j)[own], return_index=True)
        spans = pairwise([*firsts.tolist(), len(own)])
        node.spans.update(
            {divmod(t, count): slice(*s) for t, s in zip(tiles.tolist(), spans, strict=True)}
        )
        made.index.append(packed(places[own]))
        made.entries.append(entries[own])


def _subtree(
    made: Mapping, fronts: _Fronts, own: slice, counts: Indices, places: Indices
) -> Supernode:
    top, start = own.stop - 1, fronts.start[own.start]
    stop, outer = fronts.start[top], fronts.members[fronts.span(top)]
    padding = stop - start + len(outer)
    p, b, width, rest = (
        x[own] for x in (fronts.pivots, fronts.boundary, fronts.width, fronts.rest)
    )
    span = slice(fronts.edges[own.start], fronts.edges[own.stop])

    def padded(values: Indices, sizes: Indices, room: Indices, fill: int) -> Indices:
        spread = np.full(room.sum(), fill, np.int32)
        spread[
            np.arange(len(values)) + np.repeat(np.cumsum(room - sizes) - room + sizes, sizes)
        ] = values
        return spread

    members, within = fronts.members[span], fronts.in_parent[span]
    slots, outside = members - start, members >= stop
    slots[outside] = stop - start + np.searchsorted(outer, members[outside])
    parents = fronts.parent[own]
    starts = np.repeat(fronts.base[parents], rest) + np.repeat(fronts.order[parents], rest) * (
        columns := padded(within, b, rest, 0)
    )
    heads = np.flatnonzero(np.diff(fronts.batch[own], prepend=-1))
    table = fronts.depth[own][heads], np.diff(heads, append=len(p)), width[heads], rest[heads]
    pivots, boundary = (
        padded(np.arange(stop - start), p, width, padding),
        padded(slots, b, rest, padding),
    )
    made.index.append(
        packed(np.stack(table, 1).ravel(), pivots, boundary, starts, columns, counts, places)
    )
    stored = (2 - made.hermitian) * int(width @ (width + rest))
    return Supernode(len(made.index) - 1, [int(stop - start)], [len(outer)][: len(outer)], stored)


def _with_tops(
    tree: AssemblyTree, flops: Dense, sides: int, limits: Limits
) -> tuple[AssemblyTree, Dense]:
    """Put a front with no pivots above the subtrees of each step. Mark those and the large ones."""
    p, b, count = tree.pivots, tree.boundaries, len(tree.parent)
    size, cost = (p + 1) * (sides * (p + b) + 4) + b * b / 4, flops + 100.0 * (p + b + 8) ** 2
    most = max(cost.sum() / (_STEPS_A_THREAD * limits.threads), _LEAST_FLOPS)
    loads = np.stack([size / limits.entries, cost / most], axis=1)
    _, depth = climb(tree.parent)
    for level in np.split(grouped(depth), np.cumsum(np.bincount(depth)))[:0:-1]:
        np.add.at(loads, tree.parent[level], loads[level])
    load = loads.max(axis=1)
    large, rootless = load > 1, tree.parent == np.arange(count)
    parent, above = tree.parent.copy(), list[int]()
    holders, members = [tree.holders], [tree.members]

    def add(children: Indices | list[int], boundary: set[int]) -> None:
        top = count + len(above)
        above.append(int(tree.parent[children[0]]) if boundary else top)
        parent[children] = top
        holders.append(np.full(len(boundary), top))
        members.append(np.fromiter(boundary, np.intp))

    roots = np.flatnonzero(rootless & ~large)
    for children in np.split(roots, np.flatnonzero(np.diff(np.cumsum(load[roots]) // 0.5)) + 1):
        if len(children):
            add(children, set())
    heads = ~large & large[tree.parent]
    own = np.flatnonzero(heads[tree.holders])
    own = own[np.lexsort((tree.holders[own], tree.parent[tree.holders[own]]))]
    whose, touched = tree.holders[own], tree.members[own].tolist()
    group, union, weight, area = list[int](), set[int](), 0.0, 0
    for start, stop in pairwise([*np.flatnonzero(np.diff(whose, prepend=-1)).tolist(), len(own)]):
        child, boundary = int(whose[start]), set(touched[start:stop])
        joined = (len(union) + len(boundary - union)) ** 2
        room = min(max(_SHARED_BOUNDARY**2, 2 * (area + len(boundary) ** 2)), limits.entries)
        if group and (
            tree.parent[child] != tree.parent[group[0]] or weight + load[child] > 1 or joined > room
        ):
            add(group, union)
            group, union, weight, area = [], set(), 0.0, 0
        group.append(child)
        union |= boundary
        weight, area = weight + load[child], area + len(boundary) ** 2
    if group:
        add(group, union)
    parent = np.concatenate([parent, np.array(above, np.intp)])
    tree = AssemblyTree(tree.front, parent, np.concatenate(holders), np.concatenate(members))
    return tree, np.concatenate([large, np.ones(len(above), bool)])


class _Fronts:
    """The fronts in the order of their steps, their depths in those, and their batches."""

    def __init__(self, tree: AssemblyTree, tops: Dense) -> None:
        n, every = len(tree.front), np.arange(len(tree.parent))
        top, depth = climb(np.where(tops, every, tree.parent))
        p, b = tree.pivots, tree.boundaries
        # Sizes that are within a factor of two share a batch, or within √2 for boundaries.
        shape = np.ceil(np.log2(p + 1)) * 64 + np.ceil(2 * np.log2(b + 8)) * (b > 0)
        shape = np.where((p + b > _BATCHED_ORDER) | tops, -1 - every, shape)
        step = _postorder(tree.parent, np.flatnonzero(tops))[top]
        order = np.lexsort((shape, -depth, step))
        new = inverse(order)
        self.depth, self.parent = depth[order], new[tree.parent[order]]
        self.pivots, self.boundary = p[order], b[order]
        levels = (np.diff(step[order], prepend=-1) != 0) | (np.diff(self.depth, prepend=-1) != 0)
        batches = levels | (np.diff(shape[order], prepend=np.inf) != 0)
        self.level, self.batch = np.cumsum(levels) - 1, np.cumsum(batches) - 1
        self.width, self.rest = (
            np.maximum.reduceat(x, np.flatnonzero(batches))[self.batch]
            for x in (self.pivots, self.boundary)
        )
        self.order = self.width + self.rest
        """With padding, as are ``width`` and ``rest``, its pivots and its boundary."""
        before = np.cumsum(self.order**2) - self.order**2
        self.base = before - before[levels][self.level]
        """Where it starts among the fronts of its level."""

        self.number = inverse(grouped(new[tree.front]))
        self.of = np.repeat(every, self.pivots)
        self.start, self.edges = np.cumsum([0, *self.pivots]), np.cumsum([0, *self.boundary])
        self._keys = np.sort(new[tree.holders] * n + self.number[tree.members])
        holders, self.members = np.divmod(self._keys, n)
        self.in_parent = self.place(self.parent[holders], self.members)

    def span(self, front: int) -> slice:
        """Of its boundary, in ``members`` and ``in_parent``."""
        return slice(self.edges[front], self.edges[front + 1])

    def place(self, fronts: Indices, unknowns: Indices) -> Indices:
        """The row that each unknown has in its front."""
        places: Indices = unknowns - self.start[fronts]
        outside = np.flatnonzero(places >= self.pivots[fronts])
        fronts = fronts[outside]
        found = np.searchsorted(self._keys, fronts * len(self.number) + unknowns[outside])
        places[outside] = (self.width - self.edges[:-1])[fronts] + found
        return places


def _postorder(parent: Indices, tops: Indices) -> Indices:
    """The turn of each top: after its children, with each subtree finished before the next."""
    children: dict[int, list[int]] = {}
    for top, above in zip(tops.tolist(), parent[tops].tolist(), strict=True):
        children.setdefault(-1 if above == top else above, []).append(top)
    turn, pending = np.zeros(len(parent), np.intp), children[-1]
    for number in reversed(range(len(tops))):
        turn[top := pending.pop()] = number
        pending += children.get(top, ())
    return turn
