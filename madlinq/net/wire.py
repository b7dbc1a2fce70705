"""What a message may hold, and how it maps to msgpack plus raw buffers.

A field is ``None``, a ``bool``, an ``int`` of any size, a ``float``, ``complex``, ``str`` or
``bytes``, a sequence (which arrives as a tuple), a ``dict``, another message, a numeric array or an
:class:`Opaque`. NumPy scalars arrive as Python's. Unpacking builds registered classes only, and
never unpickles. NumPy loads with the first array, so a node's supervisor does without it;
and msgpack with the first frame, so an embedded client does without that.
"""

from __future__ import annotations

import pickle
import re
import struct
import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct, convert
from msgspec.structs import astuple

if TYPE_CHECKING:
    from numpy.typing import NDArray

C = TypeVar("C", bound=type[Any])

# msgpack's extension codes. A composite value is a map of one entry, from a tag to its fields,
# so that msgpack's own loop does all the nesting, and bounds it.
_TAG, _INT, _COMPLEX, _AGAIN = range(4)
_TWO_FLOATS = struct.Struct("<dd")
_NUMERIC = re.compile("[<>|][biufc][0-9]{1,2}")
_UNOPENED: Any = object()


class Opaque:
    """A user's function or value: by reference in memory, pickled on the wire.

    One that was received holds only bytes until it is opened, and is forwarded as those bytes.
    """

    __slots__ = ("_lock", "_sealed", "_value")

    def __init__(self, value: Any) -> None:
        self._value = value
        self._sealed: bytes | None = None
        self._lock = threading.Lock()

    @classmethod
    def from_sealed(cls, sealed: bytes) -> Opaque:
        """The unopened counterpart of the one whose :meth:`seal` gave these bytes."""
        opaque = cls(_UNOPENED)
        opaque._sealed = sealed
        return opaque

    def seal(self) -> bytes:
        """Pickle the value, once."""
        if self._sealed is None:
            from madlinq.net.pickling import dumps

            with self._lock:
                if self._sealed is None:
                    self._sealed = dumps(self._value)
        return self._sealed

    def open(self) -> Any:
        """The value, unpickled once if it came over the wire."""
        if self._value is _UNOPENED:
            with self._lock:
                if self._value is _UNOPENED:
                    self._value = pickle.loads(self.seal())
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return Opaque.from_sealed, (self.seal(),)

    def __repr__(self) -> str:
        return "Opaque(<sealed>)" if self._value is _UNOPENED else f"Opaque({self._value!r})"


class _Kind(Struct, eq=False, dict=True):
    """A composite type: its tag, how to build a value, and how to take one apart."""

    name: bytes
    build: Any
    fields: Callable[[Any], Any] = astuple
    shared: bool = False

    @cached_property
    def tag(self) -> Any:
        import msgpack

        return msgpack.ExtType(_TAG, self.name)


