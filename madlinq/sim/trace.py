"""What every actor was told, in order: to compare two runs, and to tell one block's story.

Events are only listed while the run lasts; all the reading is done afterwards, if anyone asks.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import xxhash

from madlinq import fgp
from madlinq.net import core as c
from madlinq.net import messages as m
from madlinq.net.wire import Opaque
from madlinq.node.steps import Compute
from madlinq.node.vertex import Vertex
from madlinq.sim.clock import Clock

BlockName = tuple[int, int, int]
"""A block whatever its generation: (stage, tile, index)."""

_HISTORY_LINES = 60


class _Step(NamedTuple):
    vertex: Vertex
    number: int


class EventLog:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._entries: list[tuple[int, float, str, Any]] = []
        self._stages: dict[int, str] = {}
        """Stage ids are random, so each is called by its name and the order it was submitted in."""

    def __len__(self) -> int:
        return len(self._entries)

    def note(self, actor: str, event: c.Event) -> None:
        """Keep nothing that holds a block or a lease: when those go is part of the run."""
        what: Any
        if isinstance(event, c.Received):
            what = event.message
            if isinstance(what, m.Push):
                what = m.Push(what.key, None if what.packed is None else "data", what.digest)
            elif isinstance(what, m.Submit):
                for call in what.stages:
                    self._stages.setdefault(call.id, f"{call.spec.name}#{len(self._stages) + 1}")
        elif isinstance(event, c.Finished) and isinstance(event.task, Compute):
            what = _Step(event.task.admission.vertex, event.task.admission.step)
        else:
            what = type(event.task if isinstance(event, c.Finished) else event).__name__
        self._entries.append((self._clock.events, self._clock.now_s, actor, what))

    def digest(self, length: int) -> str:
        hasher = xxhash.xxh3_64()
        for event, time_s, actor, what in self._entries[:length]:
            hasher.update(f"{event} {time_s!r} {actor} {self.show(what)}\n".encode())
        return hasher.hexdigest()

    def name(self, block: BlockName) -> str:
        return f"block {block[2]} of tile {block[1]} of {self.show(block[0])}"

    def history(self, block: BlockName) -> list[str]:
        lines = [
            f"event {event}, {time_s:.3f} s, {actor}: {mention}"
            for event, time_s, actor, what in self._entries
            for mention in self._mentions(what, block)
        ]
        return lines[-_HISTORY_LINES:]

    def show(self, value: Any) -> str:
        """Text that is the same in every process."""
        if isinstance(value, int):
            return self._stages.get(value) or str(value)
        if isinstance(value, _Step):
            return f"step {value.number} of attempt {value.vertex.order.attempt}"
        if isinstance(value, tuple | list):
            return f"({', '.join(map(self.show, value))})"
        if isinstance(value, m.Failure):
            return value.summary
        if fields := _fields(value):
            parts = (f"{name}={self.show(x)}" for name, x in fields.items())
            return f"{type(value).__name__}({', '.join(parts)})"
        return "..." if isinstance(value, Opaque) else str(value)

    def _mentions(self, what: Any, block: BlockName) -> Iterator[str]:
        if isinstance(what, m.Batch):
            for message in what.messages:
                yield from self._mentions(message, block)
        elif isinstance(what, _Step):
            vertex, flow = what.vertex, what.vertex.template.flow
            outputs = {flow.results[b]: vertex.output(b) for b in fgp.members(vertex.template.all)}
            read = [vertex.input(slot) for slot in flow.reads[what.number] if slot < flow.inputs]
            made = [outputs[slot] for slot in flow.writes[what.number] if slot in outputs]
            for verb, places in (("read", read), ("made", made)):
                if any(operand.key(index)[:3] == block for operand, index in places):
                    yield f"{self.show(what)} ({vertex.template.name}) {verb} it"
        elif isinstance(what, m.Place):
            for role, operands in (("reads", what.inputs), ("makes", what.outputs)):
                if any(o is not None and (o.stage, o.tile) == block[:2] for o in operands):
                    yield (
                        f"Place of attempt {what.attempt}, which {role} its tile "
                        f"(future {what.future:#b}, granted {what.granted:#b})"
                    )
        elif fields := _fields(what):
            rest = "".join(
                f", {name}={x}" for name, x in fields.items() if isinstance(x, str | bool)
            )
            for name, value in fields.items():
                for key in keys_in(value):
                    if key[:3] == block:
                        yield f"{type(what).__name__}.{name}, generation {key[3]}{rest}"


def _fields(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in getattr(type(value), "__match_args__", ())}


def keys_in(value: Any) -> Iterator[m.Key]:
    """Whatever looks like a block's key in a message, or in a part of one."""
    if isinstance(value, tuple | list):
        if len(value) == 4 and all(type(part) is int for part in value):
            yield value[0], value[1], value[2], value[3]
        else:
            for part in value:
                yield from keys_in(part)
    elif fields := _fields(value):
        yield from keys_in(list(fields.values()))
