import numpy as np
import pytest

import madlinq as ml
from madlinq.graph.rmat import PROBABILITIES


@pytest.mark.parametrize("tiling", [{"tile": 200}, {"tile": (512, 77), "block": (300, 40)}])
def test_the_graph_does_not_depend_on_the_tiling(tiling):
    G = ml.graph.rmat(9, seed=3).compute()
    assert G.shape == (512, 512) and (G.data == 1).all()
    assert (ml.graph.rmat(9, seed=3, **tiling).compute() != G).nnz == 0
    assert (ml.graph.rmat(9, seed=4).compute() != G).nnz > G.nnz / 2


def test_every_level_has_the_stated_probabilities():
    # So few arcs that hardly any is drawn twice.
    G = ml.graph.rmat(20, edge_factor=0.05).compute().tocoo()
    assert G.nnz == pytest.approx(0.05 * 2**20, rel=0.01)
    for level in range(20):
        quadrants = 2 * (G.row >> level & 1) + (G.col >> level & 1)
        assert np.bincount(quadrants) / G.nnz == pytest.approx(PROBABILITIES, abs=0.01)


def test_default_tiles_hold_like_numbers_of_arcs():
    G = ml.graph.rmat(15)
    starts, arcs = G._expr.layout.rows.starts, G.compute().tocoo()
    counts = np.histogram2d(arcs.row, arcs.col, [starts, starts])[0]
    assert counts.size >= 9 and counts.max() < 1.5 * counts.mean()


def test_a_chosen_tile_is_one_block_however_large():
    assert ml.graph.rmat(20, tile=2**18).block == (2**18, 2**18)


def test_the_smallest_graphs_and_bad_arguments():
    assert ml.graph.rmat(0).compute().toarray().tolist() == [[1]]
    assert ml.graph.rmat(3, edge_factor=0).compute().nnz == 0
    with pytest.raises(ValueError, match="scale"):
        ml.graph.rmat(1000)
    with pytest.raises(ValueError, match="edge_factor"):
        ml.graph.rmat(3, -1)
