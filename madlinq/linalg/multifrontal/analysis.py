"""All that follows from a matrix's pattern, kept for the next matrix that has the same."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import xxhash
from scipy.sparse import csr_array

from madlinq.linalg.multifrontal.mapping import Limits, Mapping, mapped
from madlinq.linalg.multifrontal.matching import rows_of
from madlinq.linalg.multifrontal.ordering import Indices, nested_dissection
from madlinq.linalg.multifrontal.symbolic import assembly_tree, inverse
from madlinq.ops import Cluster

_LARGEST_TILE = 1120
_LARGEST_SUBTREE = 12 << 20


@dataclass(frozen=True)
class _Pattern:
    digest: bytes
    entries: csr_array = field(compare=False)


def analysed(A: csr_array, hermitian: bool, cluster: Cluster) -> Mapping:
    """How to factor ``A``, in an order with little fill."""
    return _analysed(_pattern(A), hermitian, _limits(A, cluster))


def with_delays(A: csr_array, order: Indices, delayed: int, cluster: Cluster) -> Mapping:
    """How to factor ``A`` in this order, of which the last few may be exchanged freely."""
    return _mapped(_pattern(A), order, delayed, False, _limits(A, cluster))


def _pattern(A: csr_array) -> _Pattern:
    digest = xxhash.xxh3_128_digest(A.indptr.data) + xxhash.xxh3_128_digest(A.indices.data)
    return _Pattern(digest, csr_array((np.ones(A.nnz, bool), A.indices, A.indptr), A.shape))


def _limits(A: csr_array, cluster: Cluster) -> Limits:
    entries = max(1, cluster.block_bytes // A.dtype.itemsize)
    tile = min(math.isqrt(entries), _LARGEST_TILE)
    return Limits(min(2 * entries, _LARGEST_SUBTREE), tile, cluster.threads)


@lru_cache(maxsize=2)
def _analysed(pattern: _Pattern, hermitian: bool, limits: Limits) -> Mapping:
    return _mapped(pattern, _ordered(pattern), 0, hermitian, limits)


@lru_cache(maxsize=2)
def _ordered(pattern: _Pattern) -> Indices:
    return nested_dissection(_graph(pattern))


def _graph(pattern: _Pattern) -> csr_array:
    graph = csr_array(pattern.entries + pattern.entries.T)
    graph.data = graph.indices != rows_of(graph)
    graph.eliminate_zeros()
    return graph


def _mapped(
    pattern: _Pattern, order: Indices, delayed: int, hermitian: bool, limits: Limits
) -> Mapping:
    A, place = pattern.entries, inverse(order)
    tree = assembly_tree(_graph(pattern), order, delayed)
    made = mapped(tree, place[rows_of(A)], place[A.indices], hermitian, limits)
    return replace(made, order=order[made.order])
