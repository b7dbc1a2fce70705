"""A client's requests about published matrices, which it repeats until they are answered."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from madlinq.client.stand_ins import Holding
from madlinq.client.transfers import Uploads
from madlinq.net import messages as m
from madlinq.net.core import Outbox
from madlinq.net.failures import revive
from madlinq.net.uplink import Uplink

Question = m.Publish | m.Get | m.Unpublish | m.ListPublished


class Replied(Struct):
    """A notice, with the ``ticket`` that came with the request."""

    ticket: Any
    value: Any
    error: BaseException | None


class Requests(Struct, eq=False):
    _outbox: Outbox
    _uplink: Uplink
    _uploads: Uploads
    _post: Callable[[Callable[[], object]], None]
    holds: dict[int, int] = {}
    """By the number of the request, each publication that it has got and still refers to."""
    _pending: dict[int, tuple[Any, Question]] = {}
    _numbers: int = 0
    _lent: dict[int, bool] = {}
    """The uploads behind what it has published, and whether it still has each."""

    def ask(self, ticket: Any, question: Question, uploads: Iterable[int] = ()) -> None:
        self._numbers += 1
        question = replace(question, number=self._numbers)
        self._pending[question.number] = ticket, question
        self._lent.update(dict.fromkeys(uploads, True))
        if self._uplink.welcomed:
            self._uplink.send(question)

    def repeat(self) -> None:
        """After a welcome, and after the rounds that hold what is to be published."""
        if self._lent:
            self._uplink.send(m.Lent(dict(self._lent)))
        for _, question in self._pending.values():
            if isinstance(question, m.Unpublish):
                question = replace(question, again=True)
            self._uplink.send(question)

    def hear(self, reply: m.Reply) -> None:
        if reply.number not in self._pending:
            return
        ticket, _ = self._pending.pop(reply.number)
        value = reply.value
        if isinstance(value, m.Publication):
            self.holds[reply.number] = value.id
            value = Holding(value, partial(self._post, partial(self._let_go, reply.number)))
        error = None if reply.failure is None else revive(reply.failure)
        self._outbox.notify(Replied(ticket, value, error))

    def tick(self) -> None:
        before, self._lent = self._lent, {id: self._uploads.has(id) for id in self._lent}
        if changed := {id: has for id, has in self._lent.items() if has != before[id]}:
            self._uplink.send(m.Lent(changed))

    def _let_go(self, number: int) -> None:
        del self.holds[number]
        self._uplink.send(m.LetGo(number))
