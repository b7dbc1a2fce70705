"""One TCP link: the handshake, then frames, read and written without copying blocks.

A link *ends* when it stops carrying messages, and is *gone* when its socket is closed. Each stage
that waits on the peer (dialling, the handshake, hanging up) has a deadline. An open link has none:
its core decides when silence means death.
"""

import asyncio
import logging
import os
import socket
import ssl
from collections import deque
from collections.abc import Callable
from typing import Any, cast

from madlinq.net.auth import Encryption, Handshake, HandshakeError, route_between, starts_tls
from madlinq.net.core import Closed, Received, Sent
from madlinq.net.frames import Decoder, FrameError, encode
from madlinq.net.tls import Cipher
from madlinq.net.transport import Link

log = logging.getLogger("madlinq.net")

DIAL_TIMEOUT_S = 10.0
HANDSHAKE_TIMEOUT_S = 10.0
LINGER_S = 1.0

_JOIN_BYTES = 32 << 10
"""Shorter pieces are joined into one write: the copy costs less than a system call."""
_WRITE_BYTES = 1 << 20
"""The longest write. Python 3.11's own loop copies whatever part of one the socket refuses."""
_TURN_BYTES = 4 << 20
"""How much a link writes before it lets the loop do something else."""

# A peer whose machine vanished is given up after a minute, even on a link that is idle.
_TCP_OPTIONS = {
    "TCP_NODELAY": 1,
    "TCP_KEEPIDLE": 30,
    "TCP_KEEPINTVL": 10,
    "TCP_KEEPCNT": 3,
    # A block on its way to a machine that has silently died stays pinned until the link breaks.
    "TCP_USER_TIMEOUT": 60_000,
}


def _cause(error: BaseException) -> str:
    """asyncio's own text for a failed call names the address, and not what went wrong."""
    number = error.errno if isinstance(error, OSError) else None
    return os.strerror(number) if number and number > 0 else str(error)


