"""All that is remembered of one job. Its client is sent a copy, to make a report of."""

from __future__ import annotations

from collections import deque
from typing import Any, Literal, NamedTuple

from madlinq.net.messages import NodeInfo, Outcome
from madlinq.scheduler.stats.account import Account
from madlinq.scheduler.stats.grid import Cells, ProgressGrid
from madlinq.scheduler.stats.timeline import Timeline
from madlinq.scheduler.stats.usage import Series, columns

CHECKS = "checks"
"""What the steps of guards and audits are entered as."""
MAX_GRIDS = 8
MAX_UNSETTLED = 256
MAX_EVENTS = 200
MAX_TEXT = 2000
_MAX_OPERATIONS = 64


class Event(NamedTuple):
    time_s: float
    kind: Literal["joined", "left", "lost", "fault", "failed"]
    node: str
    text: str

    def plain(self, origin_s: float) -> dict[str, Any]:
        return {**self._asdict(), "time_s": round(self.time_s - origin_s, 4)}


class JobRecord:
    def __init__(self, id: int, name: str, started_s: float) -> None:
        self.id = id
        self.name = name[:MAX_TEXT]
        self.started_s = self.shared_s = started_s
        self.state: Outcome = "running"
        self.error = self.waiting = self.convergence = ""
        self.progress = 0.0
        self.rounds = 0
        self.account = Account()
        self.timeline = Timeline()
        self.series = Series()
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self.operations: dict[str, list[float]] = {}
        """The seconds, steps and steps redone of each."""
        self.grids: dict[tuple[str, int], ProgressGrid] = {}
        """By stage name and order."""
        self.unsettled: list[
            tuple[NodeInfo, str, float, float, int, int, ProgressGrid | None, int]
        ] = []
        """The node, operation, end, duration, count, count redone, grid and cell of some steps."""

    def open_grid(self, name: str, order: int, cells: Cells) -> ProgressGrid:
        """A stage's grid. It takes the place of its like in an earlier round, or of the least."""
        grids = self.grids
        if (name, order) not in grids:
            if len(grids) == MAX_GRIDS:
                self.settle()
                like = (key for key in grids if key[0] == name and grids[key].cells)
                least = min(grids, key=lambda key: grids[key].busy_s)
                del grids[next(like, least)]
            grids[name, order] = ProgressGrid(name, cells)
        return grids[name, order]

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
                grid.add(cell, node.name, now_s, busy_s, steps - again, again)
        self.unsettled.clear()

    def summary(self) -> dict[str, Any]:
        told = ("id", "name", "state", "error", "waiting", "progress", "convergence", "rounds")
        return {name: getattr(self, name) for name in told} | figures(self.account)

    def detail(self) -> dict[str, Any]:
        return self.summary() | {
            "operations": [
                {"name": name, "busy_s": busy_s, "steps": steps, "steps_redone": again}
                for name, (busy_s, steps, again) in list(self.operations.items())
            ],
            "grids": [{"id": key[1], **grid.plain()} for key, grid in list(self.grids.items())],
            "timeline": self.timeline.plain(),
            "usage": columns(self.series.samples(), self.started_s),
            "events": [event.plain(self.started_s) for event in list(self.events)],
        }


def figures(account: Account) -> dict[str, Any]:
    public = {name: value for name, value in vars(account).items() if not name.startswith("_")}
    return public | {"faults": len(account.faults)}
