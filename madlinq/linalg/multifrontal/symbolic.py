"""The symbolic factorisation: a tree of dense fronts, from a pattern and an order."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree

from madlinq.linalg.multifrontal.ordering import LEAF, Indices
from madlinq.ops.sparse.storage import rows_of

_FLOPS_TO_ASSEMBLE = 100
"""Adding an entry into a parent front takes as long as this many flops."""
_FLOPS_A_ZERO = 150
"""Likewise for storing an entry of the factor, and reading it in each substitution."""


@dataclass(frozen=True)
class AssemblyTree:
    """Fronts, each after its children. A front eliminates its pivots, and updates its boundary."""

    front: Indices
    """The front in which each unknown is a pivot."""
    parent: Indices
    """Of each front; a root is its own."""
    holders: Indices
    members: Indices
    """Unknown ``members[k]`` is on the boundary of front ``holders[k]``."""

    @cached_property
    def pivots(self) -> Indices:
        return np.bincount(self.front, minlength=len(self.parent))

    @cached_property
    def boundaries(self) -> Indices:
        return np.bincount(self.holders, minlength=len(self.parent))

    def flops(self, hermitian: bool) -> NDArray[np.float64]:
        """Of each front."""
        p, b = self.pivots.astype(float), self.boundaries.astype(float)
        return np.asarray((2 - hermitian) * (p**3 / 3 + p * p * b + p * b * b))

    def stored(self, hermitian: bool) -> int:
        """The entries of the factor, with the zeros that dense fronts hold."""
        p = self.pivots
        return int((2 - hermitian) * p @ ((p + 1) / 2 + self.boundaries))


def assembly_tree(graph: csr_array, order: Indices, delayed: int = 0) -> AssemblyTree:
    """The tree for a symmetric graph, whose unknowns are numbered by their places in ``order``.

    The last ``delayed`` of them go into the roots, where any may be exchanged for any other.
    """
    n, place = len(order), inverse(order)
    rows = graph[order]
    later, earlier = rows_of(rows), place[rows.indices]
    below = earlier < later
    later, earlier = later[below], earlier[below]

    parent, size = _elimination_tree(later, earlier, n)
    # A small subtree is a front. Above those, so is each chain, which is most often a separator.
    vertices, large = np.arange(n), size > LEAF
    forks = np.bincount(parent[large & (parent != vertices)], minlength=n) > 1
    joins = ~large[parent] | (large & ~forks[parent]) | (vertices >= n - delayed)
    front, tops, parent = _merged(parent, joins)
    tree = AssemblyTree(front, parent, *_boundaries(front, tops, parent, later, earlier))
    return relaxed(tree, np.flatnonzero(tree.boundaries), _FLOPS_TO_ASSEMBLE)[0]


def inverse(order: Indices) -> Indices:
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    return place


def climb(parent: Indices) -> tuple[Indices, Indices]:
    """The root above each vertex of a forest, and how far it is."""
    depth = (parent != np.arange(len(parent))).astype(np.intp)
    while not np.array_equal(above := parent[parent], parent):
        parent, depth = above, depth + depth[parent]
    return parent, depth


def grouped(keys: Indices) -> Indices:
    """A stable ``argsort`` of small numbers, which NumPy does in linear time if they are narrow."""
    return np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")


def runs(loads: Sequence[float], most: float) -> list[int]:
    """Where each run of loads starts, and then their number. Only a run of one exceeds ``most``."""
    starts, total = [], math.inf
    for k, load in enumerate(loads):
        if (total := total + load) > most:
            starts.append(k)
            total = load
    return [*starts, len(loads)]


def distinct(keys: Indices) -> Indices:
    """As ``np.unique``, which hashes, and is several times slower."""
    keys = np.sort(keys)
    return np.compress(np.diff(keys, prepend=-1) != 0, keys)


def _elimination_tree(later: Indices, earlier: Indices, n: int) -> tuple[Indices, Indices]:
    """The parent of each unknown, and the size of its subtree.

    Only the edges of a minimum spanning forest, weighed by their later ends, join two subtrees.
    That leaves Liu's algorithm one edge for each unknown.
    """
    starts = np.searchsorted(later, np.arange(n + 1)).astype(np.int32)
    weighed = csr_array((later + 1.0, earlier.astype(np.int32), starts), (n, n))
    forest = minimum_spanning_tree(weighed, overwrite=True).tocoo()
    parent, ancestor, size = list(range(n)), list(range(n)), [1] * n
    for high, low in zip(forest.row.tolist(), forest.col.tolist(), strict=True):
        while (above := ancestor[low]) != low:
            ancestor[low], low = high, above
        parent[low] = ancestor[low] = high
        size[high] += size[low]
    return np.array(parent, np.intp), np.array(size, np.intp)


def _merged(parent: Indices, joins: NDArray[np.bool_]) -> tuple[Indices, Indices, Indices]:
    """Once some vertices join their parents: each one's group, and each group's top and parent."""
    vertices = np.arange(len(parent))
    top, _ = climb(np.where(joins, parent, vertices))
    tops = np.flatnonzero(top == vertices)
    group = (np.cumsum(top == vertices) - 1)[top]
    return group, tops, group[parent[tops]]


def _boundaries(
    front: Indices, tops: Indices, parent: Indices, later: Indices, earlier: Indices
) -> tuple[Indices, Indices]:
    """A front's boundary is what its pivots and its children touch, above its own top."""
    n, (_, depth) = len(front), climb(parent)
    holder = front[earlier]
    outside = later > tops[holder]
    holder, later = holder[outside], later[outside]
    order = grouped(depth[holder])
    own = (holder * n + later)[order]
    edges = np.searchsorted(depth[holder][order], np.arange(depth.max() + 2))
    levels, inherited = [], own[:0]
    for start, stop in reversed(list(pairwise(edges))):
        holders, members = np.divmod(distinct(np.concatenate([own[start:stop], inherited])), n)
        levels.append((holders, members))
        holders = parent[holders]
        inherited = (holders * n + members)[members > tops[holders]]
    holders, members = map(np.concatenate, zip(*levels, strict=True))
    return holders, members


def relaxed(
    tree: AssemblyTree, children: Indices, an_entry: float, a_front: float = 0
) -> tuple[AssemblyTree, Indices]:
    """Merge each of these fronts into its parent, if the zeros that this stores cost less than it.

    That is in flops, for ``an_entry`` of its update and for ``a_front`` as such. Also gives the old
    number of each front that is left.
    """
    pivots, boundaries = tree.pivots.tolist(), tree.boundaries.tolist()
    joins = np.zeros(len(pivots), bool)
    for child, above in zip(children.tolist(), tree.parent[children].tolist(), strict=True):
        order, boundary = pivots[above] + boundaries[above], boundaries[child]
        zeros = pivots[child] * (order - boundary)
        if zeros * (2 * order + _FLOPS_A_ZERO) <= an_entry * boundary * boundary / 2 + a_front:
            joins[child] = True
            pivots[above] += pivots[child]
    group, tops, parent = _merged(tree.parent, joins)
    kept = ~joins[tree.holders]
    holders, members = group[tree.holders[kept]], tree.members[kept]
    return AssemblyTree(group[tree.front], parent, holders, members), tops
