"""The client's own blocks: results on their way in, and its arrays on their way out."""

from __future__ import annotations

from collections.abc import Iterable
from operator import call
from weakref import ref

from madlinq.client.gather import TRIVIAL_BYTES, Gather, Paste
from madlinq.errors import InputError
from madlinq.net.core import Outbox, Task
from madlinq.net.fetcher import Fetcher
from madlinq.net.messages import Delivered, Heartbeat, Key, Located, NodeInfo, Offer, Push
from madlinq.net.uplink import Uplink
from madlinq.ops import blocks
from madlinq.ops.blocks import Block
from madlinq.ops.hashing import StepHashes, following
from madlinq.plan.stage import Stage, Upload

_BUFFERED_BYTES = 64 << 20


class Downloads:
    def __init__(self, outbox: Outbox, uplink: Uplink) -> None:
        self.fetcher = Fetcher(outbox, uplink.dial_peer, lambda _: self._has_room(), lambda _: None)
        self._outbox = outbox
        self._uplink = uplink
        self._gathers: dict[int, dict[Gather, None]] = {}
        self._arrived: list[tuple[Gather, Key, Block]] = []
        self._pasting = False
        self._buffered_bytes = 0

    def open(self, gather: Gather) -> None:
        self._gathers.setdefault(gather.stage, {})[gather] = None

    def close(self, gather: Gather) -> None:
        others = self._gathers[gather.stage]
        del others[gather]
        if not others:
            del self._gathers[gather.stage]
        for place, key in gather.expected.items():
            if not any(other.expected.get(place) == key for other in others):
                self.fetcher.cancel(key)
        gather.expected.clear()

    def reset(self) -> None:
        """Forget what the last scheduler said. The next is told what has been delivered."""
        self.fetcher.reset()
        for gathers in self._gathers.values():
            for gather in gathers:
                gather.expected.clear()

    def locate(self, located: Located) -> None:
        for key in located.keys:
            place = key[1:3]
            for gather in self._gathers.get(key[0], ()):
                if not gather.covers(key):
                    continue
                if gather.have.get(place) == key:
                    self._uplink.send(Delivered(gather.sink, (key,)))
                    continue
                if gather.expected.get(place, key) != key:
                    self.fetcher.cancel(gather.expected[place])
                gather.expected[place] = key
                gather.have.pop(place, None)
                rows, cols = gather.region(place)
                entries = (rows.stop - rows.start) * (cols.stop - cols.start)
                nbytes = min(entries * gather.layout.dtype.itemsize, _BUFFERED_BYTES // 4)
                self.fetcher.want(key, 0, nbytes)
                self.fetcher.locate(key, located.source)

    def pushed(self, link: int, push: Push) -> list[Gather]:
        """Queue a block for pasting, and return the results that it is part of."""
        hashed = push.packed is not None and push.digest is not None
        if hashed and blocks.digest(blocks.unpack(push.packed)) != push.digest:
            push = Push(push.key, None, None)  # Asked again, its node finds the damage too.
        if not self.fetcher.pushed(link, push):
            return []
        key, block = push.key, blocks.unpack(push.packed)
        gathers = [g for g in self._gathers.get(key[0], ()) if g.expected.get(key[1:3]) == key]
        self._arrived += [(gather, key, block) for gather in gathers]
        self._buffered_bytes += len(gathers) * blocks.nbytes(block)
        return gathers

    def pump(self) -> None:
        if self._arrived and not self._pasting:
            items, self._arrived = self._arrived, []
            self._buffered_bytes -= sum(blocks.nbytes(block) for _, _, block in items)
            # The same block may have come twice; pasting it again could outlast the job.
            fresh = {(g, key): block for g, key, block in items if g.expected.get(key[1:3]) == key}
            self._pasting = True
            self._outbox.run(
                Paste([(gather, key, block) for (gather, key), block in fresh.items()])
            )
        self.fetcher.pump()

    def pasted(self, task: Paste, ok: bool) -> None:
        self._pasting = False
        delivered: dict[int, list[Key]] = {}
        for gather, key, _ in task.items if ok else ():
            if gather.expected.get(key[1:3]) == key:
                gather.have[key[1:3]] = gather.expected.pop(key[1:3])
                delivered.setdefault(gather.sink, []).append(key)
        for sink, keys in delivered.items():
            self._uplink.send(Delivered(sink, tuple(keys)))

    def _has_room(self) -> bool:
        return self._buffered_bytes + self.fetcher.asked_bytes < _BUFFERED_BYTES


class Cut(Task):
    """Make one block of an upload, and see that it is what it was the first time."""

    pool = "disk"
    link: int
    key: Key
    stage: Stage
    upload: Upload

    @property
    def trivial(self) -> bool:
        layout = self.stage.layouts[0]
        nbytes = layout.rows.block * layout.cols.block * layout.dtype.itemsize
        return nbytes < TRIVIAL_BYTES and not layout.sparse

    def run(self) -> Push:
        rows, cols = self.stage.layouts[0].region(*self.key[1:3])
        with following(StepHashes((), results=True)) as hashes:
            block = self.upload.cut(rows, cols)
        digest = blocks.digest_after(hashes, block)
        if self.upload.digests.setdefault(self.key[1:3], digest) != digest:
            raise InputError(
                f"an input has changed in rows {rows.start}:{rows.stop}, "
                f"columns {cols.start}:{cols.stop} since it was first read"
            )
        return Push(self.key, blocks.pack(block), digest)


class Uploads:
    """A client cannot be dialled, so it dials each node and offers its blocks on that link."""

    def __init__(self, outbox: Outbox, uplink: Uplink, name: str) -> None:
        self._outbox = outbox
        self._uplink = uplink
        self._name = name
        # A rewrite makes a new object, with the same id, for each job that retiles an upload.
        self._stages: dict[int, set[ref[Stage]]] = {}
        self._links: dict[str, int] = {}
        self._owed: dict[int, int] = {}

    def add(self, stages: Iterable[Stage]) -> None:
        for stage in stages:
            if isinstance(stage.body, Upload):
                self._stages.setdefault(stage.id, set()).add(ref(stage))

    def has(self, stage: int) -> bool:
        return self._living(stage) is not None

    def _living(self, id: int) -> Stage | None:
        return next(filter(None, map(call, self._stages.get(id, ()))), None)

    def offer(self, nodes: Iterable[NodeInfo]) -> None:
        for node in nodes if self._stages else ():
            if node.address not in self._links:
                link = self._links[node.address] = self._uplink.dial_peer(node.address)
                self._outbox.send(link, Offer(self._name))

    def departed(self, address: str) -> None:
        if address in self._links:
            self._outbox.hangup(self._links.pop(address))

    def closed(self, link: int) -> None:
        self._links = {address: known for address, known in self._links.items() if known != link}

    def ask(self, link: int, keys: Iterable[Key]) -> None:
        for key in keys:
            stage = self._living(key[0])
            if stage is None or not isinstance(stage.body, Upload):
                self._outbox.send(link, Push(key, None, None))
            else:
                self._owed[link] = self._owed.get(link, 0) + 1
                self._outbox.run(Cut(link, key, stage, stage.body))

    def cut(self, task: Cut, push: Push | None) -> None:
        self._owed[task.link] -= 1
        if not self._owed[task.link]:
            del self._owed[task.link]
        self._outbox.send(task.link, push or Push(task.key, None, None))

    def tick(self) -> None:
        living = {id: set(filter(call, stages)) for id, stages in self._stages.items()}
        self._stages = {id: stages for id, stages in living.items() if stages}
        for link in self._owed:
            self._outbox.send(link, Heartbeat())
