"""Declaring needs to the holders of blocks, in order of preference and against credit."""

from __future__ import annotations

from collections.abc import Callable
from heapq import heappop, heappush
from typing import Any

from msgspec import Struct

from madlinq.net.core import Outbox
from madlinq.net.messages import CLIENT_PREFIX, Key, Push, Unreachable, Want

DEADLINE_TICKS = 8
"""A holder that owes blocks and says nothing for this long is reported as unreachable."""

_WINDOW_BLOCKS = 2
_WINDOW_BYTES = 4 << 20  # A link has the larger of these two in flight, to keep it busy.
_MISSES = 3

SPARE = ((2, 0, 0.0), 0, 0)
"""The rank of a block that nothing here reads: it comes last, and is given up if it is missing."""


class Wanted(Struct, eq=False):
    key: Key
    rank: Any
    nbytes: int
    kept: bool = False
    """It is wanted as a spare copy, whether or not anything here reads it."""
    source: str | None = None
    state: _Source | None = None
    """The source that it is queued at, or asked of."""
    misses: int = 0


class _Source:
    __slots__ = ("asked", "asked_bytes", "link", "may_dial", "name", "queue", "waited_ticks")

    def __init__(self, name: str) -> None:
        self.name = name
        self.link: int | None = None
        self.may_dial = not name.startswith(CLIENT_PREFIX)
        self.queue: list[tuple[Any, int, Wanted]] = []
        self.asked: dict[Key, int] = {}
        self.asked_bytes = 0
        self.waited_ticks = 0


