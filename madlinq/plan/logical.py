"""A plan as the user wrote it, before any tiling is chosen, and the pass that chooses them.

Each call on matrices is a ``LogicalStage``. ``lower`` turns those into the stages that run on one
cluster. A call is lowered when it is made, for the cluster that is then likeliest, so that mistakes
show at once. It is lowered again at submission if the job goes to another.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from madlinq.plan.cluster import Cluster, planning_for
from madlinq.plan.stage import Expr

Build = Callable[..., Expr | Sequence[Expr]]
"""``build(cluster, *operands)`` gives the results. Only their tiling may depend on the cluster."""


class LogicalStage:
    __slots__ = ("build", "first", "inputs", "lowered", "pinned", "sensitive")

    def __init__(
        self, build: Build, inputs: Sequence[LogicalExpr], cluster: Cluster, sensitive: bool = False
    ) -> None:
        self.build = build
        self.inputs = tuple(inputs)
        self.lowered: dict[Cluster, tuple[Expr, ...]] = {}
        self.pinned: Cluster | None = None
        self.first = self.lower(cluster, lower(inputs, cluster))
        """The results as they were lowered at the call, which gives their shapes and dtypes."""
        self.sensitive = sensitive or len(self.first) > 1
        """Whether another tiling may give other values that are as right, such as other pivots."""

    def lower(self, cluster: Cluster, operands: Sequence[Expr]) -> tuple[Expr, ...]:
        with planning_for(cluster):
            made = self.build(cluster, *operands)
        return self.lowered.setdefault(cluster, (made,) if isinstance(made, Expr) else tuple(made))

    def target(self, cluster: Cluster) -> Cluster:
        """Factors that are computed in separate jobs must match, though a node came or went."""
        fits = self.pinned is not None and self.pinned.block_bytes <= 2 * cluster.block_bytes
        return self.pinned if self.pinned and fits else cluster

    def exprs(self) -> tuple[LogicalExpr, ...]:
        return tuple(LogicalExpr(self, output) for output in range(len(self.first)))


class LogicalExpr(NamedTuple):
    """One result of a call, read through a view; or a matrix whose tiles exist, if persisted."""

    stage: LogicalStage | Expr
    output: int = 0
    view: int = 0

    def viewed(self, view: int) -> LogicalExpr:
        return LogicalExpr(self.stage, self.output, self.view ^ view)

    @property
    def first(self) -> Expr:
        stage = self.stage
        return (stage if isinstance(stage, Expr) else stage.first[self.output]).viewed(self.view)


def lower(exprs: Sequence[LogicalExpr], cluster: Cluster, pin: bool = False) -> list[Expr]:
    """The expressions as they run on ``cluster``. A job that is submitted does so with ``pin``.

    The walk uses no recursion, for chains may be very long.
    """

    def found(expr: LogicalExpr) -> Expr | None:
        stage = expr.stage
        if isinstance(stage, Expr):
            return stage.viewed(expr.view)
        made = stage.lowered.get(stage.target(cluster))
        return None if made is None else made[expr.output].viewed(expr.view)

    pending = [expr for expr in exprs if found(expr) is None]
    while pending:
        stage = pending[-1].stage
        if isinstance(stage, Expr) or found(pending[-1]) is not None:
            pending.pop()
        elif missing := [expr for expr in stage.inputs if found(expr) is None]:
            pending.extend(missing)
        else:
            stage.lower(cluster, [x for expr in stage.inputs if (x := found(expr))])
    if pin:
        _pin(exprs, cluster)
    return [x for expr in exprs if (x := found(expr))]


def _pin(exprs: Sequence[LogicalExpr], cluster: Cluster) -> None:
    pending, seen = list(exprs), set[LogicalStage]()
    while pending:
        stage = pending.pop().stage
        if isinstance(stage, LogicalStage) and stage not in seen:
            seen.add(stage)
            if stage.sensitive:
                stage.pinned = stage.target(cluster)
            pending.extend(stage.inputs)
