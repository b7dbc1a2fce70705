"""A stage's expansion, packed in integer arrays at about 40 bytes a vertex."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madlinq.plan.block_graph import Template
from madlinq.plan.symbols import ZERO, Origin
from madlinq.plan.tracer import Trace

_CHUNK = 1 << 14


class Graph:
    """Vertices in program order, and the tiles between them, numbered as in the trace."""

    def __init__(self, trace: Trace, results: Sequence[int], in_order: bool = False) -> None:
        self.templates = [Template(call, trace.grid_type) for call in trace.calls]
        few = len(trace.calls) <= 256
        self.call_of = array("B", trace.call_of) if few else trace.call_of
        trace.call_of = self.call_of
        self._origins = trace.origins
        self.first_made = trace.first_made
        """Tiles below this, but for ``ZERO``, are those of the stage's inputs, in order."""
        self.tiles = trace.next_id
        self.results = array("i", results)
        """The tile at each position of the stage's outputs."""
        self.position = {tile: place for place, tile in enumerate(results) if tile != ZERO}
        self._inputs = trace.inputs
        self._input_starts = self._starts([len(call.forms) for call in trace.calls], 0)
        made = [len(call.results) for call in trace.calls]
        self.output_starts: Sequence[int] = range(self.first_made, self.tiles + 1)
        if max(made, default=1) > 1:
            self.output_starts = self._starts(made, self.first_made)
        self._readers, self._reader_starts = self._invert()
        self.path = self._flops_left() if in_order else self._critical_paths()
        """The flops on the longest path from each vertex to the end of the stage, had each
        vertex all the threads that it can use. If ``in_order``, each leads to the next."""
        self.span = max(self.path, default=0.0)
        self.leaves = self._leaves() if in_order else {}
        """For each vertex that reads only arguments, the share of such work that precedes it."""

    def __len__(self) -> int:
        return len(self.call_of)

    def template(self, vertex: int) -> Template:
        return self.templates[self.call_of[vertex]]

    def inputs(self, vertex: int) -> Sequence[int]:
        return self._inputs[self._input_starts[vertex] : self._input_starts[vertex + 1]]

    def outputs(self, vertex: int) -> range:
        return range(self.output_starts[vertex], self.output_starts[vertex + 1])

    def origin(self, vertex: int) -> Origin | None:
        """Where a vertex works in its matrix, if its operation asks to be told."""
        return self._origins.get(vertex)

    def backwards(self) -> Iterator[tuple[int, int, Sequence[int]]]:
        """Each vertex, the last first, with its template's index and its inputs; all in C."""
        starts = self._input_starts
        spans = map(slice, islice(reversed(starts), 1, None), reversed(starts))
        inputs = map(self._inputs.__getitem__, spans)
        return zip(reversed(range(len(self))), reversed(self.call_of), inputs, strict=True)

    def edges(self) -> Iterator[tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]:
        """A chunk at a time: each edge's vertex, its place in that one's inputs, and its tile."""
        for first in range(0, len(self), _CHUNK):
            starts = _view(self._input_starts)[first : first + _CHUNK + 1]
            counts = np.diff(starts)
            vertices = np.repeat(np.arange(first, first + len(counts)), counts)
            places = np.arange(starts[0], starts[-1]) - np.repeat(starts[:-1], counts)
            yield vertices, places, _view(self._inputs)[starts[0] : starts[-1]]

    def producer(self, tile: int) -> int:
        if isinstance(self.output_starts, range):
            return tile - self.first_made
        return bisect_right(self.output_starts, tile) - 1

    def producers(self, tiles: NDArray[Any]) -> NDArray[Any]:
        if isinstance(self.output_starts, range):
            return np.asarray(tiles - self.first_made)
        return np.asarray(np.searchsorted(self.output_starts, tiles, "right") - 1)

    def last_readers(self) -> NDArray[np.int32]:
        """For each vertex, the last one that reads a tile that it makes; itself if none does."""
        last = np.arange(len(self), dtype=np.int32)
        for vertices, _, tiles in self.edges():
            made = tiles >= self.first_made
            np.maximum.at(last, self.producers(tiles[made]), vertices[made].astype(np.int32))
        return last

    def readers(self, tile: int) -> Sequence[int]:
        """The vertices that read a tile, in program order; one that reads it twice comes twice."""
        return self._readers[self._reader_starts[tile] : self._reader_starts[tile + 1]]

    def next_reader(self, tile: int, after: int) -> int | None:
        end = self._reader_starts[tile + 1]
        place = bisect_right(self._readers, after, self._reader_starts[tile], end)
        return self._readers[place] if place < end else None

    def _starts(self, lengths: list[int], first: int) -> array[int]:
        starts = array("i", [first]) * (len(self) + 1)
        each = np.array(lengths, np.int32)[_view(self.call_of)]
        np.cumsum(each, out=_view(starts)[1:])
        _view(starts)[1:] += first
        return starts

    def _invert(self) -> tuple[array[int], array[int]]:
        """Sort the edges by tile, in place and by chunks, to keep the peak of memory low."""
        inputs = self._inputs
        readers = array("i", [0]) * (2 * len(inputs))
        edges = np.frombuffer(readers, np.int64)
        done = 0
        for vertices, _, tiles in self.edges():
            edges[done : done + len(tiles)] = tiles.astype(np.int64) << 32 | vertices
            done += len(tiles)
        edges.sort()
        reader_starts = array("i", [0]) * (self.tiles + 1)
        for first in range(0, self.tiles + 1, _CHUNK):
            tiles = np.arange(first, min(first + _CHUNK, self.tiles + 1), dtype=np.int64)
            _view(reader_starts)[first : first + _CHUNK] = np.searchsorted(edges, tiles << 32)
        # Keep only the vertices, moved down into the first half of the same memory.
        for first in range(0, len(inputs), _CHUNK):
            part = slice(first, min(first + _CHUNK, len(inputs)))
            _view(readers)[part] = edges[part] & 0x7FFFFFFF
        del edges
        del readers[len(inputs) :]
        return readers, reader_starts

    def _flops_left(self) -> array[float]:
        costs = np.array([_span(template) for template in self.templates])[_view(self.call_of)]
        return array("d", costs[::-1].cumsum()[::-1].tobytes())

    def _leaves(self) -> dict[int, float]:
        leaves = [v for v in range(len(self)) if max(self.inputs(v), default=0) < self.first_made]
        ends = np.cumsum([0, *(_span(self.template(vertex)) + 1 for vertex in leaves)])
        return dict(zip(leaves, (ends[:-1] / ends[-1]).tolist(), strict=True))

    def _critical_paths(self) -> array[float]:
        costs = [_span(template) for template in self.templates]
        outputs = self.output_starts
        after = array("d", [0]) * self.tiles
        path = array("f", [0]) * len(self)
        single = isinstance(outputs, range)
        first = self.first_made
        for vertex, call, inputs in self.backwards():
            if single:
                length = after[first + vertex]
            else:
                length = max(after[outputs[vertex] : outputs[vertex + 1]])
            path[vertex] = length = length + costs[call]
            for tile in inputs:
                if after[tile] < length:
                    after[tile] = length
        return path


def _span(template: Template) -> float:
    """The flops on the longest chain of a vertex's steps."""
    flow, ends = template.flow, dict[int, float]()
    for step, reads, writes in zip(template.steps, flow.reads, flow.writes, strict=True):
        end = step.flops + max((ends.get(slot, 0.0) for slot in reads), default=0.0)
        ends.update(dict.fromkeys(writes, end))
    return max(ends.values(), default=0.0)


def _view(numbers: array[int]) -> NDArray[Any]:
    return np.asarray(numbers)