def _build_array(buffer: NDArray[Any], dtype_name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    if not _NUMERIC.fullmatch(dtype_name):
        raise ValueError(f"{dtype_name!r:.80} is not a numeric dtype")
    return buffer.view(dtype_name).reshape(shape)


# No class can have these names.
_ARRAY = _Kind(b"#", _build_array)
_OPAQUE = _Kind(b"?", lambda buffer: Opaque.from_sealed(buffer.tobytes()))
_BY_NAME = {kind.name: kind for kind in (_ARRAY, _OPAQUE)}
_BY_CLASS: dict[type, _Kind] = {}


class Message(Struct):
    """Each subclass is a wire type under its name. The receiving process must have imported it.

    They are not dataclasses, since to define so many would be much of madlinq's start-up.
    """

    def __init_subclass__(cls) -> None:
        _register(_Kind(cls.__name__.encode(), cls))


def message(cls: C) -> C:
    """Make a wire type of one of the few records that users see, which are dataclasses."""
    _register(_Kind(cls.__name__.encode(), cls, attrgetter(*cls.__match_args__)))
    return cls


def _register(kind: _Kind) -> None:
    taken = _BY_NAME.get(kind.name)
    # The same module may define it again: that is a reload.
    if taken is not None and taken.build.__module__ != kind.build.__module__:
        raise TypeError(
            f"{taken.build.__module__} already has a message named {kind.name.decode()}"
        )
    _BY_NAME[kind.name] = _BY_CLASS[kind.build] = kind


def vetted(cls: C) -> C:
    """Have a message's own fields compared with their annotations as it is unpacked.

    This is for those that a peer may send without having joined, lest one stop a core.
    """

    def build(*fields: Any) -> Any:
        return convert(dict(zip(cls.__match_args__, fields, strict=True)), cls)

    build.__module__ = cls.__module__
    _BY_CLASS[cls].build = build
    return cls


def shared(cls: C) -> C:
    """Have an object that a message holds many times travel once, and arrive as one.

    It must hold no other that is shared.
    """
    _BY_CLASS[cls].shared = True
    return cls


def pack(value: Any) -> tuple[bytes, list[memoryview]]:
    """Split a value into msgpack and flat views of its arrays, copying only non-contiguous ones."""
    import msgpack

    buffers: list[memoryview] = []
    sent: dict[int, int] = {}

    def lower(item: Any) -> Any:
        kind = _BY_CLASS.get(type(item))
        if kind is not None:
            if kind.shared:
                if id(item) in sent:
                    return msgpack.ExtType(_AGAIN, sent[id(item)].to_bytes(4, "little"))
                sent[id(item)] = len(sent)
            return {kind.tag: kind.fields(item)}
        if isinstance(item, int):
            size = item.bit_length() // 8 + 1
            return msgpack.ExtType(_INT, item.to_bytes(size, "little", signed=True))
        if isinstance(item, Opaque):
            buffers.append(memoryview(item.seal()))
            return {_OPAQUE.tag: ()}
        import numpy as np

        if isinstance(item, np.ndarray):
            if not _NUMERIC.fullmatch(item.dtype.str):
                raise TypeError(f"a message cannot hold an array of dtype {item.dtype}")
            buffers.append(np.ascontiguousarray(item).reshape(-1).view(np.uint8).data)
            return {_ARRAY.tag: (item.dtype.str, item.shape)}
        if isinstance(item, complex | np.complex64):
            return msgpack.ExtType(_COMPLEX, _TWO_FLOATS.pack(item.real, item.imag))
        if isinstance(item, np.bool_ | np.integer | np.float16 | np.float32):
            return item.item()
        raise TypeError(f"a message cannot hold a {type(item).__qualname__}")

    # File names that are not UTF-8 reach Python as strings with lone surrogates.
    packer = msgpack.Packer(default=lower, unicode_errors="surrogatepass")
    return packer.pack(value), buffers


def unpack(packed: bytes | memoryview, buffers: Sequence[NDArray[Any]]) -> Any:
    """Invert :func:`pack`. Arrays are views of ``buffers``, which are used in order, once each."""
    import msgpack

    open_tags = used = 0
    received: list[Any] = []

    def extension(code: int, data: bytes) -> Any:
        nonlocal open_tags
        if code == _TAG:
            open_tags += 1
            if data not in _BY_NAME:
                raise ValueError(f"unknown message type {data[:80].decode(errors='replace')!r}")
            return _BY_NAME[data]
        if code == _INT:
            return int.from_bytes(data, "little", signed=True)
        if code == _AGAIN:
            return received[int.from_bytes(data, "little")]
        if code == _COMPLEX:
            return complex(*_TWO_FLOATS.unpack(data))
        raise ValueError(f"unknown extension type {code}")

    def lift(mapping: dict[Any, Any]) -> Any:
        nonlocal open_tags, used
        if len(mapping) != 1:
            return mapping
        ((kind, fields),) = mapping.items()
        if type(kind) is not _Kind:
            return mapping
        open_tags -= 1
        if kind is _ARRAY or kind is _OPAQUE:
            used += 1
            return kind.build(buffers[used - 1], *fields)
        built = kind.build(*fields)
        if kind.shared:
            received.append(built)
        return built

    value = msgpack.unpackb(
        packed,
        use_list=False,
        strict_map_key=False,
        ext_hook=extension,
        object_hook=lift,
        unicode_errors="surrogatepass",
    )
    if open_tags or used != len(buffers):
        raise ValueError("a tag or a buffer belongs to no value")
    return value
