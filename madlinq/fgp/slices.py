"""Backward and forward slices of a vertex's steps."""

from collections.abc import Container
from typing import NamedTuple

from madlinq.fgp.rules import members


class Flow(NamedTuple):
    """The data flow inside one vertex.

    Values are numbered slots, each written once. The first ``inputs`` slots are the input blocks.
    Step ``s`` reads ``reads[s]`` and writes ``writes[s]``, and comes after the steps it reads
    from. Output block ``b`` is slot ``results[b]``.
    """

    inputs: int
    reads: tuple[tuple[int, ...], ...]
    writes: tuple[tuple[int, ...], ...]
    results: tuple[int, ...]


class Slice(NamedTuple):
    """The steps to run, in program order, and the set of input blocks that they read."""

    steps: tuple[int, ...]
    inputs: int


def backward_slice(flow: Flow, future: int, partials: Container[int] = ()) -> Slice:
    """What it takes to compute ``future``, given the slots of the partial results that exist."""
    wanted = {flow.results[block] for block in members(future)}
    steps = []
    for step in reversed(range(len(flow.reads))):
        if any(slot in wanted and slot not in partials for slot in flow.writes[step]):
            steps.append(step)
            wanted.update(flow.reads[step])
    return Slice(tuple(reversed(steps)), sum(1 << slot for slot in wanted if slot < flow.inputs))


def dep(flow: Flow, future: int, partials: Container[int] = ()) -> int:
    """The input blocks that the steps still to do will read."""
    return backward_slice(flow, future, partials).inputs


def forward_slice(flow: Flow, condemned: int) -> int:
    """The output blocks that are computed from any of the ``condemned`` slots."""
    tainted = set(members(condemned))
    for reads, writes in zip(flow.reads, flow.writes, strict=True):
        if not tainted.isdisjoint(reads):
            tainted.update(writes)
    return sum(1 << block for block, slot in enumerate(flow.results) if slot in tainted)
