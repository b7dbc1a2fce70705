"""Making data wrong: in kernels, in memory, on disk and on the wire.

Such a fault is *armed* at its point, and strikes the next data that passes its way.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from madlinq.net import frames
from madlinq.net.messages import Push
from madlinq.net.wire import Opaque
from madlinq.ops import blocks
from madlinq.ops.blocks import Block
from madlinq.ops.execute import execute
from madlinq.plan.program import Program, Recipe
from madlinq.plan.symbols import Origin
from madlinq.plan.tracer import Call, Trace, current
from madlinq.scheduler.expansion import Expand
from madlinq.sim.disk import MemoryDisk
from madlinq.sim.faults import ALL, LASTING, Fault
from madlinq.sim.heterogeneity import differs, execute_oddly
from madlinq.sim.network import Route

_BUG_ERROR = 0.01


def spoil(block: Block, fault: Fault, rng: Random) -> str:
    """Change one entry of a block in place, and say how. A block with no entries is spared."""
    entries = blocks.buffers(block)[0].reshape(-1)
    if not entries.size:
        return ""
    place = rng.randrange(entries.size)
    error = fault.error
    if error is None and fault.bit is None and fault.kind in LASTING:
        error = _BUG_ERROR
    if error is not None and entries.dtype.kind in "fc":
        entries[place] += error * (np.abs(entries).max() or 1)
        return f"entry {place} is off by {error:g} of the largest"
    bits = 1 if entries.dtype.kind == "b" else 8 * entries.itemsize
    bit = rng.randrange(bits) if fault.bit is None else fault.bit % bits
    entries[place : place + 1].view(np.uint8)[bit // 8] ^= 1 << bit % 8
    return f"bit {bit} of entry {place}"


def mistake_index(trace: Trace) -> str:
    """Have a late vertex read a tile that an earlier one of its kind reads, and say which."""
    earlier: dict[tuple[int, int], int] = {}
    mistake, start = None, 0
    for vertex, call in enumerate(trace.call_of):
        count = len(trace.calls[call].forms)
        for place, tile in enumerate(trace.inputs[start : start + count]):
            if earlier.setdefault((call, place), tile) != tile:
                mistake = vertex, start + place, earlier[call, place]
        start += count
    if mistake is None:
        return ""
    vertex, position, tile = mistake
    trace.inputs[position] = tile
    return f"vertex {vertex} ({trace.calls[trace.call_of[vertex]].op.name}) reads the wrong tile"


class Corrupter:
    def __init__(self, rng: Random, record: Callable[[Fault, str, str], None]) -> None:
        self.armed: list[Fault] = []
        self._rng = rng
        self._record = record

    def execute(
        self,
        machine: str,
        call: Call,
        inputs: Sequence[Block],
        donated: Container[int],
        origin: Origin,
    ) -> list[Block]:
        if not self.armed:
            return execute(call, inputs, donated, origin)
        odd = self._aimed(machine, "odd_node") and differs(call)
        results = (execute_oddly if odd else execute)(call, inputs, donated, origin)
        for fault in self._aimed(machine, "kernel_corruption", "wrong_node", "kernel_bug"):
            if fault.operation in (None, call.op.name):
                # A bug gives the same wrong answer on every node, every time.
                rng = Random(0) if fault.kind == "kernel_bug" or fault.repeats else self._rng
                place = rng.randrange(len(results))
                results[place] = results[place].copy()  # It may share an input's memory.
                if how := spoil(results[place], fault, rng):
                    self._strike(fault, machine, f"{call.op.name}: {how}")
        return results

    def before_expanding(self, machine: str, task: Expand) -> None:
        """Swap in a program with a bug. The stage keeps its check, which the client has made."""
        bugs = [f for f in self._aimed(machine, "program_bug") if f.operation == task.stage.name]
        if not bugs:
            return
        recipe: Recipe = task.recipe.open()
        right = recipe.program

        def wrong(*grids: Any, **params: Any) -> Any:
            returned = right.function(*grids, **params)
            if how := mistake_index(current.get()):
                self._strike(bugs[0], machine, f"{right.name}: {how}")
            return returned

        program = Program(wrong, right.grid_type, right.weight, right.name)
        task.recipe = Opaque(replace(recipe, program=program, fingerprint=None))

    def before_read(self, machine: str, disk: MemoryDisk, file: int) -> None:
        for fault in self._aimed(machine, "damaged_spill", "deleted_spill")[:1]:
            if fault.kind == "deleted_spill":
                disk.delete(file)
            else:
                self._flip(disk.files[file], 0)
            self._strike(fault, machine, f"file {file}")

    def tamper(self, route: Route, message: Any) -> Any:
        """Pass a block through the real codec with one bit wrong, which should then refuse it."""
        if not self.armed or not isinstance(message, Push) or message.packed is None:
            return message
        for fault in self._aimed(route[0], "wire_corruption"):
            if fault.peer in (None, route[1]):
                pieces = frames.encode(message)
                frame = bytearray().join(pieces)
                # Counted from the end, as a header's length differs with the stage's random id.
                self._flip(frame, len(frame) - sum(map(len, pieces[1:])) - 8)
                self._strike(fault, route[0], f"to {route[1]}")
                return frames.Decoder().feed(frame)[0]
        return message

    def _flip(self, data: bytearray, first: int) -> None:
        data[first + self._rng.randrange(len(data) - first)] ^= 1 << self._rng.randrange(8)

    def _aimed(self, machine: str, *kinds: str) -> list[Fault]:
        return [f for f in self.armed if f.kind in kinds and f.target in (None, ALL, machine)]

    def _strike(self, fault: Fault, machine: str, detail: str) -> None:
        if fault.kind not in LASTING:
            self.armed.remove(fault)
        self._record(fault, machine, detail)
