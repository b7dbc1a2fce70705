"""How far each tile of a stage's result has come, in a bounded number of cells."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from madlinq.plan.graph import Graph
from madlinq.plan.tiling import Layout

MAX_SIDE = 40
"""A matrix with more tiles than this on a side has several in each cell."""
_CHUNK = 1 << 16


class Cells(NamedTuple):
    layout: Layout
    of_vertex: Sequence[int]
    """The cell that each vertex works towards; one past the last if it is for another output."""
    steps: Sequence[float]
    """How many steps each cell takes."""


def _sides(layout: Layout) -> tuple[int, int]:
    return min(layout.rows.count, MAX_SIDE), min(layout.cols.count, MAX_SIDE)


def find_cells(graph: Graph, layouts: Sequence[Layout]) -> Cells:
    """Follow each vertex, from last reader to last reader, to a tile of the largest output."""
    output = max(range(len(layouts)), key=lambda output: layouts[output].nbytes)
    layout, first = layouts[output], sum(each.tiles for each in layouts[:output])
    lengths = [len(template.steps) for template in graph.templates]
    if layout.tiles == 1:  # As in most small programs, which should not pay for the arrays below.
        total = sum(map(lengths.__getitem__, graph.call_of))
        return Cells(layout, bytes(len(graph)), (total, 0))
    rows, cols = _sides(layout)
    results = np.asarray(graph.results)[first : first + layout.tiles]
    (made,) = np.nonzero(results >= graph.first_made)
    ends = graph.producers(results[made])
    i, j = np.divmod(made, max(1, layout.cols.count))
    cells = np.full(len(graph), rows * cols, np.uint16)
    cells[ends] = i * rows // layout.rows.count * cols + j * cols // layout.cols.count
    heirs = graph.last_readers()
    heirs[ends] = ends
    steps = np.zeros(rows * cols + 1)
    # An heir comes later in the program, so all that lie beyond a chunk have their cells already.
    for start in reversed(range(0, len(graph), _CHUNK)):
        part = slice(start, start + _CHUNK)
        while ((further := heirs[heirs[part]]) != heirs[part]).any():
            heirs[part] = further
        cells[part] = cells[further]
        weights = np.array(lengths)[np.asarray(graph.call_of)[part]]
        steps += np.bincount(cells[part], weights, len(steps))
    return Cells(layout, array("H", cells.tobytes()), array("d", steps.tobytes()))


class ProgressGrid:
    def __init__(self, name: str, cells: Cells) -> None:
        self.name = name
        self.layout = cells.layout
        self.steps = cells.steps
        self.busy_s = 0.0
        self.cells: dict[int, list[Any]] = {}
        """Of those begun: steps done and redone, the first and latest time, the latest node."""

    def add(self, cell: int, node: str, now_s: float, busy_s: float, new: int, again: int) -> None:
        self.busy_s += busy_s
        known = self.cells.get(cell)
        if known is None:
            self.cells[cell] = [new, again, max(0.0, now_s - busy_s), now_s, node]
        else:
            known[0] += new
            known[1] += again
            known[3] = now_s
            known[4] = node

    def plain(self) -> dict[str, Any]:
        rows, cols = _sides(self.layout)
        return {
            "name": self.name,
            "shape": self.layout.shape,
            "tiles": self.layout.grid,
            "sides": (rows, cols),
            "busy_s": self.busy_s,
            "steps": [int(steps) for steps in self.steps[: rows * cols]],
            "cells": {
                cell: (done, again, round(first_s, 4), round(last_s, 4), node)
                for cell, (done, again, first_s, last_s, node) in list(self.cells.items())
                if cell < rows * cols
            },
        }
