"""The asyncio shell around a core: it feeds it events, and carries out its commands."""

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Any

from madlinq.net.core import (
    TICK_S,
    Again,
    Closed,
    Command,
    Core,
    Dial,
    Disown,
    Event,
    Hangup,
    Idle,
    Notify,
    Received,
    Receiving,
    Request,
    RunTask,
    Send,
    Sent,
    Start,
    Tick,
)
from madlinq.net.pool import ThreadPool, execute
from madlinq.net.transport import Link, Listener, Transport

log = logging.getLogger("madlinq.net")

TURN_S = 0.003
"""How long an actor handles events before it lets the loop do something else."""

MAILBOX_LIMIT = 10_000
"""A link that delivers into a fuller mailbox is not read again until the mailbox is half empty."""

_IDLE = Idle()


class Actor:
    """Hosts a core on the running loop. Only :meth:`request` may be called from other threads."""

    def __init__(
        self,
        core: Core,
        transport: Transport,
        *,
        listen: str | None = None,
        threads: int = 1,
        on_notice: Callable[[Any], None] | None = None,
    ) -> None:
        if threads < 1:
            raise ValueError(f"an actor needs at least one thread, not {threads}")
        self.core = core
        self.address = ""
        """Where it listens once started, with the port filled in; empty if it does not."""
        self._transport = transport
        self._listen = listen
        self._on_notice = on_notice
        self._loop: asyncio.AbstractEventLoop | None = None
        self._listener: Listener | None = None
        self._mailbox: deque[Event] = deque()
        # Set while a turn is scheduled or running, and until the start, so that none begins early.
        self._awake = True
        self._again = False
        self._pools = {
            name: ThreadPool(name, size, self._deliver, self._wake)
            for name, size in (("kernel", threads), ("disk", 2), ("plan", 2))
        }
        # The links that the core may still hear of; and those too that are still closing.
        self._links: dict[int, Link] = {}
        self._lingering: set[asyncio.Future[None]] = set()
        self._held: set[Link] = set()
        self._accepted = itertools.count(-1, -1)
        self._timer: asyncio.TimerHandle | None = None
        self._closing: asyncio.Task[None] | None = None
        self._error: BaseException | None = None
        self._stopped: asyncio.Future[None] | None = None

    @property
    def stopped(self) -> asyncio.Future[None]:
        """Done once the actor has closed, with the core's exception if that was the cause."""
        # Cancelling a task cancels the future it awaits, which must not pass for a stop.
        if self._stopped is None or self._stopped.cancelled():
            self._stopped = (self._loop or asyncio.get_running_loop()).create_future()
            if self._closing is not None and self._closing.done():
                self._announce_stop()
        return self._stopped

    async def start(self) -> None:
        if self._loop is not None or self._closing is not None:
            raise RuntimeError("an actor starts only once")
        self._loop = asyncio.get_running_loop()
        if self._listen is not None:
            try:
                listener = await self._transport.listen(self._listen, self._accept)
            except BaseException:
                await self.close()
                raise
            if self._closing is not None:
                await listener.close()
                raise RuntimeError("the actor was closed while it started")
            self._listener, self.address = listener, listener.address
        self._mailbox.appendleft(Start(self.address))
        self._timer = self._loop.call_later(TICK_S, self._tick)
        self._loop.call_soon(self._turn)

    def request(self, action: Callable[[], object]) -> None:
        """Have ``action`` called between two events; once the actor is closing, do nothing.

        It takes no lock, so a finalizer may call it, on any thread and at any moment.
        """
        self._deliver(Request(action))
        self._wake()

    async def close(self) -> None:
        """Handle the events already posted, send what they send, and release everything."""
        if self._closing is None and self._timer is not None:
            try:
                for _ in range(len(self._mailbox)):
                    self._handle(self._mailbox.popleft())
                self._handle(_IDLE)
            except BaseException as error:
                self._fail(error)
        await asyncio.shield(self._stop())

    def disown_tasks(self) -> None:
        """Once it is closed: interrupt the tasks that are still running."""
        for pool in self._pools.values():
            pool.disown_all()

    def _deliver(self, event: Event) -> None:
        if self._closing is None:
            self._mailbox.append(event)

    def _wake(self) -> None:
        if not self._awake and self._loop is not None and self._closing is None:
            self._awake = True
            try:  # noqa: SIM105
                self._loop.call_soon_threadsafe(self._turn)
            except RuntimeError:
                pass  # The loop was closed under us, so there is nobody left to tell.

    def _post(self, event: Event) -> None:
        """Like ``_deliver`` and ``_wake``, but cheaper, for callers on the loop."""
        if self._closing is not None or self._loop is None:
            return
        self._mailbox.append(event)
        if len(self._mailbox) > MAILBOX_LIMIT and isinstance(event, Received):
            link = self._links.get(event.link)
            if link is not None and link not in self._held:
                self._held.add(link)
                link.set_reading(False)
        if not self._awake:
            self._awake = True
            self._loop.call_soon(self._turn)

    def _tick(self) -> None:
        for number, link in self._links.items():
            if link.take_progress():
                self._post(Receiving(number))
        self._post(Tick())

    def _turn(self) -> None:
        if self._closing is not None or self._loop is None:
            return
        mailbox, deadline_s = self._mailbox, monotonic() + TURN_S
        self._again = False
        try:
            while True:
                while mailbox:
                    self._handle(mailbox.popleft())
                    if monotonic() > deadline_s:
                        break
                self._handle(_IDLE)
                if not mailbox or self._again or monotonic() > deadline_s:
                    break
            for pool in self._pools.values():
                pool.flush()
        except BaseException as error:
            self._fail(error)
            return
        while self._held and len(mailbox) <= MAILBOX_LIMIT // 2:
            self._held.pop().set_reading(True)
        # In this order: a thread that still saw us awake has already filled the mailbox.
        self._awake = False
        if mailbox or self._again:
            self._awake = True
            self._loop.call_soon(self._turn)

    def _handle(self, event: Event) -> None:
        if isinstance(event, (Received, Receiving, Closed)):
            if event.link not in self._links:
                return  # The core hung up while this waited in the mailbox.
            if isinstance(event, Closed):
                del self._links[event.link]
        elif isinstance(event, Tick):
            # Counting from now, so that ticks never pile up behind a stall.
            self._timer = asyncio.get_running_loop().call_later(TICK_S, self._tick)
        for command in self.core.handle(event, monotonic()):
            self._obey(command)

    def _obey(self, command: Command) -> None:
        match command:
            case Send():
                if (link := self._links.get(command.link)) is not None:
                    link.send(command.message, command.token)
                elif command.token is not None:
                    self._post(Sent(command.token))
            case RunTask():
                if command.task.trivial:
                    self._post(execute(command.task))
                else:
                    self._pools[command.task.pool].submit(command.task)
            case Disown():
                self._pools[command.task.pool].disown(command.task)
            case Notify():
                if self._on_notice is not None:
                    self._on_notice(command.notice)
            case Again():
                self._again = True
            case Dial():
                self._adopt(command.link, self._transport.dial(command.address))
            case Hangup():
                if (link := self._links.pop(command.link, None)) is not None:
                    link.hangup()

    def _accept(self, link: Link) -> None:
        self._adopt(next(self._accepted), link)

    def _adopt(self, number: int, link: Link) -> None:
        link.attach(number, self._post)
        self._links[number] = link
        self._lingering.add(link.gone)
        link.gone.add_done_callback(self._lingering.discard)

    def _fail(self, error: BaseException) -> None:
        self._error = error
        self._stop()
        if isinstance(error, KeyboardInterrupt | SystemExit):
            raise error
        log.error("%s stopped on an error", type(self.core).__name__, exc_info=error)

    def _stop(self) -> asyncio.Task[None]:
        if self._closing is None:
            self._closing = asyncio.get_running_loop().create_task(self._release())
            self._closing.add_done_callback(lambda _: self._announce_stop())
            if self._timer is not None:
                self._timer.cancel()
            for pool in self._pools.values():
                pool.stop()
        return self._closing

    async def _release(self) -> None:
        if self._listener is not None:
            await self._listener.close()
        while self._links:
            self._links.popitem()[1].hangup()
        if self._lingering:
            await asyncio.wait(self._lingering)
        for pool in self._pools.values():
            await pool.join_idle()
        self._mailbox.clear()
        self._held.clear()

    def _announce_stop(self) -> None:
        stopped = self.stopped
        if stopped.done():
            return
        if self._error is None:
            stopped.set_result(None)
            return
        # A future refuses to carry StopIteration, and its owner would then wait for ever.
        refused = isinstance(self._error, StopIteration)
        stopped.set_exception(RuntimeError(repr(self._error)) if refused else self._error)
        stopped.exception()  # It has been logged, so asyncio need not complain if nobody asks.
