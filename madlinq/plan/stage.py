"""A job is a small graph of stages; an expression is one output of one of them."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import filterfalse
from typing import Any, NamedTuple

import numpy as np

from madlinq.plan.layout import CONJUGATED, TRANSPOSED, Layout
from madlinq.plan.program import Program, Recipe
from madlinq.plan.tokenize import digest, fresh_token, token


@dataclass(frozen=True, eq=False)
class Upload:
    """A matrix that the client holds, and sends block by block whenever a node asks."""

    cut: Callable[[slice, slice], Any]
    """Makes a block from these rows and columns, sharing no memory with the user's array."""
    digests: dict[tuple[int, int], int] = field(default_factory=dict)
    """The hash of each block when it was first read."""


class Fetch(NamedTuple):
    """Yielded by an iteration, which is sent the values, each in two dimensions."""

    exprs: tuple[Expr, ...]


class Hold(NamedTuple):
    """Yielded by an iteration, which is sent the same matrices, persisted."""

    exprs: tuple[Expr, ...]
    copies: int = 2
    name: str = ""
    """What to call them if they are too large."""


class Phase(Enum):
    """Yielded by an iteration that tests its own answer. It is sent whether checks are on."""

    TRIAL = auto()
    """The test covers the rounds that follow: no mistake in them can get past it."""
    PROOF = auto()
    """The rounds that follow are that test, and count as checks."""
    PASSED = auto()
    FAILED = auto()
    """There was a fault. The iteration is about to try again."""


class Converging(NamedTuple):
    """Yield this from an ``@iterative`` to say how far it has come.

    The progress bar and the dashboard show it, and the job's share done follows the digits gained.
    """

    iteration: int
    """How many have been made."""
    residual: float
    """The error now, by any measure."""
    goal: float
    """The error at which it will end."""

    def __str__(self) -> str:
        return f"iteration {self.iteration:,}, residual {self.residual:.1e}, goal {self.goal:.1e}"


Rounds = Generator[Any, Any, tuple[Any, ...]]
"""Yields ``Fetch``, ``Hold`` and ``Phase``; or news for the user."""


@dataclass(frozen=True, eq=False)
class Iteration:
    """An algorithm that must see values to go on. The client drives it, within one job."""

    name: str
    rounds: Callable[..., Rounds]
    """Called with the stage's inputs. Returns expressions with exactly the stage's layouts. It is
    closed if the job fails or is cancelled."""
    preview: Callable[..., tuple[Hold, str]] | None = None
    """Called like ``rounds``, by ``explain``. Gives the dearest round, and a description."""


@dataclass(frozen=True, eq=False, slots=True, weakref_slot=True, repr=False)
class Stage:
    """One matrix-level operation. Two stages with one id compute the same blocks."""

    id: int
    body: Recipe | Upload | Iteration
    inputs: tuple[Expr, ...]
    layouts: tuple[Layout, ...]
    lease: object | None = None
    """Keeps the outputs on the nodes for as long as this object lives."""

    @classmethod
    def call(
        cls,
        program: Program,
        inputs: Sequence[Expr],
        params: dict[str, Any] | None = None,
        out: Sequence[Layout] | None = None,
    ) -> Stage:
        """A call of a program, which is traced now unless ``out`` declares its results."""
        stored = [(expr.stored, expr.view) for expr in inputs]
        recipe = Recipe.make(program, params or {}, stored, out)
        name = token((program, recipe.params, recipe.outputs, _names(inputs)))
        return cls(digest(name), recipe, tuple(inputs), recipe.outputs)

    @classmethod
    def unique(
        cls, body: Upload | Iteration, inputs: Sequence[Expr], layouts: Sequence[Layout]
    ) -> Stage:
        return cls(digest(fresh_token()), body, tuple(inputs), tuple(layouts))

    @property
    def program(self) -> Program | None:
        return self.body.program if isinstance(self.body, Recipe) else None

    @property
    def name(self) -> str:
        if program := self.program:
            return str(self.params.get(program.named_after, program).name)
        return self.body.name if isinstance(self.body, Iteration) else "from_array"

    @property
    def params(self) -> dict[str, Any]:
        return self.body.params if isinstance(self.body, Recipe) else {}

    def __repr__(self) -> str:
        return f"<Stage {self.name} {self.id:016x}>"

    def exprs(self) -> tuple[Expr, ...]:
        return tuple([Expr(self, output) for output in range(len(self.layouts))])

    def with_inputs(self, inputs: Sequence[Expr]) -> Stage:
        """The same operation on other inputs, which must look the same through their views."""
        if tuple(inputs) == self.inputs:
            return self
        body = self.body
        stored = tuple((expr.stored, expr.view) for expr in inputs)
        if isinstance(body, Recipe) and stored != body.inputs:
            body = replace(body, inputs=stored, fingerprint=None)
        name = token((self.id, _names(inputs)))
        return Stage(digest(name), body, tuple(inputs), self.layouts)


