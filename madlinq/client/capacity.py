"""Refusing at submission a job whose matrices the nodes could never hold."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from madlinq.errors import JobFailed
from madlinq.net.messages import NodeInfo
from madlinq.node.resources import format_bytes
from madlinq.ops.programs.mapping import MAP
from madlinq.plan.program import Recipe
from madlinq.plan.stage import Fetch, Hold, Stage, is_persisted
from madlinq.plan.tiling import Layout


def refuse_if_too_large(
    request: Fetch | Hold, stages: Sequence[Stage], nodes: Sequence[NodeInfo]
) -> None:
    """Work that streams may be of any size. While there are no nodes, nothing can be told."""
    room_bytes = sum(node.memory + node.disk for node in nodes)
    largest_bytes = max((node.memory for node in nodes), default=math.inf)
    for stage in stages:
        if (nbytes := _step_bytes(stage)) > largest_bytes:
            raise JobFailed(
                f"one step of {stage.name}, on whole rows or columns, needs {format_bytes(nbytes)}"
                f", and a node's memory limit is {format_bytes(int(largest_bytes))}; raise memory="
            )
    for name, layout, share in _held(request, stages) if nodes else ():
        if share * layout.nbytes > room_bytes:
            rows, cols = layout.shape
            raise JobFailed(
                f"{name} holds a dense {rows:,} × {cols:,} matrix, which takes "
                f"{format_bytes(layout.nbytes)}, and the nodes have {format_bytes(room_bytes)} of "
                "memory and disk" + ("; to keep it sparse, use an iterative method" * layout.sparse)
            )


def _step_bytes(stage: Stage) -> int:
    """Of a mapped function, unless the user chose its tiles. No other tiling needs less."""
    if not isinstance(stage.body, Recipe) or stage.body.program is not MAP or is_persisted(stage):
        return 0
    layouts = [*(expr.stored for expr in set(stage.inputs)), *stage.layouts]
    dense = [x for x in layouts if not (x.sparse or x.rows.chosen) and x.empty == "none"]
    return sum(x.rows.block * x.cols.block * x.dtype.itemsize for x in dense)


def _held(request: Fetch | Hold, stages: Sequence[Stage]) -> Iterator[tuple[str, Layout, float]]:
    """What is held whole as a dense matrix, and the share of it that must be there at once."""
    for stage in stages:
        if isinstance(stage.body, Recipe) and stage.body.program.fills and not is_persisted(stage):
            # A triangle may be enough, and the rows of a tall matrix may stream past.
            for layout in (expr.stored for expr in stage.inputs):
                yield stage.name, layout, min(layout.shape) / max(*layout.shape, 1) / 2
    for layout in (expr.stored for expr in request.exprs) if isinstance(request, Hold) else ():
        if not layout.sparse and layout.empty == "none":
            yield "persist", layout, 1
