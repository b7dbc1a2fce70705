"""The two equations over a whole new graph, off the loop. A graph may have millions of vertices."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from madlinq import fgp
from madlinq.plan.graph import Graph
from madlinq.plan.template import Template


class Closure(NamedTuple):
    futures: list[int]
    needs: Callable[[], Iterator[tuple[int, int, int]]]
    """(tile, blocks, how many vertices need just those), for the stage's inputs and results."""
    roots: Sequence[int]
    """The vertices that wait for no other vertex of the stage."""
    busy: int
    flops: float


class _Kind:
    """Vertices with one template, whose outputs have the same (needed, existing) blocks."""

    __slots__ = ("flops", "future", "index", "reads")

    def __init__(self, index: int, template: Template, each: Sequence[tuple[int, int]]) -> None:
        self.index = index
        self.future = 0
        for (needed, out), (all_, start) in zip(each, template.outputs, strict=True):
            self.future |= fgp.future(needed, all_, out) << start
        plan = template.plan(self.future)
        self.reads, self.flops = plan.reads_each, plan.flops


def close(graph: Graph, wanted: dict[int, int], out: dict[int, int]) -> Closure:
    """Close the need, given by number the blocks ``wanted`` of results and those that exist."""
    kinds = [_Kind(n, t, [(-1, 0)] * len(t.outputs)) for n, t in enumerate(graph.templates)]
    kind_of = graph.call_of
    if out or not _needs_everything(graph, kinds, wanted):
        kinds, kind_of = _backwards(graph, wanted, out)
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
    flops = sum(kind.flops * size for kind, size in zip(kinds, sizes.tolist(), strict=True))
    # Equal futures share one integer object.
    futures = list(map([kind.future for kind in kinds].__getitem__, kind_of))
    return Closure(futures, needs, np.flatnonzero(live).tolist(), busy, flops)


def _needs_everything(graph: Graph, kinds: list[_Kind], wanted: dict[int, int]) -> bool:
    """Whether each tile is needed whole if all its readers run whole; then all of them are."""
    whole = np.array(
        [
            blocks.bit_count() == form.blocks
            for kind, template in zip(kinds, graph.templates, strict=True)
            for blocks, form in zip(kind.reads, template.call.forms, strict=True)
        ],
        bool,
    )
    needed = np.zeros(graph.tiles, bool)
    for _, tiles, reads in _edges(graph, kinds, graph.call_of):
        needed[tiles[whole[reads]]] = True
    for tile in (np.flatnonzero(~needed[graph.first_made :]) + graph.first_made).tolist():
        vertex = graph.producer(tile)
        all_, _ = graph.template(vertex).outputs[tile - graph.output_starts[vertex]]
        if all_ & ~wanted.get(tile, 0):
            return False
    return True


def _backwards(
    graph: Graph, results: dict[int, int], out: dict[int, int]
) -> tuple[list[_Kind], array[int]]:
    wanted = [0] * graph.tiles
    for tile, blocks in results.items():
        wanted[tile] = blocks
    kinds: list[_Kind] = []
    kind_of = array("i", [0]) * len(graph)
    known: list[dict[Any, _Kind]] = [{} for _ in graph.templates]
    outputs = graph.output_starts
    for vertex, call, inputs in graph.backwards():
        first = outputs[vertex]
        case: Any = wanted[first]
        if out or outputs[vertex + 1] != first + 1:
            case = tuple([(wanted[n], out.get(n, 0)) for n in graph.outputs(vertex)])
        kind = known[call].get(case)
        if kind is None:
            each = case if isinstance(case, tuple) else [(case, 0)]
            kind = known[call][case] = _Kind(len(kinds), graph.templates[call], each)
            kinds.append(kind)
        kind_of[vertex] = kind.index
        for tile, blocks in zip(inputs, kind.reads):  # noqa: B905 (a keyword makes zip slow)
            if wanted[tile] is not blocks:
                wanted[tile] = wanted[tile] | blocks if wanted[tile] else blocks
    return kinds, kind_of


def _edges(
    graph: Graph, kinds: list[_Kind], kind_of: array[int]
) -> Iterator[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]:
    """Each edge's vertex and tile, and its place among the reads of all kinds laid end to end."""
    firsts = np.array(list(accumulate((len(kind.reads) for kind in kinds), initial=0)))
    for vertices, places, tiles in graph.edges():
        yield vertices, tiles, firsts[np.asarray(kind_of)[vertices]] + places
