"""A persisted matrix on another client, whose nodes are too small to make it again as it was."""

from __future__ import annotations

from typing import Any

from madlinq.client.job import Plane
from madlinq.client.session import Session
from madlinq.ops.programs.retiling import axes_like, retile, select
from madlinq.ops.programs.sources import sent
from madlinq.plan.cluster import Cluster
from madlinq.plan.logical import LogicalExpr, LogicalStage
from madlinq.plan.stage import Expr


def borrowable(holder: Session, held: Expr) -> LogicalExpr:
    """Such a client takes it from its holder instead, in blocks that suit it."""

    def cut(rows: slice, cols: slice) -> Any:
        part = select(held, range(rows.start, rows.stop), range(cols.start, cols.stop))
        return holder.submit(Plane(part), {"progress": False}).result()

    def build(cluster: Cluster) -> Expr:
        old = held.layout
        if holder.closed or cluster.memory >= holder.cluster.memory or old.rows.chosen:
            return held
        new = retile(held, *axes_like(old, None, None, cluster)).layout
        finer = new.rows.blocks * new.cols.blocks > 2 * old.rows.blocks * old.cols.blocks
        return sent(cut, new) if finer else held

    return LogicalExpr(LogicalStage(build, (), holder.cluster))
