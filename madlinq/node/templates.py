"""The operations that a node has been sent, which it unpickles when they are first placed."""

from __future__ import annotations

from typing import Any

from madlinq.net.core import GRACE_TICKS, Outbox, Task
from madlinq.net.messages import Define
from madlinq.net.wire import Opaque
from madlinq.plan.block_graph import Template


class Unseal(Task):
    """Unpickling a user's operation may import anything, so it is kept off the loop."""

    pool = "plan"
    id: int
    template: Opaque
    ticks: int = 0

    def run(self) -> Any:
        return self.template.open()


class Templates:
    def __init__(self, outbox: Outbox, embedded: bool) -> None:
        self.loading: Unseal | None = None
        self._outbox = outbox
        self._embedded = embedded
        self._known: dict[int, Opaque | Template | BaseException] = {}

    def define(self, order: Define) -> None:
        if order.template is None:
            del self._known[order.id]
        else:
            self._known[order.id] = order.template.open() if self._embedded else order.template

    def load(self, id: int) -> Template | BaseException | None:
        """The template, or why it cannot be had. ``None`` means that it is ``loading`` now."""
        known = self._known[id]
        if not isinstance(known, Opaque):
            return known
        self.loading = Unseal(id, known)
        self._outbox.run(self.loading)
        return None

    def finished(self, task: Unseal, outcome: Template | BaseException) -> None:
        if task is self.loading:
            self._known[task.id], self.loading = outcome, None

    def tick(self) -> bool:
        """Whether one has been loading for so long that it may never end."""
        if self.loading is None:
            return False
        self.loading.ticks += 1
        return self.loading.ticks >= GRACE_TICKS

    def give_up(self) -> None:
        if self.loading is not None:
            self._outbox.disown(self.loading)
        self.loading = None

    def clear(self) -> None:
        self.give_up()
        self._known.clear()
