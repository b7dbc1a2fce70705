"""All that is remembered of one job. Its client is sent a copy, to make a report of.

The client hands that copy to a scheduler that has restarted, which carries on with it.
"""

from __future__ import annotations

import zlib
from collections import deque
from typing import Any, Literal, NamedTuple

from madlinq.net.messages import NodeInfo, Outcome
from madlinq.plan.stage import Converging
from madlinq.scheduler.stats.account import Account
from madlinq.scheduler.stats.failure import clip, explain
from madlinq.scheduler.stats.grid import Cells, ProgressGrid
from madlinq.scheduler.stats.iterations import Residuals
from madlinq.scheduler.stats.timeline import Timeline
from madlinq.scheduler.stats.usage import Moved, Series, columns

CHECKS = "checks"
"""What the steps of guards and audits are entered as."""
MAX_GRIDS = 8
MAX_UNSETTLED = 256
MAX_EVENTS = 200
RECORD_EVERY_S = (0.25, 2.0)
"""The least and the most time between the copies that a client is sent."""
_MAX_OPERATIONS = 64
_NO_FAILURE = explain(None)


class Event(NamedTuple):
    time_s: float
    kind: Literal[
        "joined", "left", "lost", "fault", "failed", "restart", "published", "unpublished"
    ]
    node: str
    text: str


def plain_events(events: deque[Event], origin_s: float) -> list[dict[str, Any]]:
    in_order = sorted(events, key=lambda event: event.time_s)
    return [{**e._asdict(), "time_s": round(e.time_s - origin_s, 4)} for e in in_order]


class JobRecord:
    # Most jobs never change these, and do not pay for setting them.
    state: Outcome = "running"
    failure = _NO_FAILURE
    waiting = ""
    progress = 0.0
    rounds = nodes_lost = 0
    running: tuple[dict[str, Any], ...] = ()
    """The steps that are under way, or were when it failed or was cancelled."""
    gaps: tuple[tuple[float, float], ...] = ()
    """The stretches of its time of which nothing is on record."""
    company: tuple[str, ...] = ()
    """The first few of the jobs that ran at the same time."""
    awaited: tuple[NodeInfo, ...] = ()
    """The nodes that it had before a restart, until it is known which of them are back."""
    residuals: Residuals | None = None

    def __init__(self, id: int, owner: tuple[str, int], name: str, started_s: float) -> None:
        self.id = id
        self.owner = owner
        """Its client, and that client's number for it."""
        self.name = clip(name)
        self.started_s = started_s
        self.due_s = started_s + RECORD_EVERY_S[0]
        self.sampled = Moved(started_s, 0, 0)
        self.account = Account()
        self.timeline = Timeline()
        self.series = Series()
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self.operations: dict[str, list[float]] = {}
        """The seconds, steps and steps redone of each."""
        self.grids: dict[int, ProgressGrid] = {}
        """By stage."""
        self._opened = 0
        self.unsettled: list[
            tuple[NodeInfo, str, float, float, int, int, ProgressGrid | None, int]
        ] = []
        """The node, operation, end, duration, count, count redone, grid and cell of some steps."""

    def open_grid(self, stage: int, name: str, cells: Cells) -> ProgressGrid:
        """A stage's grid. It takes the place of a finished one of its name, or of the least."""
        grids = self.grids
        if stage not in grids:
            if len(grids) == MAX_GRIDS:
                self.settle()
                del grids[min(grids, key=lambda key: grids[key].worth(name))]
            self._opened += 1
            grids[stage] = ProgressGrid(self._opened, name, cells)
        grids[stage].left = cells.steps
        return grids[stage]

    def note(self, event: Event) -> None:
        self.events.append(event)
        self.nodes_lost += event.kind == "lost"

    def cut_short(self, node: NodeInfo, operation: str, start_s: float, end_s: float) -> None:
        """Enter the time of a step whose end will never be reported."""
        self.unsettled.append((node, operation, end_s, end_s - start_s, 0, 0, None, 0))

    def resume(self, started_s: float, now_s: float, account: Account) -> None:
        """Go on by another scheduler's clock, from a copy that is older than the ``account``."""
        end_s = self.started_s + self.account.seconds
        for step in self.running:
            node = NodeInfo(step["node"], "", 0, len(self.running), 0)
            self.cut_short(node, step["operation"], end_s - step["seconds"], end_s)
        self.settle()
        shift_s, self.started_s = started_s - self.started_s, started_s
        shifted = [event._replace(time_s=event.time_s + shift_s) for event in self.events]
        self.events = deque(shifted, MAX_EVENTS)
        self.gaps = (*self.gaps[-MAX_EVENTS:], (self.account.seconds, now_s - started_s))
        self.account, self.due_s, self.state = account, now_s, "running"
        self.running, self.failure = (), _NO_FAILURE
        for grid in self.grids.values():
            grid.interrupt()

    def settle(self) -> None:
        """Enter the steps that wait. In a batch they cost a fraction of what they do one by one."""
        operations, timeline = self.operations, self.timeline
        for node, name, now_s, busy_s, steps, again, grid, cell in self.unsettled:
            now_s -= self.started_s
            totals = operations.get(name)
            if totals is None:
                name = name if len(operations) < _MAX_OPERATIONS else "other"
                totals = operations.setdefault(name, [0.0, 0, 0])
            totals[0] += busy_s
            totals[1] += steps
            totals[2] += again
            span = [now_s - busy_s, now_s, busy_s, steps, again, name]
            timeline.add(node.name, node.threads, span)
            if grid is not None:
                grid.add(cell, node.name, now_s, busy_s, steps, again)
        self.unsettled.clear()

    @property
    def key(self) -> str:
        """It names the job under any scheduler, whereas each gives out numbers of its own."""
        return f"{zlib.crc32(repr(self.owner).encode()):08x}"

    def summary(self) -> dict[str, Any]:
        told = ("id", "key", "name", "state", "waiting", "progress", "rounds", "nodes_lost")
        latest = self.residuals and self.residuals.latest
        return {
            **{name: getattr(self, name) for name in told},
            **figures(self.account),
            "begun": bool(self.account.steps or self.running),
            "error": self.failure["error"],
            "convergence": str(Converging(*latest[1:])) if latest else "",
        }

    def detail(self) -> dict[str, Any]:
        return self.summary() | {
            **self.failure,
            "running": self.running,
            "gaps": self.gaps,
            "company": self.company,
            "residuals": self.residuals.points() if self.residuals else [],
            "operations": [
                {"name": name, "busy_s": busy_s, "steps": steps, "steps_redone": again}
                for name, (busy_s, steps, again) in self.operations.items()
            ],
            "grids": [grid.plain() for grid in self.grids.values()],
            "timeline": self.timeline.plain(),
            "usage": columns(self.series.samples(), 0.0),
            "events": plain_events(self.events, self.started_s),
        }


def figures(account: Account) -> dict[str, Any]:
    public = {name: value for name, value in vars(account).items() if not name.startswith("_")}
    return public | {"faults": len(account.faults), "coverage_known": bool(account._flops)}