class Connection(Link, asyncio.BufferedProtocol):
    def __init__(
        self,
        handshake: Handshake,
        new_cipher: Callable[[], Cipher],
        on_trusted: Callable[["Connection"], None] = lambda link: None,
        on_refused: Callable[[str, str], None] = lambda host, reason: None,
    ) -> None:
        super().__init__()
        self._new_cipher = new_cipher
        self._cipher: Cipher | None = None
        self._on_refused = on_refused
        self._loop = asyncio.get_running_loop()
        self._handshake = handshake
        self._on_trusted = on_trusted
        self._peer = self._host = "a peer"
        self._dialling: asyncio.Task[Any] | None = None
        self._socket: asyncio.Transport | None = None
        self._deadline: asyncio.TimerHandle | None = None
        # Until the peer is trusted there is no decoder, and this is all it can make us hold.
        self._greeting = memoryview(bytearray(64))
        self._decoder: Decoder | None = None
        # Each message's pieces, followed by its Sent, which is due when they have all left.
        self._queue: deque[bytes | memoryview | Sent] = deque()
        self._flush_due = self._blocked = self._progress = False
        self._begun = self._hung_up = self._ended = False

    def dial(self, host: str, port: int, address: str) -> None:
        self._peer = address
        self._set_deadline(DIAL_TIMEOUT_S, "no answer")
        self._dialling = self._loop.create_task(
            self._loop.create_connection(lambda: self, host, port)
        )
        self._dialling.add_done_callback(self._dialled)

    def _dialled(self, task: asyncio.Task[Any]) -> None:
        self._dialling = None
        if task.cancelled():
            self.end("dialling was cancelled")
            # The loop has closed any socket that it made, and uvloop does so without a word.
            self._socket = None
        elif (error := task.exception()) is not None:
            self.end(f"cannot connect: {_cause(error)}", fatal=not isinstance(error, OSError))
        self._settle()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast(asyncio.Transport, transport)
        here, peer = map(transport.get_extra_info, ("sockname", "peername"))
        # Dialling a free port of one's own machine can, rarely, connect a socket to itself.
        if self._ended or None in (here, peer) or peer == here:
            self._socket.abort()
            return
        if self._dialling is None:
            self._host, self._peer = peer[0], f"{peer[0]} port {peer[1]}"
        self._set_deadline(HANDSHAKE_TIMEOUT_S, "no handshake")
        try:
            raw = transport.get_extra_info("socket")
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _TCP_OPTIONS.items():
                if hasattr(socket, name):
                    raw.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        except OSError as error:
            self.end(str(error))
            return
        # With no allowance, not being paused means that the loop holds none of our buffers.
        self._socket.set_write_buffer_limits(high=0, low=0)
        handshake = self._handshake
        handshake.route = route_between(here, peer)
        if handshake.encryption != Encryption.AUTOMATIC:
            self._begin(self._socket, tls=handshake.encryption == Encryption.FILES)
        elif handshake.dialler:
            self._begin(self._socket, tls=not handshake.route)

    def _begin(self, transport: asyncio.Transport, tls: bool) -> None:
        self._begun = True
        self._cipher = self._new_cipher() if tls else None
        transport.write(self._cipher.output() if self._cipher else self._handshake.hello)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._cipher.inbox if self._cipher else self._plain_buffer()

    def _plain_buffer(self) -> memoryview:
        if self._decoder is not None:
            return self._decoder.get_buffer()
        return self._greeting[: self._handshake.wanted_bytes or None]

    def buffer_updated(self, nbytes: int) -> None:
        transport = self._socket
        if self._ended or transport is None or (self._hung_up and self._decoder is not None):
            return
        self._progress = True
        try:
            if not self._begun:  # We answer as we are spoken to. The handshake judges plain text.
                self._begin(transport, tls=starts_tls(bytes(self._greeting[:nbytes])))
                if self._cipher is not None:
                    self._cipher.inbox[:nbytes] = self._greeting[:nbytes]
            if self._cipher is None:
                self._take(transport, nbytes)
            else:
                self._decrypt(transport, self._cipher, nbytes)
        except HandshakeError as error:
            self._on_refused(self._host, str(error))
            if self._cipher is not None and self._cipher.ready:
                self._write(transport, error.reply)
            else:
                transport.write(error.reply)
            self.end(str(error), fatal=True)
        except (FrameError, ssl.SSLError) as error:
            if self._decoder is not None:
                log.warning("closing the link with %s: %s", self._peer, error)
            self.end(str(error))

    def _decrypt(self, transport: asyncio.Transport, cipher: Cipher, nbytes: int) -> None:
        was_ready = cipher.ready
        cipher.feed(nbytes)
        if not was_ready:
            transport.write(cipher.output())
            if cipher.ready:
                self._handshake.secured(cipher.certificate)
                self._write(transport, self._handshake.hello)
        while not self._ended and (nbytes := cipher.read_into(self._plain_buffer())):
            self._take(transport, nbytes)

    def _take(self, transport: asyncio.Transport, nbytes: int) -> None:
        if self._decoder is not None:
            for message in self._decoder.buffer_updated(nbytes):
                self.post(Received(self.number, message))
            return
        self._write(transport, self._handshake.receive(bytes(self._greeting[:nbytes])))
        if self._handshake.wants_tls and self._cipher is None:
            self._begin(transport, tls=True)
        elif not self._handshake.wanted_bytes:
            self._set_deadline(None)
            self._decoder = Decoder()
            if self._cipher is not None:
                self._cipher.trust()
            self._on_trusted(self)
            self._flush_soon()

    def _write(self, transport: asyncio.Transport, data: bytes | memoryview) -> None:
        try:
            transport.write(self._cipher.seal(data) if self._cipher else data)
        except ssl.SSLError as error:
            self.end(str(error))

    def take_progress(self) -> bool:
        progress, self._progress = self._progress, False
        return progress and self._decoder is not None and self._decoder.mid_frame

    def set_reading(self, reading: bool) -> None:
        if self._socket is not None and not self._socket.is_closing():
            (self._socket.resume_reading if reading else self._socket.pause_reading)()

    def send(self, message: Any, token: Any) -> None:
        if not self._ended:
            try:
                self._queue.extend(encode(message))
            except Exception as error:
                reason = f"cannot encode a {type(message).__name__} message: {error}"
                log.error("closing the link with %s: %s", self._peer, reason)
                self.end(reason, fatal=True)
        if self._ended and self._socket is None:
            self._release(token)
            return
        if token is not None:
            self._queue.append(Sent(token))
        self._flush_soon()

    def pause_writing(self) -> None:
        self._blocked = True

    def resume_writing(self) -> None:
        self._blocked = False
        self._flush_soon()

    def _flush_soon(self) -> None:
        if not self._flush_due:
            self._flush_due = True
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_due = False
        transport, queue, written = self._socket, self._queue, 0
        if transport is None or self._decoder is None:
            return
        while not self._blocked and not transport.is_closing():
            if not queue:
                if self._hung_up:
                    # Closing with input unread resets the connection, which can destroy what was
                    # just sent. So we close our half, and read on until the peer closes its own.
                    try:
                        transport.write_eof()
                    except OSError as error:
                        self.end(str(error))
                return
            if isinstance(queue[0], Sent):
                self.post(queue[0])
                queue.popleft()
            elif written >= _TURN_BYTES:
                self._flush_soon()
                return
            else:
                data = self._next_write()
                written += len(data)
                self._write(transport, data)

    def _next_write(self) -> bytes | memoryview:
        queue, short, size = self._queue, [], 0
        while queue and size < _JOIN_BYTES and not isinstance(piece := queue[0], Sent):
            if len(piece) < _JOIN_BYTES:
                short.append(piece)
                size += len(piece)
                queue.popleft()
            elif short:
                break
            else:
                view = memoryview(piece)
                queue.popleft()
                if len(view) > _WRITE_BYTES:
                    queue.appendleft(view[_WRITE_BYTES:])
                return view[:_WRITE_BYTES]
        return b"".join(short)

    def hangup(self) -> None:
        if self._ended or self._hung_up:
            return
        if self._decoder is None and not self._queue:
            self.end("hung up")
            return
        self._set_deadline(LINGER_S, "not closed")
        self._hung_up = True
        self.set_reading(True)
        self._flush_soon()

    def eof_received(self) -> None:
        if self._decoder is None:
            self.end("the peer closed the connection during the handshake")
        elif self._decoder.mid_frame:
            self.end("the peer closed the connection in the middle of a message")
        else:
            self.end("the peer closed the connection")

    def connection_lost(self, exc: Exception | None) -> None:
        self._socket = None
        self.end(f"the connection was lost: {exc}" if exc else "the connection was closed")
        self._settle()

    def end(self, reason: str, fatal: bool = False) -> None:
        """Stop at once, dropping whatever is queued."""
        if self._ended:
            return
        self._ended = True
        if self._deadline is not None:
            self._deadline.cancel()
        self.post(Closed(self.number, f"{self._peer}: {reason}", fatal))
        if self._dialling is not None:
            self._dialling.cancel()
        if self._socket is not None:
            self._socket.abort()
        self._settle()

    def _settle(self) -> None:
        if not self._ended or self._socket is not None:
            return
        self._decoder = self._cipher = None
        while self._queue:
            if isinstance(item := self._queue.popleft(), Sent):
                self.post(item)
        if self._dialling is None and not self.gone.done():
            self.gone.set_result(None)

    def _set_deadline(self, timeout_s: float | None, failure: str = "") -> None:
        """Replace the deadline, unless it is a hang-up's, which is final."""
        if self._hung_up:
            return
        if self._deadline is not None:
            self._deadline.cancel()
        if timeout_s is not None:
            reason = f"{failure} within {timeout_s:g} s"
            self._deadline = self._loop.call_later(timeout_s, self.end, reason)
