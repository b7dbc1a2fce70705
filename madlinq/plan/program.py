"""A program with its arguments' layouts: all it takes to expand a stage, anywhere, at any time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import xxhash

from madlinq.plan.graph import Graph
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.symbols import Grid
from madlinq.plan.tokenize import Named
from madlinq.plan.tracer import TooLarge, Trace

MAX_VERTICES = 5_000_000
"""The most vertices that one stage may have."""

_PROBE_TILES = 8
_UNPROBED_TILES = 64

Weight = Literal["map", "light", "heavy"]
"""How a stage is scheduled. A ``map`` makes each tile cheaply from nothing or from a few others;
one that starts from sources runs only when a consumer pulls it. A ``light`` stage, such as a
reduction, is also cheap, and runs as soon as it can, to free its input. The rest are ``heavy``."""


@dataclass(eq=False, repr=False)
class Program(Named):
    """A sequential function over grids of tiles: ``function(*grids, **params)``."""

    function: Callable[..., Any]
    grid_type: type[Grid[Any]]
    weight: Weight = "heavy"
    name: str = ""
    check: Any = None
    """From ``ops.checking.claims``, or a function that makes a claim from this program's stage."""
    reads_all: Callable[[Any], bool] = lambda stage: True
    """Whether a stage can be counted on to read the whole of its inputs."""
    warning: Callable[[Any, Any], Warning | None] | None = None
    """If given, a job that runs a stage of this program also fetches its last output, which is
    small, and gives the user ``warning(value, first_output)``."""
    fills: bool = False
    """Whether it holds its arguments whole, as dense matrices."""
    pure: bool = True
    named_after: str = ""
    """The parameter, if any, that holds the operation by which users know its stages."""
    in_order: bool = False
    """Whether its vertices are preferred in program order, rather than by critical path."""

    def __post_init__(self) -> None:
        super().__init__(self.function, self.name, self.pure)


