"""Carrying the need up a whole graph, and distrust down it."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from heapq import heappop, heappush
from typing import Any, NamedTuple, Protocol

from madlinq.fgp.rules import future
from madlinq.fgp.slices import forward_slice


class Dag(Protocol):
    """Vertices in program order and the numbered tiles between them, as in ``plan.graph``."""

    output_starts: Sequence[int]

    def template(self, vertex: int) -> Any: ...
    def inputs(self, vertex: int) -> Sequence[int]: ...
    def readers(self, tile: int) -> Sequence[int]: ...
    def backwards(self) -> Iterable[tuple[int, int, Sequence[int]]]: ...


class Demand(NamedTuple):
    """A vertex's future, the part that nobody has promised, and what that reads of each input."""

    template: Any
    future: int
    unplaced: int
    reads: Sequence[int]


def demand(template: Any, outputs: Iterable[tuple[int, int]], promised: int = 0) -> Demand:
    """Both equations for one vertex, given the (needed, existing) blocks of each output."""
    blocks = 0
    for (needed, out), (all_, start) in zip(outputs, template.outputs, strict=True):
        blocks |= future(needed, all_, out) << start
    unplaced = blocks & ~promised
    return Demand(template, blocks, unplaced, template.plan(unplaced).reads_each)


def close(
    graph: Dag, declared: Mapping[int, int], out: Mapping[int, int], promised: Mapping[int, int]
) -> tuple[list[int], list[Demand], "array[int]"]:
    """Close the need: apply the equations to every vertex, children first.

    By tile, ``declared`` is what sinks and placed vertices need, and ``out`` what exists. By
    vertex, ``promised`` is what its placements have left to make. Returns each tile's need, the
    distinct demands, and which is each vertex's: millions of vertices share a few.
    """
    starts, begun = graph.output_starts, bool(out or promised)
    need = [0] * starts[-1]
    for tile, blocks in declared.items():
        need[tile] = blocks
    demands: list[Demand] = []
    demand_of = array("i", [0]) * (len(starts) - 1)
    known: defaultdict[int, dict[Any, tuple[int, Sequence[int]]]] = defaultdict(dict)
    for vertex, call, inputs in graph.backwards():
        first, end = starts[vertex], starts[vertex + 1]
        case: Any = need[first]
        if end != first + 1 or (begun and (first in out or vertex in promised)):
            outputs = tuple([(need[tile], out.get(tile, 0)) for tile in range(first, end)])
            case = outputs, promised.get(vertex, 0)
        if (found := known[call].get(case)) is None:
            facts = case if isinstance(case, tuple) else ([(case, 0)], 0)
            demands.append(demand(graph.template(vertex), *facts))
            found = known[call][case] = len(demands) - 1, demands[-1].reads
        demand_of[vertex], reads = found
        for tile, blocks in zip(inputs, reads):  # noqa: B905 (a keyword makes zip slow)
            if need[tile] is not blocks:
                need[tile] = need[tile] | blocks if need[tile] else blocks
    return need, demands, demand_of


def condemned(
    graph: Dag, wrong: Mapping[int, int], spared: Callable[[int], int] = lambda tile: 0
) -> tuple[dict[int, int], list[int]]:
    """By tile, the ``wrong`` blocks and all that is computed from them, short of the ``spared``.

    Also returns the vertices that read any of it.
    """
    found: dict[int, int] = {}
    due: list[int] = []

    def reach(tile: int, blocks: int) -> None:
        if blocks := blocks & ~spared(tile):
            found[tile] = found.get(tile, 0) | blocks
            for reader in graph.readers(tile):
                heappush(due, reader)

    for tile, blocks in wrong.items():
        reach(tile, blocks)
    readers: list[int] = []
    while due:
        if (vertex := heappop(due)) not in readers[-1:]:
            readers.append(vertex)
            template = graph.template(vertex)
            inputs = zip(graph.inputs(vertex), template.input_starts, strict=False)
            bad = sum(found.get(tile, 0) << start for tile, start in inputs)
            spoilt = forward_slice(template.flow, bad)
            # New blocks of such a vertex would not fit its old ones.
            spoilt = -1 if spoilt and template.repeat == "may differ" else spoilt
            for tile, (all_, start) in enumerate(template.outputs, graph.output_starts[vertex]):
                reach(tile, spoilt >> start & all_)
    return found, readers
