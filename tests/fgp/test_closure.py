"""Closing the need and condemning, on real graphs, judged by paths between single blocks."""

from random import Random

import networkx as nx
import pytest

import madlinq as ml
from madlinq import fgp


def graph_for(seed):
    A = ml.ones((10, 10), tile=4, block=2)
    x = (ml.linalg.cholesky(A), A @ A, A.argmax(), ml.linalg.qr(A)[1])[seed % 4]
    return x._expr.stage.body.expand()


def blocks_of(tiles):
    return {(tile, index) for tile, blocks in tiles for index in fgp.members(blocks)}


def paths(graph):
    """An edge leads from each block to those that are computed straight from it."""
    edges = nx.DiGraph()
    for vertex in range(len(graph)):
        template = graph.template(vertex)
        for block in fgp.members(template.all):
            (made,) = blocks_of(
                zip(graph.outputs(vertex), template.by_output(1 << block), strict=True)
            )
            reads = zip(graph.inputs(vertex), template.plan(1 << block).reads_each, strict=True)
            edges.add_node(made, vertex=vertex, block=block)
            edges.add_edges_from((read, made) for read in blocks_of(reads))
    return edges


def some(blocks, count, rng):
    chosen = {}
    for tile, index in rng.sample(sorted(blocks), min(count, len(blocks) // 2)):
        chosen[tile] = chosen.get(tile, 0) | 1 << index
    return chosen


@pytest.mark.parametrize("seed", range(12))
def test_a_block_is_needed_if_it_leads_to_a_declared_one_through_blocks_yet_to_be_placed(seed):
    graph, rng = graph_for(seed), Random(seed)
    edges = paths(graph)
    made = {block: (at["vertex"], at["block"]) for block, at in edges.nodes.items() if at}
    declared, out = some(made, 9, rng), some(made, seed // 4 * 4, rng)
    promised = some(made.values(), seed // 4 * 3, rng)
    existing, placed = blocks_of(out.items()), blocks_of(promised.items())
    settled = existing | {block for block in made if made[block] in placed}
    edges.remove_edges_from(list(edges.in_edges(settled)))
    needed = blocks_of(declared.items())
    needed = needed.union(*(nx.ancestors(edges, block) for block in needed))

    need, demands, demand_of = fgp.close(graph, declared, out, promised)
    future = blocks_of(enumerate(demands[index].future for index in demand_of))
    assert blocks_of(enumerate(need)) == needed
    assert future == {made[block] for block in needed - existing if block in made}
    assert blocks_of(enumerate(demands[index].unplaced for index in demand_of)) == future - placed


@pytest.mark.parametrize("seed", range(8))
def test_all_that_comes_of_a_wrong_block_is_condemned_and_nothing_else(seed):
    graph, rng = graph_for(seed), Random(seed)
    edges = paths(graph)
    wrong, spared = some(edges, 3, rng), some(edges, seed // 4 * 6, rng)
    edges.remove_nodes_from(blocks_of(spared.items()))
    expected = blocks_of(wrong.items()) & set(edges)
    expected = expected.union(*(nx.descendants(edges, block) for block in expected))

    found, readers = fgp.condemned(graph, wrong, lambda tile: spared.get(tile, 0))
    assert blocks_of(found.items()) == expected
    assert readers == sorted({reader for tile in found for reader in graph.readers(tile)})
