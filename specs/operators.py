"""What the scheduler and a node derive from their state, and how a node's state changes."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple, TypeVar

from madlinq import fgp
from specs.graphs import GRAPHS, union
from specs.state import Constants, Copy, Id, Key, News, Node, Order, Progress, Task

T = TypeVar("T")


class Closure(NamedTuple):
    """The closed need; each vertex's unplaced future, and what that reads; every reader's need."""

    need: int
    future: int
    unplaced: list[int]
    wants: list[int]
    needs: list[int]


def put(values: tuple[T, ...], n: int, value: T) -> tuple[T, ...]:
    """``[values EXCEPT ![n] = value]``."""
    return (*values[:n], value, *values[n + 1 :])


def names(keys: Iterable[Key]) -> int:
    """The blocks that some keys are of."""
    return union(1 << key.block for key in keys)


def keys_of(blocks: int, gen: tuple[int, ...]) -> frozenset[Key]:
    """The keys of some blocks, under some generations."""
    return frozenset(Key(b, gen[b]) for b in fgp.members(blocks))


def drop(x: Node, keys: frozenset[Key]) -> Node:
    """The node without some copies."""
    gone = {copy for copy in x.held if copy.key in keys}
    news = x.news._replace(keys=x.news.keys | {copy.key for copy in gone})
    return x._replace(held=x.held - gone, news=news)


@cache
def store(x: Node, copy: Copy) -> Node:
    """The node with a copy. One that it has under the same key stays."""
    held = x.held if any(old.key == copy.key for old in x.held) else x.held | {copy}
    return x._replace(held=held, news=x.news._replace(keys=x.news.keys | {copy.key}))


def without(x: Node, ids: Iterable[Id]) -> Node:
    """The node without some tasks, or any news of them."""
    progress = frozenset(p for p in x.news.progress if p.id not in ids)
    tasks = frozenset(t for t in x.tasks if t.id not in ids)
    return x._replace(tasks=tasks, news=News(x.news.keys, progress))


@cache
def obeyed(x: Node, order: Order) -> Node:
    """The node after an order."""
    x = drop(without(x, order.abort), order.drop)
    return x._replace(tasks=x.tasks | order.start)


class Operators:
    """The operators of ``FGP.tla`` that depend on the constants."""

    def __init__(self, constants: Constants) -> None:
        self.constants = constants
        self.graph = GRAPHS[constants.Graph]
        self.nodes = range(constants.NodeCount)
        self.audited = constants.Audited if constants.NodeCount > 1 else ()
        # Many states share one node's part, or the scheduler's.
        for name in ("close", "progress", "in_", "asks", "wanted", "ready", "publish", "compute"):
            setattr(self, name, cache(getattr(self, name)))

    def close(self, belief: tuple[int, ...], placed: tuple[frozenset[Progress], ...]) -> Closure:
        """``fgp.close``, on what the scheduler believes."""
        graph, placements = self.graph, [p for on_node in placed for p in on_node]
        declared = [graph.sinks, *(p.reads for p in placements)]
        promised = union(p.left for p in placements if not p.replica)
        facts = map(graph.by_tile, (union(declared), union(belief), promised))
        need, demands, demand_of = fgp.close(graph, *facts)
        each = [demands[index] for index in demand_of]
        wants = [union(demand.reads) for demand in each]
        future = union(demand.future for demand in each)
        return Closure(union(need), future, [d.unplaced for d in each], wants, declared + wants)

    def _to_do(self, t: Task) -> list[int]:
        vertex = self.graph.vertices[t.id.vertex]
        slice_ = fgp.backward_slice(vertex.flow, t.left, self.graph.slots(t.partials))
        return [vertex.steps[step] for step in slice_.steps]

    def progress(self, t: Task) -> Progress:
        """What the scheduler is told of a task."""
        flow = self.graph.vertices[t.id.vertex].flow
        reads = fgp.dep(flow, t.left, self.graph.slots(t.partials))
        sketch = union(t.flaws) if t.id.vertex in self.audited and not t.left else 0
        return Progress(t.id, t.replica, t.left, reads, sketch=sketch)

    def in_(self, held: frozenset[Copy], t: Task) -> list[Copy]:
        """The inputs of a task among some copies."""
        keys = keys_of(self.graph.vertices[t.id.vertex].inputs, t.id.gen)
        return [copy for copy in sorted(held) if copy.key in keys]

    def asks(self, held: frozenset[Copy], t: Task) -> int:
        """The blocks that a node asks for on behalf of a task."""
        return fgp.need(self.progress(t).reads, names(copy.key for copy in self.in_(held, t)))

    def wanted(self, x: Node) -> frozenset[Key]:
        """All that a node asks for."""
        return frozenset(key for t in x.tasks for key in keys_of(self.asks(x.held, t), t.id.gen))

    def ready(self, held: frozenset[Copy], t: Task) -> list[int]:
        """The steps of a task that can run now."""
        have = t.partials | names(copy.key for copy in self.in_(held, t))
        return [s for s in self._to_do(t) if not self.graph.reads[s] & ~have]

    def _note(self, x: Node, progress: Progress, tasks: set[Task]) -> Node:
        x = without(x, {progress.id})
        news = x.news._replace(progress=x.news.progress | {progress})
        return x._replace(tasks=x.tasks | tasks, news=news)

    def _advance(self, x: Node, t: Task) -> Node:
        useful = t.left | union(self.graph.reads[s] for s in self._to_do(t))
        flaws = tuple(each * ((useful | t.id.blocks) >> s & 1) for s, each in enumerate(t.flaws))
        t = t._replace(partials=t.partials & useful, flaws=flaws)
        return self._note(x, self.progress(t), {t} if t.left else set())

    def publish(self, x: Node, t: Task, b: int) -> Node:
        """The node after a task has handed an output to the store. A replica stores nothing."""
        x = x if t.replica else store(x, Copy(Key(b, t.id.gen[b]), t.flaws[b]))
        return self._advance(x, t._replace(left=t.left & ~(1 << b)))

    def _taken(self, x: Node, t: Task, s: int) -> frozenset[Key]:
        after = x.tasks - {t} | {t._replace(partials=t.partials | 1 << s)}
        read = (keys_of(self.progress(u).reads, u.id.gen) for u in after)
        return keys_of(self.graph.destroys[s] & t.grant, t.id.gen).difference(*read)

    def compute(self, x: Node, t: Task, s: int, mistake: int) -> Node:
        """The node after a step. One that overwrites gives its output only at ``Finish``."""
        flaws = dict(enumerate(t.flaws)) | {c.key.block: c.flaws for c in self.in_(x.held, t)}
        made = mistake | union(flaws[r] for r in fgp.members(self.graph.reads[s]))
        taken = self._taken(x, t, s)
        x, t = drop(x, taken), t._replace(partials=t.partials | 1 << s, flaws=put(t.flaws, s, made))
        return self.publish(x, t, s) if t.left >> s & 1 and not taken else self._advance(x, t)

    def slip(self, x: Node, t: Task, s: int) -> Node:
        """The node after a step that has failed its check."""
        failure = Progress(t.id, t.replica, 0, 0, failed=True)
        return self._note(drop(x, self._taken(x, t, s)), failure, set())
