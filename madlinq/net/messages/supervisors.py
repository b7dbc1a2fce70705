"""Between a node's supervisor and the scheduler."""

from typing import Literal

from madlinq.net.wire import Message, vetted


@vetted
class Watch(Message):
    name: str
    pid: int
    state: Literal["running", "stopped"]
    cpu_s: float
    attempts: tuple[int, ...] = ()
    """Those of the steps that the engine's threads have been handed."""


class Replace(Message):
    """Kill this engine, and start another."""

    pid: int
    cause: str


@vetted
class Crashed(Message):
    """The engine died, in the way that ``cause`` says, while running steps of these attempts."""

    name: str
    pid: int
    cause: str
    attempts: tuple[int, ...]
