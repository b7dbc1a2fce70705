"""The steps of a run, with the values that each read and wrote, seen from outside the cores."""

from typing import NamedTuple

from madlinq.net.core import Finished, RunTask
from madlinq.node.steps import Compute


class Step(NamedTuple):
    vertex: tuple
    number: int
    reads: tuple
    writes: tuple


def value(vertex, slot):
    """A block is (stage, tile, index), and a partial result (stage, tile, "partial", slot)."""
    flow = vertex.template.flow
    if slot < flow.inputs:
        operand, index = vertex.input(slot)
    elif slot in flow.results:
        operand, index = vertex.output(flow.results.index(slot))
    else:
        return (*name(vertex), "partial", slot)
    return operand.key(index)[:3]


def name(vertex):
    return vertex.order.outputs[0].key(0)[:2]


def step_of(task):
    vertex, number = task.admission.vertex, task.admission.step
    flow = vertex.template.flow
    reads = tuple(value(vertex, slot) for slot in flow.reads[number])
    return Step(name(vertex), number, reads, tuple(value(vertex, s) for s in flow.writes[number]))


def on_steps(simulation, started=None, finished=None):
    """Have ``started(node, step)`` and ``finished(node, step)`` called."""

    def observe(process, event, commands):
        if finished and isinstance(event, Finished) and isinstance(event.task, Compute):
            finished(process.machine, step_of(event.task))
        for command in commands:
            if started and isinstance(command, RunTask) and isinstance(command.task, Compute):
                started(process.machine, step_of(command.task))

    simulation.observers.append(observe)
