"""A plan, as the rest of this package sees it: tasks, and the operators that they make up."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from madlinq.frames.checks.base import Check, Price

Key: TypeAlias = Any
Graph: TypeAlias = dict[Key, Any]


@dataclass
class Operator:
    name: str
    check: Check | None
    note: str
    """What its check claims, or why it has none."""
    price: Price
    size: float
    """Of its input, in partitions of the sources."""
    outputs: list[Key]
    inputs: list[list[Key]]
    """The partitions of each input. A source has none."""


@dataclass
class FramePlan:
    graph: Graph
    operators: list[Operator]
    """Each comes after its inputs."""
    results: list[list[Key]]
    rebuilders: list[Callable[[list[Any]], Any]]
    """For each result, what makes a Dask frame of partitions that are held."""


def upstream(graph: Mapping[Key, Any], keys: Iterable[Key], stop: Collection[Key] = ()) -> set[Key]:
    """These keys and all that they are made from, up to and including any in ``stop``."""
    found = set(keys)
    waiting = list(found)
    while waiting:
        key = waiting.pop()
        if key in graph and key not in stop:
            new = graph[key].dependencies - found
            found |= new
            waiting += new
    return found
