"""Where the lines or entries that an index names are kept, and how many come from each block.

An index becomes *keys*: the number of a block, times ``span``, plus a place inside the block. The
plan needs only the counts, so a lazy index stays on the nodes.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from madlinq.ops import generators, picking
from madlinq.ops.blocks import Dense
from madlinq.ops.operation import tile_op
from madlinq.ops.programs.retiling import ONE, conform, retile
from madlinq.ops.programs.sources import generate, upload
from madlinq.ops.tile import Tiles, recomputed
from madlinq.plan.cluster import Cluster, planning_for
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.program import Program
from madlinq.plan.sparse_tiling import subdivided
from madlinq.plan.stage import Expr, Fetch, Hold, Iteration, Rounds, Stage
from madlinq.plan.tile_type import TileType

Counts = list[tuple[Dense, Dense]]
"""For each block of an index, the blocks that it names, in order, and how often it names each."""

_KEY = np.dtype(np.int64)


def checked(index: Dense, axis: int, length: int) -> Dense:
    """A new index that does not count from the end. Raises as NumPy does."""
    least, most = (int(index.min()), int(index.max())) if index.size else (0, -1)
    if least < -length or most >= length:
        wrong = most if most >= length else least
        raise IndexError(f"index {wrong} is out of bounds for axis {axis} with size {length}")
    index = index.astype(_KEY)
    return np.where(index < 0, index + length, index) if least < 0 else index


@dataclass(frozen=True)
class Places:
    """The blocks along one axis of a matrix, or along both if entries are wanted."""

    axes: tuple[Axis, ...]
    axis: int | None
    """Which of the matrix's axes, if it is just one."""

    @classmethod
    def of(cls, layout: Layout, axis: int | None) -> Places:
        axes = subdivided(layout.rows, 1), subdivided(layout.cols, 1)
        return cls(axes if axis is None else (axes[axis],), axis)

    @property
    def span(self) -> int:
        return max(1, int(np.prod([axis.block for axis in self.axes])))

    @property
    def count(self) -> int:
        return int(np.prod([axis.count for axis in self.axes]))

    def keys(self, *indices: Dense) -> Dense:
        block: Any = 0
        inside: Any = 0
        for k, (axis, index) in enumerate(zip(self.axes, indices, strict=True)):
            index = checked(index, self.axis or k, axis.length)
            if len(axis.runs) <= 2 and axis == Axis.regular(axis.length, *[axis.block or 1] * 2):
                if len(indices) == 1:
                    return index
                at = index // (axis.block or 1)
            else:
                at = np.searchsorted(axis.starts, index, "right") - 1
            block = block * axis.count + at
            inside = inside * axis.block + (index - np.array(axis.starts)[at])
        return np.asarray(block * self.span + inside)

    def counts(self, keys: Dense) -> Dense:
        return np.bincount(keys.ravel() // self.span, minlength=self.count)


def _listed(counts: Dense) -> tuple[Dense, Dense]:
    return np.flatnonzero(counts), counts[counts != 0]


@tile_op(
    pure=True,
    out=lambda i, *_, places: (i.fresh(dtype=_KEY), TileType((1,), (places.count,), _KEY)),
)
def _locate(*indices: Dense, places: Places) -> tuple[Dense, Dense]:
    keys = places.keys(*indices)
    return keys, places.counts(keys)


@recomputed("map", "locate")
def _located(*indices: Tiles, places: Places) -> tuple[Tiles, Tiles]:
    keys = Tiles.of(Layout(indices[0].rows, ONE, _KEY))
    counts = Tiles.of(Layout(Axis.regular(keys.grid[0], 1, 1), Axis.whole(places.count), _KEY))
    for k in range(keys.grid[0]):
        keys[k], counts[k, 0] = _locate(*(index[k] for index in indices), places=places)
    return keys, counts


def routed(
    name: str,
    build: Callable[..., Expr],
    operands: Sequence[Expr],
    indices: Sequence[Expr | Dense],
    places: Places,
    cut: Axis,
    layout: Layout,
    cluster: Cluster,
) -> Expr:
    """``build(counts, keys, *operands)``, for keys that are cut as ``cut`` says.

    Lazy indices make it an iteration of one round, which keeps the keys and fetches the counts.
    """
    if not any(isinstance(index, Expr) for index in indices):
        keys = places.keys(*(np.asarray(index) for index in indices))
        counts = [_listed(places.counts(part)) for part in np.split(keys, cut.starts[1:-1])]
        return build(counts, upload(keys[:, None], cut, ONE), *operands)
    if not places.count:
        raise IndexError("no index is in bounds for an axis with size 0")
    columns = [
        retile(x, cut, ONE) if isinstance(x, Expr) else upload(x[:, None], cut, ONE)
        for x in indices
    ]

    def rounds(*given: Expr) -> Rounds:
        located = Stage.call(_located, given[len(operands) :], {"places": places})
        keys, tally = yield Hold(located.exprs())
        (found,) = yield Fetch((tally,))
        with planning_for(cluster):
            return (
                conform(build(list(map(_listed, found)), keys, *given[: len(operands)]), layout),
            )

    return Expr(Stage.unique(Iteration(name, rounds), [*operands, *columns], [layout]))


def _sorted_forms(keys: TileType, *, span: int, sizes: Sequence[int], axis: int) -> Any:
    small = np.int32 if span < 2**31 else _KEY
    cuts = [((1,), (n,)) if axis else ((n,), (1,)) for n in sizes]
    return (keys.fresh(dtype=np.int32), *(TileType(*cut, small) for cut in cuts))


@tile_op(pure=True, out=_sorted_forms)
def by_block(keys: Dense, *, span: int, sizes: Sequence[int], axis: int) -> list[Dense]:
    """The stable order that sorts keys by block; and in that order, pieces of their places."""
    keys = keys.ravel()
    block = keys // span
    inside = (keys - block * span).astype(np.int32 if span < 2**31 else _KEY)
    # A radix sort, for a type this narrow.
    order = np.argsort(block.astype(np.min_scalar_type(int(block.max()))), kind="stable")
    return [order.astype(np.int32), *map(inside.take, picking.split(order, sizes))]


def staged(program: Program, inputs: Sequence[Expr], layout: Layout, **params: Any) -> Expr:
    """A call of a program that takes its result's ``layout``. Its zero tiles are empty."""
    params["layout"] = layout = replace(layout, empty="none")
    if any(expr.stored.empty != "none" for expr in inputs):
        layout = replace(layout, empty=Stage.call(program, inputs, params).layouts[0].empty)
    return Expr(Stage.call(program, inputs, params, [layout]))


def zeros(layout: Layout) -> Expr:
    return generate(generators.full, replace(layout, empty="all"), value=0)
