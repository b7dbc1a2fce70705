"""Cutting an assembly tree into steps.

Small subtrees are one step each. A front above them is a tiled matrix. Unknowns are numbered anew,
so that the pivots of each subtree, and of each tile of a front, are one tile of a vector.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from madlinq.linalg.multifrontal.ordering import Indices
from madlinq.linalg.multifrontal.subtrees import packed, slots
from madlinq.linalg.multifrontal.symbolic import AssemblyTree, climb, grouped, inverse, relaxed
from madlinq.ops import Dense

_STEPS_A_THREAD = 3
_LEAST_FLOPS = 2e9
"""A subtree that costs no more is not cut up for the sake of threads."""
_FLOPS_TO_ASSEMBLE = 300
"""For an entry of a large front, which is not in the cache."""
_SHARED_BOUNDARY = 256
"""Siblings whose boundaries together are no larger share a step, however little those meet."""
_BATCHED_ORDER = 256
"""A larger front is not padded."""


class Limits(NamedTuple):
    entries: int
    """Of a subtree's factor."""
    tile: int
    threads: int
    front_flops: float
    """What it costs to schedule the steps of a large front."""


@dataclass(eq=False)
class Supernode:
    """A whole subtree, or one large front."""

    first: int
    """The tile of a vector at which its pivots start."""
    start: int
    """The unknown at which they do."""
    pivots: list[int]
    boundary: list[int]
    """The sizes of their tiles. A subtree's boundary is cut where its parent is."""
    stored: int = 0
    """The entries of a subtree's factor; none for a front."""
    index: range = range(0)
    """A subtree's part of the mapping's index."""
    members: Dense = field(default_factory=lambda: np.arange(0))
    """The unknowns of a front's boundary."""
    children: list[Supernode] = field(default_factory=list)
    places: Indices = field(default_factory=lambda: np.arange(0))
    """Of its boundary, in its parent."""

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
    index: Dense
    """How each subtree is put together, as ``subtrees`` describes it."""
    last: Indices
    """For each unknown, whether its pivot was chosen among all the rows that were left."""
    flops: float
    stored: int

    @property
    def starts(self) -> Indices:
        """The unknowns that are first in a subtree, or in none."""
        counts = ((x.start, 1 if x.stored else sum(x.pivots)) for x in self.supernodes)
        return np.concatenate([np.arange(start, start + count) for start, count in counts])


def mapped(tree: AssemblyTree, order: Indices, hermitian: bool, limits: Limits) -> Mapping:
    """The steps for a tree whose unknowns are the matrix's in this ``order``."""
    load = _loads(tree, hermitian, limits)
    large = np.flatnonzero((load > 1) & (tree.boundaries > 0))
    tree, left = relaxed(tree, large, _FLOPS_TO_ASSEMBLE, limits.front_flops)
    cost = float(tree.flops(hermitian).sum()), tree.stored(hermitian)
    fronts = _Fronts(*_with_tops(tree, load[left], limits))
    last, nodes, index, tiles, at = fronts.boundary[fronts.of] == 0, [], [], 0, 0
    waiting: dict[int, list[tuple[Supernode, int]]] = {}
    for first, stop in pairwise([0, *(np.flatnonzero(fronts.depth == 0) + 1).tolist()]):
        top, own = stop - 1, slice(first, stop)
        start, end = int(fronts.start[first]), int(fronts.start[stop])
        members = fronts.members[fronts.span(top)].astype(np.int32)
        if fronts.pivots[top]:
            cuts = _cut(end - start, limits.tile), _cut(len(members), limits.tile)
            node = Supernode(tiles, start, *cuts, members=members)
            last[start : end - node.pivots[-1]] = False
        else:
            index.append(_subtree(fronts, own))
            stored = (2 - hermitian) * int(
                fronts.width[own] @ (fronts.width[own] + fronts.rest[own])
            )
            span = range(at, at := at + len(index[-1]))
            node = Supernode(tiles, start, [end - start], [], stored, span)
        for child, below in waiting.pop(top, ()):
            _adopt(node, child, fronts.members[fronts.span(below)])
        waiting.setdefault(fronts.parent[top], []).append((node, top))
        nodes.append(node)
        tiles += len(node.pivots)
    whole = np.concatenate([*index, [0]], dtype=np.int32)
    return Mapping(hermitian, order[inverse(fronts.number)], nodes, whole, last, *cost)


