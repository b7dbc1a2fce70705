"""Adding stage checks to a plan that has been rewritten, as far as the budget goes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from madlinq.checks.budget import Bid, buy
from madlinq.checks.equations import VERDICT, probe
from madlinq.checks.grams import gram_form
from madlinq.checks.isometries import isometry
from madlinq.checks.moves import compare
from madlinq.checks.steps import CALL_FLOPS
from madlinq.ops.checking.claims import Equation, Factor, Isometry, Move
from madlinq.ops.operation import FLOPS_PER_ENTRY
from madlinq.ops.programs.retiling import RETILE
from madlinq.plan.layout import CONJUGATED, TRANSPOSED, Layout
from madlinq.plan.program import Program
from madlinq.plan.stage import Expr, Stage, is_persisted, readers_of
from madlinq.plan.tokenize import digest, fresh_token

_PROBE_FLOPS_PER_ENTRY = 35.0
_READ_FLOPS_PER_ENTRY = 20.0  # Of a probe that takes no norms.
_CHECKSUM_FLOPS_PER_ENTRY = 200.0
_SPARSE_PENALTY = 2  # An entry comes with an index, which leads anywhere in memory.
_CALLS_A_BLOCK = 4
_CALLS_A_CHECK = 20

_ADJOINT = TRANSPOSED | CONJUGATED

Claim = Equation | Isometry | Move
_Offer = Bid[tuple[Callable[[], Stage], tuple[Stage, ...]]]


class Guard(NamedTuple):
    """A stage that checks others. Its one block exists only if they pass."""

    stage: Stage
    covers: tuple[Stage, ...]


class Checks(NamedTuple):
    guards: list[Guard]
    spent: float
    """The share of the plan's cost that the guards are estimated to take, before calibration."""


def add_checks(
    exprs: Sequence[Expr],
    stages: Sequence[Stage],
    budget: float,
    calibration: float,
    seed: int,
    kept: Sequence[Expr] = (),
) -> Checks:
    """Guards for ``stages``, the ones to be run for ``exprs``. An infinite budget buys all.

    Later jobs may read what is ``kept``, so no check of a solution can stand for one of that.
    """
    if not budget:
        return Checks([], 0.0)
    whole = needed_whole(exprs, stages, budget == math.inf)
    claims = {stage: _claim(stage, whole.get(stage, set())) for stage in stages}
    work = {stage: _work(stage, claims[stage]) for stage in stages}
    readers = readers_of([*exprs, *kept], stages)
    offers: dict[int, _Offer] = {}
    shortcuts: dict[int, _Offer] = {}

    def offer(check: Callable[[], Stage], cost: float, *covers: Stage) -> _Offer:
        cost += _CALLS_A_CHECK * CALL_FLOPS
        return Bid((check, covers), cost, sum(work[covered] for covered in covers))

    # Equal stages may be different objects, but they run once.
    for stage in {stage.id: stage for stage in stages if stage in whole}.values():
        claim = claims[stage]
        if not any(_blocks(layout) for layout in stage.layouts):
            continue
        if isinstance(claim, Equation | Isometry):
            terms, passed = _look_through(_terms(claim), claims)
            if not math.prod(terms[-1].expr.layout.shape):
                continue
            check = partial(_probe, stage, claim, terms, seed)
            offers[stage.id] = offer(check, _probing(terms), *passed, stage)
            if _is_gram(claim, terms):
                cost = _cost(terms[1].expr.layout, _READ_FLOPS_PER_ENTRY) + _probing(terms[2:])
                check = partial(_check, gram_form, [term.expr for term in terms[1:]], seed=seed)
                shortcuts[stage.id] = offer(check, cost, *passed, stage)
            elif found := _past_factors(stage, terms, passed, claims, readers):
                terms, passed = found
                # Elimination may rightly leave a large residual, where its entries grow.
                check = partial(_probe, stage, claim, terms, seed, terms[1].part == "hermitian")
                shortcuts[stage.id] = offer(check, _probing(terms), *passed, stage)
        elif isinstance(claim, Move) and not claim.transparent:
            cost = 2 * _cost(stage.layouts[0], _CHECKSUM_FLOPS_PER_ENTRY)
            sides = [stage.inputs[0], Expr(stage)]
            check = partial(_check, compare, sides, rows=claim.rows, cols=claim.cols, seed=seed)
            offers[stage.id] = offer(check, cost, stage)
    total = sum(work.values())
    bought = list(offers.values())
    if budget < math.inf:
        funds, finer = budget * total / calibration, _distinct(bought)
        # Shortcuts miss smaller errors, so they lose a tie if the others surely fit the budget.
        baskets = (
            buy(finer, funds / 2),
            buy(_distinct([*(offers | shortcuts).values()]), funds),
            buy(finer, funds),
        )
        bought = max(baskets, key=lambda basket: math.fsum(map(work.__getitem__, _covered(basket))))
    guards = [Guard(offer.check[0](), offer.check[1]) for offer in bought]
    return Checks(guards, sum(offer.cost for offer in bought) / total if bought else 0.0)


