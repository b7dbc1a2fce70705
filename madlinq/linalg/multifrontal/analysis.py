"""All that follows from a matrix's pattern, kept for the next matrix that has the same."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
import xxhash
from scipy.sparse import csr_array

from madlinq.linalg.multifrontal.mapping import Limits, Mapping, mapped
from madlinq.linalg.multifrontal.ordering import Indices, nested_dissection
from madlinq.linalg.multifrontal.symbolic import AssemblyTree, assembly_tree
from madlinq.ops import Cluster

_LARGEST_TILE = 1120
_LARGEST_SUBTREE = 8 << 20
_TILE_BLOCKS, _SUBTREE_BLOCKS = 3, 5
"""Steps cost more than spills, and these hold few tiles. So they may outgrow the usual block."""
_FRONT_FLOPS = 1e9
"""What the steps of a large front cost, in float32 on one node. On several it is thrice that."""


@dataclass(frozen=True)
class _Pattern:
    digest: bytes
    entries: csr_array = field(compare=False)


@dataclass(frozen=True, eq=False)
class Analysis:
    order: Indices
    tree: AssemblyTree
    """Its unknowns are numbered by their places in ``order``."""

    def mapped(self, hermitian: bool, dtype: np.dtype[Any], cluster: Cluster) -> Mapping:
        """The steps for fronts of this ``dtype``."""
        entries = max(1, cluster.block_bytes // dtype.itemsize)
        tile = min(math.isqrt(_TILE_BLOCKS * entries), _LARGEST_TILE)
        front_flops = _FRONT_FLOPS * (1 + 2 * (cluster.nodes > 1)) / (dtype.itemsize / 4) ** 1.5
        subtree = min(_SUBTREE_BLOCKS * entries, _LARGEST_SUBTREE)
        limits = Limits(subtree, tile, cluster.threads, min(front_flops, 6.0 * tile**3))
        return _mapped(self, hermitian, limits)


def analysed(A: csr_array) -> Analysis:
    """In an order with little fill."""
    digest = xxhash.xxh3_128_digest(A.indptr.data) + xxhash.xxh3_128_digest(A.indices.data)
    return _analysed(_Pattern(digest, A))


def with_delays(A: csr_array, order: Indices, delayed: int) -> Analysis:
    """In this order, of which the last few may be exchanged freely."""
    return Analysis(order, assembly_tree(_graph(A), order, delayed))


@lru_cache(maxsize=2)
def _analysed(pattern: _Pattern) -> Analysis:
    order = nested_dissection(graph := _graph(pattern.entries))
    return Analysis(order, assembly_tree(graph, order))


@lru_cache(maxsize=2)
def _mapped(analysis: Analysis, hermitian: bool, limits: Limits) -> Mapping:
    return mapped(analysis.tree, analysis.order, hermitian, limits)


def _graph(A: csr_array) -> csr_array:
    rows = np.repeat(np.arange(A.shape[0], dtype=A.indices.dtype), np.diff(A.indptr))
    edges = csr_array((A.indices != rows, A.indices, A.indptr), A.shape)
    return csr_array(edges + edges.T)
