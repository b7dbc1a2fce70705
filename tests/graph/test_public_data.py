"""Published answers, in this process and on two nodes of which one is killed."""

import numpy as np
import pytest
from scipy.sparse import csr_array

import madlinq as ml
from madlinq.graph import betweenness, bfs, components, mcl, pagerank

SNAP = {
    # Vertices, arcs, largest weak and strong component, triangles; top ranks; a source's levels.
    "wiki-Vote": (
        [7115, 103689, 7066, 1300, 608389],
        {4037: 0.00460717, 15: 0.00367986, 6634: 0.00358685},
        (30, [1, 5, 417, 1498, 388, 7]),
    ),
    "ca-GrQc": (
        [5242, 28980, 4158, 4158, 48260],
        {14265: 0.00144276, 13801: 0.00134079, 13929: 0.00130541},
        (3466, [1, 8, 36, 258, 876, 1365, 1058, 407, 106, 38, 4, 1]),
    ),
    "email-Eu-core": (
        [1005, 25571, 986, 803, 105461],
        {1: 0.00998114, 130: 0.00729744, 160: 0.00673800},
        (0, [1, 40, 554, 353, 17]),
    ),
}


def adjacency(path):
    """A line for each vertex: its id, from 1, and then those that it points at."""
    lines = [list(map(int, line.split())) for line in path.read_text().splitlines()]
    arcs = np.array([(line[0], end) for line in lines for end in line[1:]])
    ids = np.arange(1, arcs.max() + 1)
    G = csr_array((np.ones(len(arcs)), arcs.T - 1), shape=(len(ids), len(ids)))
    return ml.from_array(G, tile=-(-len(ids) // 2)).with_labels(ids, ids)


def test_graphalytics(shared_data, compute):
    folder = shared_data / "graphalytics"
    example = adjacency(folder / "example-directed-input")
    results = compute(
        bfs(adjacency(folder / "bfs-dir-input"), 1),
        bfs(example, 1),
        pagerank(adjacency(folder / "pr-dir-input"), iterations=14),
        pagerank(example, iterations=2),
    )
    names = "bfs-dir-output", "example-directed-BFS", "pr-dir-output", "example-directed-PR"
    for result, name, error in zip(results, names, (0, 0, 2e-6, 1e-14), strict=True):
        expected = np.loadtxt(folder / name)[:, 1]
        assert result == pytest.approx(np.where(expected > 1e18, -1, expected), rel=error, abs=0)


def test_karate(shared_data, compute):
    G = ml.read(shared_data / "matrices/karate.mtx", tile=17)
    expected = np.loadtxt(shared_data / "centrality/karate-expected.tsv").T[1:]
    results = compute(betweenness(G, sources=[6, 29, 0, 9]), pagerank(G), betweenness(G))
    for result, column, error in zip(results, expected, (1e-4, 1e-4, 1e-11), strict=True):
        assert result == pytest.approx(column, abs=error)


@pytest.mark.parametrize("name", SNAP)
def test_snap(shared_data, compute, name):
    counts, top, (source, sizes) = SNAP[name]
    G = ml.read_edges(shared_data / f"snap/{name}.txt")
    U = ml.read_edges(shared_data / f"snap/{name}.txt", directed=False)
    loops, degrees = U.diagonal(), U.sum(axis=1)
    # Closed walks of three steps, less those that take a loop.
    triangles = (((U @ U) * U).sum() - (loops * (3 * degrees - 2)).sum()) / 6
    arcs, weak, strong, triangles, ranks, levels = compute(
        G.count_nonzero(),
        components(G),
        components(G, "strong"),
        triangles,
        pagerank(G),
        bfs(G, source),
    )
    assert [len(G), arcs, np.bincount(weak).max(), np.bincount(strong).max(), triangles] == counts
    best = np.argsort(-ranks)[:3]
    assert G.row_labels[best].tolist() == list(top)
    assert ranks[best] == pytest.approx(list(top.values()), abs=1e-8)
    assert np.bincount(levels[levels >= 0]).tolist() == sizes


@pytest.mark.parametrize("name", ["cathat", "football", "collins2007"])
def test_the_clusters_of_the_reference_mcl(shared_data, compute, name):
    G = ml.read_edges(shared_data / f"mcl/{name}.abc", weighted=True)
    (clusters,) = compute(mcl(G))
    lines = (shared_data / f"mcl/{name}.mcl-I2.txt").read_text().splitlines()
    found = [sorted(G.row_labels[clusters == k]) for k in range(clusters.max() + 1)]
    assert sorted(found) == sorted(sorted(line.split()) for line in lines)
