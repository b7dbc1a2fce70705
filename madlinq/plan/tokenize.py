"""Names for values, operations and programs that are the same in every process."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np
import xxhash

from madlinq.plan.tile_type import TileType
from madlinq.plan.tiling import Axis, Layout

_PLAIN = (type(None), bool, int, float, complex, str, bytes, slice, range)


def fresh_token() -> str:
    return os.urandom(12).hex()


def digest(text: str) -> int:
    """A 63-bit hash, which every msgpack reader takes as a plain integer."""
    return xxhash.xxh3_64_intdigest(text.encode(errors="backslashreplace")) >> 1


def token(value: Any, unknown: Callable[[Any], str] = lambda _: fresh_token()) -> str:
    """Text that is equal for two values only if they are sure to act alike.

    It tells ``1`` from ``1.0`` and ``True``, and ``0.0`` from ``-0.0``. An object may give its own
    ``token`` string; any other is named by ``unknown``, by default unlike anything else.
    """
    kind = type(value)
    if kind in _PLAIN or kind is Axis:
        return repr(value)
    if kind is tuple or kind is list:
        items = ",".join([token(item, unknown) for item in value])
        return f"({items})" if kind is tuple else f"[{items}]"
    if kind is dict:
        return "{" + token(list(value.items()), unknown) + "}"
    if kind is Layout:
        return repr(value.plain())
    if kind is TileType:
        return token(value.__reduce__()[1])
    if isinstance(value, np.dtype):
        return f"dtype{value.str}"
    if isinstance(value, np.generic):
        return f"{value.dtype.str}{value.tobytes().hex()}"
    if isinstance(value, np.ufunc) and vars(np).get(name := value.__name__) is value:
        return f"np.{name}"
    own = getattr(value, "token", None) if kind.__module__.startswith("madlinq.") else None
    return own if isinstance(own, str) else unknown(value)


class Named:
    """An operation or a program.

    Those that the library defines at import are registered: they have a stable token and travel by
    name. A user's travel by value, and are never taken for one another, because a function's
    globals may change between two calls.
    """

    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        self.name: str = name or str(getattr(function, "__name__", function)).lstrip("_")
        self.token: str | None = None
        module = getattr(function, "__module__", None) or ""
        qualname = getattr(function, "__qualname__", "<>")
        if module.startswith("madlinq.") and "<" not in qualname:
            key = f"{module}:{type(self).__name__}:{qualname}:{self.name}"
            # A second one made from the same function may differ in its other settings.
            if LIBRARY.setdefault(key, self) is self:
                self.token = key

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return (_look_up, (self.token,)) if self.token else super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


LIBRARY: dict[str, Named] = {}


def _look_up(key: str) -> Named:
    if key not in LIBRARY:
        importlib.import_module(key.partition(":")[0])
    return LIBRARY[key]
