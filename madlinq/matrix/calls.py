"""Recording a call on matrices, so that the planner can tile it for any cluster."""

from __future__ import annotations

from madlinq import client
from madlinq.plan.logical import Build, LogicalExpr, LogicalStage


def calls(build: Build, *operands: LogicalExpr, sensitive: bool = False) -> tuple[LogicalExpr, ...]:
    """The results of ``build(cluster, *operands)``."""
    return LogicalStage(build, operands, client.likely_cluster(), sensitive).exprs()


def call(build: Build, *operands: LogicalExpr) -> LogicalExpr:
    return calls(build, *operands)[0]
