"""Which client is the default, and so which cluster a call is first planned for."""

from __future__ import annotations

import os
from contextvars import ContextVar
from typing import Generic, TypeVar

from madlinq.client.cache import MatrixCache
from madlinq.client.session import Session
from madlinq.client.settings import this_machine
from madlinq.net.messages import NodeInfo
from madlinq.plan.cluster import Cluster, planning

T = TypeVar("T")


class Entered(Generic[T]):
    """Things that are open, or inside whose ``with`` we are.

    A thread or task sees its own latest or, with none, the process's. A forked child sees none.
    """

    def __init__(self, name: str) -> None:
        # A context holds tickets, not things, since another thread may close what it entered.
        self._mine: ContextVar[tuple[object, ...]] = ContextVar(name, default=())
        self._all: dict[object, T] = {}
        os.register_at_fork(after_in_child=self._all.clear)

    def enter(self, thing: T) -> None:
        self._all[ticket := object()] = thing
        self._mine.set((*(each for each in self._mine.get() if each in self._all), ticket))

    def exit(self, thing: T) -> int:
        """Undo its latest entry, and say how many it has left."""
        tickets, mine = self._tickets(thing), self._mine.get()
        if tickets:
            self._all.pop(([each for each in tickets if each in mine] or tickets)[-1], None)
        return len(self._tickets(thing))

    def drop(self, thing: T) -> None:
        for ticket in self._tickets(thing):
            self._all.pop(ticket, None)

    def innermost(self) -> T | None:
        entries = self._all.copy()
        stack = [each for each in self._mine.get() if each in entries] or list(entries)
        return entries[stack[-1]] if stack else None

    def _tickets(self, thing: T) -> list[object]:
        return [ticket for ticket, entered in self._all.copy().items() if entered is thing]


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
