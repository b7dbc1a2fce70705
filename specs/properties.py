"""The properties of ``FGP.tla``.

What is right is worked out here from paths in the graph, with no rule of ``fgp``, so a bug in
one cannot excuse itself.
"""

from functools import cache

from specs.graphs import union
from specs.model import Model
from specs.state import Copy, Progress, State, Task

INVARIANTS = (
    "NeedEquation",
    "FutureEquation",
    "NoStepOutsideFuture",
    "NoRedoWithoutFailure",
    "NoWrongResult",
    "NoInnocentBlamed",
    "NoFalseAlarm",
    "NoEndlessCondemning",
)


class Properties:
    """Predicates on the states of one model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.graph = model.graph
        for name in ("_feeders", "_lacking", "_missing"):
            setattr(self, name, cache(getattr(self, name)))

    def _each(self, steps: int) -> list[int]:
        return [s for s in range(self.graph.size) if steps >> s & 1]

    def _own(self, s: int) -> int:
        return self.graph.vertices[self.graph.steps[s].vertex].own

    def _feeders(self, steps: int, known: int) -> int:
        """What is read on the way to some steps, within their vertex and short of ``known``."""
        return union(
            self.graph.reads[s] | self._feeders(self.graph.reads[s] & self._own(s), known)
            for s in self._each(steps & ~known)
        )

    def _lacking(self, belief: tuple[int, ...], placed: tuple[frozenset[Progress], ...]) -> int:
        """The blocks that are nowhere, as far as the scheduler knows, and that will be read."""
        placements = frozenset[Progress]().union(*placed)
        blocks = self._each(self.graph.blocks)

        def lacks(b: int) -> bool:
            bit = 1 << b
            if any(held & bit for held in belief):
                return False
            if self.graph.sinks & bit or any(p.reads & bit for p in placements):
                return True
            return any(
                self._feeders(1 << c, 0) & ~self._own(c) & bit and lacks(c)
                for c in blocks
                if not any(p.left >> c & 1 for p in placements if not p.replica)
            )

        return union(1 << b for b in blocks if lacks(b))

    def _missing(self, held: frozenset[Copy], t: Task) -> int:
        """The inputs that a task will read and of which its node has no current copy."""
        inputs = self._feeders(t.left, t.partials) & self.graph.vertices[t.id.vertex].inputs
        return inputs & ~union(1 << b for (b, gen), _ in held if gen == t.id.gen[b])

    def NeedEquation(self, s: State) -> bool:
        return all(
            self.model.asks(x.held, t) == self._missing(x.held, t) for x in s.node for t in x.tasks
        )

    def FutureEquation(self, s: State) -> bool:
        return self.model.close(s.belief, s.placed).future == self._lacking(s.belief, s.placed)

    def NoStepOutsideFuture(self, s: State) -> bool:
        wanted = self.graph.blocks if s.crashes or s.faults else self._lacking(s.belief, s.placed)
        for x in s.node:
            for t in x.tasks:
                goals = t.left & t.id.blocks & (-1 if t.replica else wanted)
                allowed = goals | self._feeders(goals, t.partials)
                if any(not allowed >> step & 1 for step in self.model.ready(x.held, t)):
                    return False
        return True

    def NoRedoWithoutFailure(self, s: State) -> bool:
        return not s.ran or not any(
            s.ran >> step & 1
            for x in s.node
            for t in x.tasks
            if not t.replica
            for step in self.model.ready(x.held, t)
        )

    def NoWrongResult(self, s: State) -> bool:
        return s.result != "wrong"

    def NoInnocentBlamed(self, s: State) -> bool:
        return s.blamed <= s.erred

    def NoFalseAlarm(self, s: State) -> bool:
        return s.result != "failed" or s.faults > 3

    def NoEndlessCondemning(self, s: State) -> bool:
        return max(s.gen) <= 2 * len(self.graph.vertices) * (s.crashes + s.faults)

    def Termination(self, s: State) -> bool:
        """What must hold in the end. No action is enabled once it does."""
        return s.result != "none"
