"""The supervisor's synchronous core: it vouches for its engine, and reports its death."""

from __future__ import annotations

from typing import Any

from madlinq.net.core import Core
from madlinq.net.messages import Crashed, Replace, Watch
from madlinq.node.notices import Stopped


class WatchCore(Core):
    def __init__(self, scheduler: str) -> None:
        super().__init__()
        self._scheduler = scheduler
        self._link: int | None = None

    def tell(self, news: Watch | Crashed) -> None:
        """Pass on what the host has seen of the engine's process."""
        if self._link is None:
            self._link = self.outbox.dial(self._scheduler)
        self.outbox.send(self._link, news)

    def on_message(self, link: int, message: Any) -> None:
        if isinstance(message, Replace):
            self.outbox.notify(message)

    def on_closed(self, link: int, reason: str, fatal: bool) -> None:
        self._link = None
        if fatal:
            self.outbox.notify(Stopped(f"cannot join {reason}"))
