"""``fgp.close`` for one graph again and again, at the cost of only what has changed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from heapq import heappop, heappush
from typing import Any

from madlinq import fgp
from madlinq.plan.graph import Graph


class Reclosing:
    """Starts from ``fgp.close``. It tallies a need from all its readers, and keeps no counts."""

    def __init__(
        self,
        graph: Graph,
        declared: Mapping[int, int],
        out: Mapping[int, int],
        promised: Mapping[int, int],
    ) -> None:
        self.need, demands, demand_of = fgp.close(graph, declared, out, promised)
        self.demands = [demands[index] for index in demand_of]
        self.unplaced = [demand.unplaced for demand in self.demands]
        self._graph = graph
        self._declared, self._out, self._promised = dict(declared), dict(out), dict(promised)
        self._known: dict[tuple[Any, ...], fgp.Demand] = {}
        self._readers: list[list[tuple[int, int]]] = [[] for _ in self.need]
        for vertex, _, inputs in graph.backwards():
            for place, tile in enumerate(inputs):
                self._readers[tile].append((vertex, place))

    def update(
        self, declared: Mapping[int, int], out: Mapping[int, int], promised: Mapping[int, int]
    ) -> list[int]:
        """Take the entries that may have changed, and return the tiles whose need has."""
        graph = self._graph
        moved: list[int] = []
        due = [-vertex for vertex in promised]
        for tile, blocks in out.items():
            if blocks != self._out.get(tile, 0) and tile >= graph.first_made:
                due.append(-graph.producer(tile))
        due.sort()
        asked = [tile for tile, blocks in declared.items() if blocks != self._declared.get(tile, 0)]
        if not (due or asked):
            return moved
        self._declared.update(declared)
        self._out.update(out)
        self._promised.update(promised)

        def tally(tiles: Iterable[int]) -> None:
            for tile in tiles:
                blocks = self._declared.get(tile, 0)
                for reader, place in self._readers[tile]:
                    blocks |= self.demands[reader].reads[place]
                if blocks != self.need[tile]:
                    self.need[tile] = blocks
                    moved.append(tile)
                    if tile >= graph.first_made:
                        heappush(due, -graph.producer(tile))

        tally(asked)
        while due:  # Children first.
            vertex = -heappop(due)
            if due and due[0] == -vertex:
                continue
            before, after = self.demands[vertex], self._demand(vertex)
            self.demands[vertex], self.unplaced[vertex] = after, after.unplaced
            if after.reads != before.reads:
                tally(graph.inputs(vertex))
        return moved

    def _demand(self, vertex: int) -> fgp.Demand:
        outputs = [
            (self.need[tile], self._out.get(tile, 0)) for tile in self._graph.outputs(vertex)
        ]
        template, promised = self._graph.template(vertex), self._promised.get(vertex, 0)
        case = (id(template), promised, *outputs)
        if (demand := self._known.get(case)) is None:
            demand = self._known[case] = fgp.demand(template, outputs, promised)
        return demand
