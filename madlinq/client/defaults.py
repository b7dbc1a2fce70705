"""Which client is the default, and what it means for default tilings."""

from __future__ import annotations

import os
from contextvars import ContextVar
from typing import Generic, TypeVar

from madlinq.client.session import Session

T = TypeVar("T")


class Entered(Generic[T]):
    """Things inside whose ``with`` we are. A thread with none of its own sees the latest."""

    def __init__(self, name: str) -> None:
        self._mine: ContextVar[tuple[T, ...]] = ContextVar(name, default=())
        self._all: list[T] = []
        os.register_at_fork(after_in_child=self._all.clear)

    def enter(self, thing: T) -> None:
        self._mine.set((*self._mine.get(), thing))
        self._all.append(thing)

    def exit(self, thing: T) -> bool:
        """Say whether that was its outermost ``with``."""
        mine = list(self._mine.get())
        for stack in (mine, self._all):
            if thing in stack:
                del stack[len(stack) - 1 - stack[::-1].index(thing)]
        self._mine.set(tuple(mine))
        return thing not in self._all

    def innermost(self) -> T | None:
        stack = [thing for thing in self._mine.get() if thing in self._all] or self._all
        return stack[-1] if stack else None


sessions: Entered[Session] = Entered("sessions")


def block_limit_bytes() -> int | None:
    """The largest block that suits the default client's nodes or, without one, all open ones."""
    session = sessions.innermost()
    limits = (each.block_limit_bytes for each in ([session] if session else list(Session.open)))
    return min(filter(None, limits), default=None)
