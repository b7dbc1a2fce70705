"""A link to the scheduler that is dialled again, for as long as it takes, whenever it breaks."""

from collections.abc import Callable
from typing import Any

from madlinq.net.core import Outbox
from madlinq.net.messages import Heartbeat

LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}
"""The hosts that stand for all of a machine's addresses, and one address of each."""

_SILENCE_TICKS = 20


class Uplink:
    def __init__(self, outbox: Outbox, address: str, on_dial: Callable[[], None]) -> None:
        """``on_dial`` sends the greeting, and all that a new scheduler would have to be told."""
        self.address = address
        self.link: int | None = None
        self.epoch = ""
        """The scheduler that last welcomed us."""
        self.welcomed = False
        self._outbox = outbox
        self._on_dial = on_dial
        self._silent_ticks = 0

    def dial(self) -> None:
        self.link = self._outbox.dial(self.address)
        self._silent_ticks = 0
        self._on_dial()

    def dial_peer(self, address: str) -> int:
        """Dial a node. One that listens on all addresses is on the scheduler's machine."""
        host, _, port = address.rpartition(":")
        if host.strip("[]") in LOOPBACK_FOR:
            address = f"{self.address.rpartition(':')[0]}:{port}"
        return self._outbox.dial(address)

    def send(self, message: Any) -> None:
        if self.link is not None:
            self._outbox.send(self.link, message)

    def heard(self) -> None:
        self._silent_ticks = 0

    def welcome(self, epoch: str) -> None:
        self.epoch, self.welcomed = epoch, True

    def broke(self) -> None:
        self.link, self.welcomed = None, False

    def tick(self, beat: Any = None) -> bool:
        """Beat, or dial again. Says whether the scheduler has just been given up on."""
        if self.link is None:
            self.dial()
            return False
        self._silent_ticks += 1
        if self._silent_ticks <= _SILENCE_TICKS:
            self._outbox.send(self.link, beat or Heartbeat())
            return False
        self._outbox.hangup(self.link)
        self.broke()
        return True
