"""The matrices that a client's jobs have left on the nodes, for later jobs to start from.

A cached matrix is like a persisted one whose blocks nobody needs. The scheduler knows how it is
made, so whatever has been evicted or lost is made again when a job reads it. It goes with the
program's interest in it.
"""

from __future__ import annotations

import math
import threading
from collections import Counter
from collections.abc import Sequence
from weakref import WeakKeyDictionary, WeakSet

from madlinq.checks.placing import claimed_with, needed_whole
from madlinq.client import cache_policy
from madlinq.client.cache_rounds import Candidate, Keeping, frontier, swapped
from madlinq.client.checkpoint_policy import NO_HISTORY, extended, outweighs
from madlinq.client.leases import reopened
from madlinq.net.messages import NodeInfo
from madlinq.ops.programs.retiling import SLICE
from madlinq.plan.cluster import Cluster
from madlinq.plan.interest import Interest, Name, interests, interests_in, name_of
from madlinq.plan.stage import Expr, Fetch, Hold, Iteration, Stage, to_run


class MatrixCache:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._entries: WeakKeyDictionary[Interest, Candidate] = WeakKeyDictionary()
        self._made: WeakSet[Interest] = WeakSet()
        """What jobs have made while the program held it, whether or not they kept it."""
        self._running: dict[Keeping, None] = {}
        self._least, self._most = math.inf, 0.0
        """Bounds on the trust of the entries."""
        self._lock = threading.RLock()

    def begin(
        self, request: Fetch | Hold, budget: float, cluster: Cluster, nodes: Sequence[NodeInfo]
    ) -> tuple[Fetch | Hold, Keeping]:
        """The request as it starts from the cache, and what it is to keep: give that to ``end``.

        A job takes nothing that was checked less closely than it asks.
        """
        with self._lock:
            if budget > self._least:
                self._drop([key for key, entry in self._entries.items() if entry.trust < budget])
                self._least = budget
            found, stages = self._find(request.exprs, budget)
            if found and budget < self._most:
                # It may make evicted blocks again, of these entries and of any behind them.
                for entry in self._entries.values():
                    entry.trust = budget
                self._least = self._most = budget
            trust = min([budget, *(other.trust for other in self._running)])
            for other in self._running:
                other.trust = min(other.trust, budget)
            whole: dict[Stage, set[int]] = {}
            wants: dict[Candidate, Interest] = {}
            made = [(stage.id, n) for stage in stages for n in range(len(stage.layouts))]
            if found or (any(map(interests.get, made)) and not cache_policy.is_trifling(stages)):
                whole = needed_whole(request.exprs, stages, regardless=False)
                room = cache_policy.Room.of(cluster, nodes)
                wants = _wants(request, stages, found, whole, room, self._made)
            starts = {name: x.expr if x.whole else reopened(x.expr) for name, x in found.items()}
            for stage, outputs in whole.items():
                for entry in filter(None, (found.get((stage.id, n)) for n in outputs)):
                    entry.whole = True
            names = list(dict.fromkeys(x.asked.stage.name for x in found.values() if x.holds))
            keeping = Keeping(wants, trust, names)
            exprs = keeping.carry(request.exprs, lambda all_: swapped(all_, stages, starts))
            if wants:
                _weigh(keeping, stages, found, whole if isinstance(request, Fetch) else {})
            self._running[keeping] = None
            return request._replace(exprs=tuple(exprs)), keeping

    def end(self, keeping: Keeping, succeeded: bool, faults: bool = False) -> None:
        """After a fault, nothing that was checked less than fully is trusted."""
        with self._lock:
            wanted = self._running.pop(keeping, False) is None
            if faults:
                self.clear()
                keeping.saved = {}
            wants = keeping.wants if wanted and succeeded and not faults else {}
            for want, interest in wants.items():
                if want.kept is not None:
                    self._least = min(self._least, keeping.trust)
                    self._most = max(self._most, keeping.trust)
                    want.expr, want.trust = want.kept, keeping.trust
                    self._entries[interest] = want
                    interest.cached = True
                    if want.holds:
                        interest.read(())
            keeping.close()

    def clear(self) -> None:
        with self._lock:
            self._running.clear()
            self._made.clear()
            self._drop(list(self._entries))

    def preview(self, exprs: Sequence[Expr], budget: float) -> list[Expr]:
        """The plan as a job would run it now."""
        with self._lock:
            found, stages = self._find(exprs, budget)
        return swapped(exprs, stages, {name: x.expr for name, x in found.items() if x.holds})

    def _find(
        self, exprs: Sequence[Expr], budget: float
    ) -> tuple[dict[Name, Candidate], list[Stage]]:
        def entry_of(name: Name) -> Candidate | None:
            entry = (interest := interests.get(name)) and self._entries.get(interest)
            return entry if entry and entry.trust >= budget else None

        if not self._entries:
            return {}, to_run(exprs)
        return frontier(exprs, entry_of)

    def _drop(self, doomed: Sequence[Interest]) -> None:
        for interest in doomed:
            interest.cached = False
            interest.read(interests_in(self._entries.pop(interest).asked.stage.inputs))


