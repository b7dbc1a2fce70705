"""What ends a node's process: its parent going away, or a signal."""

from __future__ import annotations

import asyncio
import os
import signal
import threading


class Lifeline:
    """``leave`` is set by SIGTERM, which asks for a handover; ``quit`` by what cannot wait."""

    def __init__(self, watch_stdin: bool) -> None:
        self.leave = asyncio.Event()
        self.quit = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._loop.add_signal_handler(signal.SIGTERM, self.leave.set)
        self._loop.add_signal_handler(signal.SIGINT, self.quit.set)
        if watch_stdin:
            threading.Thread(target=self._watch, name="madlinq-lifeline", daemon=True).start()

    def _watch(self) -> None:
        # The parent never writes, and the pipe closes however the parent ends.
        while os.read(0, 1024):
            pass
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self.quit.set)
