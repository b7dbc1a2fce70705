"""Markov clusters, semi-clusters and matchings, beside naive versions."""

import importlib
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csr_array

import madlinq as ml
from madlinq.graph import matching, mcl, semi_clusters
from madlinq.graph.mcl import expand
from tests.graph.samples import FORMS, awkward, in_order, path
from tests.planning import limit_blocks

S = awkward()
N = S.shape[0]


def edges_of(S):
    W = np.maximum(S.toarray(), S.toarray().T)
    np.fill_diagonal(W, 0)
    return W


def naive_mcl(S, inflation=2, threshold=0, select=N):
    M = edges_of(S)
    M += np.diag(np.where(M.any(axis=1), M.max(axis=1), 1))
    for _ in range(100):
        M /= M.sum(axis=1, keepdims=True)
        M = M @ M
        M = np.where((threshold > M) | (np.sort(M)[:, [-select]] > M), 0, M) ** inflation
    return in_order(nx.connected_components(nx.from_numpy_array(M > 1e-9)), len(M)).tolist()


def test_mcl(form):
    expected = naive_mcl(S)
    assert 3 < max(expected) < N / 2
    assert mcl(form(S)).compute().tolist() == expected


@pytest.mark.parametrize("options", [{"inflation": 1.4}, {"threshold": 0.06}, {"select": 3}])
def test_mcl_options(options):
    T = awkward(density=0.12, seed=1)
    T.data *= np.random.default_rng(0).uniform(1, 1.1, T.nnz)
    assert mcl(T, **options).compute().tolist() == naive_mcl(T, **options) != naive_mcl(T)


def test_mcl_in_little_memory(monkeypatch):
    G, options = ml.from_array(S, tile=N), [{"select": 2}, {"threshold": 0.4}]
    roomy = [mcl(G, **each).compute().tolist() for each in options]
    limit_blocks(monkeypatch, 12 * N * 2)
    assert [mcl(G, **each).compute().tolist() for each in options] == roomy


def test_a_vertex_halfway_between_clusters_joins_one_whatever_the_tiling():
    for tile in (7, 3):
        assert mcl(ml.from_array(path(5), tile=tile)).compute().tolist() == [0, 0, 0, 1, 1]
    grid = nx.to_scipy_sparse_array(nx.grid_2d_graph(5, 7))
    assert len({tuple(mcl(FORMS[name](grid)).compute()) for name in ("one tile", "ragged")}) == 1


def test_pruning_never_empties_a_row():
    assert mcl(ml.ones((4, 4), tile=2), threshold=0.3).compute().tolist() == [0] * 4


def test_mcl_says_when_it_has_not_settled():
    with pytest.raises(ml.NotConverged, match="after 2 iterations"):
        mcl(S, max_iterations=2).compute()


def naive_semi_clusters(S, size, count, boundary):
    W = edges_of(S)

    def score(group):
        inner = sum(W[u, v] for u, v in combinations(group, 2))
        leaving = sum(W[u, v] for u in group for v in range(len(W)) if v not in group)
        pairs = len(group) * (len(group) - 1) / 2
        return (inner - boundary * leaving) / pairs if pairs else -np.inf

    def best(groups):
        return sorted(set(groups), key=lambda group: (-score(group), *group, np.inf))[:count]

    told = own = [[(v,)] for v in range(len(W))]
    while True:
        heard = [[group for u in np.flatnonzero(row) for group in told[u]] for row in W]
        for v, groups in enumerate(heard):
            groups += [tuple(sorted({*group, v})) for group in groups if len(group) < size]
        old, told = own, list(map(best, heard))
        own = [best(old[v] + [g for g in groups if v in g]) for v, groups in enumerate(heard)]
        if own == old:
            return [[(list(group), score(group)) for group in groups] for groups in own]


@pytest.mark.parametrize(
    ("name", "size", "count"), [("one tile", 3, 2), ("ragged", 4, 5), ("dense", 1, 1)]
)
def test_semi_clusters(name, size, count):
    members, scores = ml.compute(semi_clusters(FORMS[name](S), size, count, boundary=0.25))
    assert (np.isnan(scores) == (members[:, ::size] < 0)).all()
    found = [
        [(g[g >= 0].tolist(), s) for g, s in zip(groups, row, strict=True) if g[0] >= 0]
        for groups, row in zip(members.reshape(N, count, size), scores, strict=True)
    ]
    assert found == naive_semi_clusters(S, size, count, 0.25)


