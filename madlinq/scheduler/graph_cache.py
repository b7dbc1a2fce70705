"""Keeping the expansions of small stages that come again and again.

A stream of small jobs, or the rounds of an iteration, would otherwise spend a third of their time
tracing the same programs over the same layouts.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from madlinq.plan.graph import Graph
from madlinq.plan.layout import Layout
from madlinq.plan.program import Recipe
from madlinq.plan.tokenize import token

T = TypeVar("T")

_MOST_STEPS = 1024
"""Of a graph that is kept: its vertices, and the steps of its templates."""


def name_of(recipe: Recipe) -> str | None:
    """Text that two recipes share only if they trace alike; ``None`` if that cannot be known.

    A user's program may do anything, and the estimates in a sparse layout have no token.
    """
    layouts = (*recipe.outputs, *(layout for layout, _ in recipe.inputs))
    if recipe.program.token is None or any(layout.sparse for layout in layouts):
        return None
    return token((recipe.program, recipe.params, recipe.inputs, recipe.outputs, recipe.fingerprint))


def is_plain(recipe: Recipe) -> bool:
    """Whether it only moves entries, and so holds nothing of a user's."""
    places = (isinstance(value, Layout | range) for value in recipe.params.values())
    return recipe.program.weight == "map" and all(places)


def may_keep(graph: Graph) -> bool:
    return len(graph) + sum(len(template.steps) for template in graph.templates) <= _MOST_STEPS


class GraphCache(Generic[T]):
    """It may be used from any thread."""

    kept = 128

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen: OrderedDict[Hashable, tuple[int, T | None]] = OrderedDict()

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            if key not in self._seen:
                return None
            self._seen.move_to_end(key)
            return self._seen[key][1]

    def offer(self, key: Hashable, stage: int, graph: Graph, value: T, plain: bool = False) -> None:
        """Keep a value once a second stage has had its key, or at once if it is ``plain``.

        A user's function or array has a token of its own for each call, so none is kept alive.
        """
        if not may_keep(graph):
            return
        with self._lock:
            first, _ = self._seen.setdefault(key, (stage, None))
            if plain or first != stage:
                self._seen[key] = first, value
            if len(self._seen) > self.kept:
                self._seen.popitem(last=False)
