"""Spilling: which blocks a full node drops or writes to disk, and what follows if that fails."""

from __future__ import annotations

import logging
from typing import Any

from madlinq.net.core import Task
from madlinq.net.messages import Priority
from madlinq.node.disk_tasks import Delete, Read, Spilled, Write
from madlinq.node.store import Entry, Store
from madlinq.ops.blocks import Block

logger = logging.getLogger("madlinq.node")

_EVICTION_BATCH = 64
"""A shortage frees a 64th of the limit more than it must, so small blocks go many to a scan."""


class SpillingStore(Store):
    _broken = False
    """A write has failed since the last tick."""

    def tick(self) -> None:
        self._broken = False

    def finished(self, task: Task, result: Any, error: BaseException | None) -> None:
        if isinstance(task, Write):
            self._written(task, result, error)
        elif isinstance(task, Read):
            self._read(task.entry, result, error)

    def _lateness(self, entry: Entry) -> tuple[Any, ...]:
        """Larger for a block that is better evicted: cache first, then by next use."""
        readers = self.readers.get(entry.key)
        if readers:
            return 0, min(readers.values())
        if entry.cache:
            return (3,) if entry.cache == "spill" else (4,)
        return (2,) if entry.next_use is None else (1, entry.next_use)

    def _evict(self, short_bytes: int, before: Priority | None) -> None:
        short_bytes -= self._writing_bytes
        if short_bytes <= 0:
            return
        ranked = [(self._lateness(e), e) for e in self._in_memory if not e.pins and not e.busy]
        ranked.sort(key=lambda pair: pair[0], reverse=True)
        spare_bytes = self.limit_bytes // _EVICTION_BATCH
        for lateness, entry in ranked:
            if short_bytes <= 0 and (not lateness[0] or entry.nbytes > short_bytes + spare_bytes):
                break
            if before is not None and lateness <= (0, before):
                break
            if lateness == (4,) or (lateness == (3,) and self._broken):
                self.discard(entry.key)
            elif entry.spilled is not None:
                self._unload(entry)
            elif self._broken:
                continue
            else:
                entry.busy = True
                self._writing_bytes += entry.nbytes
                self._files += 1
                self._outbox.run(Write(self._disk, entry, self._files, entry.resident))
            short_bytes -= entry.nbytes

    def _written(self, task: Write, spilled: Spilled, error: BaseException | None) -> None:
        entry = task.entry
        entry.busy = False
        self._writing_bytes -= entry.nbytes
        if error is not None:
            self._outbox.run(Delete(self._disk, task.file))
            self._broken = True
            reason = getattr(error, "strerror", None) or error
            if self._drop_cache():
                self._broken = False
            # A block that was freed meanwhile gives up its room anyway, perhaps to another job.
            elif not entry.doomed or entry.pins or entry.key in self.readers:
                self.on_full(OSError(f"cannot spill to {self._disk.location}: {reason}"))
        else:
            entry.spilled = spilled
            self.on_disk += 1
            self.disk_bytes += entry.nbytes
            self.spilled_bytes += entry.nbytes
            if not entry.pins:
                self._unload(entry)
            if entry.digest not in (None, spilled.digest):
                self.drop_damaged(entry)
        self._reap(entry)

    def _drop_cache(self) -> bool:
        """The disk is full. Says whether there was cache to give way, in memory or there."""
        cached = [entry for entry in self.entries.values() if entry.cache and not entry.doomed]
        for entry in cached:
            self.discard(entry.key)
        return bool(cached)

    def _read(self, entry: Entry, block: Block, error: BaseException | None) -> None:
        entry.busy = False
        if error is None:
            entry.block = block
            self._in_memory[entry] = None
            self._reap(entry)
        else:
            logger.warning("a spilled block is lost, and will be made again: %s", error)
            self.used_bytes -= entry.nbytes
            self._forget(entry)
            self.on_lost(entry.key)
