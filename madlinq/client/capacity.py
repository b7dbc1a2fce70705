"""Refusing at submission a job whose matrices the nodes could never hold."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from madlinq.errors import JobFailed
from madlinq.net.messages import NodeInfo
from madlinq.node.resources import format_bytes
from madlinq.plan.program import Recipe
from madlinq.plan.stage import Fetch, Hold, Stage, is_persisted
from madlinq.plan.tiling import Layout


def refuse_if_too_large(
    request: Fetch | Hold, stages: Sequence[Stage], nodes: Sequence[NodeInfo]
) -> None:
    """Work that streams may be of any size. While there are no nodes, nothing can be told."""
    room_bytes = sum(node.memory + node.disk for node in nodes)
    for name, layout, share in _held(request, stages) if nodes else ():
        if share * layout.nbytes > room_bytes:
            rows, cols = layout.shape
            raise JobFailed(
                f"{name} holds a dense {rows:,} × {cols:,} matrix, which takes "
                f"{format_bytes(layout.nbytes)}, and the nodes have {format_bytes(room_bytes)} of "
                "memory and disk" + ("; to keep it sparse, use an iterative method" * layout.sparse)
            )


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
