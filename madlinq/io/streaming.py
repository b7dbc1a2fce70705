"""Writing a matrix in parts, so that it never has to fit anywhere.

Where a block has a known place in the file the nodes write it; otherwise the client takes bands.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from itertools import pairwise
from typing import Any

import numpy as np

from madlinq.errors import JobFailed
from madlinq.ops.checking.claims import RECOMPUTE, StepCheck
from madlinq.ops.copying import recut
from madlinq.ops.operation import Operation
from madlinq.ops.programs.retiling import select, unmoved
from madlinq.ops.tile import Tiles
from madlinq.plan.layout import Axis, Layout, filled_entries
from madlinq.plan.program import Program
from madlinq.plan.sparse_tiling import ENTRY_BYTES
from madlinq.plan.stage import Expr, Fetch, Hold, Stage
from madlinq.plan.tile_type import TileType

Writing = Generator[Fetch | Hold, tuple[Any, ...], None]
"""The rounds that fill a temporary."""

_COUNT = np.dtype(np.int64)
_BAND_BYTES = 32 << 20


def block_writer(kernel: Callable[..., int], read_back: Callable[..., Any]) -> Operation:
    """The operation for ``kernel(block, origin=, **params)``, which counts the entries it wrote.

    A step may run twice, or late on a node that was taken for dead. So a kernel must be idempotent,
    and must never create the temporary. ``read_back`` takes the same arguments, and gives what the
    file now holds in the block's place.
    """

    def infer(form: TileType, **params: Any) -> TileType:
        return TileType((1,) * len(form.rows), (1,) * len(form.cols), _COUNT)

    def over_blocks(tile: Tiles, **params: Any) -> Tiles:
        return _write(tile, op, params)

    def test(results: Any, block: Any, seed: Any, **params: Any) -> bool:
        same = np.array_equal(read_back(block, **params), block, equal_nan=block.dtype.kind in "fc")
        return same and results[0].item() == block.size

    op = Operation(kernel, out=infer, blocks=over_blocks, positional=True, check=StepCheck(test))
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
_CUT = Program(recut, Tiles, "map", "cut_into_parts", check=unmoved)


def cut_into(expr: Expr, rows: Axis, cols: Axis) -> Expr:
    """Unlike ``retile``, this is never merged with another change of tiling."""
    return Expr(Stage.call(_CUT, [expr], {"rows": rows, "cols": cols}))


def stream(
    expr: Expr, op: Operation, **params: Any
) -> Generator[Fetch | Hold, tuple[Any, ...], int]:
    """Gives the number of blocks that were written."""
    layout = expr.layout
    if not (expected := filled_entries(layout)):
        return 0
    out = Layout(_counts(layout.rows), _counts(layout.cols), _COUNT, empty=layout.empty)
    (counts,) = yield Fetch(Stage.call(_WRITE, [expr], {"op": op, "params": params}, [out]).exprs())
    if (written := int(counts.sum())) != expected:
        raise JobFailed(f"the nodes wrote {written:,} entries of {expected:,}")
    return int(np.count_nonzero(counts))


def in_bands(expr: Expr, take: Callable[[Any, int], object]) -> Writing:
    """Call ``take(band, top)`` for bands of whole rows from the top down, and at least once."""
    layout = expr.layout
    height, width = layout.shape
    if layout.sparse:
        # Only strips are known to have like numbers of entries, and only a guess is known of that.
        edges, nbytes = layout.rows.starts, ENTRY_BYTES * (layout.nnz or 0) + 8 * height
        parts = 1 + int(nbytes // (_BAND_BYTES * max(1, layout.rows.count)))
        tops = [a + (b - a) * k // parts for a, b in pairwise(edges) for k in range(parts)]
        tops = [0] if layout.nnz is not None and nbytes <= _BAND_BYTES else sorted({0, *tops})
    else:
        tops = list(range(0, height or 1, max(1, _BAND_BYTES // max(1, 8 * width))))
    if len(tops) > 1:  # Or each band would compute anew whatever it shares with the others.
        (expr,) = yield Hold((expr,), copies=1)
    for top, bottom in pairwise([*tops, height]):
        (band,) = yield Fetch((select(expr, range(top, bottom), range(width)),))
        take(band, top)
