"""Searches, components and betweenness, beside networkx."""

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csr_array, kron

import madlinq as ml
from madlinq.graph import betweenness, bfs, components
from madlinq.graph.operands import places
from tests.graph.samples import awkward, digraph, in_order, path
from tests.planning import limit_blocks

S = awkward(density=0.09, seed=2)
N = S.shape[0]
NAMES = np.array([f"v{i:02}" for i in range(N)])


@pytest.mark.filterwarnings("error")
def test_bfs(form):
    levels = nx.single_source_shortest_path_length(digraph(S), 0)
    assert 5 < len(levels) < N
    assert bfs(form(S), 0).compute().tolist() == [levels.get(v, -1) for v in range(N)]


def test_components(form):
    weak = in_order(nx.weakly_connected_components(digraph(S)), N)
    strong = in_order(nx.strongly_connected_components(digraph(S)), N)
    assert 0 < weak.max() < strong.max() < N - 1
    assert components(form(S)).compute().tolist() == weak.tolist()
    assert components(form(S), "strong").compute().tolist() == strong.tolist()


def test_betweenness(form):
    expected = nx.betweenness_centrality(digraph(S), normalized=False)
    assert betweenness(form(S)).compute() == pytest.approx(list(expected.values()))


def test_betweenness_in_several_batches(monkeypatch):
    whole = betweenness(S).compute()
    limit_blocks(monkeypatch, 12 * N * 3)
    assert betweenness(ml.from_array(S, tile=N)).compute() == pytest.approx(whole)


def test_betweenness_from_some_sources():
    G = ml.from_array(S).with_labels(NAMES, NAMES)
    expected = nx.betweenness_centrality_subset(digraph(S), [5, 9], range(N))
    found = betweenness(G, sources=["v09", "v05", "v09"])
    assert (found.row_labels == NAMES).all()
    assert found.compute() == pytest.approx(list(expected.values()))
    assert not betweenness(G, sources=[]).compute().any()


def test_sampled_betweenness_is_scaled_to_estimate_the_whole():
    ring = path(12) + csr_array(([1.0], ([11], [0])), shape=(12, 12))
    exact = betweenness(ring).compute()
    first, again, other = (betweenness(ring, samples=3, seed=s).compute() for s in (1, 1, 2))
    assert first.sum() == pytest.approx(exact.sum())
    assert (first == again).all() and (first != other).any()
    assert (betweenness(ring, samples=99).compute() == exact).all()


@pytest.mark.soak
def test_too_many_paths_to_count_are_an_error():
    layers = kron(path(260), np.ones((16, 16)), format="csr")
    with pytest.raises(OverflowError, match="shortest paths"):
        betweenness(ml.from_array(layers, tile=5000), sources=[0]).compute()


def test_a_missing_entry_is_not_taken_for_an_arc():
    G = np.where(np.eye(3, k=1), 1, np.nan)
    for found in (bfs(G, 2), components(G), betweenness(G), ml.graph.matching(G)):
        with pytest.raises(ValueError, match="NaN; put 0 where there is no arc"):
            found.compute()


def test_any_weight_but_zero_is_an_arc():
    G = np.diag([2, -1, np.inf, 1e-320, 0], 1)
    assert bfs(G, 0).compute().tolist() == [0, 1, 2, 3, 4, -1]
    assert components(G + 0j).compute().tolist() == [0, 0, 0, 0, 0, 1]
    assert betweenness(G).compute().tolist() == [0, 3, 4, 3, 0, 0]


