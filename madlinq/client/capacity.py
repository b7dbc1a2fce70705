"""Refusing at submission a job whose matrices the nodes could never hold."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from madlinq.errors import JobFailed
from madlinq.net.messages import NodeInfo
from madlinq.node.resources import format_bytes
from madlinq.ops.programs.mapping import MAP
from madlinq.ops.programs.matmul import STACKED
from madlinq.plan.layout import Layout
from madlinq.plan.program import Program
from madlinq.plan.stage import Fetch, Hold, Stage, is_persisted

_DOUBT = 16
"""How far too high the estimate of a product's entries may be."""


def refuse_if_too_large(
    request: Fetch | Hold, stages: Sequence[Stage], nodes: Sequence[NodeInfo]
) -> None:
    """Work that streams may be of any size. While there are no nodes, nothing can be told."""
    room_bytes = sum(node.memory + node.disk for node in nodes)
    largest_bytes = max((node.memory for node in nodes), default=math.inf)
    for stage in stages:
        if (nbytes := _step_bytes(stage)) > largest_bytes:
            raise JobFailed(
                f"one step of a tile_op on whole rows or columns needs {format_bytes(nbytes)}"
                f", and a node's memory limit is {format_bytes(int(largest_bytes))}; raise memory="
                ". If a large array among its arguments keeps them whole, pass that as a Matrix"
            )
    for name, layout, share, advice in _held(request, stages) if nodes else ():
        nbytes = min(layout.nbytes, layout.stored_bytes)
        if share * nbytes > room_bytes:
            rows, cols = layout.shape
            kind = "sparse" if layout.sparse else "dense"
            what = f"{name} holds a {kind} {rows:,} × {cols:,} matrix, which"
            if isinstance(request, Hold) and request.name:
                what, advice = request.name, "add nodes, or use an iterative method"
            raise JobFailed(
                f"{what} takes {'about ' * layout.sparse}{format_bytes(nbytes)}, and the "
                f"nodes have {format_bytes(room_bytes)} of memory and disk; {advice}"
            )


def _step_bytes(stage: Stage) -> int:
    """Of a mapped function, unless the user chose its tiles. No other tiling needs less."""
    if _program(stage) is not MAP:
        return 0
    layouts = [*(expr.stored for expr in set(stage.inputs)), *stage.layouts]
    dense = [x for x in layouts if not (x.sparse or x.rows.chosen) and x.empty == "none"]
    return sum(x.rows.block * x.cols.block * x.dtype.itemsize for x in dense)


def _held(
    request: Fetch | Hold, stages: Sequence[Stage]
) -> Iterator[tuple[str, Layout, float, str]]:
    """What is held whole, the share of it that must be there at once, and what to do instead."""
    for stage in stages:
        if (program := _program(stage)) and program.fills:
            # A triangle may be enough, and the rows of a tall matrix may stream past.
            for x in (expr.stored for expr in stage.inputs):
                share = min(x.shape) / max(*x.shape, 1) / 2
                advice = "to keep it sparse, use an iterative method" if x.sparse else "add nodes"
                yield stage.name, replace(x, sparse=False) if x.sparse else x, share, advice
    for expr in request.exprs:
        x, name = expr.stored, "persist" if isinstance(request, Hold) else "compute"
        if x.empty == "none" and _program(expr.stage) is STACKED:
            yield name, x, 1 / _DOUBT, "keep less of the product, as with prune, top_k or a slice"
        elif x.empty == "none" and name == "persist" and not (x.sparse and x.estimated):
            yield name, x, 1, "leave it lazy, or add nodes"


def _program(stage: Stage) -> Program | None:
    return None if is_persisted(stage) else stage.program