def test_semi_clusters_overlap():
    bow = nx.to_numpy_array(nx.Graph([(0, 1), (0, 2), (1, 2), (2, 3), (2, 4), (3, 4)]))
    members, scores = ml.compute(semi_clusters(bow, size=3))
    assert members[2].tolist() == [0, 1, 2, 2, 3, 4] and scores[2] == pytest.approx(2 / 3)
    assert semi_clusters(bow, 3, 1, iterations=1)[0].compute()[0].tolist() == [0, 1, -1]


@pytest.mark.parametrize("shape", [(30, 30), (30, 12), (9, 30), (1, 30), (30, 1)])
def test_a_matching_is_maximal_whatever_the_tiling(shape):
    B = awkward(density=0.15)[: shape[0], : shape[1]]
    mate, other = (matching(FORMS[name](B), seed=5).compute() for name in ("ragged", "dense"))
    assert (mate == other).all()
    allowed, rows = B.toarray() != 0, np.flatnonzero(mate >= 0)
    assert allowed[rows, mate[rows]].all() and len(set(mate[rows])) == len(rows)
    assert not np.delete(allowed[mate < 0], mate[rows], axis=1).any()


def test_the_seed_chooses_the_matching():
    G = ml.ones((12, 12)).with_labels(list("abcdefghijkl"), range(12))
    first, second = (matching(G, seed) for seed in (0, 1))
    assert first.row_labels[0] == "a"
    first, second = ml.compute(first, second)
    assert sorted(first) == sorted(second) == list(range(12)) and (first != second).any()


@pytest.mark.parametrize("n", [0, 1, 5])
def test_graphs_without_arcs(n):
    G = ml.from_array(csr_array((n, n)), tile=3)
    assert mcl(G).compute().tolist() == list(range(n))
    assert matching(G).compute().tolist() == matching(G[:, :0]).compute().tolist() == [-1] * n
    assert semi_clusters(G, 2, 1)[0].compute().tolist() == [[v, -1] for v in range(n)]


@pytest.mark.parametrize(
    ("algorithm", "name", "value"),
    [
        (mcl, "inflation", 1),
        (mcl, "threshold", -1),
        (mcl, "select", 0),
        (semi_clusters, "size", 0),
        (semi_clusters, "boundary", np.nan),
    ],
)
def test_bad_arguments_fail_at_the_call(algorithm, name, value):
    with pytest.raises(ValueError, match=name):
        algorithm(S, **{name: value})


@pytest.mark.parametrize("density", [0.01, 0.3], ids=["sparse rows", "dense rows"])
@pytest.mark.parametrize(("threshold", "select"), [(0, 999), (30, 5), (1e9, 2)])
def test_a_pruned_product(density, threshold, select):
    rng = np.random.default_rng(0)
    a, b = rng.integers(1, 4, (2, 400, 400)) * (rng.random((2, 400, 400)) < density) * 1.0
    a[:, 0], b[0], a[7, 1:] = 1, 0, 0  # Row 7 of the product is empty.
    product = a @ b
    product[product < np.minimum(product.max(axis=1, keepdims=True), threshold)] = 0
    np.put_along_axis(product, np.argsort(-product, kind="stable")[:, select:], 0, axis=1)
    found = expand.kernel(csr_array(a), csr_array(b), threshold, select)
    assert (found.toarray() == product).all()


def test_weights_whose_sums_overflow_are_refused():
    with pytest.raises(ValueError, match="too large"):
        semi_clusters(np.full((3, 3), 1e308))[1].compute()


@pytest.mark.parametrize("options", [{"inflation": 1.5}, {"inflation": 1.2, "select": 3}])
def test_mcl_ends_soon_where_the_walk_stalls(options):
    G = nx.disjoint_union(nx.cycle_graph(30), nx.complete_graph(3))
    found = mcl(nx.to_scipy_sparse_array(G), max_iterations=40, **options).compute()
    assert found.tolist() == [0] * 30 + [1] * 3


def test_mcl_is_tiled_anew_as_the_walk_fills_in_and_thins_out(monkeypatch):
    module, heights = importlib.import_module("madlinq.graph.mcl"), []
    iterate, expected = module._iterate, naive_mcl(S)

    def watched(*arguments):
        M, rows = iterate(*arguments)
        heights.append(M.tile[0])
        return M, rows

    monkeypatch.setattr(module, "_iterate", watched)
    limit_blocks(monkeypatch, 12 * N * 8)
    assert mcl(S).compute().tolist() == expected
    assert min(heights) <= 8 and heights[-1] > 2 * min(heights)
