"""The engine: each thread takes the best ready step of any resident vertex.

A vertex that waits for input holds no thread and no memory. ``admission`` picks the steps.
"""

from __future__ import annotations

from collections.abc import MutableSequence, Sequence
from typing import Any, cast

from madlinq import fgp
from madlinq.checks.steps import spares_inputs
from madlinq.checks.verdicts import Damaged
from madlinq.net.core import Outbox
from madlinq.net.failures import describe
from madlinq.net.fetcher import Fetcher
from madlinq.net.messages import Failure, Key, Place
from madlinq.node import checksums
from madlinq.node.admission import Admission, Admitter
from madlinq.node.check_policy import Inspector, failure_of
from madlinq.node.steps import Compute, Execute, NotYet, Outcome
from madlinq.node.store import PRIVATE, Entry, Store
from madlinq.node.vertex import Vertex
from madlinq.ops.blocks import expected_bytes
from madlinq.ops.operation import Operation
from madlinq.plan.block_graph import Template

_FULLEST_BYTES = 32 << 20
"""A sparse block of a default tiling is smaller than this, and than a twelfth of the limit."""


class Engine:
    def __init__(
        self,
        outbox: Outbox,
        name: str,
        store: Store,
        fetcher: Fetcher,
        execute: Execute,
        lanes: MutableSequence[int],
    ) -> None:
        self.vertices: dict[int, Vertex] = {}
        self.steps = Admitter(
            outbox, store, lanes, self._start, lambda x, error: self.fail(x, describe(error))
        )
        # For the next report.
        self.moved: dict[Vertex, None] = {}
        self.digests: list[tuple[Key, int]] = []
        self._outbox = outbox
        self._name = name
        self._store = store
        self._fetcher = fetcher
        self._execute = execute
        self._inspector = Inspector()
        self._serial = 0

    def place(self, order: Place, template: Template) -> None:
        self._serial += 1
        vertex = self.vertices[order.attempt] = Vertex(order, template, self._serial)
        store, flow = self._store, template.flow
        for step in [step for step, waits in vertex.waits.items() if not waits]:
            del vertex.waits[step]
            self.steps.enqueue(vertex, step)
        here = 0
        for slot in vertex.readers:
            key = vertex.key(slot)
            store.add_reader(key, (vertex, slot), order.priority)
            if slot < flow.inputs and key in store.entries:
                here |= 1 << slot
                for step in vertex.arrived(slot):
                    self.steps.enqueue(vertex, step)
        for slot in fgp.members(fgp.need(vertex.reads, here)):
            # Ask first for what the earliest step reads.
            step = vertex.readers[slot][0]
            forms = [form for form in template.steps[step].call.forms if not form.zero]
            form = forms[flow.reads[step].index(slot)]
            nbytes = expected_bytes(form.nbytes, form.sparse)
            if store.on_disk:  # A full node has no slack for a guess that is too low.
                fullest_bytes = min(store.limit_bytes // 12, _FULLEST_BYTES)
                nbytes = max(nbytes, expected_bytes(form.nbytes, form.sparse, fullest_bytes))
            self._fetcher.want(vertex.key(slot), (order.priority, order.attempt, step), nbytes)

    def arrived(self, key: Key) -> None:
        self._fetcher.cancel(key)
        for vertex, slot in self._store.readers.get(key, ()):
            if slot < vertex.template.flow.inputs:
                self._store.entries[key].made_for = vertex.order.job
                for step in vertex.arrived(slot):
                    self.steps.enqueue(vertex, step)

    def lost(self, key: Key) -> None:
        """A block that vertices here counted on is gone. The scheduler will place them anew."""
        for vertex in list(self.vertices.values()):
            reads = any((vertex, slot) in self._store.readers.get(key, ()) for slot in vertex.uses)
            if reads or key in map(vertex.key, vertex.held_back):
                self.stop(vertex)

    def fail(self, vertex: Vertex, failure: Failure) -> None:
        vertex.failure = failure
        self.stop(vertex)

    def stop(self, vertex: Vertex) -> None:
        """End an attempt. Steps that are running finish, and their results are dropped."""
        vertex.alive = False
        vertex.left = vertex.reads = 0
        del self.vertices[vertex.order.attempt]
        if not self.vertices:
            self.steps.forget_times()  # A call refers to its user's function.
        self.moved[vertex] = None
        self.steps.withdraw(vertex)
        for slot in [*vertex.uses, *vertex.held_back]:
            if vertex.key(slot)[0] == PRIVATE:
                self._store.discard(vertex.key(slot))
        for slot in vertex.uses:
            key = vertex.key(slot)
            if self._store.remove_reader(key, (vertex, slot)):
                self._fetcher.unread(key)
        vertex.uses.clear()

    def finished(self, task: Compute, outcome: Outcome, error: BaseException | None) -> None:
        admission: Admission = task.admission
        vertex, flow = admission.vertex, admission.vertex.template.flow
        self.steps.finished(admission)
        if not vertex.alive:
            return
        if isinstance(error, Damaged):
            self._store.drop_damaged(admission.entries[error.place])
            if vertex.alive:
                self.stop(vertex)
            return
        if isinstance(error, NotYet):
            self._give_way(vertex)
            return
        if error is not None:
            self.fail(vertex, failure_of(error, task.step.call.op.name, self._name))
            return
        if not self._repeats(vertex, flow.writes[admission.step], outcome.digests):
            self.stop(vertex)
            return
        if task.seals is not None:
            checksums.note(vertex, admission.entries, task.seals, outcome.shares)
        vertex.note(admission.step, outcome)
        self.steps.note_time(task.step.call, outcome.seconds)
        self._inspector.observe(vertex, task.step, outcome, admission.charged_s)
        self.moved[vertex] = None
        source = None if outcome.shares is None else admission.entries[outcome.shares]
        for slot in flow.reads[admission.step]:
            if slot in vertex.uses:
                self._end_use(vertex, slot)
        results = zip(flow.writes[admission.step], outcome.blocks, outcome.digests, strict=True)
        for slot, block, digest in results:
            self._store_result(vertex, slot, block, digest, source)
        vertex.steps_left -= 1
        if not vertex.steps_left:
            for slot in vertex.held_back:
                operand, index = vertex.output(vertex.outputs[slot])
                entry = self._store.entries[vertex.key(slot)]
                self._publish(vertex, slot, self._store.rename(entry, operand.key(index)))
            self.stop(vertex)

    def _give_way(self, vertex: Vertex) -> None:
        """Hand back a vertex and all that wait for it here, so that none of them holds a slot."""
        waiting = [vertex]
        while waiting:
            if (vertex := waiting.pop()).alive:
                for block in fgp.members(vertex.left):
                    operand, index = vertex.output(block)
                    readers = self._store.readers.get(operand.key(index), ())
                    waiting += [reader for reader, _ in readers]
                vertex.gave_way = True
                self.stop(vertex)

    def _start(self, admission: Admission) -> Compute:
        vertex, template = admission.vertex, admission.vertex.template
        step = template.steps[admission.step]
        inputs = [entry.resident for entry in admission.entries]
        care, admission.charged_s = self._inspector.plan(vertex, admission.step, admission.entries)
        spared = care is not None and care.seed is not None and spares_inputs(step.call)
        seals = checksums.plan(vertex, admission.step, admission.entries)
        donated = [] if spared else self._donate(admission)
        origin = (vertex.order.origin[0] + step.origin[0], vertex.order.origin[1] + step.origin[1])
        task = Compute(admission, self._execute, step, inputs, donated, origin, care, seals)
        self._outbox.run(task)
        return task

    def _donate(self, admission: Admission) -> list[int]:
        """Give the kernel the inputs that nobody else can read. They leave ``out`` first."""
        vertex, store = admission.vertex, self._store
        call = vertex.template.steps[admission.step].call
        slots = vertex.template.flow.reads[admission.step]
        donated = []
        for argument in cast("Operation", call.op).overwrites:
            if argument >= len(call.forms) or call.forms[argument].zero:
                continue
            place = argument - sum(form.zero for form in call.forms[:argument])
            slot, entry = slots[place], admission.entries[place]
            last = vertex.uses.get(slot) == 1 and len(store.readers[entry.key]) == 1
            if last and vertex.owns(slot) and entry.pins == 1 and not (entry.busy or entry.shared):
                store.take(entry)
                admission.reserved_bytes += entry.nbytes
                self._end_use(vertex, slot)
                self.moved[vertex] = None
                donated.append(place)
        return donated

    def _end_use(self, vertex: Vertex, slot: int) -> None:
        vertex.uses[slot] -= 1
        if vertex.uses[slot]:
            return
        del vertex.uses[slot]
        key = vertex.key(slot)
        if slot < vertex.template.flow.inputs:
            vertex.reads &= ~(1 << slot)
            if key in self._store.entries:
                self._store.entries[key].next_use = vertex.input(slot)[0].next_use
        if self._store.remove_reader(key, (vertex, slot)) and vertex.owns(slot):
            self._store.discard(key)

    def _repeats(self, vertex: Vertex, slots: Sequence[int], digests: Sequence[int | None]) -> bool:
        """Report outputs' hashes. One that has changed must not get out under its old name."""
        template, checking = vertex.template, vertex.order.checking
        compared = template.repeat != "same" or (checking is not None and checking.hash_outputs)
        same = True
        for slot, digest in zip(slots, digests, strict=True) if compared else ():
            if digest is not None and slot in template.output_of and not vertex.replica:
                operand, index = vertex.output(template.output_of[slot])
                self.digests.append((operand.key(index), digest))
                same &= (operand.digests or {}).get(index, digest) == digest
        return same

    def _store_result(
        self, vertex: Vertex, slot: int, block: Any, digest: int | None, source: Entry | None
    ) -> None:
        template, checking = vertex.template, vertex.order.checking
        published = slot in vertex.outputs and not vertex.replica
        if slot not in vertex.uses and not published:
            return
        # A block that keeps its digest is verified whenever it is sent, which has a price.
        kept = template.repeat != "same" or (checking is not None and checking.sealed)
        digest = digest if kept or slot in vertex.persisted else None
        entry = self._store.put(vertex.key(slot), block, digest)
        entry.made_for = vertex.order.job
        if source is not None and entry.block is block:
            entry.share(source)
        for step in vertex.arrived(slot):
            self.steps.enqueue(vertex, step)
        if published:
            if vertex.order.pipelined:
                self._publish(vertex, slot, entry)
            else:
                vertex.held_back.append(slot)

    def _publish(self, vertex: Vertex, slot: int, entry: Entry) -> None:
        block = vertex.outputs[slot]
        entry.next_use = vertex.output(block)[0].next_use
        vertex.left &= ~(1 << block)
        self.arrived(entry.key)
