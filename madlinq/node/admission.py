"""Which step runs next, and when: by priority, in turns between jobs, within threads and memory.

A step is first *admitted*, which pins its inputs and reserves its outputs at once, and starts when
they are all in memory. Steps of a kind that has lately taken next to no time are *brief*, and share
a thread: as many of them as have been so quick in a row, since any may turn out to be slow.
A heavy step that is ``threaded``, or on undivided matrices, takes all the threads for BLAS.
A step that goes on after its vertex was stopped is *disowned*: it loses its thread and its room.
"""

from __future__ import annotations

from collections.abc import Callable, MutableSequence
from heapq import heappop, heappush
from typing import Any, cast

from msgspec import Struct

from madlinq.errors import JobFailed
from madlinq.net.core import GRACE_TICKS, Outbox, Task
from madlinq.net.messages import Alone, StepUnderWay
from madlinq.node.resources import format_bytes
from madlinq.node.status_page import LANES_A_THREAD
from madlinq.node.store import Entry, Store
from madlinq.node.vertex import Vertex
from madlinq.ops.blocks import expected_bytes
from madlinq.ops.operation import Operation
from madlinq.plan.tracer import Call

_BRIEF_S = 5e-4
_WIDE_FLOPS = 2e8
_THREADED_FLOPS = 4e9
"""A step that would stop others must be heavier."""


class Admission(Struct, eq=False):
    vertex: Vertex
    step: int
    entries: list[Entry]
    reserved_bytes: int
    width: int
    """How many lanes it takes up."""
    brief: bool
    lane: int = 0
    charged_s: float = 0.0
    started_s: float = 0.0
    unwanted_ticks: int = 0


