"""Deciding which steps to check on this node, by what steps and checks have cost so far."""

from __future__ import annotations

import math
from collections.abc import Sequence

from madlinq.checks import steps as checks
from madlinq.checks.budget import Allowance
from madlinq.checks.verdicts import CheckFailed, Inconclusive, StepFailed
from madlinq.net.failures import describe
from madlinq.net.messages import Failure
from madlinq.node.steps import Care, Outcome
from madlinq.node.store import Entry
from madlinq.node.vertex import Vertex
from madlinq.plan.block_graph import Step

_FLOPS_A_SECOND = 3e10
_SHORT_JOB_S = 0.1
"""A job's first checks may be paid from what this much work will earn."""
_HOPE = 1.5
"""Estimates are rough, and what is measured ends any overspending."""
_JOBS_KEPT = 64
_TIMINGS_KEPT = 4096


class Inspector:
    def __init__(self) -> None:
        self._allowances: dict[int, Allowance] = {}
        self._seconds: dict[tuple[str, int], tuple[float, float]] = {}
        """What each kind of step takes, and what its check does."""

    def plan(
        self, vertex: Vertex, number: int, inputs: Sequence[Entry]
    ) -> tuple[Care | None, float]:
        """What to do around a step, and what that has been charged to its job's allowance."""
        checking, template = vertex.order.checking, vertex.template
        if checking is None and template.repeat == "same":
            return None, 0.0
        writes = template.flow.writes[number]
        outputs = template.repeat != "same" or (checking is not None and checking.hash_outputs)
        sealed = checking is not None and checking.sealed
        care = Care([sealed or (outputs and slot in template.output_of) for slot in writes])
        if checking is None:
            return care, 0.0
        if sealed:
            care = care._replace(digests=[entry.digest for entry in inputs])
        if checking.sketch:
            care = care._replace(sketched=[vertex.outputs.get(slot) for slot in writes])
        step = template.steps[number]
        checked = care._replace(seed=(vertex.order.attempt, number))
        if self._pays_its_way(vertex, step, checking.share):
            return checked, 0.0
        charged_s = 0.0
        if checking.share and (foreseen := self._foresee(step)):
            # What a step will earn is advanced, or the last steps of a job would earn in vain.
            step_s, cost_s = foreseen
            allowance, charged_s = self._allowance(vertex), -checking.share * step_s
            allowance.settle(-charged_s, 0.0)
            if allowance.spend(cost_s):
                return checked, charged_s + cost_s
        return (care if sealed or checking.sketch or any(care.hashed) else None), charged_s

    def observe(self, vertex: Vertex, step: Step, outcome: Outcome, charged_s: float) -> None:
        checking = vertex.order.checking
        if checking is None or not 0 < checking.share < math.inf:
            return
        allowance = self._allowance(vertex)
        allowance.earn(outcome.seconds, checking.share)
        allowance.settle(charged_s, outcome.check_s)
        if len(self._seconds) > _TIMINGS_KEPT:
            self._seconds.clear()
        kind, check_s = _kind(step), outcome.check_s
        if not (charged_s > 0 or outcome.checked):
            guess_s = outcome.seconds * checks.estimate(step)
            check_s = (self._seconds.get(kind, (0.0, guess_s))[1] + guess_s) / 2
        self._seconds[kind] = outcome.seconds, check_s

    def _pays_its_way(self, vertex: Vertex, step: Step, share: float) -> bool:
        """A check that its own step should pay for need not wait for earlier steps to earn it."""
        if not 0 < share < math.inf:
            return share > 0
        cheap = step.call.op.predictable and checks.estimate(step) < min(1, _HOPE * share)
        return cheap and self._allowance(vertex).solvent(_SHORT_JOB_S, share)

    def _foresee(self, step: Step) -> tuple[float, float] | None:
        """The seconds that a step will take, and its check."""
        if known := self._seconds.get(_kind(step)):
            return known
        # A user's operation, or one on sparse blocks, may take any time, so see it run once first.
        step_s = (step.flops + checks.CALL_FLOPS) / _FLOPS_A_SECOND
        foreseen = step.call.op.predictable and not checks.meets_sparse(step.call)
        return (step_s, step_s * checks.estimate(step)) if foreseen else None

    def _allowance(self, vertex: Vertex) -> Allowance:
        job = vertex.order.job
        if job not in self._allowances:
            if len(self._allowances) == _JOBS_KEPT:
                del self._allowances[next(iter(self._allowances))]
            self._allowances[job] = Allowance()
        return self._allowances[job]


def _kind(step: Step) -> tuple[str, int]:
    """Steps of about one size are timed together, since no two sparse ones are quite alike."""
    return step.call.op.name, round(4 * math.log2(1 + step.flops))


def failure_of(error: BaseException, operation: str, node: str) -> Failure:
    """How to tell the scheduler about an exception from a step."""
    if isinstance(error, StepFailed):
        return Failure(str(error), "", operation, None, "step")
    if isinstance(error, CheckFailed | Inconclusive):
        kind = "stage" if isinstance(error, CheckFailed) else "inconclusive"
        return Failure(str(error), "", operation, None, kind)  # type: ignore[arg-type]
    return describe(error, f"{operation} on {node}")
