"""The cost model: what the machines of a cost-only run can do, and so how long things take."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np

from madlinq.checks.steps import estimate
from madlinq.net.core import Finished, Task
from madlinq.node.disk_tasks import Read, Spilled, Write
from madlinq.node.steps import Compute, Outcome
from madlinq.ops.blocks import Block
from madlinq.sim.timing import Timing

_WAKE_S = 5e-5
_CHORE_S = 1e-3
_FILE = b"\0"
"""A spill file holds one byte in place of a block, which is enough to be damaged or deleted."""


@dataclass(frozen=True, kw_only=True)
class Hardware:
    """The defaults are the MadLINQ paper's machines."""

    gflops: float = 9.0
    """Of one core: 90% of the 4 flops a cycle of a 2.5 GHz Xeon L5420."""
    gbit: float = 1.0
    """Of each machine's link, each way. The switch is never the limit."""
    disk_mb_s: float = 100.0
    """Of each of a node's two disks."""
    latency_s: float = 1e-4
    event_s: float = 1e-4
    """What the scheduler spends on each message."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if not (isinstance(value, int | float) and 0 < value < math.inf):
                raise ValueError(f"{field.name} must be a finite number above 0, not {value!r}")

    @property
    def link_bytes_s(self) -> float:
        return self.gbit * 1e9 / 8


class Costs(Timing):
    """Durations from the hardware. No kernel runs, and no block has any data."""

    def __init__(self, hardware: Hardware, tick_s: float, rng: Random) -> None:
        self.tick_s = tick_s
        self.event_s = hardware.event_s
        self._hardware = hardware
        self._latency_s = hardware.latency_s
        self._bytes_a_second = hardware.link_bytes_s
        self._random = rng.random

    def wake_s(self) -> float:
        return _WAKE_S

    def task_s(self, task: Task) -> float:
        if isinstance(task, Compute):
            return sum(self._step_s(task))
        if isinstance(task, Read | Write):
            return float(task.entry.nbytes / (self._hardware.disk_mb_s * 1e6))
        return _CHORE_S

    def execute(self, task: Task, seconds: float) -> Finished:
        if isinstance(task, Compute):
            results = [hollow(form.shape, form.dtype) for form in task.step.call.results]
            kernel_s, check_s = self._step_s(task)
            digests: list[int | None] = [None] * len(results)
            return Finished(task, Outcome(results, digests, kernel_s, check_s, check_s > 0))
        if isinstance(task, Write):
            task.disk.write(task.file, [memoryview(_FILE)])
            shape, dtype = task.block.shape, task.block.dtype
            return Finished(task, Spilled(task.file, shape, ((shape, dtype),), 0))
        if isinstance(task, Read):
            return _read(task)
        return super().execute(task, seconds)

    def _step_s(self, task: Compute) -> tuple[float, float]:
        kernel_s = task.step.flops / (self._hardware.gflops * 1e9)
        checked = task.care is not None and task.care.seed is not None
        return kernel_s, kernel_s * estimate(task.step) if checked else 0.0


def _read(task: Read) -> Finished:
    found = bytearray(len(_FILE))
    try:
        task.disk.read(task.spilled.file, [memoryview(found)])
    except OSError as error:
        return Finished(task, None, error)
    if found != _FILE:
        return Finished(task, None, OSError("the spill file is damaged"))
    return Finished(task, hollow(*task.spilled.arrays[0]))


@lru_cache(maxsize=256)
def hollow(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Block:
    """A block that has the size of a real one, and takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)