def _cut(length: int, most: int) -> list[int]:
    count = -(-length // most)
    return [(length + k) // count for k in range(count)]


def _adopt(parent: Supernode, child: Supernode, members: Indices) -> None:
    pivots, inside = sum(parent.pivots), members - parent.start
    places = np.where(inside < pivots, inside, pivots + parent.members.searchsorted(members))
    child.places = places.astype(np.int32)
    if child.stored:
        sizes = np.diff(places.searchsorted(np.cumsum([0, *parent.tiles])))
        child.boundary = sizes[sizes > 0].tolist()
    parent.children.append(child)


def _subtree(fronts: _Fronts, own: slice) -> Dense:
    top, start = own.stop - 1, fronts.start[own.start]
    stop, outer = fronts.start[top], fronts.members[fronts.span(top)]
    p, b, width, rest = (
        x[own] for x in (fronts.pivots, fronts.boundary, fronts.width, fronts.rest)
    )

    def padded(values: Indices, sizes: Indices, room: Indices) -> Indices:
        spread = np.full(room.sum(), stop - start + len(outer), np.int32)
        spread[
            np.arange(len(values)) + np.repeat(np.cumsum(room - sizes) - room + sizes, sizes)
        ] = values
        return spread

    members = fronts.members[fronts.edges[own.start] : fronts.edges[own.stop]]
    heads = np.flatnonzero(np.diff(fronts.batch[own], prepend=-1))
    table = fronts.depth[own][heads], np.diff(heads, append=len(p)), width[heads], rest[heads]
    return packed(
        np.stack(table, 1).ravel(),
        padded(np.arange(stop - start), p, width),
        padded(slots(members - start, stop - start, outer - start), b, rest),
        p,
        fronts.parent[own][:-1] - own.start,
        outer - start,
    )


def _loads(tree: AssemblyTree, hermitian: bool, limits: Limits) -> Dense:
    """For each front, its subtree as a share of what one step may take."""
    p, b = tree.pivots, tree.boundaries
    size = (p + 1) * ((2 - hermitian) * (p + b) + 4) + b * b / 4
    size += limits.entries * (b * b > 2 * limits.entries)  # Its update alone would crowd a node.
    cost = tree.flops(hermitian) + 100.0 * (p + b + 8) ** 2
    most = max(cost.sum() / (_STEPS_A_THREAD * limits.threads), _LEAST_FLOPS)
    loads = np.stack([size / limits.entries, cost / most], axis=1)
    _, depth = climb(tree.parent)
    for level in np.split(grouped(depth), np.cumsum(np.bincount(depth)))[:0:-1]:
        np.add.at(loads, tree.parent[level], loads[level])
    load: Dense = loads.max(axis=1)
    return load


def _with_tops(tree: AssemblyTree, load: Dense, limits: Limits) -> tuple[AssemblyTree, Dense]:
    """Put a front with no pivots above the subtrees of each step. Mark those and the large ones."""
    count = len(tree.parent)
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
        self.batch = np.cumsum(batches) - 1
        self.width, self.rest = (
            np.maximum.reduceat(x, np.flatnonzero(batches))[self.batch]
            for x in (self.pivots, self.boundary)
        )
        """Its pivots and its boundary, with padding."""

        self.number = inverse(grouped(new[tree.front]))
        self.of = np.repeat(every, self.pivots)
        self.start, self.edges = (np.append(0, x.cumsum()) for x in (self.pivots, self.boundary))
        self.members = np.sort(new[tree.holders] * n + self.number[tree.members]) % n

    def span(self, front: int) -> slice:
        """Of its boundary, in ``members``."""
        return slice(self.edges[front], self.edges[front + 1])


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