def _covered(offers: Sequence[_Offer]) -> set[Stage]:
    return {stage for offer in offers for stage in offer.check[1]}


def _distinct(offers: Sequence[_Offer]) -> list[_Offer]:
    """Without the checks of stages that a later stage's check covers too."""
    passed = {stage.id for offer in offers for stage in offer.check[1][:-1]}
    return [offer for offer in offers if offer.check[1][-1].id not in passed]


def _probing(terms: Sequence[Factor]) -> float:
    rates = [_PROBE_FLOPS_PER_ENTRY] * (len(terms) - 1) + [_READ_FLOPS_PER_ENTRY]
    return sum(
        _cost(term.expr.layout, rate, term.part != "all") * (1 + (term.part == "hermitian"))
        for term, rate in zip(terms, rates, strict=True)
    )


def _is_gram(claim: Claim, terms: Sequence[Factor]) -> bool:
    """Whether the claim is ``A Aᵀ = C``, for a dense real ``A``."""
    return (
        isinstance(claim, Equation)
        and claim.unknown == "product"
        and [term.part for term in terms] == ["all"] * 3
        and terms[0].expr.viewed(_ADJOINT) == terms[1].expr
        and terms[2].expr.layout.dtype.kind == "f"
        and not terms[0].expr.layout.sparse
    )


def _past_factors(
    solve: Stage,
    terms: list[Factor],
    passed: list[Stage],
    claims: dict[Stage, Claim | None],
    readers: dict[int, set[int | None]],
) -> tuple[list[Factor], list[Stage]] | None:
    """``Xᴴ Aᴴ = Bᴴ`` with ``A`` in place of its factors, and the other stages that it covers.

    The residual vouches for the solution alone, so nothing else may read the factors.
    """
    claim = claims[solve]
    if not (isinstance(claim, Equation) and claim.unknown == "solution"):
        return None
    X, *factors, B = terms
    maker = factors[0].expr.stage
    made = claims.get(maker)
    if not (isinstance(made, Equation) and made.unknown == "factors") or is_persisted(maker):
        return None
    if [f.expr.viewed(_ADJOINT) for f in factors] != [f.expr for f in reversed(made.factors)]:
        return None
    between = [stage for stage in passed if stage.inputs[0].stage is maker]
    inside = {stage.id for stage in (solve, *between)}
    if not all(readers[stage.id] <= inside for stage in (maker, *between)):
        return None
    (A,), earlier = _look_through([made.result], claims)
    A = A if A.part == "hermitian" else A._replace(expr=A.expr.viewed(_ADJOINT))
    return [X, A, B], list(dict.fromkeys([*earlier, maker, *passed]))


def _claim(stage: Stage, needed: set[int]) -> Claim | None:
    """A stage may give a list of claims, each about more of its outputs than the one before.

    The first that is about all the ``needed`` ones is taken, so that no check forms the others.
    """
    if not (stage.program and callable(stage.program.check)):
        return None
    claims: Claim | list[Equation | Isometry] | None = stage.program.check(stage)
    if not isinstance(claims, list):
        return claims
    return next(
        claim
        for claim in claims
        if needed <= {term.expr.output for term in _terms(claim) if term.expr.stage is stage}
    )


def claimed_with(stage: Stage, needed: set[int]) -> set[int]:
    """The outputs that a check of the ``needed`` ones reads: those that belong together."""
    claim = _claim(stage, needed)
    terms = _terms(claim) if isinstance(claim, Equation | Isometry) else []
    return {term.expr.output for term in terms if term.expr.stage is stage}


