"""A job as a series of rounds: the iterations in its plan first, in order, and then the plan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from threading import Thread
from typing import Any
from weakref import WeakKeyDictionary

from madlinq.backend.threads import single_threaded
from madlinq.checks.placing import add_checks
from madlinq.client.cache_rounds import Keeping, nearly_made
from madlinq.client.checkpoint_policy import is_new, overdue
from madlinq.client.checkpoints import Checkpoint, Save
from madlinq.client.gather import Gather
from madlinq.client.leases import digests_behind, is_held_by, without_leases
from madlinq.client.sparse_retiling import counts_of, recounted
from madlinq.client.stand_ins import is_stand_in
from madlinq.net.core import Task
from madlinq.net.messages import Digests, StageCall, StageSpec
from madlinq.net.wire import Opaque
from madlinq.plan.cluster import Cluster
from madlinq.plan.program import Recipe
from madlinq.plan.stage import (
    Expr,
    Fetch,
    Hold,
    Iteration,
    Rounds,
    Stage,
    is_persisted,
    lineage,
    to_run,
    transform,
)
from madlinq.rewrite import rewrite

_PULLED_DEPTH = 8
"""A chain of maps from a source is pulled as one, up to this length."""

_sealed: WeakKeyDictionary[Recipe, bytes] = WeakKeyDictionary()


def watched_stages(exprs: Sequence[Expr]) -> dict[int, tuple[Stage, Callable[..., Warning | None]]]:
    """By id, the stages whose last output is fetched too, each with what judges it."""
    return {
        stage.id: (stage, stage.program.warning)
        for stage in to_run(exprs)
        if stage.program and stage.program.warning
    }


def drive(
    request: Fetch | Hold,
    cluster: Cluster,
    keeping: Keeping,
    on_last: Callable[[], object] = lambda: None,
) -> Rounds:
    """Yield only requests that hold no iteration, and return the answer to this one.

    News and phases are yielded too, each with the name of the stage that it comes from.
    ``on_last`` is called just before the last request.
    """
    exprs: Sequence[Expr] = request.exprs
    while found := [s for s in lineage(exprs) if isinstance(s.body, Iteration)]:
        results = yield from _iterate(found[0], cluster)
        substitute = partial(_substitute, old=found[0], results=results)
        stranded = substitute(keeping.stranded(found[0], exprs))
        exprs = keeping.carry(exprs, substitute)
        if lazy := tuple(filter(nearly_made, stranded)):
            yield from drive(Hold(lazy, 1), cluster, Keeping())
    watched = watched_stages(exprs)
    counts = counts_of(exprs) if isinstance(request, Hold) else {}
    gauges = [*(stage.exprs()[-1] for stage, _ in watched.values()), *counts.values()]
    cut = isinstance(request, Hold) and overdue(exprs)
    if not (cut or keeping.to_save or (gauges and isinstance(request, Hold))):
        on_last()
    answer: tuple[Any, ...] = yield request._replace(exprs=(*exprs, *gauges))
    answer, readings = answer[: len(exprs)], answer[len(exprs) :]
    if readings and isinstance(request, Hold):
        if not cut:
            on_last()
        readings = yield Fetch(readings)
        counted = dict(zip(counts, readings[len(watched) :], strict=True))
        answer = yield from recounted(answer, counted, request.copies, cluster)
    if cut:
        new = [x for x, asked in zip(answer, exprs, strict=True) if is_new(asked)]
        saved = dict(zip(new, (yield Save(tuple(new))), strict=True))
        on_last()
        answer = yield request._replace(exprs=tuple(saved.get(x, x) for x in answer))
    if keeping.to_save:
        on_last()
        yield from keeping.save()
    for (stage, judge), reading in zip(watched.values(), readings, strict=False):
        if warning := judge(reading, Expr(stage)):
            yield warning, stage.name
    return answer


def _substitute(exprs: Sequence[Expr], old: Stage, results: Sequence[Expr]) -> list[Expr]:
    return transform(exprs, lambda stage: results if stage.id == old.id else None)


def _iterate(stage: Stage, cluster: Cluster) -> Rounds:
    assert isinstance(stage.body, Iteration)
    rounds = stage.body.rounds(*stage.inputs)
    try:
        request = next(rounds)
        while True:
            if isinstance(request, Fetch | Hold):
                request = rounds.send((yield from drive(request, cluster, Keeping())))
            else:
                request = rounds.send((yield request, stage.name))
    except StopIteration as stop:
        results: tuple[Any, ...] = stop.value
    finally:
        rounds.close()
    if tuple(expr.layout for expr in results) != stage.layouts:
        raise ValueError(f"{stage.name} did not return the matrices that it declared")
    return results


class Prepared:
    """A round, ready to submit. It keeps its persisted inputs alive while it runs."""

    def __init__(self, request: Fetch | Hold, task: Advance) -> None:
        # What is made on credit has yet to be vouched for.
        credit = task.job.credit
        planned, self.wants = task.job.keeping.for_round(request.exprs, not credit.open)
        self._planned = planned = rewrite(planned)
        exprs, kept = planned[: len(request.exprs)], planned[len(request.exprs) :]
        self.copies = request.copies if isinstance(request, Hold) else 0
        gather = partial(Checkpoint, folder=task.spill_dir) if isinstance(request, Save) else Gather
        self.gathers: list[Gather] = [] if self.copies else [gather(expr) for expr in exprs]
        self.stages = to_run(planned, lambda stage: is_held_by(stage, task.holder))
        whole = [*exprs, *(x for x, want in zip(kept, self.wants, strict=True) if want.completed)]
        guards, self.spent = add_checks(
            whole, self.stages, credit.spendable, task.calibration, task.seed, kept
        )
        self.covers = {guard.stage.id: tuple(s.id for s in guard.covers) for guard in guards}
        """For each guard, the stages that it checks."""
        self.digests = digests_behind(exprs)
        checks = [guard.stage for guard in guards]
        self.calls = describe_stages([*self.stages, *checks], self.covers, task.seal, self.digests)
        self.sinks = without_leases([*exprs, *map(Expr, checks), *kept])
        """The results, then the guards' verdicts, then what it ``wants`` to keep as cache."""


