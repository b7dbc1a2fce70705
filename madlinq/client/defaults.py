"""Which client is the default, and so which cluster a call is first planned for."""

from __future__ import annotations

import os
from contextvars import ContextVar
from typing import Generic, TypeVar

from madlinq.client.cache import MatrixCache
from madlinq.client.session import Session, this_machine
from madlinq.net.messages import NodeInfo
from madlinq.plan.cluster import Cluster, planning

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


def likely_cluster() -> Cluster:
    """Where a matrix that is made now will probably be computed. A wrong guess costs little."""
    if (cluster := planning.get(None)) is not None:
        return cluster
    return session.cluster if (session := _likely_session()) else this_machine()


def likely_nodes() -> tuple[NodeInfo, ...]:
    return session.nodes if (session := _likely_session()) else ()


def likely_cache() -> MatrixCache | None:
    return session.cache if (session := _likely_session()) else None


def _likely_session() -> Session | None:
    return sessions.innermost() or next(reversed(list(Session.open)), None)