class Expr(NamedTuple):
    """A lazy matrix: one output of a stage, read through a view."""

    stage: Stage
    output: int = 0
    view: int = 0

    @property
    def stored(self) -> Layout:
        return self.stage.layouts[self.output]

    @property
    def layout(self) -> Layout:
        stored = self.stage.layouts[self.output]
        return stored.viewed(self.view) if self.view else stored

    @property
    def shape(self) -> tuple[int, int]:
        stored = self.stage.layouts[self.output]
        rows, cols = stored.rows.length, stored.cols.length
        return (cols, rows) if self.view & TRANSPOSED else (rows, cols)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.stored.dtype

    @property
    def T(self) -> Expr:
        return self.viewed(TRANSPOSED)

    @property
    def H(self) -> Expr:
        return self.viewed(TRANSPOSED | CONJUGATED)

    def viewed(self, view: int) -> Expr:
        if not view:
            return self
        if self.stored.dtype.kind != "c":
            view &= ~CONJUGATED
        return Expr(self.stage, self.output, self.view ^ view)


def _names(exprs: Iterable[Expr]) -> list[tuple[int, int, int]]:
    return [(expr.stage.id, expr.output, expr.view) for expr in exprs]


def is_persisted(stage: Stage) -> bool:
    return stage.lease is not None


def lineage(exprs: Iterable[Expr], leaf: Callable[[Stage], bool] = is_persisted) -> list[Stage]:
    """The stages behind some expressions, each once and after its inputs.

    The walk does not go behind a ``leaf``. It uses no recursion, for chains may be very long.
    """
    order: list[Stage] = []
    seen: set[Stage] = set()
    stack = [(expr.stage, False) for expr in reversed(list(exprs))]
    while stack:
        stage, visited = stack.pop()
        if visited:
            order.append(stage)
        elif stage not in seen:
            seen.add(stage)
            stack.append((stage, True))
            if not leaf(stage):
                for expr in reversed(stage.inputs):
                    stack.append((expr.stage, False))
    return order


def to_run(exprs: Iterable[Expr], had: Callable[[Stage], bool] = is_persisted) -> list[Stage]:
    """The lineage of some expressions, back to the stages that are ``had``, and without those."""
    return list(filterfalse(had, lineage(exprs, had)))


def readers_of(exprs: Iterable[Expr], stages: Iterable[Stage]) -> dict[int, set[int | None]]:
    """By id, those of ``stages`` that read each stage; ``None`` is whoever wants ``exprs``."""
    readers: dict[int, set[int | None]] = {expr.stage.id: {None} for expr in exprs}
    for stage in stages:
        for expr in stage.inputs:
            readers.setdefault(expr.stage.id, set()).add(stage.id)
    return readers


def transform(exprs: Sequence[Expr], rule: Callable[[Stage], Sequence[Expr] | None]) -> list[Expr]:
    """Rebuild a plan from its sources up, replacing each stage for which ``rule`` gives outputs.

    The rule sees a stage whose inputs are already rebuilt. Persisted stages are left alone.
    """
    rebuilt: dict[Stage, Sequence[Expr]] = {}

    def resolve(expr: Expr) -> Expr:
        outputs = rebuilt.get(expr.stage)
        return outputs[expr.output].viewed(expr.view) if outputs else expr

    for stage in to_run(exprs):
        new = stage.with_inputs(list(map(resolve, stage.inputs))) if rebuilt else stage
        if (outputs := rule(new)) or new is not stage:
            rebuilt[stage] = outputs or new.exprs()
    return [resolve(expr) for expr in exprs]
