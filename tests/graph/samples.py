"""Small graphs with the features that trip algorithms up."""

import networkx as nx
import numpy as np
from scipy.sparse import csr_array

import madlinq as ml


def awkward(n=30, density=0.07, seed=0):
    """Directed and weighted, with loops, stored zeros, sinks and a vertex on its own."""
    rng = np.random.default_rng(seed)
    dense = rng.integers(1, 5, (n, n)) * (rng.random((n, n)) < density)
    dense[n // 2] = dense[:, n // 2] = dense[1] = 0
    dense[0, 0] = 2
    S = csr_array(dense, dtype=float)
    S.data[3::7] = 0
    return S


def path(n, order=None):
    order = np.arange(n) if order is None else order
    return csr_array((np.ones(n - 1), (order[:-1], order[1:])), shape=(n, n))


def digraph(S):
    return nx.from_numpy_array(S.toarray(), create_using=nx.DiGraph)


def in_order(groups, n):
    """Sets of vertices as a number for each vertex, in the order of the sets' first vertices."""
    numbers = np.full(n, -1)
    for number, group in enumerate(sorted(groups, key=min)):
        numbers[list(group)] = number
    return numbers


FORMS = {
    "one tile": ml.from_array,
    "ragged": lambda S: ml.from_array(S, tile=(20, 13), block=(11, 13)),
    "dense": lambda S: ml.from_array(S.toarray(), tile=16),
    "transposed": lambda S: ml.from_array(S.T.astype(np.float32), tile=16).T,
}
