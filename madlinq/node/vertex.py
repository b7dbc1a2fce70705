"""A vertex that is resident on a node: its steps still to do, and what each waits for."""

from __future__ import annotations

import math
from bisect import bisect_right

from madlinq import fgp
from madlinq.fgp.audits import Sketch
from madlinq.net.messages import Advanced, Failure, Key, Operand, Place
from madlinq.node.steps import Outcome
from madlinq.node.store import PRIVATE
from madlinq.plan.block_graph import Template


class Vertex:
    def __init__(self, order: Place, template: Template, serial: int) -> None:
        self.order = order
        self.template = template
        flow = template.flow
        plan = template.plan(order.future)
        self.alive = True
        self.failure: Failure | None = None
        self.gave_way = False
        self.left = order.future
        """Its future: the output blocks that it has yet to publish."""
        self.reads = plan.reads
        """``dep(future)``, less the blocks that a running step has taken over."""
        self.steps_left = len(plan.steps)
        self.waits = {step: len(flow.reads[step]) for step in plan.steps}
        """For each step that is not ready, how many of its inputs have not come."""
        self.readers: dict[int, list[int]] = {}
        for step in plan.steps:
            for slot in flow.reads[step]:
                self.readers.setdefault(slot, []).append(step)
        self.uses = {slot: len(steps) for slot, steps in self.readers.items()}
        """For each slot, how many reads of it have not ended."""
        self.absent = set(self.readers)
        self.outputs = {flow.results[block]: block for block in fgp.members(order.future)}
        """The output block that each wanted slot becomes."""
        self.persisted = {
            slot for slot, block in self.outputs.items() if self.output(block)[0].persisted
        }
        self.held_back: list[int] = []
        self._serial = serial
        self._keys: dict[int, Key] = {}
        self.replica = order.checking is not None and order.checking.replica
        self.sketches: list[Sketch] = []
        self._news = Advanced(order.attempt, 0, 0, (), 0.0, False)

    def note(self, step: int, outcome: Outcome) -> None:
        news = self._news
        news.steps += (step,)
        news.seconds += outcome.seconds
        if outcome.check_s:
            news.check_s += outcome.check_s
            news.checked += (step,) * outcome.checked
            self.sketches += outcome.sketches

    def news(self) -> Advanced:
        """What has happened since this was last asked."""
        news, self._news = self._news, Advanced(self.order.attempt, 0, 0, (), 0.0, False)
        news.left, news.reads, news.failure = self.left, self.reads, self.failure
        news.completed, news.gave_way = not self.steps_left, self.gave_way
        if news.completed and self.sketches:
            real, imaginary, slack, odd = map(math.fsum, zip(*self.sketches, strict=True))
            news.sketch = (real, imaginary, slack, int(odd))
        return news

    def key(self, slot: int) -> Key:
        """Where a slot's value is stored. Staged, outputs stay private until the vertex ends."""
        key = self._keys.get(slot)
        if key is None:
            if slot < self.template.flow.inputs:
                operand, index = self.input(slot)
                key = operand.key(index)
            elif slot in self.outputs and self.order.pipelined and not self.replica:
                operand, index = self.output(self.outputs[slot])
                key = operand.key(index)
            else:
                key = (PRIVATE, self._serial, slot, 0)
            self._keys[slot] = key
        return key

    def input(self, slot: int) -> tuple[Operand, int]:
        starts = self.template.input_starts
        place = bisect_right(starts, slot) - 1
        operand = self.order.inputs[place]
        if operand is None:
            raise RuntimeError(f"{self.template.name} was placed without an input that it reads")
        return operand, slot - starts[place]

    def output(self, block: int) -> tuple[Operand, int]:
        starts = self.template.output_starts
        place = bisect_right(starts, block) - 1
        return self.order.outputs[place], block - starts[place]

    def owns(self, slot: int) -> bool:
        """Whether this node alone decides when a slot's value may go."""
        if slot < self.template.flow.inputs:
            return bool(self.order.granted >> slot & 1)
        return self.replica or slot not in self.outputs

    def arrived(self, slot: int) -> list[int]:
        """Note that a slot's value is in the store, and return the steps that are now ready."""
        if slot not in self.absent:
            return []
        self.absent.remove(slot)
        ready = []
        for step in self.readers[slot]:
            self.waits[step] -= 1
            if not self.waits[step]:
                del self.waits[step]
                ready.append(step)
        return ready