def test_a_long_path_takes_few_steps():
    n = 20_000
    shuffled = ml.from_array(path(n, np.random.default_rng(0).permutation(n)), tile=n // 2)
    ordered = ml.from_array(path(n), tile=n // 2)
    with ml.Client() as client:
        for found, expected in (
            (bfs(ordered, 0), np.arange(n)),
            (components(shuffled), np.zeros(n)),
            (components(ordered, "strong"), np.arange(n)),
        ):
            job = client.submit(found)
            assert (job.result() == expected).all()
            assert job.report.steps < n / 10


def test_a_path_that_changes_tiles_at_every_arc():
    order = np.arange(40).reshape(2, 20).T.ravel()
    G = ml.from_array(path(40, order), tile=20)
    assert bfs(G, 0).compute()[order].tolist() == list(range(40))
    assert betweenness(G).compute()[order].tolist() == [k * (39 - k) for k in range(40)]


@pytest.mark.parametrize("n", [0, 1, 5])
def test_graphs_without_arcs(n):
    G = ml.from_array(csr_array((n, n)), tile=3)
    for connection in ("weak", "strong"):
        assert components(G, connection).compute().tolist() == list(range(n))
    assert betweenness(G).compute().tolist() == [0] * n
    if n:
        assert bfs(G, 0).compute().tolist() == [0] + [-1] * (n - 1)


def test_vertices_go_by_label_where_there_are_labels():
    ids = [10, 20, 30]
    G = ml.from_array(path(3)).with_labels(ids, ids)
    levels = bfs(G, np.int32(20))
    assert levels.row_labels.tolist() == components(G).row_labels.tolist() == ids
    assert levels.compute().tolist() == [-1, 0, 1]
    for stranger in (0, "20"):
        with pytest.raises(ValueError, match=f"{stranger!r} is not among .* labels, such as 10"):
            bfs(G, stranger)
    with pytest.raises(ValueError, match="labels of the operands differ"):
        components(G.with_labels(ids, [1, 2, 3]))


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (lambda: bfs(S, N), "30 is not among"),
        (lambda: bfs(S, -1), "-1 is not among"),
        (lambda: bfs(S, "a"), "no labels"),
        (lambda: bfs(np.ones((2, 3)), 0), "square"),
        (lambda: components(np.ones(3)), "square"),
        (lambda: components(S, "both"), "'weak' or 'strong'"),
        (lambda: betweenness(S, [0], samples=2), "not both"),
        (lambda: betweenness(S, samples=0), "samples must be a whole number, 1 or more"),
    ],
)
def test_bad_arguments_fail_at_the_call(call, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        call()


def test_betweenness_leaves_the_large_tiles_of_a_sparse_graph_whole():
    star = csr_array((np.ones(3), ([0, 1, 1], [1, 2, 39_999])), shape=(40_000, 40_000))
    with ml.Client() as client:
        job = client.submit(betweenness(star, sources=[0]))
        assert job.result()[:3].tolist() == [0, 2, 0]
    assert job.report.steps < 100


def test_vertices_that_could_be_others_are_refused():
    path = np.eye(3, k=1)
    with pytest.raises(TypeError, match="not booleans"):
        ml.graph.betweenness(path, sources=np.array([False, False, True]))
    G = ml.from_array(path).with_labels(list("aab"), list("aab"))
    with pytest.raises(ValueError, match="several vertices have the label 'a'"):
        ml.graph.bfs(G, "a")
    assert ml.graph.bfs(G, "b").compute().tolist() == [-1, -1, 0]


def test_labels_may_be_any_objects():
    ids = np.fromiter([(0, 1), 1, "a"], object)
    G = ml.from_array(path(3)).with_labels(ids, ids)
    assert places(G, [(0, 1)]).tolist() == [0] and places(G, ["a", 1]).tolist() == [2, 1]


def test_columns_in_another_order_than_the_rows_are_refused():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(np.diag([1, 1, 0]), list("abc"), list("bca"))
    with pytest.raises(ValueError, match=r"frame\[frame.index\]"):
        ml.graph.bfs(frame, 0)
    with pytest.raises(ValueError, match=r"position 0 is 'a'.*same order"):
        ml.graph.bfs(ml.from_frame(frame), "a")
    assert ml.graph.bfs(frame[frame.index], "a").compute().tolist() == [0, 1, 2]
