"""Telling the scheduler what has changed in a node's store and engine, as of one moment."""

from __future__ import annotations

from collections import deque

from madlinq.net import messages as m
from madlinq.net.core import Outbox
from madlinq.net.uplink import Uplink
from madlinq.node.engine import Engine
from madlinq.node.store import Store

_REPORT_EVERY_S = 0.004


class Reporter:
    def __init__(self, outbox: Outbox, uplink: Uplink, store: Store, engine: Engine) -> None:
        self.received_bytes = 0
        self._outbox = outbox
        self._uplink = uplink
        self._store = store
        self._engine = engine
        self._reported_s = 0.0
        self._reported_serial = 0
        self._unnoted: deque[int] = deque()
        """For each report whose digests may not be on record, the store's serial before it."""
        self._refusals: list[m.Advanced] = []

    def refuse(self, attempt: int, failure: m.Failure) -> None:
        """An attempt has failed before the engine could have it."""
        self._refusals.append(m.Advanced(attempt, 0, 0, (), 0.0, False, failure))

    def report(self) -> None:
        engine, now_s = self._engine, self._outbox.now_s
        # A report costs more than a tiny step, so let one cover several.
        if engine.steps.about_to_finish and now_s < self._reported_s + _REPORT_EVERY_S:
            return
        if self._store.changes or engine.moved or self._refusals:
            self._reported_s = now_s
            self._uplink.send(self.take())

    def noted(self) -> None:
        self._unnoted.popleft()

    def drop_unnoted(self) -> None:
        """What came of a hash that the scheduler never noted may differ from the cluster's."""
        self.take()
        for entry in list(self._store.entries.values()) if self._unnoted else ():
            if entry.serial > self._unnoted[0]:
                self._store.discard(entry.key)
        self._unnoted.clear()

    def take(self) -> m.Report:
        store, engine = self._store, self._engine
        if engine.digests:
            self._unnoted.append(self._reported_serial)
        self._reported_serial = store.serial
        report = m.Report(
            held=tuple([key for key, held in store.changes.items() if held]),
            gone=tuple([key for key, held in store.changes.items() if not held]),
            digests=tuple(engine.digests),
            progress=(*[vertex.news() for vertex in engine.moved], *self._refusals),
            damaged=tuple(store.damaged),
            received_bytes=self.received_bytes,
            spilled_bytes=store.spilled_bytes,
            peak_bytes=store.peak_bytes,
        )
        store.changes, store.spilled_bytes, store.peak_bytes = {}, 0, store.used_bytes
        engine.moved, engine.digests, store.damaged, self._refusals = {}, [], [], []
        self.received_bytes = 0
        return report
