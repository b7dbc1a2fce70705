"""The graphs that are explored. A set of steps or blocks is an ``int``, one bit a step."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from madlinq import fgp


class Step(NamedTuple):
    """One kernel call. It writes one value, and shares its name with it."""

    name: str
    vertex: str
    role: Literal["partial", "block", "sink"]
    reads: tuple[str, ...] = ()
    destroys: tuple[str, ...] = ()


class Plan(NamedTuple):
    """What some of a vertex's blocks read of each input tile."""

    reads_each: list[int]


class Vertex(NamedTuple):
    """A vertex's steps, as sets and as ``fgp`` wants a template. It makes one tile."""

    steps: tuple[int, ...]
    own: int
    all: int
    inputs: int
    destroys: int
    flow: fgp.Flow
    sources: dict[int, int]
    """By tile, the blocks that it reads."""
    repeat = "same"

    @property
    def outputs(self) -> list[tuple[int, int]]:
        return [(self.all, 0)]

    @property
    def input_starts(self) -> list[int]:
        return [0] * len(self.sources)

    def plan(self, future: int) -> Plan:
        return Plan([fgp.dep(self.flow, future) & blocks for blocks in self.sources.values()])


def union(sets: Iterable[int]) -> int:
    """The union of some sets."""
    total = 0
    for one in sets:
        total |= one
    return total


class Graph:
    """Steps in program order, grouped in vertices. To ``fgp``, vertex ``v`` makes tile ``v``."""

    def __init__(self, *steps: Step) -> None:
        self.steps = steps
        self.size = len(steps)
        self._bits = {step.name: 1 << s for s, step in enumerate(steps)}
        self.reads = [self._set(step.reads) for step in steps]
        self.destroys = [self._set(step.destroys) for step in steps]
        self.blocks = self._set(step.name for step in steps if step.role != "partial")
        self.sinks = self._set(step.name for step in steps if step.role == "sink")
        self.names = list(dict.fromkeys(step.vertex for step in steps))
        self._own = [self._set(s.name for s in steps if s.vertex == name) for name in self.names]
        self.vertices = dict(zip(self.names, map(self._vertex, self._own), strict=True))
        self.output_starts = range(len(self.names) + 1)

    def _set(self, names: Iterable[str]) -> int:
        return union(self._bits[name] for name in names)

    def _vertex(self, own: int) -> Vertex:
        # Value s is slot s when it is an input and slot size + s when the vertex writes it, so
        # the sets that fgp takes and gives need no renumbering.
        steps = tuple(fgp.members(own))
        slot = [s + self.size * (s in steps) for s in range(self.size)]
        flow = fgp.Flow(
            inputs=self.size,
            reads=tuple(tuple(slot[r] for r in fgp.members(self.reads[s])) for s in steps),
            writes=tuple((slot[s],) for s in steps),
            results=tuple(range(self.size, 2 * self.size)),
        )
        inputs = union(self.reads[s] for s in steps) & ~own
        destroys = union(self.destroys[s] for s in steps)
        return Vertex(steps, own, own & self.blocks, inputs, destroys, flow, self.by_tile(inputs))

    def by_tile(self, blocks: int) -> dict[int, int]:
        """A set of blocks, split by the tiles that have any."""
        return {tile: blocks & own for tile, own in enumerate(self._own) if blocks & own}

    def template(self, vertex: int) -> Vertex:
        return self.vertices[self.names[vertex]]

    def inputs(self, vertex: int) -> list[int]:
        return list(self.template(vertex).sources)

    def readers(self, tile: int) -> list[int]:
        return [v for v in range(len(self.names)) if tile in self.inputs(v)]

    def backwards(self) -> list[tuple[int, int, list[int]]]:
        return [(v, v, self.inputs(v)) for v in reversed(range(len(self.names)))]

    def slots(self, partials: int) -> list[int]:
        """Where a vertex's flow keeps some of its own values."""
        return fgp.members(partials << self.size)

    def show(self, steps: int) -> str:
        """A set, by names."""
        return "{" + ", ".join(self.steps[s].name for s in fgp.members(steps)) + "}"


GRAPHS = {
    "One": Graph(
        Step("a", "A", "sink"),
    ),
    "Pair": Graph(
        Step("a", "A", "block"),
        Step("b", "B", "sink", ("a",), ("a",)),
    ),
    "Chain": Graph(
        Step("a", "A", "block"),
        Step("b", "B", "block", ("a",), ("a",)),
        Step("c", "C", "sink", ("b",)),
    ),
    # B starts on A's first block before the second exists, and folds it into a partial result.
    "Fold": Graph(
        Step("a1", "A", "block"),
        Step("a2", "A", "block"),
        Step("p", "B", "partial", ("a1",), ("a1",)),
        Step("b", "B", "sink", ("p", "a2")),
    ),
    # Both sides would like to overwrite a.
    "Diamond": Graph(
        Step("a", "A", "block"),
        Step("b", "B", "block", ("a",), ("a",)),
        Step("c", "C", "block", ("a",), ("a",)),
        Step("d", "D", "sink", ("b", "c")),
    ),
    # 2 × 2 tiles of one block. Each vertex generates the tile of A that it starts from.
    "Cholesky": Graph(
        Step("l11", "Potrf1", "sink"),
        Step("l21", "Trsm", "sink", ("l11",)),
        Step("s22", "Syrk", "block", ("l21",)),
        Step("l22", "Potrf2", "sink", ("s22",), ("s22",)),
    ),
    # One tile of 2 × 2 blocks: the same loop as one pipelined vertex that reads its own outputs.
    "Potrf": Graph(
        Step("a11", "Read", "block"),
        Step("a21", "Read", "block"),
        Step("a22", "Read", "block"),
        Step("l11", "Potrf", "sink", ("a11",), ("a11",)),
        Step("l21", "Potrf", "sink", ("l11", "a21"), ("a21",)),
        Step("s22", "Potrf", "partial", ("l21", "a22"), ("a22",)),
        Step("l22", "Potrf", "sink", ("s22",)),
    ),
}