def _terms(claim: Equation | Isometry) -> list[Factor]:
    if isinstance(claim, Isometry):
        return [*claim.before, *claim.after]
    return [*claim.factors, claim.result]


def needed_whole(
    exprs: Sequence[Expr], stages: Sequence[Stage], regardless: bool
) -> dict[Stage, set[int]]:
    """A check reads all of a stage's output, so it must not be what makes most of it needed."""
    whole: dict[Stage, set[int]] = {}
    outputs: dict[int, set[int]] = {}

    def need(wanted: Sequence[Expr]) -> None:
        for expr in wanted:
            whole[expr.stage] = outputs.setdefault(expr.stage.id, set())
            whole[expr.stage].add(expr.output)

    need(exprs)
    for stage in reversed(stages):
        if regardless or (stage in whole and stage.program and stage.program.reads_all(stage)):
            need(stage.inputs)
    return whole


def _look_through(
    terms: list[Factor], claims: dict[Stage, Claim | None]
) -> tuple[list[Factor], list[Stage]]:
    """Probe the input of a stage that only passes it on, so that one check covers both stages."""
    passed: dict[Stage, None] = {}

    def earlier(factor: Factor) -> Factor:
        stage = factor.expr.stage
        claim = None if is_persisted(stage) else claims.get(stage)
        if not (isinstance(claim, Move) and (claim.transparent or _recuts(stage, factor))):
            return factor
        # Tiles that the stage drops must be among those that the equation does not read.
        dropped = claim.transparent and stage.layouts[0].empty != stage.inputs[0].layout.empty
        if factor.part == "all" and dropped:
            return factor
        passed[stage] = None
        return factor._replace(expr=stage.inputs[0].viewed(factor.expr.view))

    return list(map(earlier, terms)), list(passed)


def _recuts(stage: Stage, factor: Factor) -> bool:
    """Whether a stage only retiles a persisted matrix, which a probe can read at no extra cost."""
    return (
        stage.program is RETILE
        and factor.part == "all"
        and is_persisted(stage.inputs[0].stage)
        and stage.layouts[0].dtype == stage.inputs[0].layout.dtype
    )


def _probe(
    stage: Stage, claim: Equation | Isometry, terms: list[Factor], seed: int, sure: bool = True
) -> Stage:
    inputs, dtype = [term.expr for term in terms], stage.layouts[0].dtype
    if isinstance(claim, Isometry):
        return _check(isometry, inputs, dtype=dtype, seed=seed)
    parts, unknown = tuple(term.part for term in terms), claim.unknown
    return _check(probe, inputs, dtype=dtype, seed=seed, parts=parts, unknown=unknown, sure=sure)


def _check(program: Program, inputs: Sequence[Expr], **params: Any) -> Stage:
    """It is never shared: another job's verdict may be about blocks since made anew."""
    return replace(Stage.call(program, inputs, params, [VERDICT]), id=digest(fresh_token()))


def _work(stage: Stage, claim: Claim | None) -> float:
    if stage.program is None:
        return 0.0
    touching = sum(_cost(layout, 2 * FLOPS_PER_ENTRY, calls=1) for layout in stage.layouts)
    if not isinstance(claim, Equation | Isometry):
        return touching
    block = max(stage.layouts[0].rows.block * stage.layouts[0].cols.block, 1)
    inner = max(max(factor.expr.layout.cols.block for factor in _terms(claim)[:-1]), 1)
    return max(touching, claim.flops * (1 + CALL_FLOPS / (2 * block * inner)))


def _cost(
    layout: Layout, per_entry: float, triangle: bool = False, calls: int = _CALLS_A_BLOCK
) -> float:
    half = triangle or layout.empty in ("above", "below")
    entries = min(math.prod(layout.shape), _SPARSE_PENALTY * (layout.entries + sum(layout.shape)))
    touching = entries * per_entry * max(1, layout.dtype.itemsize / 8)
    return (touching + calls * CALL_FLOPS * _blocks(layout)) * (0.5 if half else 1)


def _blocks(layout: Layout) -> int:
    if layout.empty == "all":
        return 0
    return layout.rows.blocks * layout.cols.blocks
