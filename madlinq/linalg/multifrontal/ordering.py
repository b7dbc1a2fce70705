"""An order of elimination with little fill, by METIS's nested dissection."""

from __future__ import annotations

import math

import numpy as np
import pymetis
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

Indices = NDArray[np.intp]

LEAF = 24
"""So few unknowns are eliminated as one dense front, in any order."""
_HASTY_ORDER = 60_000
"""Up to this order, refining a separator more than once costs more than the flops it saves."""


def nested_dissection(graph: csr_array) -> Indices:
    """The vertices of a symmetric graph without loops, in the order to eliminate them.

    METIS is slow on dense rows, which go last, and is not needed for tiny components.
    """
    dense = np.diff(graph.indptr) > max(10 * math.sqrt(graph.shape[0]), LEAF)
    rest = np.flatnonzero(~dense)
    graph = _induced(graph, ~dense)
    _, component = connected_components(graph, connection="strong")
    large = np.bincount(component)[component] > LEAF
    ordered = rest[large]
    if len(ordered):
        graph, index = _induced(graph, large), pymetis.zero_copy_dtype()
        adjacency = pymetis.CSRAdjacency(graph.indptr.astype(index), graph.indices.astype(index))
        options = pymetis.Options(**({"niter": 1} if len(ordered) <= _HASTY_ORDER else {}))
        ordered = ordered[np.asarray(pymetis.nested_dissection(adjacency, options=options)[0])]
    return np.concatenate([rest[~large], ordered, np.flatnonzero(dense)])


def _induced(graph: csr_array, kept: NDArray[np.bool_]) -> csr_array:
    return graph if kept.all() else graph[kept][:, kept]
