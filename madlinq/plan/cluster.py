"""The cluster as the planner sees it: one value, from which every default tiling follows."""

from __future__ import annotations

from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass

_BLOCKS_A_THREAD = 24


@dataclass(frozen=True)
class Cluster:
    """What a job is planned for."""

    nodes: int
    threads: int
    """Of all the nodes together."""
    memory: int
    """The limit of the smallest node, in bytes. No step can hold more."""
    block_bytes: int
    """The largest block that suits every node: each thread has room for two dozen."""

    @classmethod
    def of(cls, nodes: Iterable[tuple[int, int]]) -> Cluster:
        """From the threads and the memory of each node."""
        threads, memory = zip(*nodes, strict=True)
        share = min(map(int.__floordiv__, memory, threads)) // _BLOCKS_A_THREAD
        # Where memory is short for so many threads, some idle: tiny blocks would be too many.
        share = max(share, min(min(memory) // (8 * _BLOCKS_A_THREAD), 1 << 19))
        return cls(len(threads), sum(threads), min(memory), max(share, 1))


UNLIMITED = Cluster.of([(2, 1 << 62)])
"""For tilings that must not depend on the machine."""

planning: ContextVar[Cluster] = ContextVar("planning")
"""Set while the planner runs code that makes matrices or tiles of its own."""


class planning_for:
    """Sets ``planning`` inside a ``with``. Every call on a matrix does, so it is no generator."""

    __slots__ = ("_cluster", "_reset")

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def __enter__(self) -> None:
        self._reset = planning.set(self._cluster)

    def __exit__(self, *_: object) -> None:
        planning.reset(self._reset)
