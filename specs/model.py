"""The actions of ``FGP.tla``. Each yields the states that it can lead to."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import count

from madlinq import fgp
from madlinq.fgp.audits import VertexRun, unvouched, verdict
from specs.explore import Action
from specs.graphs import union
from specs.operators import Operators, keys_of, names, obeyed, put, store
from specs.state import (
    Audit,
    Case,
    Id,
    News,
    Node,
    Order,
    Progress,
    Snapshot,
    State,
    Task,
    Transfer,
)

GLOBAL_ACTIONS = ("Place", "Free", "Abort", "Judge", "Abandon", "Deliver")
NODE_ACTIONS = (
    *("Receive", "Notice", "Obey", "Fetch", "Land", "Run", "Finish", "Report"),
    *("Slip", "Mislead", "Crash"),
)
UNFAIR = ("Free", "Slip", "Mislead", "Crash")

_Placed = tuple[frozenset[Progress], ...]
_NO_NEWS = News()
_NO_ORDER = Order()
_JUDGING, _AWAKE, _RUNNING = range(3)
_GUARDS = {"Judge": _JUDGING, "Abandon": _AWAKE, "Receive": _AWAKE, "Notice": _AWAKE}


def _is_lost(audit: Audit, placed: _Placed) -> bool:
    waited_for = {audit.primary, audit.auditor} - {run.node for run in audit.runs}
    return any(all(p.id != audit.id for p in placed[n]) for n in waited_for)


@cache
def _phase(audits: frozenset[Audit], placed: _Placed) -> int:
    if any(len(audit.runs) == 2 for audit in audits):
        return _JUDGING
    return _AWAKE if any(_is_lost(audit, placed) for audit in audits) else _RUNNING


def _ids_in_use(s: State) -> set[Id]:
    orders = [order for queue in s.orders for order in queue]
    groups = [s.audits, *s.placed, *(order.start for order in orders)]
    groups += [part for x in s.node for part in (x.tasks, x.news.progress)]
    groups += [report.progress for queue in s.reports for report in queue]
    return {each.id for group in groups for each in group}.union(*(o.abort for o in orders))


class Model(Operators):
    """The protocol. The comments on its actions are in ``FGP.tla``."""

    def Init(self) -> State:
        count = len(self.nodes)
        return State(
            node=(Node(),) * count,
            orders=((),) * count,
            reports=((),) * count,
            wire=frozenset(),
            belief=(0,) * count,
            placed=(frozenset(),) * count,
            audits=frozenset(),
            cases=(Case(),) * len(self.graph.vertices),
            blamed=frozenset(),
            gen=(0,) * self.graph.size,
            result="none",
            crashes=0,
            faults=0,
            erred=frozenset(),
            ran=0,
        )

    def Next(self) -> list[Action[State]]:
        return [self._action(name, name) for name in GLOBAL_ACTIONS] + [
            self._action(name, f"{name}({n + 1})", n) for name in NODE_ACTIONS for n in self.nodes
        ]

    def _action(self, name: str, label: str, *node: int) -> Action[State]:
        move, guard = partial(getattr(self, name), *node), _GUARDS.get(name, _RUNNING)

        # ``Awake`` and ``Running``, but for the test of the result, which the search makes itself.
        def successors(s: State) -> Iterable[State]:
            return () if s.audits and _phase(s.audits, s.placed) < guard else move(s)

        return Action(label, successors, name not in UNFAIR)

    def _tell(self, s: State, told: dict[int, Order]) -> State:
        for n, order in told.items():
            if not s.node[n].up or order == _NO_ORDER:
                continue
            if self.constants.SlowOrders:
                s = s._replace(orders=put(s.orders, n, (*s.orders[n], order)))
            else:
                s = s._replace(node=put(s.node, n, obeyed(s.node[n], order)))
        return s

    def _withdraw(self, s: State, stops: Callable[[Progress], bool], blocks: int) -> State:
        stopped = [frozenset(filter(stops, on_node)) for on_node in s.placed]
        told = {
            n: Order(abort=frozenset(p.id for p in stopped[n]), drop=keys_of(held & blocks, s.gen))
            for n, held in enumerate(s.belief)
        }
        placed = tuple(s.placed[n] - stopped[n] for n in self.nodes)
        belief = tuple(held & ~blocks for held in s.belief)
        return self._tell(s._replace(placed=placed, belief=belief), told)

    def _condemn(self, s: State, audit: Audit, wrong: int) -> State:
        found, readers = fgp.condemned(self.graph, self.graph.by_tile(wrong))
        slice_, hit = union(found.values()), {self.graph.names[tile] for tile in found}

        def stops(p: Progress) -> bool:
            return p.id.vertex in hit or bool(p.reads & slice_) or (p.id == audit.id and p.replica)

        return self._withdraw(s, stops, slice_)._replace(
            audits=frozenset(
                a._replace(runs=frozenset()) if a.id.vertex in hit else a
                for a in s.audits - {audit}
            ),
            cases=tuple(Case() if v in readers else case for v, case in enumerate(s.cases)),
            gen=tuple(g + (slice_ >> b & 1) for b, g in enumerate(s.gen)),
        )

    def _unwanted(self, s: State) -> set[Progress]:
        future = self.close(s.belief, s.placed).future
        return {p for on_node in s.placed for p in on_node if not (p.replica or p.left & future)}

    def Place(self, s: State) -> Iterator[State]:
        closure = self.close(s.belief, s.placed)
        for name, blocks, mine in zip(
            self.graph.names, closure.unplaced, closure.wants, strict=True
        ):
            if not blocks or (mine and not mine & union(s.belief)) or self._unwanted(s):
                continue
            vertex, audited = self.graph.vertices[name], name in self.audited
            grant = fgp.overwritable(mine, Counter(closure.needs + [mine] * audited))
            gen = tuple(g * ((vertex.inputs | vertex.all) >> b & 1) for b, g in enumerate(s.gen))
            used = _ids_in_use(s)
            id = next(id for k in count() if (id := Id(name, blocks, gen, k)) not in used)
            task = Task(id, False, blocks, grant & vertex.destroys, 0, (0,) * self.graph.size)
            for n in self.nodes:
                after = self._start(s, n, task)
                if not audited:
                    yield after
                for m in set(self.nodes) - {n} if audited else ():
                    audits = s.audits | {Audit(id, n, m, frozenset())}
                    yield self._start(after, m, task._replace(replica=True))._replace(audits=audits)

    def _start(self, s: State, n: int, task: Task) -> State:
        placed = put(s.placed, n, s.placed[n] | {self.progress(task)})
        return self._tell(s._replace(placed=placed), {n: Order(start=frozenset([task]))})

    def Free(self, s: State) -> Iterator[State]:
        spare = fgp.freeable(union(s.belief), self.close(s.belief, s.placed).need)
        if spare and not self._unwanted(s):
            yield self._withdraw(s, lambda p: False, spare)

    def Abort(self, s: State) -> Iterator[State]:
        for p in self._unwanted(s):
            yield self._withdraw(s, lambda other, p=p: other == p, 0)

    def Receive(self, n: int, s: State) -> Iterator[State]:
        if not s.reports[n]:
            return
        held, gone, progress = s.reports[n][0]
        current = {key for key in held | gone if fgp.accepts(key.gen, s.gen[key.block])}
        live = {p.id for p in s.placed[n]}
        moved = {p.id: p for p in progress if p.id in live}
        runs = {
            id: VertexRun(n, (p.sketch, 0, 0, 0))
            for id, p in moved.items()
            if not (p.left or p.failed)
        }
        latest = (moved.get(p.id, p) for p in s.placed[n])
        after = s._replace(
            reports=put(s.reports, n, s.reports[n][1:]),
            belief=put(s.belief, n, s.belief[n] & ~names(gone & current) | names(held & current)),
            placed=put(s.placed, n, frozenset(p for p in latest if p.left)),
            audits=frozenset(
                a._replace(runs=a.runs | {runs[a.id]}) if a.id in runs else a for a in s.audits
            ),
            blamed=s.blamed | {n for p in moved.values() if p.failed},
        )
        yield self._tell(after, {n: Order(drop=held - current)})

    def Notice(self, n: int, s: State) -> Iterator[State]:
        if not s.node[n].up:
            yield s._replace(
                node=put(s.node, n, Node()),
                reports=put(s.reports, n, ()),
                belief=put(s.belief, n, 0),
                placed=put(s.placed, n, frozenset()),
            )

    def Judge(self, s: State) -> Iterator[State]:
        for audit in (audit for audit in s.audits if len(audit.runs) == 2):
            name, blocks = audit.id.vertex, audit.id.blocks
            old = s.cases[v := self.graph.names.index(name)]
            new = sorted(audit.runs, key=lambda run: run.node == audit.auditor)
            case = Case(blocks, (*old.runs * (old.blocks == blocks), *new), old.count + 1)
            outcome, culprits = verdict(case.runs, case.count, s.blamed)
            after = s._replace(
                cases=put(s.cases, v, case if outcome == "again" else Case()),
                blamed=s.blamed.union(culprits),
                result="failed" if outcome == "bug" else "none",
            )
            yield self._condemn(after, audit, self.graph.vertices[name].all * (outcome == "again"))

    def Abandon(self, s: State) -> Iterator[State]:
        for audit in s.audits:
            if _is_lost(audit, s.placed):
                yield self._condemn(s, audit, unvouched(audit.id.blocks, owed=True))

    def Deliver(self, s: State) -> Iterator[State]:
        sinks = self.graph.sinks
        if s.audits or sinks & ~union(s.belief):
            return
        copies = [
            c
            for n in self.nodes
            for c in s.node[n].held
            if (sinks & s.belief[n]) >> c.key.block & 1
            and fgp.accepts(c.key.gen, s.gen[c.key.block])
        ]
        if names(c.key for c in copies) == sinks:
            yield s._replace(result="wrong" if any(c.flaws for c in copies) else "right")

    def Obey(self, n: int, s: State) -> Iterator[State]:
        if s.orders[n]:
            yield s._replace(
                node=put(s.node, n, obeyed(s.node[n], s.orders[n][0])),
                orders=put(s.orders, n, s.orders[n][1:]),
            )

    def Fetch(self, n: int, s: State) -> Iterator[State]:
        wanted = self.wanted(s.node[n])
        for m in self.nodes if wanted else ():
            for c in s.node[m].held:
                named = m != n and c.key in wanted and s.belief[m] >> c.key.block & 1
                if named and not any(w.to == n and w.copy.key == c.key for w in s.wire):
                    yield s._replace(wire=s.wire | {Transfer(n, c)})

    def Land(self, n: int, s: State) -> Iterator[State]:
        x = s.node[n]
        for w in s.wire:
            if w.to == n:
                after = store(x, w.copy) if w.copy.key in self.wanted(x) else x
                yield s._replace(node=put(s.node, n, after), wire=s.wire - {w})

    def Run(self, n: int, s: State) -> Iterator[State]:
        x = s.node[n]
        for t in x.tasks:
            for step in self.ready(x.held, t):
                ran = s.ran if s.crashes or s.faults or t.replica else s.ran | 1 << step
                yield s._replace(node=put(s.node, n, self.compute(x, t, step, 0)), ran=ran)

    def Finish(self, n: int, s: State) -> Iterator[State]:
        for t in s.node[n].tasks:
            for b in fgp.members(t.left & t.partials):
                yield s._replace(node=put(s.node, n, self.publish(s.node[n], t, b)))

    def Report(self, n: int, s: State) -> Iterator[State]:
        x = s.node[n]
        if x.news != _NO_NEWS and len(s.reports[n]) < self.constants.MaxReports:
            held = x.news.keys & {c.key for c in x.held}
            report = Snapshot(held, x.news.keys - held, x.news.progress)
            yield s._replace(
                node=put(s.node, n, x._replace(news=_NO_NEWS)),
                reports=put(s.reports, n, (*s.reports[n], report)),
            )

    def _errors(self, n: int, s: State) -> Iterator[tuple[State, Task, int]]:
        if s.faults < self.constants.MaxFaults and len(s.erred | {n}) <= self.constants.MaxFaulty:
            for t in s.node[n].tasks:
                for step in self.ready(s.node[n].held, t):
                    yield s._replace(faults=s.faults + 1, erred=s.erred | {n}, ran=0), t, step

    def Slip(self, n: int, s: State) -> Iterator[State]:
        for after, t, step in self._errors(n, s):
            yield after._replace(node=put(s.node, n, self.slip(s.node[n], t, step)))

    def Mislead(self, n: int, s: State) -> Iterator[State]:
        for after, t, step in self._errors(n, s):
            if t.id.vertex in self.audited:
                x = self.compute(s.node[n], t, step, 1 << n * self.graph.size + step)
                yield after._replace(node=put(s.node, n, x))

    def Crash(self, n: int, s: State) -> Iterator[State]:
        if s.crashes < self.constants.MaxCrashes and s.node[n].up:
            yield s._replace(
                node=put(s.node, n, Node(up=False)),
                orders=put(s.orders, n, ()),
                wire=frozenset(w for w in s.wire if w.to != n),
                crashes=s.crashes + 1,
                ran=0,
            )
