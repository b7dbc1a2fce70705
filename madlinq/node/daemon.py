"""A node's synchronous core: the daemon, which speaks for the store and the engine.

It registers with the scheduler, carries out its orders in turn, and reports what changed in one
batch whenever the mailbox is empty. The three share a mailbox, because a report must describe all
of them at one moment. If the link breaks, the node drops its work and joins anew with its blocks.
"""

from __future__ import annotations

import logging
import traceback
from collections import deque
from collections.abc import Callable, MutableSequence
from dataclasses import replace
from typing import Any

from madlinq.errors import JobFailed
from madlinq.net import messages as m
from madlinq.net.core import Core, Task
from madlinq.net.failures import describe
from madlinq.net.fetcher import SPARE, Fetcher, Wanted
from madlinq.net.uplink import Uplink
from madlinq.node.disk import Disk
from madlinq.node.engine import Engine
from madlinq.node.notices import Exhausted, Stopped
from madlinq.node.reporter import Reporter
from madlinq.node.resources import format_bytes
from madlinq.node.serving import Server
from madlinq.node.shelf import Shelf
from madlinq.node.spill import SpillingStore
from madlinq.node.status_page import LANES_A_THREAD
from madlinq.node.steps import Compute, Execute
from madlinq.node.store import PRIVATE
from madlinq.node.templates import Templates, Unseal
from madlinq.ops import blocks
from madlinq.ops.execute import execute
from madlinq.plan.block_graph import Template

logger = logging.getLogger("madlinq.node")