class Fetcher:
    def __init__(
        self,
        outbox: Outbox,
        dial: Callable[[str], int],
        reserve: Callable[[Wanted], bool],
        unreserve: Callable[[int], None],
    ) -> None:
        """A block is asked for only once ``reserve`` has found room for it."""
        self.wants: dict[Key, Wanted] = {}
        self.asked_bytes = 0
        self._outbox = outbox
        self._dial = dial
        self._reserve = reserve
        self._unreserve = unreserve
        self._sources: dict[str, _Source] = {}
        self._by_link: dict[int, _Source] = {}
        self._queued: dict[_Source, None] = {}
        self._retry: list[Wanted] = []
        self._pushes = 0

    def want(self, key: Key, rank: Any, nbytes: int) -> Wanted:
        """Note a need. Nothing is asked until the block has been located."""
        old = self.wants.get(key)
        if old is not None and old.rank <= rank:
            return old
        new = self.wants[key] = Wanted(key, rank, nbytes)
        if old is not None:
            new.source, new.kept = old.source, old.kept
            if old.state is not None and key in old.state.asked:
                new.state = old.state
            else:
                self._enqueue(new)
        return new

    def cancel(self, key: Key) -> None:
        self.wants.pop(key, None)

    def unread(self, key: Key) -> None:
        """Nothing here will read a block any more, so it is wanted as a spare or not at all."""
        wanted = self.wants.get(key)
        if wanted is not None and wanted.kept and wanted.source is not None:
            wanted.rank = SPARE
        else:
            self.cancel(key)

    def locate(self, key: Key, source: str) -> None:
        wanted = self.wants.get(key)
        if wanted is not None:
            wanted.source, wanted.misses = source, 0
            if wanted.state is None or (
                wanted.state.name != source and key not in wanted.state.asked
            ):
                self._enqueue(wanted)

    def pump(self) -> None:
        """Ask for the most urgent blocks that there is room for."""
        batches: dict[int, list[Key]] = {}
        while self._queued:
            open_ = [
                (top.rank, n, s) for n, s in enumerate(list(self._queued)) if (top := self._top(s))
            ]
            if not open_:
                break
            source = min(open_)[2]
            wanted = source.queue[0][2]
            if wanted.key not in source.asked:
                if not self._reserve(wanted):
                    break
                if source.link is None:
                    self._attach(source, self._dial(source.name))
                source.asked[wanted.key] = wanted.nbytes
                source.asked_bytes += wanted.nbytes
                self.asked_bytes += wanted.nbytes
                batches.setdefault(source.link or 0, []).append(wanted.key)
            heappop(source.queue)
        for link, keys in batches.items():
            self._outbox.send(link, Want(tuple(keys)))

    def pushed(self, link: int, push: Push) -> bool:
        """Say whether a block that has arrived is still wanted. Any other must be dropped."""
        source = self._by_link.get(link)
        if source is None or push.key not in source.asked:
            return False
        self._settle(source, push.key)
        wanted = self.wants.get(push.key)
        if wanted is None:
            return False
        if push.packed is not None:
            del self.wants[push.key]
            return True
        if wanted.state is source:
            wanted.state = None
            wanted.misses += 1
            if wanted.source != source.name:
                self._enqueue(wanted)
            elif wanted.rank == SPARE and wanted.misses >= _MISSES:
                del self.wants[push.key]
            else:
                # The scheduler will name another holder; but it may have named this one anew.
                self._retry.append(wanted)
        return False

    def heard(self, link: int) -> None:
        if link in self._by_link:
            self._by_link[link].waited_ticks = 0

    def offered(self, link: int, name: str) -> None:
        source = self._source(name)
        self._detach(source, hangup=True)
        self._attach(source, link)

    def closed(self, link: int) -> None:
        source = self._by_link.get(link)
        if source is not None:
            self._detach(source, hangup=False)
            self._drop_if_idle(source)

    def departed(self, name: str) -> None:
        for wanted in list(self.wants.values()):
            if wanted.source == name:
                wanted.source = None
                if wanted.rank == SPARE:
                    del self.wants[wanted.key]
        source = self._sources.pop(name, None)
        if source is not None:
            self._detach(source, hangup=True)
            self._queued.pop(source, None)
            for _, _, wanted in source.queue:
                if wanted.state is source:
                    wanted.state = None

    def reset(self) -> None:
        """Forget every need, and every holder but the clients, which cannot be dialled again."""
        self.wants.clear()
        for name in [name for name in self._sources if not name.startswith(CLIENT_PREFIX)]:
            self.departed(name)

    def tick(self, patient: bool = False) -> list[Unreachable]:
        """Try again what failed and, unless ``patient``, name the holders that are overdue."""
        retry, self._retry = self._retry, []
        for wanted in retry:
            if wanted.state is None:
                self._enqueue(wanted)
        complaints = []
        for source in list(self._sources.values()):
            source.may_dial = not source.name.startswith(CLIENT_PREFIX)
            owing = source.asked or (source.link is None and self._first(source))
            source.waited_ticks += bool(owing) and not patient
            if source.waited_ticks > DEADLINE_TICKS:
                source.waited_ticks = 0
                keys = tuple(key for key, w in self.wants.items() if w.source == source.name)
                complaints.append(Unreachable(source.name, keys))
                self._detach(source, hangup=True)
            self._drop_if_idle(source)
        return complaints

    def _source(self, name: str) -> _Source:
        if name not in self._sources:
            self._sources[name] = _Source(name)
        return self._sources[name]

    def _drop_if_idle(self, source: _Source) -> None:
        if source.link is None and self._first(source) is None:
            self._sources.pop(source.name, None)

    def _enqueue(self, wanted: Wanted) -> None:
        wanted.state = None
        if wanted.source is not None and self.wants.get(wanted.key) is wanted:
            source = wanted.state = self._source(wanted.source)
            self._pushes += 1
            heappush(source.queue, (wanted.rank, self._pushes, wanted))
            self._queued[source] = None

    def _first(self, source: _Source) -> Wanted | None:
        while source.queue:
            wanted = source.queue[0][2]
            if wanted.state is source and self.wants.get(wanted.key) is wanted:
                return wanted
            heappop(source.queue)
        self._queued.pop(source, None)
        return None

    def _top(self, source: _Source) -> Wanted | None:
        """The next block to ask of a source, if its link can take one more."""
        if len(source.asked) >= _WINDOW_BLOCKS and source.asked_bytes >= _WINDOW_BYTES:
            return None
        return self._first(source) if source.link is not None or source.may_dial else None

    def _settle(self, source: _Source, key: Key) -> None:
        nbytes = source.asked.pop(key)
        source.asked_bytes -= nbytes
        self.asked_bytes -= nbytes
        self._unreserve(nbytes)

    def _attach(self, source: _Source, link: int) -> None:
        source.link = link
        self._by_link[link] = source

    def _detach(self, source: _Source, hangup: bool) -> None:
        if source.link is None:
            return
        if hangup:
            self._outbox.hangup(source.link)
        del self._by_link[source.link]
        source.link, source.may_dial = None, False
        for key in list(source.asked):
            self._settle(source, key)
            wanted = self.wants.get(key)
            if wanted is not None and wanted.state is source:
                self._enqueue(wanted)
