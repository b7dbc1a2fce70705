"""What follows when a step raises, a check fails, or two runs of a vertex disagree.

A fault is repaired by computing again, elsewhere and under closer checks. If that mends it, the
node is to blame. If it does not, the fault is a bug, and the job fails with nothing delivered.
"""

from __future__ import annotations

import logging
import math

from madlinq.errors import FaultDetected
from madlinq.fgp.audits import REPEATS, Sketch, VertexRun, agree, verdict
from madlinq.net.failures import describe
from madlinq.net.messages import Failure, Fault, Key
from madlinq.scheduler import demand, jobs
from madlinq.scheduler.faults import invalidation
from madlinq.scheduler.faults.audits import Audit, Case
from madlinq.scheduler.frontier import Placement
from madlinq.scheduler.stages import StageState
from madlinq.scheduler.state import NodeState, Round, State

logger = logging.getLogger("madlinq.scheduler")

CHARGES = 3
"""A node that is to blame for this many faults gets no more work, unless it is the last."""


def failed(state: State, placement: Placement, failure: Failure) -> None:
    """Deal with an attempt that has ended in an exception."""
    stage, round = placement.stage, placement.round
    demand.end_placement(state, placement)
    if failure.kind == "step":
        _step_failed(state, placement, failure)
    elif failure.kind == "inconclusive":
        # A solution that is huge or not finite may be right, or be the very fault.
        if failure.summary == "solution" and _doubt_error(state, round, stage.covers[-1]):
            return
        for covered in stage.covers:
            covered.scrutiny.guards.pop(stage, None)
        for sink in stage.sinks:
            jobs.withdraw(state, sink)
    elif failure.kind in ("stage", "numerical") and _awaits_audits(state, placement):
        return
    elif failure.kind == "stage":
        _stage_failed(state, round, stage, failure)
    elif not (failure.kind == "numerical" and _doubt_error(state, round, stage)):
        jobs.fail(state, stage, failure)


def damaged(state: State, node: NodeState, key: Key) -> None:
    """A stored block no longer had its hash. The node has dropped it, so it is merely lost."""
    stage = state.stages.get(key[0])
    round = stage.round if stage is not None else None
    # A partial result has no stage, and a persisted block no round that still runs.
    rounds = [round] if round and round.active else [r for r in state.rounds if r.active]
    state.losses += 1
    name = stage.name if stage else "a partial result"
    fault = Fault(name, f"tile {key[1]}, block {key[2]}", node.name, "memory")
    for round in rounds:
        _record(state, round, fault)
    owners = {sink.round.client for sink in stage.sinks if sink.copies} if stage else set()
    for client in owners - {round.client for round in rounds}:
        client.untold += (fault,)
    _charge(state, node.name)


def succeeded(state: State, placement: Placement) -> None:
    """A vertex has come out right, so the nodes where it failed were at fault."""
    scrutiny, name = placement.stage.scrutiny, placement.node.name
    if not placement.replica:
        scrutiny.ran_on[name] = scrutiny.ran_on.get(name, True) and placement.unchecked_flops < 1
    case = scrutiny.cases.get(placement.vertex)
    if case is not None and not placement.replica:
        culprits, case.failed_on = case.failed_on, []
        if not case.runs:
            del scrutiny.cases[placement.vertex]
        for culprit in culprits:
            _charge(state, culprit)
    covers, graph = placement.stage.covers, placement.stage.graph
    if covers and graph is not None and placement.vertex == len(graph) - 1:  # The verdict.
        culprit, covers[-1].scrutiny.avoid = covers[-1].scrutiny.avoid, ""
        if culprit:
            _charge(state, culprit)
        for stage in covers:
            if stage.scrutiny.went_astray:
                stage.scrutiny.went_astray = False
                _record(state, placement.round, Fault(stage.name, "", "", "stage check"))


def sketched(state: State, placement: Placement, sketch: Sketch) -> Audit | None:
    """Take one side of an audit. Returns the audit if it can now be judged."""
    audit = placement.audit
    if audit is None or audit not in placement.round.audits:
        return None
    audit.sketches[placement] = sketch
    return audit if len(audit.sketches) == 2 else None


def judge(state: State, audit: Audit) -> None:
    primary = audit.primary
    stage, round, vertex = primary.stage, primary.round, primary.vertex
    if audit not in round.audits:
        return
    del round.audits[audit]
    cases = stage.scrutiny.cases
    case = cases.get(vertex) or Case()
    if case.blocks != audit.blocks:
        case.runs, case.blocks = [], audit.blocks
    case.runs += [VertexRun(p.node.name, audit.sketches[p]) for p in (primary, audit.replica)]
    case.audits += 1
    # A user's operation may have a right to differ; with every check on, not so as to repeat itself
    # on each node and yet disagree between them.
    erratic = not any(
        agree(a.sketch, b.sketch) for n, a in enumerate(case.runs) for b in case.runs[:n]
    )
    excused = primary.template.repeat == "may differ" and (erratic or round.budget < math.inf)
    outcome, culprits = verdict(case.runs, case.audits, state.charges, excused)
    if outcome == "stands":
        cases.pop(vertex, None)
        if stage in round.work:
            round.work[stage].checked += primary.unchecked_effort
        for culprit in culprits:
            _record(state, round, Fault(primary.template.name, primary.place, culprit, "audit"))
            _charge(state, culprit)
    elif outcome == "erratic":
        del cases[vertex]
        stage.scrutiny.erratic = True
        logger.warning("%s gives other results when it runs again", primary.template.name)
    elif outcome == "bug":
        nodes = ", ".join(dict.fromkeys(run.node for run in case.runs))
        round.tally.faults += (Fault(primary.template.name, primary.place, nodes, "audit"),)
        _give_up(state, stage, f"runs of {primary.template.name} on {nodes} keep disagreeing")
    elif stage.graph is not None:
        cases[vertex] = case
        invalidation.condemn(state, stage, invalidation.outputs_of(stage, stage.graph, vertex, -1))


