"""What the scheduler and a node derive from their state, and how a node's state changes."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from madlinq import fgp
from specs.graphs import GRAPHS, union
from specs.rules import Rules
from specs.state import Constants, Copy, Node, Order, Progress, Task


class Closure(NamedTuple):
    """The need, closed from the sinks. ``wants`` is what each unplaced future depends on."""

    declared: int
    closed: int
    future: int
    unplaced: dict[str, int]
    wants: dict[str, int]


def names(copies: Iterable[Copy]) -> int:
    """The blocks that some copies are of."""
    return union(1 << copy.block for copy in copies)


def drop(x: Node, blocks: int) -> Node:
    """The node without some blocks."""
    held = frozenset(copy for copy in x.held if not blocks >> copy.block & 1)
    return x._replace(held=held, news=x.news._replace(blocks=x.news.blocks | names(x.held - held)))


@cache
def obeyed(x: Node, order: Order) -> Node:
    """The node after an order."""
    x = drop(x, order.drop | order.condemn)
    return x._replace(
        tasks=frozenset(t for t in x.tasks if not t.id.blocks & order.condemn) | order.start,
        unchecked=x.unchecked & ~order.condemn,
        botched=x.botched & ~order.condemn,
        news=x.news._replace(
            progress=frozenset(p for p in x.news.progress if not p.id.blocks & order.condemn),
            excused=x.news.excused or bool(x.unchecked & order.condemn),
        ),
    )


class Operators:
    """The operators of ``FGP.tla`` that depend on the graph or on the rules."""

    def __init__(self, constants: Constants, rules: Rules) -> None:
        self.graph = GRAPHS[constants.Graph]
        self.rules = rules
        self._checking = constants.MaxFaults > 0
        # Many states share one node's part, or the scheduler's.
        for name in ("close", "progress", "in_", "asks", "ready", "store", "publish", "compute"):
            setattr(self, name, cache(getattr(self, name)))

    def close(self, belief: tuple[int, ...], placed: tuple[frozenset[Progress], ...]) -> Closure:
        """Apply the two equations to every vertex, children first."""
        out = union(belief)
        placements = [p for on_node in placed for p in on_node]
        promised = union(p.left for p in placements)
        need = declared = fgp.children_need([self.graph.sinks, *(p.reads for p in placements)])
        futures, unplaced, wants = 0, {}, {}
        for name, vertex in reversed(self.graph.vertices.items()):
            future = self.rules.future(need, vertex.all, out)
            futures |= future
            unplaced[name] = future & ~promised
            wants[name] = fgp.dep(vertex.flow, unplaced[name])
            need = fgp.children_need([need, wants[name]])
        return Closure(declared, need, futures, unplaced, wants)

    def forward_slice(self, steps: int) -> int:
        """The blocks that some steps wrote, with all that is computed from them."""
        blocks = 0
        for vertex in self.graph.vertices.values():
            own = (steps & vertex.own) << self.graph.size
            blocks |= fgp.forward_slice(vertex.flow, blocks | own) & vertex.all
        return blocks

    def _to_do(self, t: Task) -> list[int]:
        vertex = self.graph.vertices[t.id.vertex]
        slice_ = fgp.backward_slice(vertex.flow, t.left, self.graph.slots(t.partials))
        return [vertex.steps[step] for step in slice_.steps]

    def progress(self, t: Task) -> Progress:
        """What the scheduler is told of a task."""
        flow = self.graph.vertices[t.id.vertex].flow
        return Progress(t.id, t.left, fgp.dep(flow, t.left, self.graph.slots(t.partials)))

    def current(self, copy: Copy, t: Task) -> bool:
        """Whether a copy will do as an input of a task."""
        is_input = bool(self.graph.vertices[t.id.vertex].inputs >> copy.block & 1)
        return is_input and self.rules.accepts(copy.gen, t.id.gen[copy.block])

    def in_(self, held: frozenset[Copy], t: Task) -> list[Copy]:
        """The inputs of a task among some copies."""
        return [copy for copy in sorted(held) if self.current(copy, t)]

    def asks(self, held: frozenset[Copy], t: Task) -> int:
        """The blocks that a node asks for on behalf of a task."""
        return self.rules.need(self.progress(t).reads, names(self.in_(held, t)))

    def ready(self, held: frozenset[Copy], t: Task) -> list[int]:
        """The steps of a task that can run now."""
        have = t.partials | names(self.in_(held, t))
        return [s for s in self._to_do(t) if not self.graph.reads[s] & ~have]

    def store(self, x: Node, copy: Copy) -> Node:
        """The node with a copy, unless it has one that is as new."""
        old = {c for c in x.held if c.block == copy.block}
        if any(self.rules.accepts(c.gen, copy.gen) for c in old):
            return x
        news = x.news._replace(blocks=x.news.blocks | 1 << copy.block)
        return x._replace(held=x.held - old | {copy}, news=news)

    def _advance(self, x: Node, t: Task) -> Node:
        useful = t.left | union(self.graph.reads[s] for s in self._to_do(t))
        t = t._replace(partials=t.partials & useful, wrong=t.wrong & useful)
        tasks = frozenset(o for o in x.tasks if o.id != t.id)
        progress = frozenset(p for p in x.news.progress if p.id != t.id) | {self.progress(t)}
        news = x.news._replace(progress=progress)
        return x._replace(tasks=tasks | {t} if t.left else tasks, news=news)

    def publish(self, x: Node, t: Task, b: int) -> Node:
        """The node after a task has handed an output to the store."""
        copy = Copy(b, t.id.gen[b], good=not t.wrong >> b & 1)
        return self._advance(self.store(x, copy), t._replace(left=t.left & ~(1 << b)))

    def compute(self, x: Node, t: Task, s: int, faulty: bool) -> Node:
        """The node after a step. One that overwrites gives its output only at ``Finish``."""
        step = 1 << s
        spoilt = t.wrong | names(copy for copy in self.in_(x.held, t) if not copy.good)
        bad = faulty or bool(self.graph.reads[s] & spoilt)
        t = t._replace(partials=t.partials | step, wrong=t.wrong | step * bad)
        gone = self.graph.destroys[s] & t.grant & ~self.progress(t).reads
        x = drop(x, gone)._replace(
            unchecked=x.unchecked | step * self._checking, botched=x.botched | step * faulty
        )
        return self.publish(x, t, s) if t.left & step and not gone else self._advance(x, t)
