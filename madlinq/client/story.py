"""What a client keeps of a job beside its figures: for a saved report, and for a new scheduler."""

from __future__ import annotations

import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

from madlinq.net.failures import summarise
from madlinq.net.messages import Failure, NodeInfo, Outcome
from madlinq.net.wire import Opaque

PATIENCE_TICKS = 3
"""How long the end of a job waits for the scheduler's last record of it."""
_PATIENCE_S = 2.0

Wake = Callable[[], object]


class Story:
    outcome: Outcome = "running"
    failure: Failure | None = None
    record: Opaque | None = None
    """The scheduler's ``JobRecord``, as it was last sent."""
    final = False
    """Whether the job had ended in that record."""
    rounds = 0
    last_round = False
    cut_off: tuple[NodeInfo, ...] | None = None
    """The nodes that there were when the link broke, until a scheduler has the job again."""
    awaited_ticks = 0
    """How much longer its end waits for that record."""
    _ask: Callable[[Wake], object] | None = None
    _thread = 0
    _waiting: tuple[Wake, ...] = ()

    def __init__(self, name: str = "") -> None:
        self.name = name
        self.started = time.time()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def note_last_round(self) -> None:
        self.last_round = True

    def note_error(self, error: BaseException) -> None:
        self.outcome = "cancelled" if isinstance(error, CancelledError) else "failed"
        if self.outcome == "failed" and self.failure is None:
            text = "".join(traceback.format_exception(error)) if error.__traceback__ else ""
            self.failure = Failure(summarise(error), text, "", None)

    def heard(self, record: Opaque | None, final: bool) -> None:
        """The scheduler has spoken of the job."""
        self.cut_off = None
        if record is not None:
            self.record, self.final = record, final
            if final:
                self.awaited_ticks = 0
            elif self.outcome == "running":
                self._wake()

    def open(self, ask: Callable[[Wake], object]) -> None:
        """On the client's thread. From now on, ``ask`` has a fresh record sent for."""
        self._ask, self._thread = ask, threading.get_ident()

    def close(self) -> None:
        self._ask = None
        self._wake()

    def catch_up(self) -> None:
        """Wait for a fresh record, unless this is the thread that would have to receive it."""
        if (ask := self._ask) is not None and threading.get_ident() != self._thread:
            fresh = threading.Event()
            ask(fresh.set)
            fresh.wait(_PATIENCE_S)

    def when_fresh(self, wake: Wake) -> None:
        self._waiting += (wake,)

    def _wake(self) -> None:
        waiting, self._waiting = self._waiting, ()
        for wake in waiting:
            wake()