class NodeCore(Core):
    def __init__(
        self,
        scheduler: str,
        info: m.NodeInfo,
        disk: Disk,
        *,
        embedded: bool = False,
        execute: Execute = execute,
        lanes: MutableSequence[int] | None = None,
        cpu_s: Callable[[], float] = lambda: 0.0,
        on_room: Callable[[int], None] = lambda nbytes: None,
        can_allocate: Callable[[int], bool] = lambda nbytes: True,
    ) -> None:
        super().__init__()
        self.info = info
        self.uplink = Uplink(self.outbox, scheduler, self._join)
        self.store = SpillingStore(self.outbox, info.memory, disk)
        self.fetcher = Fetcher(
            self.outbox, self.uplink.dial_peer, self._reserve, self.store.unreserve
        )
        self.server = Server(self.outbox, self.store)
        lanes = [0] * LANES_A_THREAD * info.threads if lanes is None else lanes
        self.engine = Engine(self.outbox, info.name, self.store, self.fetcher, execute, lanes)
        self.store.on_lost = self.engine.lost
        self.store.on_full = self._cannot_spill
        self.engine.steps.announce = self.uplink.send
        self._shelf = Shelf(self.uplink)
        self._embedded = embedded
        self._can_allocate = can_allocate
        self._cpu_s = cpu_s
        self._on_room = on_room
        self._orders: deque[Any] = deque()
        self._templates = Templates(self.outbox, embedded)
        self._reporter = Reporter(self.outbox, self.uplink, self.store, self.engine)
        self._leaving = False
        self._namesake = ""
        self._trouble = ""

    def leave(self) -> None:
        """Hand the blocks over, then give notice."""
        self._leaving = True
        if self.uplink.welcomed:
            self.uplink.send(m.Leave((self.info.name,)))
        else:
            self.outbox.notify(Stopped())

    def on_start(self, address: str) -> None:
        host, _, port = self.info.address.rpartition(":")
        if host:  # It advertises a host of its own, and perhaps a port.
            address = f"{host}:{int(port) or address.rpartition(':')[2]}"
        self.info = replace(self.info, address=address)
        self.uplink.dial()

    def on_message(self, link: int, message: Any) -> None:
        if link == self.uplink.link:
            self.uplink.heard()
            self._orders.extend(message.messages if isinstance(message, m.Batch) else [message])
            self._obey()
            return
        self.fetcher.heard(link)
        if isinstance(message, m.Want):
            self.server.ask(link, message.keys)
        elif isinstance(message, m.Offer):
            self.fetcher.offered(link, message.name)
        elif isinstance(message, m.Push) and self.fetcher.pushed(link, message):
            entry = self.store.put(message.key, blocks.unpack(message.packed), message.digest)
            self._reporter.received_bytes += 0 if self._embedded else entry.nbytes
            self.engine.arrived(message.key)

    def on_receiving(self, link: int) -> None:
        self.fetcher.heard(link)
        if link == self.uplink.link:
            self.uplink.heard()

    def on_closed(self, link: int, reason: str, fatal: bool) -> None:
        if link != self.uplink.link:
            self.fetcher.closed(link)
            self.server.closed(link)
        elif fatal:
            self.outbox.notify(Stopped(f"cannot join {reason}"))
        else:
            # The scheduler hangs up after a dismissal, which may still be waiting for its turn.
            self._leaving |= any(isinstance(order, m.Dismiss) for order in self._orders)
            if self.uplink.welcomed:
                logger.info("%s the scheduler at %s", "left" if self._leaving else "lost", reason)
            elif reason != self._trouble:
                logger.info("waiting for the scheduler at %s", reason)
            self._trouble = reason
            self.uplink.broke()
            self._drop_work()

    def on_sent(self, token: Any) -> None:
        self.server.sent(token)

    def on_finished(self, task: Task, result: Any, error: BaseException | None) -> None:
        if isinstance(task, Compute):
            if isinstance(error, MemoryError):
                traceback.clear_frames(error.__traceback__)
                if self._is_exhausted(task.admission.reserved_bytes):
                    return  # The step stays in its lane, for the supervisor to report.
            self.engine.finished(task, result, error)
            self.engine.steps.pump()
        elif isinstance(task, Unseal):
            self._templates.finished(task, result if error is None else error)
            self._obey()
        else:
            self.store.finished(task, result, error)

    def on_tick(self) -> None:
        self.store.tick()
        steps = self.engine.steps
        usage = self._cpu_s(), self.store.used_bytes, self.store.disk_bytes
        vitals = m.Vitals(*usage, steps.under_way(), self._hindrance())
        steps.tick()
        if self._templates.tick():
            self._skip_aborted()
        if not steps.running:
            self._is_exhausted(max((x.nbytes for x in self.fetcher.wants.values()), default=0))
        if self._embedded:
            self.uplink.send(vitals)
            self.fetcher.tick(patient=True)
            return
        if self.uplink.tick(vitals):
            logger.info("the scheduler at %s is silent; dialling again", self.uplink.address)
            self._drop_work()
        self.server.tick()
        for complaint in self.fetcher.tick():
            self.uplink.send(complaint)

    def on_idle(self) -> None:
        self.server.pump(self.engine.steps.idle)
        self.engine.steps.pump()
        self.fetcher.pump()
        self._reporter.report()
        self._on_room(self.store.limit_bytes - self.store.used_bytes)

    def _is_exhausted(self, wanted_bytes: int) -> bool:
        """Whether a function has leaked so much that the process is of no more use."""
        exhausted = not self._can_allocate(wanted_bytes)
        if exhausted:
            self.outbox.notify(Exhausted())
        return exhausted

    def _hindrance(self) -> m.Hindrance:
        steps = self.engine.steps
        if self._templates.loading:
            return "loading"
        if steps.short_of_memory:
            return "memory"
        if steps.short_of_threads:
            return "threads"
        if steps.admitted:
            return "disk"
        sources = (wanted.source or "" for wanted in self.fetcher.wants.values())
        return "client" if any(name.startswith(m.CLIENT_PREFIX) for name in sources) else ""

    def _join(self) -> None:
        self._reporter.take()
        held = [e for e in self.store.entries.values() if e.key[0] != PRIVATE and not e.doomed]
        for entry in held:
            entry.cache = None
            entry.made_for = entry.verified = 0  # A new scheduler counts from the start.
        listed = tuple((entry.key, entry.digest) for entry in held)
        kept = self._shelf.catalogue
        self.uplink.send(m.Join(self.info, self.uplink.epoch, listed, kept.version, kept.origins))

    def _drop_work(self) -> None:
        for vertex in list(self.engine.vertices.values()):
            self.engine.stop(vertex)
        self._reporter.drop_unnoted()
        self.engine.steps.forget_announcement()
        self.fetcher.reset()
        self._orders.clear()
        self._templates.clear()
        if self._leaving:
            self.outbox.notify(Stopped())

    def _obey(self) -> None:
        store = self.store
        while self._orders and not self._templates.loading:
            match order := self._orders.popleft():
                case m.Place():
                    self._place(order)
                case m.Located():
                    self._locate(order)
                case m.Free():
                    for key in order.keys:
                        store.discard(key)
                case m.Seal():
                    for key in order.keys:
                        store.seal(key)
                case m.Noted():
                    self._reporter.noted()
                case m.Define():
                    self._templates.define(order)
                case m.Cache():
                    for key in order.keys:
                        if key in store.entries:
                            store.entries[key].cache = order.keep
                case m.Abort() if order.attempt in self.engine.vertices:
                    self.engine.stop(self.engine.vertices[order.attempt])
                case m.Publication() | m.Catalogue() | m.Unshelve():
                    self._shelf.obey(order)
                case m.Alone():
                    self.engine.steps.cleared(order)
                case m.Departed():
                    self.fetcher.departed(order.address)
                case m.Welcome():
                    self.uplink.welcome(order.epoch)
                    info, self._trouble = self.info, ""
                    logger.info(
                        "%s joined %s, with %d thread(s) and %s, and serves blocks at %s",
                        *(info.name, self.uplink.address, info.threads),
                        *(format_bytes(info.memory), info.address),
                    )
                    self.outbox.notify(order)
                case m.NameTaken() if order.address != self._namesake:
                    self._namesake = order.address
                    name = self.info.name
                    logger.warning(
                        "waiting for the node at %s to give up the name %s", order.address, name
                    )
                case m.Dismiss():
                    self._leaving = True
                    self.outbox.notify(Stopped())

    def _place(self, order: m.Place) -> None:
        template = self._templates.load(order.template)
        if template is None:
            self._orders.appendleft(order)
        elif isinstance(template, Template):
            self.engine.place(order, template)
        else:
            failure = describe(template, f"loading an operation on {self.info.name}")
            self._reporter.refuse(order.attempt, failure)

    def _skip_aborted(self) -> None:
        """Every order waits behind a function that will not load, even that to give it up."""
        aborted = {order.attempt for order in self._orders if isinstance(order, m.Abort)}
        if self._orders[0].attempt in aborted:
            self._templates.give_up()
            self._orders = deque(
                x for x in self._orders if not (isinstance(x, m.Place) and x.attempt in aborted)
            )
            self._obey()

    def _locate(self, order: m.Located) -> None:
        for key in order.keys:
            if order.keep_bytes and key in self.store.entries:
                self.store.keep(self.store.entries[key])
            elif order.keep_bytes:
                self.fetcher.want(key, SPARE, order.keep_bytes).kept = True
            self.fetcher.locate(key, order.source)

    def _reserve(self, wanted: Wanted) -> bool:
        """Find room for a block to fetch: after the steps, and not at the cost of a sooner one."""
        store, asked_bytes = self.store, self.fetcher.asked_bytes
        if self.engine.steps.short_of_memory:
            return False
        if asked_bytes and asked_bytes + wanted.nbytes > store.limit_bytes // 4:
            return False
        if self.engine.steps.idle and not asked_bytes:
            return store.reserve(wanted.nbytes, force=True)
        return store.reserve(wanted.nbytes, before=wanted.rank[0])

    def _cannot_spill(self, error: OSError) -> None:
        failure = JobFailed(
            f"{self.info.name} {error}; free some space, or set spill_dir= or memory="
        )
        logger.error("%s", failure)
        for vertex in list(self.engine.vertices.values()):
            self.engine.fail(vertex, describe(failure))
