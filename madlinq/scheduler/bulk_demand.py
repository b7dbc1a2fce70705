"""What ``fgp.close`` means for a new graph, off the loop. It may have millions of vertices."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from madlinq import fgp
from madlinq.plan.graph import Graph


class Closure(NamedTuple):
    futures: list[int]
    needs: Callable[[], Iterator[tuple[int, int, int]]]
    """(tile, blocks, how many vertices need just those), for the stage's inputs and results."""
    roots: Sequence[int]
    """The vertices that wait for no other vertex of the stage."""
    busy: int
    flops: float
    lengths: list[int]
    """How many steps a vertex of each kind is to run."""
    kind_of: Sequence[int]


def close(graph: Graph, wanted: dict[int, int], out: dict[int, int]) -> Closure:
    """Close the need, given by number the blocks ``wanted`` of results and those that exist."""
    kinds = [fgp.demand(t, [(-1, 0)] * len(t.outputs)) for t in graph.templates]
    kind_of = graph.call_of
    if out or not _needs_everything(graph, kinds, wanted):
        kinds, kind_of = fgp.close(graph, wanted, out, {})[1:]
    masks = [blocks for kind in kinds for blocks in kind.reads]
    read = np.array([bool(blocks) for blocks in masks], bool)
    counted, awaited = np.zeros((2, graph.tiles), bool)
    counted[: graph.first_made] = counted[list(graph.position)] = True
    awaited[graph.first_made :] = True
    awaited[list(out)] = False
    live = np.array([bool(kind.future) for kind in kinds], bool)[np.asarray(kind_of)]
    busy = int(live.sum())
    tallies = []
    for vertices, tiles, reads in _edges(graph, kinds, kind_of):
        live[vertices[read[reads] & awaited[tiles]]] = False
        chosen = read[reads] & counted[tiles]
        pairs = tiles[chosen].astype(np.int64) * len(masks) + reads[chosen]
        tallies.append(np.unique(pairs, return_counts=True))

    def needs() -> Iterator[tuple[int, int, int]]:
        for pairs, counts in tallies:
            for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True):
                yield pair // len(masks), masks[pair % len(masks)], count

    sizes = np.zeros(len(kinds), np.int64)
    np.add.at(sizes, np.asarray(kind_of), 1)
    each = zip(kinds, sizes.tolist(), strict=True)
    flops = sum(kind.template.plan(kind.future).flops * size for kind, size in each)
    # Equal futures share one integer object.
    futures = list(map([kind.future for kind in kinds].__getitem__, kind_of))
    lengths = [len(kind.template.plan(kind.future).steps) for kind in kinds]
    return Closure(futures, needs, np.flatnonzero(live).tolist(), busy, flops, lengths, kind_of)


def _needs_everything(graph: Graph, kinds: list[fgp.Demand], wanted: dict[int, int]) -> bool:
    """Whether each tile is needed whole if all its readers run whole; then all of them are."""
    each = (pair for k in kinds for pair in zip(k.reads, k.template.call.forms, strict=True))
    whole = np.array([blocks.bit_count() == form.blocks for blocks, form in each], bool)
    needed = np.zeros(graph.tiles, bool)
    for _, tiles, reads in _edges(graph, kinds, graph.call_of):
        needed[tiles[whole[reads]]] = True
    for tile in (np.flatnonzero(~needed[graph.first_made :]) + graph.first_made).tolist():
        vertex = graph.producer(tile)
        all_, _ = graph.template(vertex).outputs[tile - graph.output_starts[vertex]]
        if all_ & ~wanted.get(tile, 0):
            return False
    return True


def _edges(
    graph: Graph, kinds: list[fgp.Demand], kind_of: array[int]
) -> Iterator[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]:
    """Each edge's vertex and tile, and its place among the reads of all kinds laid end to end."""
    firsts = np.array(list(accumulate((len(kind.reads) for kind in kinds), initial=0)))
    for vertices, places, tiles in graph.edges():
        yield vertices, tiles, firsts[np.asarray(kind_of)[vertices]] + places