def _awaits_audits(state: State, placement: Placement) -> bool:
    """Whether a failure may be due to an input that an audit is about to condemn.

    The vertex is then tried again. It waits only for the audits that were open when it first
    failed, since trying again can open others.
    """
    stage, round, vertex = placement.stage, placement.round, placement.vertex
    losses, audits = stage.scrutiny.awaited.pop(vertex, (-1, []))
    if losses != state.losses:
        audits = [
            audit
            for audit in round.audits
            if (audit.primary.stage.order, audit.primary.vertex) < (stage.order, vertex)
        ]
    audits = [audit for audit in audits if audit in round.audits and not audit.optional]
    if audits:
        stage.scrutiny.awaited[vertex] = state.losses, audits
    return bool(audits)


def _step_failed(state: State, placement: Placement, failure: Failure) -> None:
    """The node never let the block out, so there is nothing to condemn: it is only missing."""
    stage, name = placement.stage, placement.node.name
    state.losses += 1
    _record(state, placement.round, Fault(failure.where, failure.summary, name, "step check"))
    audit, case = placement.audit, stage.scrutiny.cases.get(placement.vertex) or Case()
    failures = state.charges.get(name, 0) + case.failed_on.count(name)
    if audit is not None and placement.replica and failures >= CHARGES:
        state.unjudged.pop(audit, None)  # An auditor that always fails must not hold the job up.
    if audit is not None and audit.primary in audit.sketches and audit.primary.thorough:
        _charge(state, name)  # The vertex has passed its step checks already.
        return
    stage.scrutiny.cases[placement.vertex] = case
    case.failed_on.append(name)
    untried = any(node.name not in case.failed_on for node in state.working_nodes())
    if len(set(case.failed_on)) >= REPEATS or (len(case.failed_on) >= REPEATS and not untried):
        nodes = ", ".join(dict.fromkeys(case.failed_on))
        how = f"failed its check {len(case.failed_on)} times, on {nodes}"
        _give_up(state, stage, f"{failure.where} (in {stage.name}) {how}")


def _stage_failed(state: State, round: Round, guard: StageState, failure: Failure) -> None:
    checked = guard.covers[-1]
    # The fault may as well be in the check itself.
    nodes = list({name: None for stage in (*guard.covers, guard) for name in stage.scrutiny.ran_on})
    again = guard.scrutiny.suspect
    sole = nodes[0] if len(nodes) == 1 else ""
    _record(state, round, Fault(checked.name, failure.summary, sole, "stage check"))
    if again:
        _give_up(state, guard, f"{checked.name} failed its check again, with every step checked")
    elif round.active:
        checked.scrutiny.avoid = sole
        _rerun(state, guard)


def _doubt_error(state: State, round: Round, stage: StageState) -> bool:
    """A wrong product can make a good matrix look indefinite before its guard has had a say."""
    if round.budget == math.inf or not stage.scrutiny.guards:
        return False
    guards = [s.stage for s in round.sinks if s.stage.covers and s.pending]
    guards = [g for g in guards if stage in g.covers or g.covers[-1].order <= stage.order]
    guards = [g for g in guards if not g.scrutiny.suspect]
    for guard in guards:
        _rerun(state, guard)
    stage.scrutiny.went_astray |= bool(guards)
    return bool(guards)


def _rerun(state: State, guard: StageState) -> None:
    for stage in (*guard.covers, guard):
        stage.scrutiny.suspect = True
        stage.scrutiny.ran_on.clear()
        invalidation.condemn(state, stage, None)


def _record(state: State, round: Round, fault: Fault) -> None:
    logger.info("%s", fault)
    round.tally.faults += (fault,)
    if round.active and round.on_fault == "raise":
        jobs.fail_round(state, round, describe(FaultDetected(str(fault))))


def _give_up(state: State, stage: StageState, reason: str) -> None:
    error = FaultDetected(f"{reason}. A fault that repeats is a bug, so nothing is delivered")
    jobs.fail(state, stage, describe(error))
    stage.scrutiny.cases.clear()


def _charge(state: State, name: str) -> None:
    """From its first fault on, all of a node's steps are checked, and unchecked ones are redone."""
    first = name not in state.charges
    state.charges[name] = state.charges.get(name, 0) + 1
    node = state.nodes.get(name)
    if state.charges[name] == CHARGES:
        logger.warning("node %s keeps producing faults, and gets no more work", name)
    review_bars(state)
    if node is not None and (first or node.barred):
        _redo_unchecked(state, node)


def _redo_unchecked(state: State, node: NodeState) -> None:
    name = node.name
    for placement in list(node.placements.values()):
        if placement.round.budget and (node.barred or not placement.thorough):
            placement.stage.scrutiny.ran_on[name] = placement.thorough
            demand.end_placement(state, placement, abort=True)
    for round in [round for round in state.rounds if round.active and round.budget]:
        for stage in round.work:
            scrutiny = stage.scrutiny
            if not scrutiny.ran_on.pop(name, True) and not scrutiny.guards:
                invalidation.condemn(state, stage, None)


def review_bars(state: State) -> None:
    staying = [node for node in state.nodes.values() if not node.leaving]
    good = any(state.charges.get(node.name, 0) < CHARGES for node in staying)
    for node in staying:
        node.barred = good and state.charges.get(node.name, 0) >= CHARGES
        state.roomy[node] = None