@dataclass(frozen=True, eq=False)
class Recipe:
    """A call of a program."""

    program: Program
    params: dict[str, Any]
    inputs: tuple[tuple[Layout, int], ...]
    """The stored layout of each argument, and the view that it is read through."""
    outputs: tuple[Layout, ...]
    fingerprint: int | None = None
    """The shape of the graph that was traced at the call, if it was."""
    single: bool = True
    """Whether the program returns one grid rather than a tuple."""

    @classmethod
    def make(
        cls,
        program: Program,
        params: dict[str, Any],
        inputs: Sequence[tuple[Layout, int]],
        outputs: Sequence[Layout] | None,
    ) -> Recipe:
        """Check the size of a call, and trace it to learn ``outputs`` unless they are declared."""
        declared = tuple(outputs or ())
        recipe = cls(program, params, tuple(inputs), declared, single=len(declared) == 1)
        recipe._refuse_if_huge()
        if outputs is not None:
            return recipe
        trace, grids, single = recipe._trace()
        layouts = tuple(grid.layout() for grid in grids)
        results = trace.run(lambda: trace.results(grids, layouts))
        return replace(
            recipe, outputs=layouts, fingerprint=_fingerprint(trace, results), single=single
        )

    def expand(self) -> Graph:
        trace, grids, _ = self._trace()
        if [(g.rows, g.cols) for g in grids] != [(out.rows, out.cols) for out in self.outputs]:
            raise ValueError(
                f"{self.program.name} returned shapes {[grid.shape for grid in grids]}, which are "
                f"not tiled like the declared {[layout.shape for layout in self.outputs]}"
            )
        results = trace.run(lambda: trace.results(grids, self.outputs))
        if self.fingerprint not in (None, _fingerprint(trace, results)):
            raise ValueError(
                f"{self.program.name} did not do the same operations as when it was called; "
                "a program must depend on its arguments alone"
            )
        # The symbols go before packing starts, to lower the peak of memory.
        grids, trace.arguments = (), []
        return Graph(trace, results, self.program.in_order)

    def _trace(self) -> tuple[Trace, tuple[Grid[Any], ...], bool]:
        """The trace, the grids that the program returns, and whether they are no tuple."""
        trace = Trace(self.program.grid_type, [layout for layout, _ in self.inputs], MAX_VERTICES)
        views = [view for _, view in self.inputs]
        given = [grid.viewed(view) for grid, view in zip(trace.arguments, views, strict=True)]
        try:
            returned = trace.run(lambda: self.program.function(*given, **self.params))
        except TooLarge:
            raise self._too_large(f"over {MAX_VERTICES:,}", 2) from None
        grids = tuple(returned) if isinstance(returned, tuple | list) else (returned,)
        if not grids or not all(isinstance(grid, Grid) for grid in grids):
            raise TypeError(
                f"{self.program.name} must return Tiles or a tuple of them, "
                f"not {type(returned).__name__}"
            )
        return trace, grids, isinstance(returned, Grid)

    def _axes(self) -> list[Axis]:
        layouts = [layout for layout, _ in self.inputs] + list(self.outputs)
        return [axis for layout in layouts for axis in (layout.rows, layout.cols)]

    def _refuse_if_huge(self) -> None:
        """Tracing a huge program just to refuse it is slow, so extrapolate from two coarse ones."""
        tiles = max((layout.tiles for layout in self.outputs), default=0)
        if tiles > MAX_VERTICES:
            wide = any(min(layout.grid) > 1 for layout in self.outputs)
            raise self._too_large(f"{tiles:,}", (tiles / MAX_VERTICES) ** (0.5 if wide else 1))
        if self.program.weight != "heavy":
            return
        counts = [count for layout, _ in self.inputs for count in layout.grid]
        if max(counts, default=0) <= 2 * _PROBE_TILES:
            return
        if max(axis.count for axis in self._axes()) <= _UNPROBED_TILES:
            return
        try:
            few, more = (self._coarse_vertices(n) for n in (_PROBE_TILES, 2 * _PROBE_TILES))
        except Exception:
            return  # The program relies on its exact tiling; the limit of the trace still holds.
        if not few or more <= few:
            return
        # Each axis that was coarsened to 16 tiles multiplies the work, up to the measured degree.
        degree = max(1, round(math.log2(more / few)))
        counts = sorted({a.count for a in self._axes() if a.count > 2 * _PROBE_TILES})
        counts = (counts + counts[:1] * degree)[:degree]
        estimate = more * math.prod(count / (2 * _PROBE_TILES) for count in counts)
        if estimate > 1.5 * MAX_VERTICES:
            raise self._too_large(
                f"about {estimate:,.0f}", (estimate / MAX_VERTICES) ** (1 / degree)
            )

    def _coarse_vertices(self, tiles: int) -> int:
        def coarse(axis: Axis) -> Axis:
            size = -(-axis.length // tiles)
            return axis if axis.count <= 2 * _PROBE_TILES else Axis.regular(axis.length, size, size)

        def shrunk(layout: Layout) -> Layout:
            if isinstance(layout.empty, bytes):
                raise ValueError("scattered empty tiles do not scale")
            return replace(layout, rows=coarse(layout.rows), cols=coarse(layout.cols))

        inputs = tuple((shrunk(layout), view) for layout, view in self.inputs)
        return len(replace(self, inputs=inputs)._trace()[0].call_of)

    def _too_large(self, vertices: str, factor: float) -> ValueError:
        tile = max((axis.tile for axis in self._axes()), default=1)
        largest = max(
            (*self.outputs, *(x for x, _ in self.inputs)), key=lambda x: x.nbytes, default=None
        )
        filled = (
            f", on a dense matrix of {largest.nbytes / 1e9:,.0f} GB"
            if largest and self.program.fills
            else ""
        )
        return ValueError(
            f"{self.program.name} would have {vertices} vertices with tiles of {tile}{filled}, "
            f"and a stage may have {MAX_VERTICES:,}; "
            f"use tile={math.ceil(tile * factor * 1.05)} or more"
        )


def _fingerprint(trace: Trace, results: Sequence[int]) -> int:
    hasher = xxhash.xxh3_64(trace.call_of)
    hasher.update(trace.inputs)
    hasher.update(repr(([call.op.name for call in trace.calls], results)).encode())
    return hasher.intdigest()
