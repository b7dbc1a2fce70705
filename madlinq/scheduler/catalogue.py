"""The names under which matrices are published, and the clients' requests about them.

A publication lasts while it has a name, or a client that got it still holds it.
"""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from msgspec.structs import replace

from madlinq.errors import JobFailed
from madlinq.net import messages as m
from madlinq.net.failures import describe
from madlinq.scheduler.catalogue_copies import CatalogueCopies
from madlinq.scheduler.published import Published, with_lineage
from madlinq.scheduler.state import ClientState, NodeState, State
from madlinq.scheduler.stats.record import Event

REQUESTS = (m.Publish, m.Get, m.Unpublish, m.ListPublished, m.LetGo, m.Lent)
_RETURN_TICKS = 40
"""After a restart, the clients that hold a publication have this long to say so."""
_MOST_RECORD_BYTES = 1 << 30
_NAMES_SHOWN = 5


class PublishedNames:
    def __init__(self, state: State, pickles: bool) -> None:
        self._state = state
        self._pickles = pickles
        self._names: dict[str, int] = {}
        self._published: dict[int, Published] = {}
        self.copies = CatalogueCopies(state)
        self._retrying: list[tuple[ClientState, int, Published]] = []
        """Requests for publications that were lost, until a new attempt at repair has ended."""
        self._grace_ticks = 0

    def listing(self) -> list[dict[str, Any]]:
        """As plain values, by name."""
        returning = [each for each in self.copies.returning() if each["name"] not in self._names]
        return sorted([*map(asdict, self._infos()), *returning], key=lambda each: each["name"])

    def take(self, client: ClientState, request: Any) -> None:
        try:
            match request:
                case m.Publish():
                    self._publish(client, request)
                case m.Get():
                    self._get(client, request.number, self._named(request.name))
                case m.Unpublish():
                    self._unpublish(client, request)
                case m.ListPublished():
                    self._state.post(client, m.Reply(request.number, self._infos()))
                case m.LetGo():
                    client.holds.pop(request.number, None)
                    self._collect()
                case m.Lent():
                    for stage in filter(None, map(self._state.stages.get, request.stages)):
                        others = tuple(name for name in stage.senders if name != client.name)
                        stage.senders = others + (client.name,) * request.stages[stage.id]
        except _Refusal as refusal:
            self._state.post(client, m.Reply(request.number, None, describe(refusal.args[0])))

    def joined(self, node: NodeState, join: m.Join) -> None:
        self.copies.joined(node, join)
        for published in self._published.values():
            published.take_back()

    def tick(self) -> None:
        if (restored := self.copies.tick()) is not None:
            names, records = restored
            self._names = names | self._names
            for record in records:
                if record.id not in self._published:
                    self._published[record.id] = Published(self._state, record, restored=True)
            self._grace_ticks = _RETURN_TICKS
            self._save()
        self._grace_ticks = max(0, self._grace_ticks - 1)
        # Several may share an upload, and the error names one that is short of blocks.
        stranded = [each for each in self._published.values() if each.stranded()]
        for published in sorted(stranded, key=lambda each: each.info().copies):
            for upload in published.stranded():
                published.give_up(upload)
        retrying, self._retrying = self._retrying, []
        for client, number, published in retrying:
            if client.holds.get(number) == published.record.id:
                self._answer_retried(client, number, published)
        self._collect()

    def _publish(self, client: ClientState, request: m.Publish) -> None:
        record, name = request.publication, request.publication.info.name
        if record.id not in self._published:  # Or it was sent again, over a new link.
            if name in self._names and not request.override:
                raise _Refusal(taken(name))
            if any(id not in self._state.stages for id, _ in record.outputs):
                raise _Refusal(JobFailed(f"{name!r} was dropped before it could be published"))
            record = with_lineage(self._state, record)
            self._refuse_if_huge(record)
            self._published[record.id] = Published(self._state, record)
            self._names[name] = record.id
            self._note("published", name)
        self._save(client, request.number)

    def _refuse_if_huge(self, record: m.Publication) -> None:
        if not self._pickles or record.stages is None:
            return
        if len(record.stages.seal()) + len(record.description.seal()) > _MOST_RECORD_BYTES:
            raise _Refusal(
                ValueError(
                    f"the labels of {record.info.name!r}, and the functions that it was made by, "
                    "take more than 1 GiB, which every node would have to keep"
                )
            )

    def _get(self, client: ClientState, number: int, published: Published) -> None:
        client.holds[number] = published.record.id
        if published.failure is None:
            self._state.post(client, m.Reply(number, replace(published.record, stages=None)))
        else:
            published.retry()
            self._retrying.append((client, number, published))

    def _answer_retried(self, client: ClientState, number: int, published: Published) -> None:
        info = published.info()
        if info.state == "repairing":
            self._retrying.append((client, number, published))
        elif info.state == "lost":
            del client.holds[number]
            cause = info.trouble.removeprefix("JobFailed: ")
            error = JobFailed(f"cannot get {info.name!r}, which is lost: {cause}")
            self._state.post(client, m.Reply(number, None, describe(error)))
        else:
            self._state.post(client, m.Reply(number, replace(published.record, stages=None)))

    def _unpublish(self, client: ClientState, request: m.Unpublish) -> None:
        if request.name in self._names or not request.again:
            self._named(request.name)
            del self._names[request.name]
            self._note("unpublished", request.name)
        self._save(client, request.number)

    def _named(self, name: str) -> Published:
        if name not in self._names:
            names = sorted(self._names)
            shown = ", ".join(map(repr, names[:_NAMES_SHOWN])) + ", …" * (len(names) > _NAMES_SHOWN)
            others = f"; there is {shown}" if names else ""
            raise _Refusal(KeyError(f"nothing is published as {name!r}{others}"))
        return self._published[self._names[name]]

    def _infos(self) -> tuple[m.PublishedInfo, ...]:
        return tuple(self._published[id].info() for _, id in sorted(self._names.items()))

    def _collect(self) -> None:
        if self._free_unheld():
            self._save()

    def _free_unheld(self) -> bool:
        if self._grace_ticks or len(self._published) == len(self._names):
            return False
        held = {id for client in self._state.clients.values() for id in client.holds.values()}
        held.update(self._names.values())
        unheld = [id for id in self._published if id not in held]
        for id in unheld:
            self._published.pop(id).release()
        return bool(unheld)

    def _save(self, client: ClientState | None = None, number: int = 0) -> None:
        """A request that has changed the names is answered once a node has the change."""
        self._free_unheld()
        self.copies.save(dict(self._names), [each.record for each in self._published.values()])
        if client is not None:
            self.copies.once_saved(client, m.Reply(number, None))

    def _note(self, kind: Any, name: str) -> None:
        self._state.journal.note(Event(self._state.outbox.now_s, kind, "", name))


def taken(name: str) -> ValueError:
    return ValueError(f"{name!r} is published already; pass override=True to replace it")


class _Refusal(Exception):
    """Carries the error that the client is to raise."""
