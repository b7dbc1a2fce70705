"""The simulated counterpart of ``net.actor.Actor``: it feeds a core and obeys its commands."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from madlinq.net import core as c
from madlinq.net.pool import execute
from madlinq.sim.network import End, Network

Observer = Callable[["Process", c.Event, list[c.Command]], None]
"""Called after a core has handled an event, and before its commands are carried out."""

_IDLE, _TICK = c.Idle(), c.Tick()
_CUT_SHORT = 0.25
"""The share of batches that end before the mailbox is empty."""


@dataclass(eq=False, repr=False)
class Process:
    _network: Network
    machine: str
    core: c.Core
    _observe: Observer
    name: str = ""
    address: str = ""
    threads: int = 1
    event_s: float = 0.0
    on_notice: Callable[[Any], None] = lambda notice: None

    def __post_init__(self) -> None:
        network, self.name = self._network, self.name or self.machine
        self.alive = True
        self.pauses = 0
        self._clock = network.clock
        self._mailbox: deque[c.Event] = deque()
        self._awake = False
        self._again = False
        self._links: dict[int, End] = {}
        self._accepted = 0
        self._busy_until_s = 0.0
        self._threads = {"kernel": self.threads, "disk": 2, "plan": 2}
        self._free = dict(self._threads)
        self._waiting: dict[str, deque[c.Task]] = {pool: deque() for pool in self._free}
        self._running: set[int] = set()
        if self.address:
            network.listeners[self.address] = self
        self.post(c.Start(self.address))
        self._clock.after(network.timing.tick_s * (1 + 0.1 * network.rng.random()), self._tick)

    def post(self, event: c.Event) -> None:
        if self.alive:
            self._mailbox.append(event)
            if not self._awake:
                self._wake()

    def request(self, action: Callable[[], object]) -> None:
        self.post(c.Request(action))

    def accept(self, remote: str) -> End:
        self._accepted -= 1
        end = self._links[self._accepted] = End(self._network, self, self._accepted, remote)
        return end

    def pause(self) -> None:
        self.pauses += 1

    def resume(self) -> None:
        self.pauses -= 1
        if not self._awake:
            self._wake()

    def end(self, close: Callable[[End], None]) -> None:
        """Stop for good, and ``close`` each link."""
        if self.alive:
            self.alive = False
            self._network.listeners.pop(self.address, None)
            self._mailbox.clear()
            for pool, threads in self._threads.items():
                self._occupy(pool, self._free[pool] - threads)
            for end in self._links.values():
                close(end)

    def _wake(self) -> None:
        self._awake = True
        free_s = max(self._clock.now_s, self._busy_until_s)
        self._clock.at(free_s + self._network.timing.wake_s() + self.event_s, self._turn)

    def _tick(self) -> None:
        for number, end in self._links.items():
            if end.is_receiving():
                self.post(c.Receiving(number))
        self.post(_TICK)

    def _turn(self) -> None:
        if self.pauses or not self.alive:
            self._awake = False
            return
        mailbox, random = self._mailbox, self._network.rng.random
        self._again = False
        cut_short = random() < _CUT_SHORT
        # The first event was paid for in the wait for this turn; the others delay the next.
        self._busy_until_s = self._clock.now_s - self.event_s
        while mailbox:
            self._handle(mailbox.popleft())
            self._busy_until_s += self.event_s
            if cut_short and random() < 0.5:
                break
        self._handle(_IDLE)
        self._awake = False
        if mailbox or self._again:
            self._wake()

    def _handle(self, event: c.Event) -> None:
        if isinstance(event, (c.Received, c.Receiving, c.Closed)):
            if event.link not in self._links:
                return
            if isinstance(event, c.Closed):
                del self._links[event.link]
        elif event is _TICK:
            self._clock.after(self._network.timing.tick_s, self._tick)
        try:
            commands = self.core.handle(event, self._clock.now_s)
        except Exception as error:
            raise CoreFailed(self, event) from error
        self._observe(self, event, commands)
        for command in commands:
            self._obey(command)

    def _obey(self, command: c.Command) -> None:
        match command:
            case c.Send():
                end = self._links.get(command.link)
                if end is not None and end.open:
                    end.send(command.message, command.token)
                elif command.token is not None:
                    self.post(c.Sent(command.token))
            case c.RunTask():
                task = command.task
                # A small job's kernels are all trivial, but stand for those of a large one.
                if task.pool != "kernel" and task.trivial:
                    self.post(execute(task))
                else:
                    self._waiting[task.pool].append(task)
                    self._start_next(task.pool)
            case c.Disown():
                self._free_thread(command.task)
            case c.Notify():
                self.on_notice(command.notice)
            case c.Again():
                self._again = True
            case c.Dial():
                self._links[command.link] = self._network.dial(self, command.link, command.address)
            case c.Hangup():
                if (end := self._links.pop(command.link, None)) is not None:
                    end.hangup()

    def _free_thread(self, task: c.Task) -> None:
        if id(task) in self._running:
            self._running.remove(id(task))
            self._occupy(task.pool, -1)
            self._start_next(task.pool)

    def _occupy(self, pool: str, threads: int) -> None:
        self._free[pool] -= threads
        meter = self._network.busy[pool]
        meter.set(meter.level + threads)

    def _start_next(self, pool: str) -> None:
        if self._free[pool] and self._waiting[pool]:
            self._occupy(pool, 1)
            task = self._waiting[pool].popleft()
            self._running.add(id(task))
            seconds = self._network.timing.task_s(task)
            self._clock.after(seconds, self._finish, task, seconds)

    def _finish(self, task: c.Task, seconds: float) -> None:
        """A task runs at its last moment, so it shows any change to its inputs meanwhile."""
        if self.alive:
            self.post(self._network.timing.execute(task, seconds))
            self._free_thread(task)


class CoreFailed(Exception):
    """A core raised its ``__cause__`` on an event."""

    def __init__(self, process: Process, event: c.Event) -> None:
        super().__init__(f"{process.name} raised an exception on {type(event).__name__}")
        self.process = process
        self.event = event
