"""How far each tile of a stage's result has come, in a bounded number of cells."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from madlinq.plan.graph import Graph
from madlinq.plan.layout import Layout

MAX_SIDE = 40
"""A matrix with more tiles than this on a side has several in each cell."""
_CHUNK = 1 << 16


class Cells(NamedTuple):
    layout: Layout
    of_vertex: Sequence[int]
    """The cell that each vertex works towards; one past the last if it is for another output."""
    steps: list[int]
    """How many steps each cell has yet to run. Only those that something needs count."""

    def fresh(self) -> Cells:
        """A copy to count down, since stages that are alike share one expansion."""
        return Cells(self.layout, self.of_vertex, self.steps.copy())

    def expect(self, vertex: int, steps: int) -> None:
        self.steps[self.of_vertex[vertex]] += steps

    def place(self, vertex: int) -> str:
        """The tile or tiles that a vertex works towards, as an index."""
        sides = _sides(self.layout)
        if self.of_vertex[vertex] >= sides[0] * sides[1]:
            return ""
        ranges = []
        cell = divmod(self.of_vertex[vertex], sides[1])
        for at, side, tiles in zip(cell, sides, self.layout.grid, strict=True):
            first, end = -(-at * tiles // side), -(-(at + 1) * tiles // side)
            ranges.append(f"{first}:{end}" if end - first > 1 else str(first))
        return f"[{', '.join(ranges)}]"


def _sides(layout: Layout) -> tuple[int, int]:
    return min(layout.rows.count, MAX_SIDE), min(layout.cols.count, MAX_SIDE)


def find_cells(
    graph: Graph, layouts: Sequence[Layout], lengths: Sequence[int], kind_of: Sequence[int]
) -> Cells:
    """Follow each vertex, from last reader to last reader, to a tile of the largest output.

    A vertex is to run ``lengths[kind_of[vertex]]`` steps.
    """
    output = max(range(len(layouts)), key=lambda output: layouts[output].nbytes)
    layout, first = layouts[output], sum(each.tiles for each in layouts[:output])
    if layout.tiles == 1:  # As in most small programs, which should not pay for the arrays below.
        total = sum(map(lengths.__getitem__, kind_of))
        return Cells(layout, bytes(len(graph)), [total, 0])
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
        weights = np.array(lengths)[np.asarray(kind_of)[part]]
        steps += np.bincount(cells[part], weights, len(steps))
    return Cells(layout, array("H", cells.tobytes()), steps.astype(int).tolist())


class ProgressGrid:
    def __init__(self, id: int, name: str, cells: Cells) -> None:
        self.id = id
        self.name = name
        self.layout = cells.layout
        self.left = cells.steps
        """The stage's own list, for as long as it works for this grid's job."""
        self.busy_s = 0.0
        self.cells: dict[int, list[Any]] = {}
        """Of those begun: steps run and redone, the first and latest time, the latest node."""
        self._least: list[int] | None = None

    def add(self, cell: int, node: str, now_s: float, busy_s: float, ran: int, again: int) -> None:
        self.busy_s += busy_s
        known = self.cells.get(cell)
        if known is None:
            self.cells[cell] = [ran, again, max(0.0, now_s - busy_s), now_s, node]
        else:
            known[0] += ran
            known[1] += again
            known[3] = now_s
            known[4] = node

    def worth(self, rival: str) -> tuple[bool, bool, float]:
        """Of keeping it, when a stage called ``rival`` wants its place."""
        return any(self.left), self.name != rival, self.busy_s

    def interrupt(self) -> None:
        """Some of the steps that are left may have run off the record."""
        self._least = self._steps()

    def close(self, done: bool) -> None:
        """Stop following the stage. What a failed job no longer needs is still undone."""
        self.left = [0] * len(self.left) if done else self.left.copy()

    def _steps(self) -> list[int]:
        steps = self.left.copy()
        for cell, known in self.cells.items():
            steps[cell] += known[0]
        return list(map(max, steps, self._least)) if self._least else steps

    def plain(self) -> dict[str, Any]:
        rows, cols = _sides(self.layout)
        return {
            "id": self.id,
            "name": self.name,
            "shape": self.layout.shape,
            "tiles": self.layout.grid,
            "sides": (rows, cols),
            "busy_s": self.busy_s,
            "steps": self._steps()[: rows * cols],
            "left": self.left[: rows * cols],
            "cells": {
                cell: (ran, again, round(first_s, 4), round(last_s, 4), node)
                for cell, (ran, again, first_s, last_s, node) in self.cells.items()
                if cell < rows * cols
            },
        }
