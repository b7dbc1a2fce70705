"""The actions of ``FGP.tla``. Each yields the states that it can lead to."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TypeVar

from madlinq import fgp
from specs.explore import Action
from specs.graphs import union
from specs.operators import Operators, names, obeyed
from specs.rules import Rules
from specs.state import Constants, Id, News, Node, Order, Snapshot, State, Task, Transfer

GLOBAL_ACTIONS = ("Place", "Free", "Condemn", "Deliver")
NODE_ACTIONS = (
    *("Receive", "Notice", "Obey", "Fetch", "Land", "Run", "Finish", "Check", "Report"),
    *("Miscompute", "Crash"),
)
UNFAIR = ("Free", "Miscompute", "Crash")

_NO_NEWS = News()
_NO_ORDER = Order()
T = TypeVar("T")


def _put(values: tuple[T, ...], n: int, value: T) -> tuple[T, ...]:
    return (*values[:n], value, *values[n + 1 :])


class Model(Operators):
    """The protocol. The comments on its actions are in ``FGP.tla``."""

    def __init__(self, constants: Constants, rules: Rules) -> None:
        super().__init__(constants, rules)
        self.constants = constants
        self.nodes = range(constants.NodeCount)

    def Init(self) -> State:
        count = len(self.nodes)
        return State(
            node=(Node(),) * count,
            orders=((),) * count,
            reports=((),) * count,
            wire=frozenset(),
            belief=(0,) * count,
            placed=(frozenset(),) * count,
            owed=(0,) * count,
            doomed=0,
            gen=(0,) * self.graph.size,
            result="none",
            crashes=0,
            faults=0,
            ran=0,
        )

    def Next(self) -> list[Action[State]]:
        return [self._action(name, name) for name in GLOBAL_ACTIONS] + [
            self._action(name, f"{name}({n + 1})", n) for name in NODE_ACTIONS for n in self.nodes
        ]

    def _action(self, name: str, label: str, *node: int) -> Action[State]:
        move = partial(getattr(self, name), *node)

        # This is ``Running``, but for the test of the result, which the search makes itself.
        def successors(s: State) -> Iterable[State]:
            return () if s.doomed else move(s)

        return Action(label, move if name == "Condemn" else successors, name not in UNFAIR)

    def _tell(self, s: State, told: dict[int, Order]) -> State:
        for n, order in told.items():
            if not s.node[n].up or order == _NO_ORDER:
                continue
            if self.constants.SlowOrders:
                s = s._replace(orders=_put(s.orders, n, (*s.orders[n], order)))
            else:
                s = s._replace(node=_put(s.node, n, obeyed(s.node[n], order)))
        return s

    def _served(self, m: int, s: State) -> int:
        unheard = s.node[m].news.blocks | union(report.blocks for report in s.reports[m])
        return self.rules.serve(s.belief[m], unheard)

    def Place(self, s: State) -> Iterator[State]:
        closure = self.close(s.belief, s.placed)
        for name, blocks in closure.unplaced.items():
            mine = closure.wants[name]
            if not blocks or (mine and not mine & union(s.belief)):
                continue
            vertex = self.graph.vertices[name]
            others = [wants for other, wants in closure.wants.items() if other != name]
            grant = self.rules.overwritable(mine, fgp.children_need([closure.declared, *others]))
            known = vertex.inputs | vertex.all
            gen = tuple(g if known >> b & 1 else 0 for b, g in enumerate(s.gen))
            task = Task(Id(name, blocks, gen), blocks, grant & vertex.destroys)
            for n in self.nodes:
                placed = _put(s.placed, n, s.placed[n] | {self.progress(task)})
                yield self._tell(s._replace(placed=placed), {n: Order(start=frozenset([task]))})

    def Free(self, s: State) -> Iterator[State]:
        closure = self.close(s.belief, s.placed)
        spare = fgp.freeable(union(s.belief), self.rules.free_by(closure.declared, closure.closed))
        if spare:
            told = {n: Order(drop=s.belief[n] & spare) for n in self.nodes}
            yield self._tell(s._replace(belief=tuple(b & ~spare for b in s.belief)), told)

    def Receive(self, n: int, s: State) -> Iterator[State]:
        if not s.reports[n]:
            return
        changed, held, progress, unchecked, failed = s.reports[n][0]
        counts = names(c for c in held if self.rules.accepts(c.gen, s.gen[c.block]))
        moved = {p.id: p for p in progress}
        latest = (moved.get(p.id, p) for p in s.placed[n])
        yield s._replace(
            reports=_put(s.reports, n, s.reports[n][1:]),
            belief=_put(s.belief, n, s.belief[n] & ~changed | counts),
            placed=_put(s.placed, n, frozenset(p for p in latest if p.left)),
            owed=_put(s.owed, n, unchecked),
            doomed=failed,
        )

    def Notice(self, n: int, s: State) -> Iterator[State]:
        if not s.node[n].up:
            yield s._replace(
                node=_put(s.node, n, Node()),
                reports=_put(s.reports, n, ()),
                belief=_put(s.belief, n, 0),
                placed=_put(s.placed, n, frozenset()),
                owed=_put(s.owed, n, 0),
                doomed=self.rules.distrust(s.owed[n]),
            )

    def Condemn(self, s: State) -> Iterator[State]:
        if not s.doomed:
            return
        slice_ = self.forward_slice(s.doomed)
        after = s._replace(
            gen=tuple(g + (slice_ >> b & 1) for b, g in enumerate(s.gen)),
            belief=tuple(b & ~slice_ for b in s.belief),
            placed=tuple(frozenset(p for p in on if not p.id.blocks & slice_) for on in s.placed),
            doomed=0,
        )
        yield self._tell(after, dict.fromkeys(self.nodes, Order(condemn=slice_)))

    def Deliver(self, s: State) -> Iterator[State]:
        sinks = self.graph.sinks
        if any(s.owed) or sinks & ~union(s.belief):
            return
        copies = [
            c
            for n in self.nodes
            for c in s.node[n].held
            if (sinks & self._served(n, s)) >> c.block & 1
            and self.rules.accepts(c.gen, s.gen[c.block])
        ]
        if names(copies) == sinks:
            yield s._replace(result="right" if all(c.good for c in copies) else "wrong")

    def Obey(self, n: int, s: State) -> Iterator[State]:
        if s.orders[n]:
            yield s._replace(
                node=_put(s.node, n, obeyed(s.node[n], s.orders[n][0])),
                orders=_put(s.orders, n, s.orders[n][1:]),
            )

    def Fetch(self, n: int, s: State) -> Iterator[State]:
        for t in s.node[n].tasks:
            asks = self.asks(s.node[n].held, t)
            if not asks:
                continue
            asks &= ~names(w.copy for w in s.wire if w.to == n and self.current(w.copy, t))
            for m in self.nodes:
                for c in self.in_(s.node[m].held, t):
                    if m != n and (asks & self._served(m, s)) >> c.block & 1:
                        yield s._replace(wire=s.wire | {Transfer(n, c)})

    def Land(self, n: int, s: State) -> Iterator[State]:
        for w in s.wire:
            if w.to == n:
                node = _put(s.node, n, self.store(s.node[n], w.copy))
                yield s._replace(node=node, wire=s.wire - {w})

    def Run(self, n: int, s: State) -> Iterator[State]:
        x = s.node[n]
        for t in x.tasks:
            for step in self.ready(x.held, t):
                ran = s.ran if s.crashes or s.faults else s.ran | 1 << step
                yield s._replace(node=_put(s.node, n, self.compute(x, t, step, False)), ran=ran)

    def Finish(self, n: int, s: State) -> Iterator[State]:
        for t in s.node[n].tasks:
            for b in fgp.members(t.left & t.partials):
                yield s._replace(node=_put(s.node, n, self.publish(s.node[n], t, b)))

    def _send(self, n: int, s: State, x: Node, failed: int) -> Iterator[State]:
        if len(s.reports[n]) < self.constants.MaxReports:
            held = frozenset(c for c in x.held if x.news.blocks >> c.block & 1)
            report = Snapshot(x.news.blocks, held, x.news.progress, x.unchecked, failed)
            yield s._replace(
                node=_put(s.node, n, x._replace(news=_NO_NEWS)),
                reports=_put(s.reports, n, (*s.reports[n], report)),
            )

    def Report(self, n: int, s: State) -> Iterator[State]:
        if s.node[n].news != _NO_NEWS:
            yield from self._send(n, s, s.node[n], 0)

    def Check(self, n: int, s: State) -> Iterator[State]:
        x = s.node[n]
        if x.unchecked:
            yield from self._send(n, s, x._replace(unchecked=0, botched=0), x.botched)

    def Miscompute(self, n: int, s: State) -> Iterator[State]:
        x = s.node[n]
        if s.faults < self.constants.MaxFaults:
            for t in x.tasks:
                for step in self.ready(x.held, t):
                    node = _put(s.node, n, self.compute(x, t, step, True))
                    yield s._replace(node=node, faults=s.faults + 1, ran=0)

    def Crash(self, n: int, s: State) -> Iterator[State]:
        if s.crashes < self.constants.MaxCrashes and s.node[n].up:
            yield s._replace(
                node=_put(s.node, n, Node(up=False)),
                orders=_put(s.orders, n, ()),
                wire=frozenset(w for w in s.wire if w.to != n),
                crashes=s.crashes + 1,
                ran=0,
            )
