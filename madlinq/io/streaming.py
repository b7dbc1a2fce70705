"""Having the nodes write a matrix block by block, so that it never has to fit anywhere."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from madlinq.errors import JobFailed
from madlinq.ops.claims import RECOMPUTE, StepCheck
from madlinq.ops.operation import Operation
from madlinq.ops.tile import Tiles
from madlinq.plan.forms import Form
from madlinq.plan.recipe import Program
from madlinq.plan.stage import Expr, Fetch, Stage
from madlinq.plan.tiling import Axis, Layout

Writing = Generator[Fetch, tuple[Any, ...], None]
"""The rounds that fill a temporary."""

_COUNT = np.dtype(np.int64)


def block_writer(kernel: Callable[..., int], read_back: Callable[..., Any]) -> Operation:
    """The operation for ``kernel(block, origin=, **params)``, which counts the entries it wrote.

    A step may run twice, or late on a node that was taken for dead. So a kernel must be idempotent,
    and must never create the temporary. ``read_back`` takes the same arguments, and gives what the
    file now holds in the block's place.
    """

    def infer(form: Form, **params: Any) -> Form:
        return Form((1,) * len(form.rows), (1,) * len(form.cols), _COUNT)

    def over_blocks(tile: Tiles, **params: Any) -> Tiles:
        return _write(tile, op, params)

    def test(results: Any, block: Any, seed: Any, **params: Any) -> bool:
        same = np.array_equal(read_back(block, **params), block, equal_nan=block.dtype.kind in "fc")
        return same and results[0].item() == block.size

    op = Operation(kernel, infer=infer, blocks=over_blocks, positional=True, check=StepCheck(test))
    return op


def _counts(axis: Axis) -> Axis:
    """One entry for each block."""
    return Axis.of((1,) * len(cut) for cut in axis.cuts)


def _write(A: Tiles, op: Operation, params: dict[str, Any]) -> Tiles:
    counts = Tiles.of(Layout(_counts(A.rows), _counts(A.cols), _COUNT))
    for index in A.indices():
        if not A[index].is_zero:
            counts[index] = op(A[index], **params)
    return counts


_WRITE = Program(_write, Tiles, "light", check=RECOMPUTE)


def filled_entries(layout: Layout) -> int:
    """How many entries lie outside the empty tiles, which are never written."""
    heights, widths = (np.diff(axis.starts) for axis in (layout.rows, layout.cols))
    return int(heights @ (~layout.empty_mask() @ widths))


def stream(expr: Expr, op: Operation, **params: Any) -> Writing:
    layout = expr.layout
    if not (expected := filled_entries(layout)):
        return
    out = Layout(_counts(layout.rows), _counts(layout.cols), _COUNT, empty=layout.empty)
    (counts,) = yield Fetch(Stage.call(_WRITE, [expr], {"op": op, "params": params}, [out]).exprs())
    if (written := int(counts.sum())) != expected:
        raise JobFailed(f"the nodes wrote {written:,} entries of {expected:,}")
