"""Any tiling will do for a reduction, so a source that it alone reads may choose its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from madlinq.ops.programs.map_reduce import MAP_REDUCE
from madlinq.ops.programs.retiling import conform
from madlinq.ops.programs.sources import quickest
from madlinq.ops.reductions import REDUCE, kept
from madlinq.plan.layout import Layout
from madlinq.plan.stage import Expr, Stage, to_run, transform


def stream(exprs: Sequence[Expr]) -> list[Expr]:
    stages = to_run(exprs)
    readers = Counter(x.stage.id for x in (*exprs, *(x for s in stages for x in s.inputs)))

    def streamed(stage: Stage) -> list[Expr] | None:
        if not stage.program or stage.program not in (REDUCE, MAP_REDUCE):
            return None
        (operand, *others), (wanted,) = stage.inputs, stage.layouts
        if others or readers[operand.stage.id] != 1 or not (source := quickest(operand)):
            return None
        layout = Layout(*kept(source.layout, stage.params["axis"]), wanted.dtype)
        return [conform(Expr(Stage.call(stage.program, [source], stage.params, [layout])), wanted)]

    return transform(exprs, streamed) if any(map(streamed, stages)) else list(exprs)
