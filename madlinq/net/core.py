"""The contract between an actor's synchronous core and whatever hosts it.

A core takes one event and the time, and returns commands. It reads no clock, opens no socket or
file and starts no thread, so the asyncio shell and the simulator run the very same object.

A *link* is one ordered, reliable connection, named by an ``int``. A core numbers the links it
dials from 1 upwards; the host numbers those it accepts from -1 downwards. A link ends with exactly
one :class:`Closed`, unless the core hung it up, after which nothing more is heard of it.
"""

from collections.abc import Callable
from threading import Thread
from typing import Any, ClassVar, Literal

from msgspec import Struct

TICK_S = 0.5
"""The time between two :class:`Tick` events. Deadlines count ticks, so that a host that was itself
stalled or suspended does not wake up to find all its peers overdue."""

GRACE_TICKS = 3
"""How long a task may go on once nobody wants its result, before it is disowned."""

Pool = Literal["kernel", "disk", "plan"]


class Task(Struct, eq=False):
    """Work that must not run on the event loop. It may touch only what it was given."""

    pool: ClassVar[Pool]

    @property
    def trivial(self) -> bool:
        """Whether it is sure to take less time than a change of threads, so may run in place."""
        return False

    @property
    def brief(self) -> bool:
        """Whether it is likely to, so may wait a moment to share one with others of its kind."""
        return False

    def run(self) -> Any:
        raise NotImplementedError

    def let_go(self, thread: Thread) -> None:
        """Give back what its thread holds of the process's. It is disowned, and may never end."""


class Start(Struct):
    """The first event. ``address`` is where the host listens for this core, if it does."""

    address: str


class Tick(Struct):
    """``TICK_S`` has passed."""


class Idle(Struct):
    """The mailbox is empty, or a long batch has passed: the moment to decide and to report."""


class Received(Struct):
    link: int
    message: Any


class Receiving(Struct):
    """Part of a long message has arrived since the last tick, so the link is slow and not dead."""

    link: int


class Closed(Struct):
    """A link broke or could not be made. If ``fatal``, dialling again cannot help."""

    link: int
    reason: str
    fatal: bool = False


class Sent(Struct):
    """The host no longer reads the buffers of a message, whether or not it was delivered."""

    token: Any


class Finished(Struct):
    task: Task
    result: Any
    error: BaseException | None = None


class Request(Struct):
    """A call from the actor's owner, made between two other events."""

    action: Callable[[], object]


Event = Start | Tick | Idle | Received | Receiving | Closed | Sent | Finished | Request


class Dial(Struct):
    """Open a link. Messages may be sent on it at once, and wait until it is authenticated."""

    link: int
    address: str


class Send(Struct):
    """Send a message; on a dead link it is dropped. A ``token`` always comes back in ``Sent``."""

    link: int
    message: Any
    token: Any = None


class Hangup(Struct):
    """Close a link, after the short messages already sent on it."""

    link: int


class RunTask(Struct):
    """Run a task in its pool; ``Finished`` follows."""

    task: Task


class Disown(Struct):
    """Interrupt a task, and give its pool another thread. ``Finished`` follows if it ever ends."""

    task: Task


class Notify(Struct):
    """Tell the actor's owner something."""

    notice: Any


class Again(Struct):
    """Ask for another ``Idle`` once other actors have had their turn."""


Command = Dial | Send | Hangup | RunTask | Disown | Notify | Again


class Outbox:
    """Collects the commands of a core and its parts while they handle an event."""

    __slots__ = ("_commands", "_links", "now_s")

    def __init__(self) -> None:
        self._commands: list[Command] = []
        self._links = 0
        self.now_s = 0.0

    def dial(self, address: str) -> int:
        self._links += 1
        self._commands.append(Dial(self._links, address))
        return self._links

    def send(self, link: int, message: Any, token: Any = None) -> None:
        self._commands.append(Send(link, message, token))

    def hangup(self, link: int) -> None:
        self._commands.append(Hangup(link))

    def run(self, task: Task) -> None:
        self._commands.append(RunTask(task))

    def disown(self, task: Task) -> None:
        self._commands.append(Disown(task))

    def notify(self, notice: Any) -> None:
        self._commands.append(Notify(notice))

    def again(self) -> None:
        self._commands.append(Again())

    def take(self) -> list[Command]:
        commands, self._commands = self._commands, []
        return commands


class Core:
    """Base of the synchronous cores. A subclass overrides the events that it cares for."""

    def __init__(self) -> None:
        self.outbox = Outbox()

    def handle(self, event: Event, now_s: float) -> list[Command]:
        """Take one event, and return what the host must do about it."""
        self.outbox.now_s = now_s
        match event:
            case Received():
                self.on_message(event.link, event.message)
            case Idle():
                self.on_idle()
            case Finished():
                self.on_finished(event.task, event.result, event.error)
            case Sent():
                self.on_sent(event.token)
            case Tick():
                self.on_tick()
            case Request():
                event.action()
            case Receiving():
                self.on_receiving(event.link)
            case Closed():
                self.on_closed(event.link, event.reason, event.fatal)
            case Start():
                self.on_start(event.address)
        return self.outbox.take()

    def on_start(self, address: str) -> None: ...

    def on_tick(self) -> None: ...

    def on_idle(self) -> None: ...

    def on_message(self, link: int, message: Any) -> None: ...

    def on_receiving(self, link: int) -> None: ...

    def on_closed(self, link: int, reason: str, fatal: bool) -> None: ...

    def on_sent(self, token: Any) -> None: ...

    def on_finished(self, task: Task, result: Any, error: BaseException | None) -> None: ...
