"""Messages to bytes and back, with no I/O.

A frame is a prefix, a header (the size of each buffer, then msgpack) and a body (the buffers).
Each part is trusted only once its checksum holds: the prefix's before any length is used, the
header's before any buffer is allocated, the body's before any message is built.
"""

import struct
from collections.abc import Generator
from typing import Any

from xxhash import xxh3_64, xxh3_64_intdigest

from madlinq.net.wire import pack, unpack

MAX_HEADER_BYTES = 256 << 20
MAX_BODY_BYTES = 4 << 30
MAX_BUFFERS = 1 << 16

# Header size, number of buffers, body size, header checksum, body checksum; then their checksum.
_FIELDS = struct.Struct("<IIQQQ")
_CHECKSUM = struct.Struct("<Q")
_PREFIX = struct.Struct(_FIELDS.format + "Q")
_NO_BODY = xxh3_64_intdigest(b"")
_ALIGN_BYTES = 64
_SCRATCH_BYTES = 64 << 10
_DIRECT_BYTES = 16 << 10
"""A smaller gap is filled through the scratch buffer: the copy costs less than a read."""


class FrameError(Exception):
    """The peer's bytes are not a frame, or a message is too large for one."""


def _check_caps(header_bytes: int, buffers: int, body_bytes: int) -> None:
    if header_bytes > MAX_HEADER_BYTES:
        raise FrameError(f"a header of {header_bytes} bytes is over the cap of {MAX_HEADER_BYTES}")
    if buffers > MAX_BUFFERS:
        raise FrameError(f"a frame of {buffers} buffers is over the cap of {MAX_BUFFERS}")
    if body_bytes > MAX_BODY_BYTES:
        raise FrameError(f"a body of {body_bytes} bytes is over the cap of {MAX_BODY_BYTES}")


def encode(message: Any) -> list[bytes | memoryview]:
    """A frame in pieces. All but the first are views of the message's own arrays."""
    header, buffers = pack(message)
    sizes = [len(buffer) for buffer in buffers]
    body_bytes = sum(sizes)
    _check_caps(len(header) + 8 * len(sizes), len(sizes), body_bytes)
    body_sum = _NO_BODY
    if buffers:
        header = struct.pack(f"<{len(sizes)}Q", *sizes) + header
        digest = xxh3_64()
        for buffer in buffers:
            digest.update(buffer)
        body_sum = digest.intdigest()
    fields = _FIELDS.pack(len(header), len(sizes), body_bytes, xxh3_64_intdigest(header), body_sum)
    return [fields + _CHECKSUM.pack(xxh3_64_intdigest(fields)) + header, *buffers]


def _allocate(size_bytes: int) -> Any:
    from madlinq.backend.allocator import empty  # A supervisor gets no arrays, and needs no NumPy.

    raw = empty((size_bytes + _ALIGN_BYTES,), "u1")
    # Slicing twice moves the address of an empty array too.
    return raw[-raw.ctypes.data % _ALIGN_BYTES :][:size_bytes]


class Decoder:
    """Turns a stream into messages: read into :meth:`get_buffer`, call :meth:`buffer_updated`.

    After a :class:`FrameError` the stream is lost, and every later call raises it again.
    """

    def __init__(self) -> None:
        self._scratch = memoryview(bytearray(_SCRATCH_BYTES))
        # The unparsed bytes of the scratch buffer. Between calls they are less than a prefix.
        self._kept = 0
        # The frame that is partly here, and the gap that it wants filled next.
        self._frame: Generator[memoryview, None, Any] | None = None
        self._gap = self._scratch[:0]
        self._failure: str | None = None

    @property
    def mid_frame(self) -> bool:
        """Whether part of a frame has arrived, so that the stream may not end here."""
        return self._frame is not None or self._kept > 0

    def get_buffer(self) -> memoryview:
        """Where the next bytes go: for a long buffer, the memory of the array it will become."""
        return self._gap if len(self._gap) >= _DIRECT_BYTES else self._scratch[self._kept :]

    def buffer_updated(self, nbytes: int) -> list[Any]:
        """Take note of ``nbytes`` written to the buffer, and return the messages they complete."""
        if self._failure is not None:
            raise FrameError(self._failure)
        messages: list[Any] = []
        try:
            if len(self._gap) >= _DIRECT_BYTES:
                self._advance(nbytes, messages)
            else:
                self._parse(self._scratch[: self._kept + nbytes], messages)
        except Exception as error:
            # msgpack, NumPy and the messages' constructors each refuse bad input in their own way.
            self._failure = (
                str(error) if isinstance(error, FrameError) else f"cannot decode a frame: {error!r}"
            )
            self._frame, self._gap = None, self._scratch[:0]
            raise FrameError(self._failure) from error
        return messages

    def feed(self, data: bytes | bytearray | memoryview) -> list[Any]:
        """Decode bytes that are already in memory."""
        messages: list[Any] = []
        rest = memoryview(data)
        while rest:
            buffer = self.get_buffer()
            nbytes = min(len(buffer), len(rest))
            buffer[:nbytes] = rest[:nbytes]
            rest = rest[nbytes:]
            messages += self.buffer_updated(nbytes)
        return messages

    def _parse(self, data: memoryview, messages: list[Any]) -> None:
        at, end = 0, len(data)
        while at < end:
            if self._frame is not None:
                nbytes = min(len(self._gap), end - at)
                self._gap[:nbytes] = data[at : at + nbytes]
                at += nbytes
                self._advance(nbytes, messages)
                continue
            if end - at < _PREFIX.size:
                break
            size, count, body_bytes, header_sum, body_sum, own_sum = _PREFIX.unpack_from(data, at)
            _verify("prefix", xxh3_64_intdigest(data[at : at + _FIELDS.size]), own_sum)
            at += _PREFIX.size
            if size <= end - at and not count and not body_bytes and body_sum == _NO_BODY:
                # Nearly every frame: a whole control message, which is unpacked where it lies.
                header = data[at : at + size]
                at += size
                _verify("header", xxh3_64_intdigest(header), header_sum)
                messages.append(unpack(header, ()))
            else:
                self._frame = _read_frame(size, count, body_bytes, header_sum, body_sum)
                self._advance(0, messages)
        self._kept = end - at
        data[: self._kept] = data[at:]

    def _advance(self, nbytes: int, messages: list[Any]) -> None:
        self._gap = self._gap[nbytes:]
        while self._frame is not None and not self._gap:
            try:
                self._gap = next(self._frame)
            except StopIteration as done:
                messages.append(done.value)
                # Even an empty view of the last array would keep it alive.
                self._frame, self._gap = None, self._scratch[:0]


def _verify(part: str, found: int, stated: int) -> None:
    if found != stated:
        raise FrameError(f"the checksum of a frame's {part} is wrong")


def _read_frame(
    header_bytes: int, count: int, body_bytes: int, header_sum: int, body_sum: int
) -> Generator[memoryview, None, Any]:
    """Yield each piece of memory to be filled from the stream, and return the message."""
    _check_caps(header_bytes, count, body_bytes)
    header = _allocate(header_bytes).data
    yield header
    _verify("header", xxh3_64_intdigest(header), header_sum)
    sizes = struct.unpack_from(f"<{count}Q", header)
    if sum(sizes) != body_bytes:
        raise FrameError("the buffers of a frame do not add up to its body")
    buffers = []
    digest = xxh3_64()
    for size in sizes:
        buffers.append(_allocate(size))
        yield buffers[-1].data
        digest.update(buffers[-1].data)
    _verify("body", digest.intdigest(), body_sum)
    return unpack(header[8 * count :], buffers)