class Admitter:
    def __init__(
        self,
        outbox: Outbox,
        store: Store,
        lanes: MutableSequence[int],
        start: Callable[[Admission], Task],
        refuse: Callable[[Vertex, JobFailed], None],
    ) -> None:
        """``lanes`` shows a supervisor the attempt of each step that has been started, or 0."""
        self.admitted: list[Admission] = []
        self.running: dict[Admission, Task] = {}
        self.disowned: dict[Admission, None] = {}
        self.short_of_memory = False
        self.announce: Callable[[Alone], None] = lambda alone: None
        """Tells the scheduler, whose echo goes to ``cleared``."""
        self._alone, self._cleared = 0, True
        self._outbox = outbox
        self._store = store
        self._lanes = lanes
        self._start = start
        self._refuse = refuse
        self._free_lanes = list(range(len(lanes)))
        self._admitted_width = self._running_width = 0
        self._ready: dict[int, list[tuple[Any, int, int, Vertex]]] = {}
        self._streaks: dict[Call, int] = {}
        """How many of each call's latest runs took next to no time."""

    @property
    def idle(self) -> bool:
        return not self.running and not self.admitted

    @property
    def about_to_finish(self) -> bool:
        """Whether steps are running, all of a kind that took next to no time when it last ran."""
        running = (each.vertex.template.steps[each.step].call for each in self.running)
        return bool(self.running) and all(call in self._streaks for call in running)

    @property
    def short_of_threads(self) -> bool:
        loaded = (all(entry.block is not None for entry in x.entries) for x in self.admitted)
        queued = len(self.running) > len(self._lanes) // LANES_A_THREAD
        return queued or any(loaded) or (bool(self._ready) and not self.admitted)

    def under_way(self) -> tuple[StepUnderWay, ...]:
        """Brief steps beyond the first for each thread are waiting for one."""
        steps = [*list(self.running)[: len(self._lanes) // LANES_A_THREAD], *self.disowned]
        now_s = self._outbox.now_s
        return tuple(
            StepUnderWay(x.vertex.order.attempt, x.vertex.template.name, now_s - x.started_s)
            for x in steps
        )

    def enqueue(self, vertex: Vertex, step: int) -> None:
        order = vertex.order
        heappush(
            self._ready.setdefault(order.job, []), (order.priority, order.attempt, step, vertex)
        )

    def pump(self) -> None:
        self.short_of_memory = False
        # Out of core, admit the next steps early, so that the disk works while the threads do.
        lanes = len(self._lanes) * (2 if self._store.on_disk else 1)
        while True:
            if self.admitted:
                self._start_admitted()
            room = lanes - self._running_width - self._admitted_width
            if not (room > 0 and self._ready and self._admit_next(room)):
                break
        if self._alone and self.idle:
            self._may_start(0)

    def cleared(self, alone: Alone) -> None:
        self._cleared |= alone.attempt == self._alone

    def forget_announcement(self) -> None:
        """The scheduler that was told is gone."""
        self._alone, self._cleared = 0, True

    def tick(self) -> None:
        for admission, task in list(self.running.items()):
            admission.unwanted_ticks += not admission.vertex.alive
            if admission.unwanted_ticks == GRACE_TICKS:
                for entry in admission.entries:
                    for twin in entry.twins or [entry]:
                        twin.exposed = True
                self.finished(admission)
                admission.entries = []
                self.disowned[admission] = None
                self._outbox.disown(task)

    def finished(self, admission: Admission) -> None:
        if admission in self.disowned:
            del self.disowned[admission]
            return
        del self.running[admission]
        self._running_width -= admission.width
        self._lanes[admission.lane] = 0
        self._free_lanes.append(admission.lane)
        self._dismiss(admission)

    def note_time(self, call: Call, seconds: float) -> None:
        if seconds < _BRIEF_S:
            self._streaks[call] = self._streaks.get(call, 0) + 1
        else:
            self._streaks.pop(call, None)

    def forget_times(self) -> None:
        self._streaks.clear()

    def withdraw(self, vertex: Vertex) -> None:
        """Drop the steps of a vertex that are admitted, but have not started."""
        for admission in [a for a in self.admitted if a.vertex is vertex]:
            self.admitted.remove(admission)
            self._admitted_width -= admission.width
            self._dismiss(admission)

    def _admit_next(self, room: int) -> bool:
        """Admit the best step of the job whose turn it is. Say whether anything changed."""
        job, heap = next(iter(self._ready.items()))
        _, _, step, vertex = heap[0]
        if vertex.alive:
            template, store = vertex.template, self._store
            call = template.steps[step].call
            width = self._width(call, vertex.order.undivided)
            if width > room:
                return False
            entries = [store.entries[vertex.key(slot)] for slot in template.flow.reads[step]]
            input_bytes = sum([entry.nbytes for entry in dict.fromkeys(entries)])
            nbytes = _result_bytes(call, input_bytes, store.limit_bytes)
            if input_bytes + nbytes > store.limit_bytes:
                error = _too_large(vertex, step, input_bytes + nbytes, store.limit_bytes)
                self._refuse(vertex, error)
            elif store.admit(entries, nbytes):
                brief = width < LANES_A_THREAD
                self.admitted.append(Admission(vertex, step, entries, nbytes, width, brief))
                self._admitted_width += width
            else:
                self.short_of_memory = True
                return False
        heappop(heap)
        del self._ready[job]
        if heap:
            self._ready[job] = heap
        return True

    def _width(self, call: Call, undivided: bool) -> int:
        # What a sparse step takes, of time and memory, says nothing about the next.
        for form in call.forms + call.results:
            if form.sparse:
                return LANES_A_THREAD
        if _suits_blas_threads(call, undivided):
            return len(self._lanes)
        return -(-LANES_A_THREAD // self._streaks.get(call, 1))

    def _start_admitted(self) -> None:
        for admission in list(self.admitted):
            if self._running_width + admission.width > len(self._lanes):
                return
            # One that must run alone starts only when nothing runs, so it is the first.
            first = next(iter(self.running), None)
            if first is not None and (first.vertex.order.alone or admission.vertex.order.alone):
                return
            if all(entry.block is not None for entry in admission.entries):
                order = admission.vertex.order
                if not self._may_start(order.attempt if order.alone else 0):
                    return
                self.admitted.remove(admission)
                self._admitted_width -= admission.width
                admission.lane = self._free_lanes.pop()
                self._lanes[admission.lane] = order.attempt
                admission.started_s = self._outbox.now_s
                self._running_width += admission.width
                self.running[admission] = self._start(admission)

    def _may_start(self, alone: int) -> bool:
        """Should the whole node die, the scheduler must know what was running alone, if any was."""
        if self._cleared and alone != self._alone:
            self._alone, self._cleared = alone, False
            self.announce(Alone(alone))
        return self._cleared

    def _dismiss(self, admission: Admission) -> None:
        self._store.unreserve(admission.reserved_bytes)
        for entry in admission.entries:
            self._store.unpin(entry)


def _suits_blas_threads(call: Call, undivided: bool) -> bool:
    op = cast("Operation", call.op)
    if op.threaded:
        return op.arithmetic(call) >= _THREADED_FLOPS
    return undivided and op.predictable and op.rounds and op.arithmetic(call) >= _WIDE_FLOPS


def _result_bytes(call: Call, input_bytes: int, limit_bytes: int) -> int:
    nbytes = 0
    for form in call.results:
        if not form.sparse:
            nbytes += form.nbytes
            continue
        guess_bytes = max(input_bytes, cast("Operation", call.op).result_bytes(call))
        # A mere guess at the size of sparse results must not be what fails a step.
        guess_bytes = max(0, min(guess_bytes, limit_bytes - input_bytes)) // len(call.results)
        nbytes += expected_bytes(form.nbytes, True, guess_bytes)
    return nbytes


def _too_large(vertex: Vertex, step: int, nbytes: int, limit_bytes: int) -> JobFailed:
    call = vertex.template.steps[step].call
    area = max(form.shape[0] * form.shape[1] for form in call.forms + call.results)
    smaller = max(1, int((area * limit_bytes / nbytes / 2) ** 0.5))
    crowded = any(form.sparse for form in call.forms + call.results)
    return JobFailed(
        f"one step of {vertex.template.name} needs {format_bytes(nbytes)} at once, and a node's "
        f"memory limit is {format_bytes(limit_bytes)}; raise memory=, or use tile={smaller} or less"
        + (", and far less if entries crowd into a few rows and columns" if crowded else "")
    )
