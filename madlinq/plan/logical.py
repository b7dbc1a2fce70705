"""A plan as the user wrote it, before any tiling is chosen, and the pass that chooses them.

Each call on matrices is a ``LogicalStage``. ``lower`` turns those into the stages that run on one
cluster. A call is lowered when it is made, for the cluster that is then likeliest, so that mistakes
show at once. It is lowered again at submission if the job goes to another.

A call whose results have been saved can be *cut* from its history. Those that read it are then
lowered again when they are next used, so that they let go of that history too.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self, cast
from weakref import ref

from madlinq.plan.cluster import Cluster, planning_for
from madlinq.plan.interest import Interest, Name, interests, interests_in, name_of
from madlinq.plan.stage import Expr

Build = Callable[..., Expr | Sequence[Expr]]
"""``build(cluster, *operands)`` gives the results. Only their tiling may depend on the cluster."""

_cuts = 0
"""How often calls have been cut."""


class LogicalStage:
    def __init__(
        self, build: Build, inputs: Sequence[LogicalExpr], cluster: Cluster, sensitive: bool = False
    ) -> None:
        self.build = build
        self.inputs = tuple([expr.unheld() for expr in inputs])
        self.holders: dict[int, ref[Interest]] = {}
        """By output, the interest of the matrices that the program holds."""
        self.lowered: dict[Cluster, tuple[Expr, ...]] = {}
        self.pinned: Cluster | None = None
        self.sent: Cluster | None = None
        """What it and all behind it were last pinned for."""
        self.reviewed, self.renewed = _cuts, 0
        """The count of cuts when its inputs were last looked at, and when it was last changed."""
        self.first = self.lower(cluster, lower(inputs, cluster))
        """The results as they were lowered at the call, which gives their shapes and dtypes."""
        self.sensitive = sensitive or len(self.first) > 1
        """Whether another tiling may give other values that are as right, such as other pivots."""

    def lower(self, cluster: Cluster, operands: Sequence[Expr]) -> tuple[Expr, ...]:
        made = self.lowered.setdefault(cluster, self._built(cluster, operands))
        for output, reference in list(self.holders.items()):
            if (holder := reference()) is not None:
                holder.read([*holder.inputs, *interests_in([made[output]])])
        return made

    def renew(self, cluster: Cluster, operands: Sequence[Expr]) -> None:
        """Forget how it has been lowered, and lower it again."""
        target = self.target(cluster)
        self.adopt(target, self._built(target, operands))

    def _built(self, cluster: Cluster, operands: Sequence[Expr]) -> tuple[Expr, ...]:
        with planning_for(cluster):
            made = self.build(cluster, *operands)
        return (made,) if isinstance(made, Expr) else tuple(made)

    def adopt(self, target: Cluster, made: tuple[Expr, ...]) -> None:
        self.pinned = self.pinned and target
        self.lowered, self.first, self.renewed = {target: made}, made, _cuts
        for output, reference in list(self.holders.items()):
            if (holder := reference()) is not None:
                holder.read(interests_in([made[output]]))

    def is_cached(self, cluster: Cluster) -> bool:
        made = self.lowered.get(self.target(cluster), ())
        return any((x := interests.get(name_of(expr))) and x.cached for expr in made)

    def holder(self, output: int) -> Interest:
        holder = self.holders[output]() if output in self.holders else None
        if holder is None:
            holder = Interest()
            holder.read(interests_in([made[output] for made in self.lowered.values()]))
            self.holders[output] = ref(holder)
        return holder

    def target(self, cluster: Cluster) -> Cluster:
        """Factors that are computed in separate jobs must match, though a node came or went."""
        fits = self.pinned is not None and self.pinned.block_bytes <= 2 * cluster.block_bytes
        return self.pinned if self.pinned and fits else cluster

    def exprs(self) -> tuple[LogicalExpr, ...]:
        return tuple([LogicalExpr(self, output) for output in range(len(self.first))])


class _Fields(NamedTuple):
    stage: LogicalStage | Expr
    output: int
    view: int
    holder: Interest | None


class LogicalExpr(_Fields):
    """One result of a call, read through a view; or a matrix whose tiles exist, if persisted.

    While one lives, the program counts as holding that matrix. So a ``build`` captures only those
    that are ``unheld``.
    """

    __slots__ = ()

    def __new__(cls, stage: LogicalStage | Expr, output: int = 0, view: int = 0) -> Self:
        if isinstance(stage, Expr):
            holder = Interest()
            holder.read(interests_in([stage]))
        else:
            holder = stage.holder(output)
        return tuple.__new__(cls, (stage, output, view, holder))

    def viewed(self, view: int) -> LogicalExpr:
        return tuple.__new__(LogicalExpr, (self.stage, self.output, self.view ^ view, self.holder))

    def unheld(self) -> LogicalExpr:
        return tuple.__new__(LogicalExpr, (self.stage, self.output, self.view, None))

    @property
    def first(self) -> Expr:
        stage = self.stage
        return (stage if isinstance(stage, Expr) else stage.first[self.output]).viewed(self.view)


def lower(exprs: Sequence[LogicalExpr], cluster: Cluster, pin: bool = False) -> list[Expr]:
    """The expressions as they run on ``cluster``. A job that is submitted does so with ``pin``.

    The walk uses no recursion, for chains may be very long.
    """

    cuts = _cuts

    def found(expr: LogicalExpr) -> Expr | None:
        stage = expr.stage
        if isinstance(stage, Expr):
            return stage.viewed(expr.view)
        # A cached result would be lost with its name. It is cut itself when its turn comes.
        if stage.reviewed < cuts and not stage.is_cached(cluster):
            return None
        made = stage.lowered.get(stage.target(cluster))
        return None if made is None else made[expr.output].viewed(expr.view)

    made = list(map(found, exprs))
    if all(made) and not pin:
        return cast("list[Expr]", made)
    pending = [expr for expr, x in zip(exprs, made, strict=True) if x is None]
    while pending:
        stage = pending[-1].stage
        if isinstance(stage, Expr) or found(pending[-1]) is not None:
            pending.pop()
        elif None in (given := list(map(found, inputs := stage.inputs))):
            pending.extend(expr for expr, x in zip(inputs, given, strict=True) if x is None)
        else:
            operands = [x for x in given if x]
            calls = (x.stage for x in inputs if isinstance(x.stage, LogicalStage))
            if any(call.renewed > stage.reviewed for call in calls):
                stage.renew(cluster, operands)
            elif stage.target(cluster) not in stage.lowered:
                stage.lower(cluster, operands)
            stage.reviewed = max(stage.reviewed, cuts)
    if pin:
        _pin(exprs, cluster)
    made = [found(expr) for expr in exprs]
    # Another thread may have dropped a cached result meanwhile.
    return lower(exprs, cluster, pin) if None in made else [x for x in made if x]


def cut(
    exprs: Sequence[LogicalExpr],
    cluster: Cluster,
    saved: Mapping[Name, Expr],
    restore: Callable[[tuple[Expr, ...]], Build],
) -> None:
    """Let each call behind ``exprs`` whose results are all ``saved`` stand on those from now on."""
    global _cuts
    _cuts += 1
    pending, seen = list(exprs), set()
    while pending:
        stage = pending.pop().stage
        if isinstance(stage, Expr) or stage in seen:
            continue
        seen.add(stage)
        pending.extend(stage.inputs)
        made = stage.lowered.get(target := stage.target(cluster), ())
        if made and all(name_of(x) in saved for x in made):
            made = tuple(saved[name_of(x)].viewed(x.view) for x in made)
            stage.build = restore(made)  # First, for another thread may be lowering it.
            stage.inputs = ()
            stage.adopt(target, made)


def _pin(exprs: Sequence[LogicalExpr], cluster: Cluster) -> None:
    pending = list(exprs)
    while pending:
        stage = pending.pop().stage
        if isinstance(stage, LogicalStage) and stage.sent != cluster:
            stage.sent = cluster
            if stage.sensitive:
                stage.pinned = stage.target(cluster)
            pending.extend(stage.inputs)
