"""The steps of a vertex, found by running its operation's own program over its blocks."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple, get_args

from madlinq import fgp
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.symbols import ZERO, Grid, Origin
from madlinq.plan.tile_type import TileType
from madlinq.plan.tracer import Call, Repeat, TooLarge, Trace

MAX_STEPS = 500_000
"""The most steps that one vertex may have."""

_REMEMBERED = 4096


class Step(NamedTuple):
    """One kernel call. Its slots are in the template's flow; a zero argument reads none."""

    call: Call
    origin: Origin
    flops: float


class Plan(NamedTuple):
    """What it takes to compute some of a vertex's output blocks from nothing."""

    steps: tuple[int, ...]
    reads: int
    reads_each: tuple[int, ...]
    flops: float


class Template:
    """All vertices with the same call share one.

    A set of input blocks, or of output blocks, is one mask over all the tiles in turn.
    """

    def __init__(self, call: Call, grid_type: type[Grid[Any]]) -> None:
        self.call = call
        self.name = call.op.name
        self.input_starts = tuple(accumulate((form.blocks for form in call.forms), initial=0))
        self.output_starts = tuple(accumulate((form.blocks for form in call.results), initial=0))
        self.all = (1 << self.output_starts[-1]) - 1
        self.outputs = list(zip(self.by_output(self.all), self.output_starts, strict=False))
        """For each output tile: all its blocks, and where they start in a set of outputs."""
        if all(form.whole for form in call.forms + call.results):
            inputs = self.input_starts[-1]
            outputs = tuple(range(inputs, inputs + len(call.results)))
            self.flow = fgp.Flow(inputs, (tuple(range(inputs)),), (outputs,), outputs)
            self.steps = [Step(call, (0, 0), call.op.flops(call))]
        else:
            self.flow, self.steps = _trace_blocks(call, grid_type)
        self.output_of = {slot: block for block, slot in enumerate(self.flow.results)}
        self.calls = list(dict.fromkeys(step.call for step in self.steps))
        repeats = (inner.op.repeat for inner in (*self.calls, call))
        self.repeat: Repeat = max(repeats, key=get_args(Repeat).index)
        self.step_bytes = max(
            sum(
                form.nbytes
                for form in inner.forms + inner.results
                if not (form.zero or form.sparse)
            )
            for inner in self.calls
        )
        """The most memory that one step takes, but for sparse blocks."""
        self.predictable = all(inner.op.predictable for inner in self.calls)
        self._plans: dict[int, Plan] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_plans": {}}

    def plan(self, future: int) -> Plan:
        """The backward slice of ``future``, remembered."""
        plan = self._plans.get(future)
        if plan is None:
            steps, reads = fgp.backward_slice(self.flow, future)
            flops = sum(self.steps[step].flops for step in steps)
            if len(self._plans) >= _REMEMBERED:
                self._plans.clear()
            plan = self._plans[future] = Plan(steps, reads, self.by_input(reads), flops)
        return plan

    def by_input(self, blocks: int) -> tuple[int, ...]:
        return _split(blocks, self.input_starts)

    def by_output(self, blocks: int) -> tuple[int, ...]:
        return _split(blocks, self.output_starts)


def _split(blocks: int, starts: Sequence[int]) -> tuple[int, ...]:
    return tuple(
        [(blocks & ((1 << starts[k + 1]) - 1)) >> starts[k] for k in range(len(starts) - 1)]
    )


def block_layout(form: TileType) -> Layout:
    """A tile seen as a matrix whose tiles are its blocks."""
    rows, cols = (Axis.of((length,) for length in cut) for cut in form.cut)
    return Layout(rows, cols, form.dtype, form.sparse, "all" if form.zero else "none")


def _trace_blocks(call: Call, grid_type: type[Grid[Any]]) -> tuple[fgp.Flow, list[Step]]:
    trace = Trace(grid_type, (), MAX_STEPS)
    for form in call.forms:
        stored = grid_type.stored(trace, block_layout(form.viewed(form.view)), trace.next_id)
        trace.arguments.append(stored.viewed(form.view))
        trace.next_id += form.blocks
    trace.first_made = trace.next_id
    layouts = [block_layout(form) for form in call.results]

    def run() -> list[int]:
        grids = call.op.over_blocks(call, trace.arguments)
        found = [(grid.rows, grid.cols) for grid in grids]
        if found != [(layout.rows, layout.cols) for layout in layouts]:
            raise ValueError(
                f"the block program of {call.op.name} gave shapes {[g.shape for g in grids]}, "
                f"which are not blocked like its declared results {list(call.results)}"
            )
        return trace.results(grids, layouts)

    try:
        results = trace.run(run)
    except TooLarge:
        raise ValueError(
            f"one {call.op.name} on a {call.forms[0]} has over {MAX_STEPS:,} steps; "
            "use larger blocks or smaller tiles"
        ) from None

    reads, writes, steps = [], [], []
    read, written = 0, trace.first_made
    for number, index in enumerate(trace.call_of):
        inner = trace.calls[index]
        if not all(form.whole for form in inner.forms + inner.results):
            raise ValueError(f"{inner.op.name} on single blocks must give single blocks")
        ids = trace.inputs[read : read + len(inner.forms)]
        reads.append(tuple(id - 1 for id in ids if id != ZERO))
        writes.append(tuple(range(written - 1, written - 1 + len(inner.results))))
        steps.append(Step(inner, trace.origins.get(number) or (0, 0), inner.op.flops(inner)))
        read += len(inner.forms)
        written += len(inner.results)
    slots = tuple(id - 1 for id in results)
    return fgp.Flow(trace.first_made - 1, tuple(reads), tuple(writes), slots), steps
