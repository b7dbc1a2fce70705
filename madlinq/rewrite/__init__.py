"""Optimising a plan before it runs. The same plan always gives the same stages."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from madlinq.ops.programs.elemwise import ELEMENTWISE
from madlinq.ops.programs.map_reduce import MAP_REDUCE
from madlinq.ops.programs.matmul import MATMUL
from madlinq.ops.programs.retiling import RETILE
from madlinq.ops.programs.sources import RECEIVE
from madlinq.ops.reductions import REDUCE
from madlinq.plan.program import Program
from madlinq.plan.stage import Expr, lineage, transform
from madlinq.rewrite.fusion import fuse
from madlinq.rewrite.rules import simplify, unreceived
from madlinq.rewrite.streaming import stream

__all__ = ["rewrite"]

_PASSES: tuple[tuple[Callable[[list[Expr]], list[Expr]], tuple[Program, ...]], ...] = (
    (partial(transform, rule=simplify), (RETILE, MATMUL)),
    (fuse, (ELEMENTWISE,)),
    (stream, (REDUCE, MAP_REDUCE)),
    (partial(transform, rule=unreceived), (RECEIVE,)),
)
"""In order, each with the programs without which it would leave a plan as it is."""


def rewrite(exprs: Sequence[Expr]) -> list[Expr]:
    """Cheaper expressions with the same layouts. Persisted stages are left as they are."""
    planned = list(exprs)
    programs = {stage.program for stage in lineage(exprs)}
    for run, concerns in _PASSES:
        if not programs.isdisjoint(concerns):
            planned = run(planned)
    return planned