def _weigh(
    keeping: Keeping,
    stages: Sequence[Stage],
    found: dict[Name, Candidate],
    whole: dict[Stage, set[int]],
) -> None:
    """Find the history of what a job keeps. Once that is too heavy, the job is to save them."""
    history = extended([entry.history for entry in found.values()], stages)
    for want in keeping.wants:
        want.history = history
    if not (found and whole):
        return
    # The state of a loop has most of its history, and the constants have little.
    least = (len(history.stages) - len(stages)) / 2
    old = [x for x in found.values() if x.holds and len(x.history.stages) >= least]
    state = [x.asked for x in (*old, *keeping.wants) if x.holds]
    if outweighs(history, sum(x.stored.stored_bytes for x in state)):
        made = {(stage.id, n) for stage, outputs in whole.items() for n in outputs}
        # To save the others might compute what the program never asks for.
        names = {name_of(x) for x in state if name_of(x) in made or _is_one_block(x)}
        keeping.to_save = {name: found[name].expr if name in found else None for name in names}
        for entry in (*old, *keeping.wants):
            entry.history = NO_HISTORY


def _is_one_block(expr: Expr) -> bool:
    return expr.stored.rows.blocks * expr.stored.cols.blocks == 1


def _wants(
    request: Fetch | Hold,
    stages: Sequence[Stage],
    found: dict[Name, Candidate],
    whole: dict[Stage, set[int]],
    room: cache_policy.Room,
    before: WeakSet[Interest],
) -> dict[Candidate, Interest]:
    reached = {name_of(x): x for x in (*request.exprs, *(x for s in stages for x in s.inputs))}
    factors = _factors(request.exprs, stages)
    # An iteration or a user's function does not run again for the sake of another output.
    made = {
        name: expr
        for stage in stages
        for expr in stage.exprs()
        if (name := name_of(expr)) in reached or cache_policy.runs_once(stage) or name in factors
    }
    alive = {name: x for name in (*made, *found) if (x := interests.get(name)) is not None}
    inside = Counter(x for name in made if name in alive for x in alive[name].inputs)
    exposed = {name for name, interest in alive.items() if interest.readers > inside[interest]}
    roots = set(map(name_of, request.exprs))
    written = (x.stage for x in request.exprs if isinstance(x.stage.body, Iteration))
    delivered = roots | {name_of(x) for s in written if s.name == "write" for x in s.inputs}
    costs = {name: entry.cost for name, entry in found.items() if entry.holds}
    persisted = roots if isinstance(request, Hold) else ()
    held = exposed & made.keys()
    again = {name for name in held if alive[name] in before}
    before.update(alive[name] for name in held)
    chosen = cache_policy.choose(
        list(made.values()), costs, exposed, persisted, delivered, room, again
    )
    wants = {}
    for name, (keep, cost) in reversed(chosen.items()):
        if name in alive:
            expr, completed = made[name], name in factors and keep == "spill"
            if name not in reached and not (completed or cache_policy.runs_once(expr.stage)):
                continue
            checked = completed or expr.output in whole.get(expr.stage, ())
            checked = checked or not cache_policy.has_check(expr, room)
            wants[Candidate(expr, expr, keep, cost, checked, completed)] = alive[name]
    return wants


def _factors(roots: Sequence[Expr], stages: Sequence[Stage]) -> set[Name]:
    """What a job nearly completes, unless it takes a slice. To finish later would start anew."""
    readers = (s for s in stages if s.program is not SLICE)
    read: dict[Stage, set[int]] = {}
    running = set(stages)
    for expr in (*roots, *(expr for stage in readers for expr in stage.inputs)):
        stage = expr.stage
        if stage in running and stage.program and stage.program.fills:
            read.setdefault(stage, set()).add(expr.output)
    return {(stage.id, n) for stage, outputs in read.items() for n in claimed_with(stage, outputs)}
