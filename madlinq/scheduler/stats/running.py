"""The steps that are under way, as the page shows them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from madlinq.net.core import TICK_S
from madlinq.scheduler.activity import RunningStep, running_steps, steps_on
from madlinq.scheduler.stages import StageState
from madlinq.scheduler.state import NodeState, State
from madlinq.scheduler.stats.grid import ProgressGrid
from madlinq.scheduler.stats.record import CHECKS, JobRecord

MAX_STEPS = 200


def listing(state: State) -> list[dict[str, Any]]:
    """Those that have run longest."""
    steps = sorted(running_steps(state), key=lambda step: step.since_s)[:MAX_STEPS]
    return [_plain(state, x) | {"job": x.job, "abandoned": x.abandoned} for x in steps]


def note(state: State, records: Iterable[JobRecord], ending: bool = False) -> None:
    """Enter each job's own. When it is ``ending``, the step that has just failed counts too."""
    steps = (step for node in state.nodes.values() for step in node.running)
    by_job: dict[int, list[RunningStep]] = {}
    for step in sorted(steps if ending else running_steps(state), key=lambda step: step.since_s):
        if not step.abandoned:
            by_job.setdefault(step.job, []).append(step)
    for record in records:
        if record.state == "running":
            own = by_job.get(record.id, [])[:MAX_STEPS]
            record.running = tuple([_of_job(state, step, record) for step in own])


def cut_short(state: State, node: NodeState) -> None:
    """The time of the steps that a lost node was running stays on record."""
    heard_s = state.outbox.now_s - max(0, min(node.silent_ticks, node.unvouched_ticks) - 1) * TICK_S
    records = {record.id: record for record in state.journal.running.values()}
    for step in steps_on(node):
        if not step.abandoned and step.job in records and heard_s > step.since_s:
            name = _plain(state, step)["operation"]
            records[step.job].cut_short(node.info, name, step.since_s, heard_s)


def grid_of(record: JobRecord, stage: StageState) -> ProgressGrid | None:
    if stage.cells is not None and not (stage.grid and stage.grid.left is stage.cells.steps):
        stage.grid = record.open_grid(stage.id, stage.name, stage.cells)
    return stage.grid


def _plain(state: State, step: RunningStep) -> dict[str, Any]:
    placement = state.nodes[step.node].placements.get(step.attempt)
    checks = placement is not None and (placement.replica or placement.stage.covers)
    cells = placement.stage.cells if placement else None
    return {
        "operation": CHECKS if checks else step.operation,
        "stage": step.stage,
        "tile": cells.place(placement.vertex) if placement and cells else "",
        "node": step.node,
        "seconds": round(state.outbox.now_s - step.since_s, 3),
    }


def _of_job(state: State, step: RunningStep, record: JobRecord) -> dict[str, Any]:
    told = _plain(state, step) | {"start_s": round(step.since_s - record.started_s, 4)}
    placement = state.nodes[step.node].placements.get(step.attempt)
    if placement is not None and told["operation"] != CHECKS:
        stage = placement.stage
        if stage.cells is not None and (grid := grid_of(record, stage)) is not None:
            told |= {"grid": grid.id, "cell": stage.cells.of_vertex[placement.vertex]}
    return told
