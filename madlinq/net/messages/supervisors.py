"""Between a node's supervisor and the scheduler."""

from typing import Literal

from madlinq.net.wire import message, vetted


@vetted
@message
class Watch:
    name: str
    pid: int
    state: Literal["running", "stopped"]
    cpu_s: float
    attempts: tuple[int, ...] = ()
    """Those of the steps that the engine's threads have been handed."""


@message
class Replace:
    """Kill this engine, and start another."""

    pid: int
    cause: str


@vetted
@message
class Crashed:
    """The engine died, in the way that ``cause`` says, while running steps of these attempts."""

    name: str
    pid: int
    cause: str
    attempts: tuple[int, ...]
