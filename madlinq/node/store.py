"""The blocks of one node, in memory or on disk, within a limit.

The limit covers blocks, partial results, and the room reserved for outputs and for blocks on their
way in. Only a pin keeps a block in memory, and pins are taken all at once, by ``admit``.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from madlinq.net.core import Outbox
from madlinq.net.messages import Keep, Key, Priority
from madlinq.node.disk import Disk
from madlinq.node.disk_tasks import Delete, Read, Spilled, Trim
from madlinq.ops import blocks
from madlinq.ops.blocks import Block

PRIVATE = 0
"""The stage in the key of a partial result, of which the scheduler never hears."""

_TRIM_BATCH = 16
_LEAST_TRIM_BYTES = 4 << 20
"""Freed pages go back a 16th of the limit at a time, and never fewer than these."""


@dataclass(slots=True, eq=False, repr=False)
class Entry:
    """A block that the store has, in memory or on disk."""

    key: Key
    block: Block | None
    digest: int | None
    serial: int
    nbytes: int = field(init=False)
    made_for: int = 0
    """The round that it was computed or fetched for, which need not verify it."""
    verified: int = 0
    """The latest attempt that found it to have its hash."""
    twins: dict[Entry, None] | None = None
    """All the entries that may have the same memory, itself included. Each is counted in full."""
    inherited: bool = False
    """It has its hash from a twin, so it must be verified even in the round that made it."""
    spilled: Spilled | None = None
    busy: bool = False
    """It is being written to disk, or read back."""
    pins: int = 0
    exposed: bool = False
    """A step that was disowned may still be reading it, so no other may overwrite it."""
    doomed: bool = False
    """The scheduler no longer counts it, and it goes with its last reader here."""
    cache: Keep | None = None
    """Nobody needs it for now."""
    next_use: Priority | None = None

    def __post_init__(self) -> None:
        self.nbytes = blocks.nbytes(self.resident)

    @property
    def shared(self) -> bool:
        return self.exposed or len(self.twins or ()) > 1

    def share(self, source: Entry) -> None:
        """Note that its memory is that of ``source``, which may have been let go just now."""
        if source.twins is None:
            source.twins = {} if source.block is None else {source: None}
        self.twins, self.exposed = source.twins, source.exposed
        self.twins[self] = None
        if source.digest is not None:
            self.digest, self.verified, self.inherited = source.digest, source.verified, True

    @property
    def resident(self) -> Block:
        """The block, which must not be on disk."""
        assert self.block is not None
        return self.block


class Store(ABC):
    def __init__(self, outbox: Outbox, limit_bytes: int, disk: Disk) -> None:
        self.limit_bytes = limit_bytes
        self.used_bytes = 0
        self.entries: dict[Key, Entry] = {}
        self.readers: dict[Key, dict[Any, Priority]] = {}
        """The resident vertices that have yet to read each block, whether or not it is here."""
        self.serial = 0
        """How many blocks have been taken in."""
        self.on_disk = self.disk_bytes = 0
        self.on_lost: Callable[[Key], None] = lambda key: None
        self.on_full: Callable[[OSError], None] = lambda error: None
        # For the next report.
        self.changes: dict[Key, bool] = {}
        self.damaged: list[Key] = []
        self.peak_bytes = 0
        self.spilled_bytes = 0
        self._outbox = outbox
        self._disk = disk
        self._in_memory: dict[Entry, None] = {}
        self._writing_bytes = 0
        self._untrimmed_bytes = 0
        self._files = 0

    def put(self, key: Key, block: Block, digest: int | None = None) -> Entry:
        """Take a block in. Its room should have been reserved, and given back just now."""
        entry = self.entries.get(key)
        if entry is None:
            self.serial += 1
            entry = self.entries[key] = Entry(key, block, digest, self.serial)
            self._in_memory[entry] = None
            self._use(entry.nbytes)
        self.keep(entry)
        return entry

    def keep(self, entry: Entry) -> None:
        entry.doomed, entry.cache = False, None
        if entry.key[0] != PRIVATE:
            self.changes[entry.key] = True

    def seal(self, key: Key) -> None:
        entry = self.entries.get(key)
        if entry is not None and entry.digest is None:
            entry.digest = entry.spilled.digest if entry.spilled else blocks.digest(entry.resident)

    def rename(self, entry: Entry, key: Key) -> Entry:
        """Publish a partial result."""
        if key in self.entries:
            self.discard(entry.key)
            entry = self.entries[key]
        else:
            self.entries[key] = self.entries.pop(entry.key)
            entry.key = key
        self.keep(entry)
        return entry

    def discard(self, key: Key) -> None:
        """Let a block go, as soon as nothing here uses it."""
        entry = self.entries.get(key)
        if entry is not None:
            entry.doomed = True
            if key[0] != PRIVATE:
                self.changes[key] = False
            self._reap(entry)

    def drop_damaged(self, entry: Entry) -> None:
        """A block is not what it was. It leaves its name at once, and memory once unpinned."""
        key = entry.key
        if key[0] == PRIVATE and key[1] < 0:
            return  # Steps that ran side by side have each found it.
        self.damaged.append(key)
        for twin in list(entry.twins or [entry]):
            self._lose(twin)

    def _lose(self, entry: Entry) -> None:
        key = entry.key
        if self.entries.get(key) is entry and not (key[0] == PRIVATE and key[1] < 0):
            self._files += 1
            if key[0] != PRIVATE:
                self.changes[key] = False
            entry.key = (PRIVATE, -self._files, 0, 0)
            self.entries[entry.key] = self.entries.pop(key)
            self.discard(entry.key)
            self.on_lost(key)

    def take(self, entry: Entry) -> None:
        """Hand a pinned block, and its room, to the step that will destroy it."""
        entry.block = None
        del self._in_memory[entry]
        self._forget(entry)

    def add_reader(self, key: Key, reader: Any, priority: Priority) -> None:
        self.readers.setdefault(key, {})[reader] = priority

    def remove_reader(self, key: Key, reader: Any) -> bool:
        """Say whether that was the last."""
        readers = self.readers[key]
        del readers[reader]
        if readers:
            return False
        del self.readers[key]
        if key in self.entries:
            self._reap(self.entries[key])
        return True

    def admit(self, entries: Iterable[Entry], extra_bytes: int, force: bool = False) -> bool:
        """Pin these blocks, start reading those on disk, and reserve more room: all or nothing."""
        entries = list(entries)
        absent = [e for e in dict.fromkeys(entries) if e.block is None and not e.busy]
        for entry in entries:
            entry.pins += 1
        if not self.reserve(extra_bytes + sum(entry.nbytes for entry in absent), force=force):
            for entry in entries:
                entry.pins -= 1
            return False
        for entry in absent:
            if entry.spilled is not None:
                entry.busy = True
                self._outbox.run(Read(self._disk, entry, entry.spilled))
        return True

    def unpin(self, entry: Entry) -> None:
        entry.pins -= 1
        self._reap(entry)

    def reserve(self, nbytes: int, before: Priority | None = None, force: bool = False) -> bool:
        """Take room if there is any, and otherwise start making it.

        With ``before``, evict nothing that is read sooner than that. With ``force``, go over the
        limit rather than wait for room that nothing is making.
        """
        if self.used_bytes + nbytes > self.limit_bytes:
            self._evict(self.used_bytes + nbytes - self.limit_bytes, before)
            over = self.used_bytes + nbytes > self.limit_bytes
            if over and (self._writing_bytes or not force):
                return False
        self._use(nbytes)
        return True

    def unreserve(self, nbytes: int) -> None:
        self.used_bytes -= nbytes

    def _use(self, nbytes: int) -> None:
        self.used_bytes += nbytes
        if self.used_bytes > self.peak_bytes:
            self.peak_bytes = self.used_bytes
        if self._untrimmed_bytes > _LEAST_TRIM_BYTES:
            self._trim()

    def _trim(self) -> None:
        """Give back the pages of sparse blocks that are gone, once they would pass the limit.

        ``malloc`` keeps them for the thread that made the block, where the others cannot use them.
        """
        room_bytes = self.limit_bytes - self.used_bytes
        if self._untrimmed_bytes > max(room_bytes, self.limit_bytes // _TRIM_BATCH):
            self._untrimmed_bytes = 0
            self._outbox.run(Trim())

    @abstractmethod
    def _evict(self, short_bytes: int, before: Priority | None) -> None:
        """Start to make so much room."""

    def _unload(self, entry: Entry) -> None:
        if blocks.is_sparse(entry.block):
            self._untrimmed_bytes += entry.nbytes
        entry.block = None
        del self._in_memory[entry]
        self.used_bytes -= entry.nbytes

    def _reap(self, entry: Entry) -> None:
        unused = not entry.pins and not entry.busy and entry.key not in self.readers
        if entry.doomed and unused and self.entries.get(entry.key) is entry:
            if entry.block is not None:
                self._unload(entry)
            self._forget(entry)

    def _forget(self, entry: Entry) -> None:
        del self.entries[entry.key]
        if entry.twins is not None:
            del entry.twins[entry]
        if entry.key[0] != PRIVATE and not entry.doomed:
            self.changes[entry.key] = False
        if entry.spilled is not None:
            self._outbox.run(Delete(self._disk, entry.spilled.file))
            entry.spilled = None
            self.on_disk -= 1
            self.disk_bytes -= entry.nbytes