class Advance(Task):
    """Send a job's generator the last round's values, and prepare its next round."""

    pool = "plan"
    job: Any
    last: Callable[[], tuple[Any, ...]] | None
    holder: object
    seal: bool
    small: bool
    calibration: float
    seed: int
    spill_dir: str | None

    @property
    def trivial(self) -> bool:
        return self.small

    def let_go(self, thread: Thread) -> None:
        single_threaded.drop(thread)  # An iteration holds it while it runs.

    def run(self) -> Prepared | tuple[Any, ...]:
        """After the last round, the job's values."""
        try:
            request = self.job.next_request(self.last and self.last())
        except StopIteration as stop:
            return tuple(stop.value)
        return Prepared(request, self)


class Abandon(Task):
    """Close the generator of a job that has failed or was cancelled, so that it cleans up."""

    pool = "plan"
    job: Any

    def run(self) -> None:
        self.job.rounds.close()


def title(exprs: Sequence[Expr], stages: Sequence[Stage]) -> str:
    """What to call a job: by its last notable operations, and its largest matrix."""
    fresh = [stage for stage in stages if not is_persisted(stage)]
    chosen = list(filter(_is_notable, fresh)) or [expr.stage for expr in exprs]
    names = list(dict.fromkeys(stage.name.strip("_") for stage in chosen))[-3:]
    layouts = (x for stage in chosen for x in (*stage.layouts, *(e.stored for e in stage.inputs)))
    shapes = (layout.shape for layout in layouts)
    rows, cols = max(shapes, key=lambda shape: shape[0] * shape[1], default=(0, 0))
    return ", ".join(names) + (f" · {rows} × {cols}" if (rows, cols) != (1, 1) else "")


def _is_notable(stage: Stage) -> bool:
    """Whether it is an algorithm, a heavy operation, or the user's own function."""
    if (program := stage.program) is None:
        return isinstance(stage.body, Iteration)
    op = stage.params.get(program.named_after)
    return program.weight == "heavy" or not getattr(op, "builtin", True)


def _in_order(stages: Sequence[Stage], covers: dict[int, tuple[int, ...]]) -> list[Stage]:
    """Each guard right after the stage that it checks, so that the two are expanded together."""
    after: dict[int, list[Stage]] = {}
    for guard in (stage for stage in stages if stage.id in covers):
        after.setdefault(covers[guard.id][-1], []).append(guard)
    others = (stage for stage in stages if stage.id not in covers)
    ordered = [each for stage in others for each in (stage, *after.pop(stage.id, ()))]
    return ordered + [guard for rest in after.values() for guard in rest]


def describe_stages(
    stages: Sequence[Stage],
    covers: dict[int, tuple[int, ...]],
    seal: bool,
    digests: dict[int, Digests] | None = None,
) -> list[StageCall]:
    """What the scheduler must know of stages, which come after those of their inputs not held."""
    calls: dict[tuple[int, bool], StageCall] = {}
    specs: dict[tuple[Any, ...], StageSpec] = {}
    depth: dict[int, int] = {}
    for stage in _in_order(stages, covers):
        stand_in = is_stand_in(stage)
        if (stage.id, stand_in) in calls:
            continue
        recipe = stage.body if isinstance(stage.body, Recipe) else None
        weight = recipe.program.weight if recipe else "map"
        depths = [depth.get(expr.stage.id, _PULLED_DEPTH) for expr in stage.inputs]
        depth[stage.id] = 1 + max(depths, default=0) if weight == "map" else _PULLED_DEPTH + 1
        opaque = None if recipe is None else _opaque(recipe, seal)
        layouts = tuple(layout.plain() for layout in stage.layouts)
        pulled = depth[stage.id] <= _PULLED_DEPTH
        spec = specs.setdefault(
            (opaque.seal() if opaque and seal else stage.id, pulled, stand_in),
            StageSpec(stage.name, opaque, layouts, weight != "heavy", pulled, stand_in),
        )
        inputs = tuple((expr.stage.id, expr.output) for expr in stage.inputs)
        calls[stage.id, stand_in] = StageCall(
            stage.id, spec, inputs, covers.get(stage.id, ()), (digests or {}).get(stage.id, ())
        )
    return list(calls.values())


def _opaque(recipe: Recipe, seal: bool) -> Opaque:
    """Pickled once, so that a scheduler that restarts is sent the program that it had before."""
    if not seal:
        return Opaque(recipe)
    if recipe not in _sealed:
        try:
            _sealed[recipe] = Opaque(recipe).seal()
        except Exception as error:
            error.add_note(f"{recipe.program.name} must be picklable to run on other processes.")
            raise
    return Opaque.from_sealed(_sealed[recipe])
