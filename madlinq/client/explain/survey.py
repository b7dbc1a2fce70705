"""Counting a plan's work and memory by expanding its stages, as a scheduler would."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from madlinq.ops.operation import Operation
from madlinq.plan.graph import Graph
from madlinq.plan.layout import Layout
from madlinq.plan.program import Recipe
from madlinq.plan.stage import Expr, Iteration, Stage, is_persisted
from madlinq.scheduler.bulk_demand import close

SMALL_VERTICES = 120
_NEVER = np.iinfo(np.int64).max


@dataclass
class Work:
    """What is needed of one stage. Its result tiles are numbered output after output."""

    stage: Stage
    vertices: int = 0
    steps: int = 0
    flops: float = 0.0
    sparse: bool = False
    """Whether it reads sparse tiles, so that its flops depend on the data."""
    graph: Graph | None = None
    """Kept only if it is small enough to draw."""
    live: Sequence[int] = ()
    """The vertices of that graph which would run."""
    wanted: dict[int, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.starts = list(accumulate((x.tiles for x in self.stage.layouts), initial=0))
        self.input_starts = list(accumulate((x.stored.tiles for x in self.stage.inputs), initial=1))
        self.first_read = np.full(self.starts[-1], _NEVER)
        self.last_read = np.full(self.starts[-1], -_NEVER)

    def tiles_of(self, output: int) -> slice:
        return slice(self.starts[output], self.starts[output + 1])

    def want_all(self, output: int, time: int) -> None:
        tiles = self.tiles_of(output)
        self.wanted.update(dict.fromkeys(range(tiles.start, tiles.stop), -1))
        self.first_read[tiles] = time
        self.last_read[tiles] = np.maximum(self.last_read[tiles], time)


class PlanSurvey:
    """Vertices are taken to run one at a time, in program order, and the last at time -1.

    A tile takes memory from when it is made until it is last read. One of a ``pulled`` stage is
    made only when it is first read.
    """

    def __init__(
        self, results: Sequence[Expr], stages: Sequence[Stage], pulled: Collection[int]
    ) -> None:
        self.work = {stage.id: Work(stage) for stage in stages}
        self._changes: list[tuple[NDArray[Any], NDArray[Any]]] = []
        self._time = 0
        self._held_bytes = 0
        for result in results:
            self.work[result.stage.id].want_all(result.output, 0)
        for work in reversed(self.work.values()):
            stage = work.stage
            if is_persisted(stage):
                self._held_bytes += int(_tile_bytes(stage.layouts).sum())
                continue
            if isinstance(stage.body, Recipe) and work.wanted:
                self._expand(work, stage.body.expand(), stage.id in pulled)
            if isinstance(stage.body, Iteration):
                self._time -= 1
                for expr in stage.inputs:
                    self.work[expr.stage.id].want_all(expr.output, self._time)
            if stage.id in pulled or not isinstance(stage.body, Recipe):
                self._hold(work.first_read, work.last_read, _tile_bytes(stage.layouts), 1)

    @property
    def peak_bytes(self) -> int:
        level = np.zeros(2 - self._time)
        for times, changes in self._changes:
            np.add.at(level, times - self._time, changes)
        return self._held_bytes + int(level.cumsum().max())

    def source_of(self, work: Work, number: int) -> tuple[Work, int]:
        """The stage that makes an input tile of a stage's graph, and the tile's place there."""
        argument = bisect_right(work.input_starts, number) - 1
        expr = work.stage.inputs[argument]
        source = self.work[expr.stage.id]
        return source, source.starts[expr.output] + number - work.input_starts[argument]

    def _expand(self, work: Work, graph: Graph, pulled: bool) -> None:
        results = np.asarray(graph.results)
        closure = close(graph, {graph.results[at]: bits for at, bits in work.wanted.items()}, {})
        for (call, future), times in Counter(
            zip(graph.call_of, closure.futures, strict=True)
        ).items():
            template = graph.templates[call]
            calls = [template.steps[step].call for step in template.plan(future).steps]
            work.vertices += times * bool(future)
            work.sparse |= any(form.sparse for each in calls for form in each.forms)
            work.steps += times * len(calls)
            work.flops += times * sum(cast("Operation", c.op).arithmetic(c) for c in calls)
        live = np.fromiter(map(bool, closure.futures), bool, len(graph))
        if len(graph) <= SMALL_VERTICES:
            work.graph, work.live = graph, np.flatnonzero(live).tolist()
        for number, blocks, _ in closure.needs():
            if 0 < number < graph.first_made:
                source, at = self.source_of(work, number)
                source.wanted[at] = source.wanted.get(at, 0) | blocks
        if pulled:
            return  # What it reads comes and goes a tile at a time.

        self._time -= len(graph)
        first, last = np.full(graph.tiles, _NEVER), np.full(graph.tiles, -_NEVER)
        for vertices, _, numbers in graph.edges():
            running = live[vertices]
            np.minimum.at(first, numbers[running], self._time + vertices[running])
            np.maximum.at(last, numbers[running], self._time + vertices[running])
        for start, expr in zip(work.input_starts, work.stage.inputs, strict=False):
            source = self.work[expr.stage.id]
            tiles, own = source.tiles_of(expr.output), slice(start, start + expr.stored.tiles)
            source.first_read[tiles] = np.minimum(source.first_read[tiles], first[own])
            source.last_read[tiles] = np.maximum(source.last_read[tiles], last[own])
        np.maximum.at(last, results, work.last_read)
        made = np.arange(graph.first_made, graph.tiles)
        makers = graph.producers(made)
        thin = min((_bytes_an_entry(x) for x in work.stage.layouts if x.sparse), default=0.0)
        sizes = [
            [form.size * thin if form.sparse else form.nbytes for form in template.call.results]
            for template in graph.templates
        ]
        offsets = np.array(list(accumulate(map(len, sizes), initial=0)))
        kinds = offsets[np.asarray(graph.call_of)[makers]]
        kinds += made - np.asarray(graph.output_starts, np.int64)[makers]
        flat = np.array([size for each in sizes for size in each], float)
        # A tile's last reader mostly overwrites it, so the two never take room side by side.
        self._hold(self._time + makers, last[made], flat[kinds], 0)

    def _hold(self, born: NDArray[Any], last: NDArray[Any], sizes: NDArray[Any], lag: int) -> None:
        read = last > -_NEVER
        ends = np.where(last[read] == 0, 1, last[read] + lag)
        self._changes += [(born[read], sizes[read]), (ends, -sizes[read])]


def _bytes_an_entry(layout: Layout) -> float:
    """Over all places, zero or not. A sparse matrix's entries are taken to be evenly spread."""
    return min(layout.stored_bytes, layout.nbytes) / max(1, layout.rows.length * layout.cols.length)


def _tile_bytes(layouts: Sequence[Layout]) -> NDArray[Any]:
    def of(x: Layout) -> NDArray[Any]:
        entries = np.outer(np.diff(x.rows.starts), np.diff(x.cols.starts)) * ~x.empty_mask()
        return entries.ravel() * _bytes_an_entry(x)

    return np.concatenate([of(layout) for layout in layouts])
