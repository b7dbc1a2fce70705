"""Which client is the default, and so which cluster a call is first planned for."""

from __future__ import annotations

import os
from contextvars import ContextVar
from typing import TypeVar

from madlinq.client.base import BaseClient
from madlinq.client.session import Session
from madlinq.client.settings import this_machine
from madlinq.plan.cluster import Cluster, planning

C = TypeVar("C", bound=BaseClient)


class Entered:
    """Clients that are open, or inside whose ``with`` we are.

    A thread or task sees its own latest or, with none, the process's. A forked child sees none.
    """

    def __init__(self) -> None:
        # A context holds tickets, not clients, since another thread may close what it entered.
        self._mine: ContextVar[tuple[object, ...]] = ContextVar("clients", default=())
        self._all: dict[object, BaseClient] = {}
        os.register_at_fork(after_in_child=self._all.clear)

    def enter(self, client: BaseClient) -> None:
        self._all[ticket := object()] = client
        self._mine.set((*(each for each in self._mine.get() if each in self._all), ticket))

    def exit(self, client: BaseClient) -> int:
        """Undo its latest entry, and say how many it has left."""
        tickets, mine = self._tickets(client), self._mine.get()
        if tickets:
            self._all.pop(([each for each in tickets if each in mine] or tickets)[-1], None)
        return len(self._tickets(client))

    def drop(self, client: BaseClient) -> None:
        for ticket in self._tickets(client):
            self._all.pop(ticket, None)

    def innermost(self, kind: type[C]) -> C | None:
        entries = {ticket: x for ticket, x in self._all.copy().items() if isinstance(x, kind)}
        stack = [each for each in self._mine.get() if each in entries] or list(entries)
        return entries[stack[-1]] if stack else None

    def _tickets(self, client: BaseClient) -> list[object]:
        return [ticket for ticket, entered in self._all.copy().items() if entered is client]


clients = Entered()


def likely_cluster() -> Cluster:
    """Where a matrix that is made now will probably be computed. A wrong guess costs little."""
    if (cluster := planning.get(None)) is not None:
        return cluster
    return session.cluster if (session := likely_session()) else this_machine()


def likely_session() -> Session | None:
    client = clients.innermost(BaseClient)
    return client._session if client else next(reversed(list(Session.open)), None)
