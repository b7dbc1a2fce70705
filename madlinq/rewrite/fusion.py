"""Fusing element-wise stages into the next, a reduction or a thin product, to store no matrix."""

from __future__ import annotations

from collections.abc import Sequence

from madlinq.ops.elemwise import Formula, Term
from madlinq.ops.programs.elemwise import ELEMENTWISE, formula_stage
from madlinq.ops.programs.map_gram import map_gram
from madlinq.ops.programs.map_reduce import map_reduce
from madlinq.ops.programs.matmul import GRAM, MATMUL
from madlinq.ops.reductions import REDUCE
from madlinq.plan.layout import CONJUGATED
from madlinq.plan.stage import Expr, Stage, is_persisted, readers_of, to_run

_MAX_TERMS = 32  # Bounds the work of each fusion, so that a long chain takes linear time.
_MAX_INPUTS = 4  # A step holds all its inputs at once.


def fuse(exprs: Sequence[Expr]) -> list[Expr]:
    stages = to_run(exprs)
    readers = readers_of(exprs, stages)
    rebuilt: dict[Stage, Stage] = {}

    def resolve(expr: Expr) -> Expr:
        return expr._replace(stage=rebuilt.get(expr.stage, expr.stage))

    for stage in stages:
        new = stage.with_inputs([resolve(expr) for expr in stage.inputs])
        for expr in dict.fromkeys(stage.inputs):
            # A stage with another reader, or read through another view, would be done twice.
            views = {other.view for other in stage.inputs if other.stage.id == expr.stage.id}
            if len(readers[expr.stage.id]) == 1 == len(views):
                new = _absorb(new, resolve(expr)) or new
        rebuilt[stage] = new
    return [resolve(expr) for expr in exprs]


def _formula(stage: Stage) -> Formula | None:
    """The formula of an element-wise stage that may be fused; sparse ones skip their zeros."""
    if is_persisted(stage) or stage.program is not ELEMENTWISE:
        return None
    formula: Formula = stage.params["formula"]
    return None if formula.support else formula


def _absorb(stage: Stage, operand: Expr) -> Stage | None:
    """One stage that does the work of ``stage`` and of its ``operand``, if that is a gain."""
    outer, inner = _formula(stage), _formula(operand.stage)
    if inner is None or operand.view & CONJUGATED:
        return None
    inner_inputs = [expr.viewed(operand.view) for expr in operand.stage.inputs]
    if outer is None:
        if operand.stored.empty != "none" or any(x.stored.sparse for x in inner_inputs):
            return None
        if stage.program in (MATMUL, GRAM):
            return map_gram(stage, operand, inner, inner_inputs)
        return map_reduce(stage, inner, inner_inputs) if stage.program is REDUCE else None
    if operand.layout.shape != stage.layouts[0].shape:
        return None  # It is broadcast, so it is cheaper to compute once.
    inputs = list(dict.fromkeys(inner_inputs + [x for x in stage.inputs if x != operand]))
    if len(inner.terms) + len(outer.terms) > _MAX_TERMS or len(inputs) > _MAX_INPUTS:
        return None

    terms: list[Term] = []

    def append(formula: Formula, registers: list[int]) -> int:
        """Add a formula whose arguments are in these registers, and give that of its result."""
        for function, operands in formula.terms:
            terms.append(
                (function, tuple(registers[x] if isinstance(x, int) else x for x in operands))
            )
            registers.append(len(inputs) + len(terms) - 1)
        return registers[-1]

    inner_registers = [inputs.index(x) for x in inner_inputs]
    result = append(inner, inner_registers)
    outer_registers = [result if x == operand else inputs.index(x) for x in stage.inputs]
    append(outer, outer_registers)
    name = f"{inner.token}{inner_registers}{outer.token}{outer_registers}"
    formula = Formula([x.stored.dtype for x in inputs], terms, name=name)
    return formula_stage(formula, inputs, stage.layouts[0]).stage
