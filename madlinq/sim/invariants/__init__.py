"""The properties that hold throughout a run, one checker each.

After an event only the actor that handled it is checked; the scheduler, once it has settled.
"""

from __future__ import annotations

from madlinq.net import core as c
from madlinq.net import messages as m
from madlinq.node.daemon import NodeCore
from madlinq.scheduler.core import SchedulerCore
from madlinq.sim.invariants.equations import Equations
from madlinq.sim.invariants.facts import Facts
from madlinq.sim.invariants.generations import Generations
from madlinq.sim.invariants.memory import Memory
from madlinq.sim.invariants.vertices import Vertices
from madlinq.sim.process import Process

_BEATS = (m.Heartbeat, m.Vitals, m.Watch)


class _OnScheduler:
    def __init__(self, core: SchedulerCore) -> None:
        self._facts = Facts(core.state)
        self._equations = Equations(core.state)
        self._generations = Generations()
        self._stirred = False

    def check(self, event: c.Event, commands: list[c.Command]) -> None:
        if not isinstance(event, c.Idle):
            self._stirred = self._stirred or not _is_beat(event)
            if isinstance(event, c.Received):
                self._generations.hear(event.link, event.message)
        elif self._stirred and c.Again not in map(type, commands):
            self._stirred = False
            changes = self._facts.look()
            self._equations.check(changes)
            self._generations.check(changes)


class _OnNode:
    def __init__(self, core: NodeCore) -> None:
        self._memory = Memory(core)
        self._vertices = Vertices(core)

    def check(self, event: c.Event, commands: list[c.Command]) -> None:
        if commands or not _is_beat(event):
            self._memory.check()
            self._vertices.check_steps(commands)
            self._vertices.check_reads(event)


class Invariants:
    def __init__(self) -> None:
        self._checkers: dict[Process, _OnScheduler | _OnNode] = {}

    def __call__(self, process: Process, event: c.Event, commands: list[c.Command]) -> None:
        checker = self._checkers.get(process)
        if checker is not None:
            checker.check(event, commands)
        elif isinstance(process.core, SchedulerCore):
            self._checkers[process] = _OnScheduler(process.core)
        elif isinstance(process.core, NodeCore):
            self._checkers[process] = _OnNode(process.core)


def _is_beat(event: c.Event) -> bool:
    if not isinstance(event, c.Received):
        return False
    message = event.message
    if isinstance(message, m.Batch) and len(message.messages) == 1:
        message = message.messages[0]
    return isinstance(message, _BEATS)
