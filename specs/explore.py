"""Breadth-first search of a state space, for invariants and for termination under fairness."""

from array import array
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

S = TypeVar("S", bound=Hashable)


@dataclass(frozen=True)
class Action(Generic[S]):
    """A way to move. A ``fair`` one cannot stay enabled for ever without being taken."""

    name: str
    successors: Callable[[S], Iterable[S]]
    fair: bool


@dataclass(frozen=True)
class Counterexample(Generic[S]):
    """A shortest way to a bad state, as (action, state after it).

    For ``Termination``, ``loop`` then repeats for ever. It is empty for a deadlock.
    """

    violates: str
    trace: list[tuple[str, S]]
    loop: list[tuple[str, S]]


@dataclass(frozen=True)
class Outcome(Generic[S]):
    """The number of distinct states seen, the actions ever taken, and what went wrong."""

    states: int
    taken: set[str]
    counterexample: Counterexample[S] | None


def explore(
    init: S,
    actions: Sequence[Action[S]],
    invariants: Mapping[str, Callable[[S], bool]],
    done: Callable[[S], bool],
) -> Outcome[S]:
    """Check the invariants in every reachable state, and that every fair run gets ``done``."""
    space = _Space(init, actions)
    counterexample = space.search(invariants, done) or space.endless_run(done)
    taken = {actions[a].name for a in set(space.labels)}
    return Outcome(len(space.states), taken, counterexample)


class _Space(Generic[S]):
    """States are numbered in the order found, so a lower number is never further from the start."""

    def __init__(self, init: S, actions: Sequence[Action[S]]) -> None:
        self.actions = actions
        self.states = [init]
        self.found_by = array("i", [-1])
        # Sets of actions, one bit each.
        self.enabled: list[int] = []
        self.fair = sum(1 << a for a, action in enumerate(actions) if action.fair)
        self.sources, self.targets, self.labels = array("i"), array("i"), array("i")

    def search(
        self, invariants: Mapping[str, Callable[[S], bool]], done: Callable[[S], bool]
    ) -> Counterexample[S] | None:
        numbers = {self.states[0]: 0}
        moves = list(enumerate(action.successors for action in self.actions))
        for source, state in enumerate(self.states):
            for name, holds in invariants.items():
                if not holds(state):
                    return Counterexample(name, self._trace(source), [])
            enabled = 0
            for a, successors in () if done(state) else moves:
                for after in successors(state):
                    target = numbers.setdefault(after, len(self.states))
                    if target == len(self.states):
                        self.states.append(after)
                        self.found_by.append(len(self.labels))
                    # As in TLA+, a move that changes nothing does not count for fairness.
                    if target != source:
                        enabled |= 1 << a
                        self.sources.append(source)
                        self.targets.append(target)
                        self.labels.append(a)
            self.enabled.append(enabled)
        return None

    def endless_run(self, done: Callable[[S], bool]) -> Counterexample[S] | None:
        """A run can stay in a strongly connected component if, and only if, each fair action is
        taken inside it or disabled somewhere in it. A deadlock is the case of a single state."""
        count = len(self.states)
        sources, targets = np.asarray(self.sources), np.asarray(self.targets)
        edges = coo_array((np.ones(len(sources)), (sources, targets)), shape=(count, count))
        _, labels = connected_components(edges, connection="strong")
        component = labels.tolist()
        neglected = [self.fair] * count
        inner = defaultdict(list)
        for edge in np.flatnonzero(labels[sources] == labels[targets]).tolist():
            inner[self.sources[edge]].append(edge)
            neglected[component[self.sources[edge]]] &= ~(1 << self.labels[edge])
        for state, enabled in enumerate(self.enabled):
            neglected[component[state]] &= enabled
        for state in range(count):
            if not neglected[component[state]] and not done(self.states[state]):
                loop = self._steps(self._fair_loop(state, inner))
                return Counterexample("Termination", self._trace(state), loop)
        return None

    def _fair_loop(self, start: int, inner: Mapping[int, list[int]]) -> list[int]:
        """The shortest way round a component that takes or disables every fair action."""
        first = (start, self.fair & self.enabled[start])
        paths: dict[tuple[int, int], list[int]] = {first: []}
        queue = deque([first])
        while (start, 0) not in paths:
            state, due = here = queue.popleft()
            for edge in inner[state]:
                target = self.targets[edge]
                there = (target, due & self.enabled[target] & ~(1 << self.labels[edge]))
                if there not in paths:
                    paths[there] = [*paths[here], edge]
                    queue.append(there)
        return paths[start, 0]

    def _trace(self, state: int) -> list[tuple[str, S]]:
        edges = []
        while state:
            edges.append(self.found_by[state])
            state = self.sources[edges[-1]]
        return [("Init", self.states[0]), *self._steps(reversed(edges))]

    def _steps(self, edges: Iterable[int]) -> list[tuple[str, S]]:
        return [(self.actions[self.labels[e]].name, self.states[self.targets[e]]) for e in edges]
