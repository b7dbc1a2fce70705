"""How long things take. Every duration in a simulation comes from here."""

from __future__ import annotations

from collections.abc import Iterable
from random import Random

from madlinq.checks.steps import estimate
from madlinq.net.core import TICK_S, Finished, Task
from madlinq.net.pool import execute
from madlinq.node.steps import Compute, Outcome
from madlinq.ops.operation import FLOPS_PER_ENTRY
from madlinq.plan.layout import Layout

_PRODUCT_S = 0.06
"""The time for the product of two of a job's largest blocks. Even a small job then lasts for
several ticks, so that deadlines pass while it runs."""
_MOST_PRODUCTS = 30
"""A step that does a whole iteration would otherwise fill a run with heartbeats."""
_TRANSFER_S = 0.01
_CHORE_S = 0.01
_STRAGGLERS = 0.02


class Timing:
    """Durations that vary by the seed, scaled to the job and not to any real hardware."""

    tick_s = TICK_S
    event_s = 0.0
    """What the scheduler spends on an event."""

    def __init__(self, layouts: Iterable[Layout], rng: Random) -> None:
        shapes = [(layout.rows.block or 1, layout.cols.block or 1) for layout in layouts]
        rows, cols = max(shapes, key=lambda shape: shape[0] * shape[1], default=(1, 1))
        flops = rows * cols * max(2.0 * min(rows, cols), 4 * FLOPS_PER_ENTRY)
        self._flops_a_second = flops / _PRODUCT_S
        self._bytes_a_second = 8 * rows * cols / _TRANSFER_S * rng.choice((0.2, 1, 5))
        self._latency_s = rng.choice((0.0005, 0.004, 0.02))
        self._wake_s = rng.choice((0.0005, 0.003, 0.01))
        self._random = rng.random

    def latency_s(self) -> float:
        return self._latency_s * (0.2 + 1.6 * self._random())

    def transfer_s(self, nbytes: int) -> float:
        return nbytes / self._bytes_a_second

    def wake_s(self) -> float:
        """From an event to its actor's turn. The longer it is, the longer the batches."""
        return self._wake_s * (0.1 + self._random())

    def task_s(self, task: Task) -> float:
        usual_s = task.step.flops / self._flops_a_second if isinstance(task, Compute) else _CHORE_S
        usual_s = min(usual_s, _MOST_PRODUCTS * _PRODUCT_S)
        return usual_s * (10 if self._random() < _STRAGGLERS else 2 * self._random())

    def execute(self, task: Task, seconds: float) -> Finished:
        """Run a task, and have it report that it took this long."""
        finished = execute(task)
        if isinstance(finished.result, Outcome):
            check_s = seconds * _check_share(task) if finished.result.check_s else 0.0
            finished.result = finished.result._replace(seconds=seconds, check_s=check_s)
        return finished


def _check_share(task: Task) -> float:
    """Checks are charged their estimates, since a real clock would make no two runs alike."""
    checked = isinstance(task, Compute) and task.care is not None and task.care.seed is not None
    return estimate(task.step) if isinstance(task, Compute) and checked else 0.01
