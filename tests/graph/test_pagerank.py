import sys

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csr_array

import madlinq as ml
from madlinq.graph import mcl, pagerank, semi_clusters
from tests.graph.samples import awkward, digraph, path

S = awkward()
N = S.shape[0]


def expected(**options):
    return pytest.approx(list(nx.pagerank(digraph(S), tol=1e-14, max_iter=999, **options).values()))


def test_weights_loops_and_sinks(form):
    assert pagerank(form(S)).compute() == expected()


def test_sinks_follow_the_personalization():
    ids, weights = 7 * np.arange(N), np.zeros(N, int)
    weights[[1, 4]] = 3, 1
    G = ml.from_array(S, tile=16).with_labels(ids, ids)
    for given in ({7: 3, 28: 1}, weights, ml.from_array(weights, tile=7)):
        ranks = pagerank(G, 0.6, given, tol=1e-14)
        assert (ranks.row_labels == ids).all()
        assert ranks.compute() == expected(alpha=0.6, personalization={1: 3, 4: 1})


@pytest.mark.parametrize("iterations", [0, 1, 15])
def test_a_fixed_number_of_iterations(iterations):
    dense, x = S.toarray(), np.full(N, 1 / N)
    walk = np.array([row / row.sum() if row.any() else x for row in dense])
    for _ in range(iterations):
        x = 0.99 * x @ walk + 0.01 / N
    assert pagerank(S, 0.99, iterations=iterations).compute() == pytest.approx(x, rel=1e-12)


def test_a_walk_that_never_settles_says_so(monkeypatch):
    monkeypatch.setattr(sys.modules[pagerank.__module__], "_PATIENCE", 40)
    with pytest.raises(ml.NotConverged, match="after 40 iterations"):
        pagerank(path(500), damping=1, personalization={0: 1}).compute()


def test_leaps_do_no_harm_where_the_error_goes_round_and_round():
    ring = path(50) + csr_array(([1.0], ([49], [0])), shape=(50, 50))
    decay = 0.85 ** np.arange(50)
    ranks = pagerank(ring, personalization={0: 1}).compute()
    assert np.abs(ranks - decay / decay.sum()).sum() < 1e-9


@pytest.mark.parametrize("n", [0, 1, 5])
def test_graphs_without_arcs(n):
    ranks = pagerank(ml.from_array(csr_array((n, n), dtype=bool), tile=3)).compute()
    assert ranks == pytest.approx(np.ones(n) / n)


@pytest.mark.parametrize("algorithm", [pagerank, mcl, lambda G: semi_clusters(G)[0]])
@pytest.mark.parametrize("weight", [-1.0, np.nan, np.inf])
def test_a_bad_weight_is_named(algorithm, weight):
    dense = np.ones((4, 4))
    dense[3, 1] = weight
    with pytest.raises(ValueError, match=rf"entry \[3, 1\] is {weight}"):
        algorithm(ml.from_array(csr_array(dense), tile=2)).compute()


@pytest.mark.parametrize(
    ("G", "options", "complaint"),
    [
        (S, {"damping": 1.5}, "damping"),
        (S, {"tol": 0}, "tol"),
        (S, {"iterations": -1}, "iterations"),
        (S, {"personalization": [1, 2]}, "each of 30 vertices"),
        (S, {"personalization": {99: 1}}, "99 is not among"),
        (S, {"personalization": {}}, "not all zero"),
        (S, {"personalization": {0: 2, 1: -1}}, "not negative"),
        (S * 1j, {}, "real"),
        (np.full((2, 2), 1e308), {}, "too large"),
        (np.full((2, 2), 1e-320), {}, "too small"),
    ],
)
def test_bad_arguments(G, options, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        pagerank(G, **options).compute()


def test_a_series_of_weights_goes_by_its_index():
    from pandas import Series

    G = ml.from_array(np.ones((2, 2))).with_labels(["a", "b"], ["a", "b"])
    assert pagerank(G, 0, Series({"b": 1, "a": 0})).compute().tolist() == [0, 1]
    with pytest.raises(ValueError, match="twice"):
        pagerank(G, 0, Series([1, 2], ["b", "b"]))
