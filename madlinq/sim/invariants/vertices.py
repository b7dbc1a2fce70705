"""A resident vertex reads exactly ``dep(future)``, and runs no step outside its future."""

from __future__ import annotations

from functools import cache

from madlinq import fgp
from madlinq.fgp.slices import Slice
from madlinq.net.core import Command, Event, Finished, RunTask
from madlinq.node.daemon import NodeCore
from madlinq.node.steps import Compute
from madlinq.node.vertex import Vertex
from madlinq.plan.block_graph import Template
from madlinq.sim.invariants.violation import Violation, lowest


def _backward_slice(template: Template, future: int, partials: frozenset[int]) -> Slice:
    return fgp.backward_slice(template.flow, future, partials)


class Vertices:
    def __init__(self, core: NodeCore) -> None:
        self._core = core
        self._slices = cache(_backward_slice)
        self._checked: dict[Vertex, tuple[int, ...]] = {}
        self._dropped: dict[Vertex, int] = {}
        """The outputs that each replica has made. It publishes none, so its future keeps them."""

    def check_reads(self, event: Event) -> None:
        if isinstance(event, Finished) and isinstance(event.task, Compute):
            vertex, step = event.task.admission.vertex, event.task.admission.step
            for slot in vertex.template.flow.writes[step] if vertex.replica else ():
                if slot in vertex.outputs:
                    self._dropped[vertex] = self._dropped.get(vertex, 0) | 1 << vertex.outputs[slot]
        for vertex in self._core.engine.vertices.values():
            state = (vertex.left, vertex.reads, vertex.steps_left, len(vertex.uses))
            if self._checked.get(vertex) == state:
                continue
            self._checked[vertex] = state
            partials, taken = _partials(self._core, vertex)
            future = vertex.left & ~self._dropped.get(vertex, 0)
            reads = self._slices(vertex.template, future, partials).inputs & ~taken
            if reads != vertex.reads:
                raise Violation(
                    "reads = dep(future)",
                    f"attempt {vertex.order.attempt} ({vertex.template.name}) on "
                    f"{self._core.info.name} has yet to read {reads:#b}, "
                    f"but counts {vertex.reads:#b}",
                    vertex.key(lowest(reads ^ vertex.reads))[:3],
                )

    def check_steps(self, commands: list[Command]) -> None:
        for command in commands:
            if not (isinstance(command, RunTask) and isinstance(command.task, Compute)):
                continue
            vertex, step = command.task.admission.vertex, command.task.admission.step
            if not vertex.alive:
                continue
            future = vertex.left & vertex.order.future
            partials, _ = _partials(self._core, vertex)
            if step not in self._slices(vertex.template, future, partials).steps:
                operand, index = vertex.output(lowest(future))
                raise Violation(
                    "no step outside the future",
                    f"{self._core.info.name} runs step {step} of attempt {vertex.order.attempt} "
                    f"({vertex.template.name}), which its future {future:#b} does not depend on",
                    operand.key(index)[:3],
                )


def _partials(core: NodeCore, vertex: Vertex) -> tuple[frozenset[int], int]:
    """The slots of the partial results that exist, and the inputs that running steps took over."""
    flow, entries = vertex.template.flow, core.store.entries
    partials, taken = set(), 0
    for slot in (*(vertex.uses.keys() - vertex.absent), *vertex.held_back):
        if slot >= flow.inputs and vertex.key(slot) in entries:
            partials.add(slot)
    for admission in core.engine.steps.running:
        if admission.vertex is vertex:
            for slot, entry in zip(flow.reads[admission.step], admission.entries, strict=True):
                if slot >= flow.inputs:
                    partials.add(slot)
                elif entry.block is None:
                    taken |= 1 << slot
    return frozenset(partials), taken
