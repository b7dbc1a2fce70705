"""A matrix as a table of pandas, Polars, Arrow or Dask, or as a Dask array."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from madlinq.client import current_client, likely_cluster
from madlinq.client.job import Plane
from madlinq.extras import needed_by
from madlinq.interop import columns
from madlinq.interop.lending import Loan
from madlinq.io.layouts import Labelled
from madlinq.ops import blocks
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.programs import retiling
from madlinq.plan.planner import Needs

_KINDS = ("pandas", "polars", "arrow", "dask")


def to_frame(
    A: Labelled, kind: str, row: str | None, col: str | None, value: str | None, options: Any
) -> Any:
    dtype, (height, width) = A.expr.layout.dtype, A.expr.layout.shape
    if kind not in _KINDS:
        raise ValueError(f"kind must be one of {', '.join(map(repr, _KINDS))}, not {kind!r}")
    if not A.ndim:
        raise ValueError("a Matrix of no dimensions is no table; use .item()")
    if dtype.kind == "c" and kind in ("polars", "arrow"):
        raise TypeError(f"{kind} has no complex numbers; use pandas, or .real and .imag")
    names = row or "row", col or "col", value or "value"
    as_list = A.ndim == 2 and (A.expr.layout.sparse or col is not None or value is not None)
    if as_list and len(set(names)) < len(names):
        raise ValueError(f"{names} are not 3 different names")
    each = "pandas" if kind == "dask" else kind
    # Positions stand in for labels, since a partition cannot tell where it starts.
    numbered = kind == "dask"

    def shaper(rows: range, cols: range) -> Callable[[Block], Any]:
        down = _along(A.rows, rows)
        across = _along(A.cols, cols) if A.ndim == 2 else np.array(names[2:])
        if as_list:
            return partial(columns.listed, each, names, rows=down, cols=across)
        return partial(columns.spread, each, row, rows=down if numbered else A.rows, cols=across)

    with needed_by("to_frame"):
        __import__({"arrow": "pyarrow", "dask": "dask.dataframe"}.get(kind, kind))
    whole = shaper(range(height), range(width))
    if kind != "dask":
        return whole(current_client().compute(Plane(A.expr), **options))
    import dask.dataframe as dd

    if not (height and width):
        return dd.from_pandas(whole(np.empty((height, width), dtype)), 1, sort=False)
    loan = Loan(A.expr, options)
    down, across = loan.layout.rows.starts, loan.layout.cols.starts
    strips = _singly(len(across) - 1) if as_list else [range(len(across) - 1)]
    tasks = [
        loan.part(
            i, j, shaper(range(down[i.start], down[i.stop]), range(across[j.start], across[j.stop]))
        )
        for i, j in product(_singly(len(down) - 1), strips)
    ]
    sampled = 1 if as_list else width
    meta = shaper(range(1), range(sampled))(np.ones((1, sampled), dtype)).iloc[:0]
    return dd.from_map(
        operator.call, tasks, meta=meta, label="from-madlinq", enforce_metadata=False
    )


def to_dask(A: Labelled, options: Any) -> Any:
    with needed_by("to_dask"):
        import dask.array as da
    dtype, shape = A.expr.layout.dtype, A.expr.layout.shape
    if not all(shape):
        return da.zeros(shape[: A.ndim], dtype=dtype)
    # A sparse matrix's own tiles may be far too large to fill.
    loan = Loan(retiling.arranged([A.expr], Needs([("i", "j")]), likely_cluster())[0][0], options)
    name, layout = f"from-madlinq-{loan.mark}", loan.layout
    graph = {
        (name, *(i.start, j.start)[: A.ndim]): (loan.part(i, j, partial(_chunk, A.ndim)),)
        for i, j in product(*map(_singly, layout.grid))
    }
    chunks = tuple(tuple(map(sum, axis.cuts)) for axis in (layout.rows, layout.cols))
    return da.Array(graph, name, chunks[: A.ndim], meta=np.empty((0,) * A.ndim, dtype))


def _along(labels: Dense | None, span: range) -> Dense:
    return np.arange(span.start, span.stop) if labels is None else labels[span.start : span.stop]


def _singly(count: int) -> Sequence[range]:
    return [range(k, k + 1) for k in range(count)]


def _chunk(ndim: int, part: Block) -> Dense:
    return blocks.dense(part).reshape(part.shape[:ndim])
