"""One job's dealings with the cache: what it starts from, and what each of its rounds leaves."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from msgspec import Struct

from madlinq.client.checkpoint_policy import NO_HISTORY, History
from madlinq.client.checkpoints import Save
from madlinq.net.messages import Keep
from madlinq.plan.interest import Interest, Name, name_of
from madlinq.plan.stage import Expr, Rounds, Stage, is_persisted, lineage, to_run

T = TypeVar("T")


class Candidate(Struct, eq=False):
    """A matrix to keep. Once its job has succeeded, it is an entry of the cache."""

    asked: Expr
    """As the program wrote it."""
    expr: Expr
    """As it stands in the job's plan by now."""
    keep: Keep
    cost: float
    whole: bool
    """It has no check as a stage, or a job makes all of it and so can check it."""
    completed: bool
    """All of it is made, whatever the job reads."""
    kept: Expr | None = None
    """As it lies on the nodes, once a round has made it."""
    trust: float = 0.0
    """The least check budget of the jobs that may have made its blocks."""
    history: History = NO_HISTORY

    @property
    def holds(self) -> bool:
        return self.keep != "name"


class Keeping(Struct, eq=False):
    wants: dict[Candidate, Interest] = {}
    trust: float = 0.0
    names: Sequence[str] = ()
    """Of the operations whose results it starts from."""
    to_save: dict[Name, Expr | None] = {}
    """What has too long a history, as it lies on the nodes if it does yet."""
    saved: dict[Name, Expr] = {}

    def carry(
        self, exprs: Sequence[Expr], change: Callable[[list[Expr]], list[Expr]]
    ) -> list[Expr]:
        """Change a plan, and follow the matrices to keep into the new one."""
        changed = change([*exprs, *(want.expr for want in self.wants)])
        for want, expr in zip(self.wants, changed[len(exprs) :], strict=True):
            want.expr = expr
        return changed[: len(exprs)]

    def stranded(self, iteration: Stage, exprs: Sequence[Expr]) -> tuple[Expr, ...]:
        """The results to keep of an iteration that has run, which the job would not compute."""
        lazy = [x for x in self._pending() if x.expr.stage.id == iteration.id]
        read = {name_of(x) for stage in lineage(exprs) for x in stage.inputs}
        read.update(map(name_of, exprs))
        return tuple(x.expr for x in lazy if name_of(x.expr) not in read)

    def for_round(self, exprs: Sequence[Expr], keeps: bool) -> tuple[list[Expr], list[Candidate]]:
        """A round's results, from what earlier ones have kept; then what it keeps, as is listed."""
        if not self.wants:
            return list(exprs), []
        starts = {name_of(x.expr): x.kept.viewed(x.expr.view) for x in self.wants if x.kept}
        found, stages = frontier(exprs, starts.get)
        ids = {stage.id for stage in stages}
        wants = [
            want
            for want in (self._pending() if keeps else ())
            if want.expr.stage.id in ids or is_persisted(want.expr.stage)
        ]
        return swapped([*exprs, *(want.expr for want in wants)], stages, found), wants

    def save(self) -> Rounds:
        """The last round of a job that has anything ``to_save``."""
        kept = {name_of(want.asked): want.kept for want in self.wants}
        exprs = {name: y for name, x in self.to_save.items() if (y := x or kept[name])}
        if exprs:
            self.saved = dict(zip(exprs, (yield Save(tuple(exprs.values()))), strict=True))
        return ()

    def close(self) -> None:
        """The job's owner may hold on to it, and must not thereby hold its matrices."""
        self.wants, self.to_save = {}, {}

    def _pending(self) -> list[Candidate]:
        return [want for want in self.wants if want.kept is None]


def nearly_made(result: Expr) -> bool:
    """Whether to finish a result of an iteration for the cache alone. One that still needs a
    factorisation, as the singular values of ``lstsq`` do, waits until the program asks for it."""
    left = to_run([result])
    return bool(left) and not any(
        x.program and x.program.fills and len(x.inputs) == 1 for x in left
    )


def frontier(
    exprs: Sequence[Expr], lookup: Callable[[Name], T | None]
) -> tuple[dict[Name, T], list[Stage]]:
    """What ``lookup`` has of a plan, and the stages left to run, each after its inputs.

    A stage that must run for one output gives the others too, so that they are of one run.
    """
    found: dict[Name, T] = {}
    running: set[int] = set()
    pending = list(exprs)
    while pending:
        stage = (expr := pending.pop()).stage
        if is_persisted(stage) or stage.id in running:
            continue
        if (known := lookup(name_of(expr))) is not None:
            found[name_of(expr)] = known
        else:
            running.add(stage.id)
            pending.extend(stage.inputs)
    stages = to_run(exprs, lambda stage: is_persisted(stage) or stage.id not in running)
    return {name: x for name, x in found.items() if name[0] not in running}, stages


def swapped(
    exprs: Sequence[Expr], stages: Sequence[Stage], starts: Mapping[Name, Expr]
) -> list[Expr]:
    """The plan whose ``stages`` read ``starts`` in place of the expressions of those names."""
    if not starts:
        return list(exprs)
    rebuilt: dict[int, Stage] = {}

    def resolve(expr: Expr) -> Expr:
        if is_persisted(expr.stage):
            return expr
        if (start := starts.get(name_of(expr))) is not None:
            return start.viewed(expr.view)
        return expr._replace(stage=rebuilt.get(expr.stage.id, expr.stage))

    for stage in stages:
        rebuilt[stage.id] = stage.with_inputs([resolve(expr) for expr in stage.inputs])
    return [resolve(expr) for expr in exprs]
