"""Virtual time: one queue of actions, run in order of time and then of entry."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any


class Clock:
    def __init__(self) -> None:
        self.now_s = 0.0
        self.events = 0
        """How many actions have run. A fault can fall between any two."""
        self._queue: list[tuple[float, int, Callable[..., object], tuple[Any, ...]]] = []
        self._entries = 0

    def at(self, time_s: float, action: Callable[..., object], *arguments: Any) -> None:
        self._entries += 1
        heappush(self._queue, (time_s, self._entries, action, arguments))

    def after(self, delay_s: float, action: Callable[..., object], *arguments: Any) -> None:
        self.at(self.now_s + delay_s, action, *arguments)

    def step(self) -> None:
        self.now_s, _, action, arguments = heappop(self._queue)
        self.events += 1
        action(*arguments)
