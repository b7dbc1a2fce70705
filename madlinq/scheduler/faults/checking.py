"""How closely each placement is checked, and the accounts of what was covered and what it cost."""

from __future__ import annotations

import math

from madlinq.checks import steps
from madlinq.net.messages import Advanced, Checking
from madlinq.plan.block_graph import Template
from madlinq.plan.graph import Graph
from madlinq.scheduler import load
from madlinq.scheduler.faults.audits import Coverage
from madlinq.scheduler.frontier import Placement
from madlinq.scheduler.stages import StageState
from madlinq.scheduler.state import NodeState, Round, State

_AUDIT_COST = 3.0
"""An audit runs a vertex again, and also has its inputs sent to another node."""
_IDLE_FLOPS_PER_ENTRY = 300
_IDLE_FLOPS = 1e8
"""To audit a vertex on idle threads is worth the sketches only if it does this much arithmetic."""


def choose_node(state: State, stage: StageState, vertex: int, proposed: NodeState) -> NodeState:
    """Run a suspect vertex where it has been tried least."""
    case = stage.scrutiny.cases.get(vertex)
    if case is None and proposed.name != stage.scrutiny.avoid:
        return proposed
    tried = [stage.scrutiny.avoid]
    if case is not None:
        tried += case.failed_on + [run.node for run in case.runs]
    return min(
        state.working_nodes(),
        key=lambda node: (
            (state.charges.get(node.name, 0), tried.count(node.name), node is not proposed)
            if case is not None and case.runs
            else (tried.count(node.name), 0, node is not proposed)
        ),
        default=proposed,
    )


def choose_auditor(state: State, placement: Placement) -> tuple[NodeState, bool] | None:
    """The node that is to run a vertex a second time, if any, and whether that is optional."""
    stage, round, node = placement.stage, placement.round, placement.node
    scrutiny, template = stage.scrutiny, placement.template
    guarded = (scrutiny.guards or stage.covers) and not scrutiny.suspect
    if not round.budget or guarded or scrutiny.erratic:
        return None
    case = scrutiny.cases.get(placement.vertex)
    disputed = case is not None and bool(case.runs)
    if (disputed or _is_recomputed(template)) and len(state.nodes) > 1:
        others = [other for other in state.working_nodes() if other is not node]
        calls = len(template.plan(placement.left).steps) * steps.CALL_FLOPS
        cost = _AUDIT_COST * (placement.flops + 3 * calls)
        round.allowance.earn(placement.flops + calls, round.share)
        suspect = scrutiny.suspect or node.name in state.charges
        wanted = disputed or suspect or round.share == math.inf
        if others and (wanted or round.allowance.spend(cost)):
            tried = [run.node for run in case.runs] if case else []
            return min(others, key=lambda n: (tried.count(n.name), load.busyness(n))), False
    if disputed:
        return node, False
    width = min(placement.left.bit_count(), node.info.threads)
    entries = sum(form.size for form in template.call.results)
    heavy = placement.flops >= max(_IDLE_FLOPS, _IDLE_FLOPS_PER_ENTRY * entries)
    # One thread stays free, since a vertex that this one makes ready must not wait for an audit.
    idle = not (round.queue or stage.undivided) and node.width + 2 * width < node.info.threads
    checked = scrutiny.suspect or round.share == math.inf
    if heavy and idle and template.predictable and not (checked or placement.pulled):
        return node, True
    return None


def _is_recomputed(template: Template) -> bool:
    """Whether some step has no check of its own, so that only another node can vouch for it."""
    return any(steps.own_check(call) is None for call in template.calls)


def instructions(state: State, placement: Placement, graph: Graph) -> Checking | None:
    stage, round, vertex = placement.stage, placement.round, placement.vertex
    if not round.budget:
        return None
    scrutiny = stage.scrutiny
    suspect = scrutiny.suspect or vertex in scrutiny.cases or placement.node.name in state.charges
    thorough = suspect or (round.budget == math.inf and not stage.covers)
    if stage.covers:
        # A wrong step in a check only raises a false alarm, which a second run clears.
        share = math.inf if suspect else 0.0
    elif thorough:
        share = math.inf
    elif scrutiny.guards or (len(state.nodes) > 1 and _is_recomputed(placement.template)):
        share = 0.0
    else:
        share = round.share
    # A guard may have probed one copy of a result while its readers got a recomputed one, or the
    # other way round. Hashes tell whether the two were the same.
    probed = any(source is stage for guard in scrutiny.guards for source, _ in guard.inputs)
    results = probed and any(n in graph.position for n in graph.outputs(vertex))
    audited = placement.audit is not None
    if not (share or thorough or results or audited):
        return None
    return Checking(share, thorough, results, audited, placement.replica)


def account(placement: Placement, flops: float, seconds: float) -> None:
    """Enter steps that have been run."""
    stage, round = placement.stage, placement.round
    if placement.replica or stage.covers:
        if placement.audit is None or not placement.audit.optional:
            round.tally.check_s += seconds
            round.tally.guard_s += seconds if stage.covers else 0.0
        return
    round.tally.work_s += seconds
    if stage not in round.work:
        round.work[stage] = Coverage(stage.name)
    round.work[stage].flops += flops
    round.work[stage].effort += (effort := _effort(stage, flops, seconds))
    placement.unchecked_flops += flops
    placement.unchecked_effort += effort


def account_checks(placement: Placement, news: Advanced) -> None:
    """Enter the checks of steps that have been entered."""
    round, steps = placement.round, placement.template.steps
    if placement.audit is None or not placement.audit.optional:
        round.tally.check_s += news.check_s
    if not (placement.replica or placement.stage.covers) and news.checked:
        flops, all_flops = (sum(steps[k].flops for k in x) for x in (news.checked, news.steps))
        effort = _effort(placement.stage, flops, news.seconds * flops / (all_flops or 1))
        round.work[placement.stage].checked += effort
        placement.unchecked_flops -= flops
        placement.unchecked_effort -= effort


def _effort(stage: StageState, flops: float, seconds: float) -> float:
    """How some steps weigh within their stage. The flops of a sparse step are only guessed."""
    sparse = any(source.layouts[output].sparse for source, output in stage.inputs)
    return seconds if sparse else flops


def coverage(round: Round, passed: bool) -> tuple[tuple[str, float, float], ...]:
    """By operation, the flops that a round spent and how many were under a check."""
    totals: dict[str, tuple[float, float]] = {}
    for stage, work in round.work.items():
        covered = work.flops if passed and stage.scrutiny.guards else work.checked_flops
        before = totals.get(work.name, (0.0, 0.0))
        totals[work.name] = (before[0] + work.flops, before[1] + covered)
    return (*round.tally.coverage, *((name, *sums) for name, sums in totals.items()))
