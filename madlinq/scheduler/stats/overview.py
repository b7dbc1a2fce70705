"""The cluster at a glance, as plain values: for the dashboard and for ``madlinq status``."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from madlinq.scheduler.activity import steps_on
from madlinq.scheduler.state import NodeState, State
from madlinq.scheduler.stats import running
from madlinq.scheduler.stats.record import plain_events
from madlinq.scheduler.stats.usage import columns

_MAX_JOBS = 200
_SILENT_TICKS = 3


def overview(state: State) -> dict[str, Any]:
    """Times count from now, so those of the past are negative."""
    journal, now_s = state.journal, state.outbox.now_s
    outcomes = {name: journal.outcomes[name] for name in ("done", "failed", "cancelled")}
    running.note(state, journal.running.values())
    jobs = sorted(journal.jobs(), key=lambda record: record.state != "running")
    return {
        "epoch": state.epoch,
        "restarted": journal.restarted,
        "dashboard": state.dashboard,
        "uptime_s": now_s - journal.started_s,
        "clients": sum(client.link is not None for client in state.clients.values()),
        "nodes": [_node(state, node) for _, node in sorted(state.nodes.items())],
        "job_counts": {"running": len(journal.running), **outcomes},
        "jobs_waiting": sum(bool(record.waiting) for record in journal.running.values()),
        "jobs": [
            record.summary() | {"started_s": record.started_s - now_s}
            for record in jobs[:_MAX_JOBS]
        ],
        "unlisted": len(jobs[_MAX_JOBS:]),
        "running": running.listing(state),
        "published": state.list_published(),
        "totals": dict(journal.totals),
        "usage": columns(list(journal.recent), now_s),
        "events": plain_events(journal.events, now_s),
    }


def job_detail(state: State, id: int) -> dict[str, Any] | None:
    """One job with its pictures, whose times count from its start."""
    for record in state.journal.jobs():
        if record.id == id:
            running.note(state, [record])
            return record.detail() | {"started_s": record.started_s - state.outbox.now_s}
    return None


def _node(state: State, node: NodeState) -> dict[str, Any]:
    gauge = state.journal.gauges[node.name]
    read = ("cores", "memory_bytes", "disk_bytes", "received_bytes", "spilled_bytes")
    busy = "working" if node.placements or steps_on(node) else "idle"
    if min(node.silent_ticks, node.unvouched_ticks) > _SILENT_TICKS:
        busy = "silent"
    return {
        **asdict(node.info),
        **{name: getattr(gauge, name) for name in read},
        "state": "barred" if node.barred else "leaving" if node.leaving else busy,
        "vertices": len(node.placements),
        "faults": state.charges.get(node.name, 0),
    }
