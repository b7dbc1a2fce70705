"""Names for values, operations and programs that are the same in every process."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any, SupportsIndex

import numpy as np
import xxhash

from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.tile_type import TileType

_PLAIN = frozenset((type(None), bool, int, float, complex, str, bytes, slice, range))
IMMUTABLE = (Axis, Cluster, Layout, TileType, np.dtype)


def fresh_token() -> str:
    return os.urandom(12).hex()


def digest(text: str) -> int:
    """A 63-bit hash, which every msgpack reader takes as a plain integer."""
    return xxhash.xxh3_64_intdigest(text.encode(errors="backslashreplace")) >> 1


def token(value: Any, unknown: Callable[[Any], str] = lambda _: fresh_token()) -> str:
    """Text that is equal for two values only if they are sure to act alike.

    It tells ``1`` from ``1.0`` and ``True``, and ``0.0`` from ``-0.0``. An object that is not
    known here is named by ``unknown``, by default unlike anything else.
    """
    kind = type(value)
    if kind in _PLAIN:
        return repr(value)
    if kind is tuple or kind is list:
        items = ",".join([repr(x) if type(x) in _PLAIN else token(x, unknown) for x in value])
        return f"({items})" if kind is tuple else f"[{items}]"
    if kind is dict:
        items = ",".join([f"{token(k, unknown)}:{token(x, unknown)}" for k, x in value.items()])
        return f"{{{items}}}"
    if kind is Layout:
        return f"{value.plain()}{value.rows.chosen:d}{value.cols.chosen:d}"
    if kind is Axis:
        return f"Axis{value.runs}{value.chosen:d}"
    if kind is Cluster:
        return f"Cluster{(*vars(value).values(),)}"
    if kind is TileType:
        return token(value.__reduce__()[1])
    if isinstance(value, np.dtype) and not value.names:  # Its text leaves out the fields.
        return f"dtype{value.str}"
    if isinstance(value, np.generic) and not value.dtype.names:
        return f"{value.dtype.str}{value.tobytes().hex()}"
    if isinstance(value, np.ufunc) and vars(np).get(name := value.__name__) is value:
        return f"np.{name}"
    return (isinstance(value, Tokenized) and value.token) or unknown(value)


class Tokenized:
    """Two of these with one ``token`` act alike. One that has none is like no other."""

    token: str | None = None


class Named(Tokenized):
    """An operation or a program.

    A ``pure`` one that a module makes as it is imported has a token, and travels by that name.
    Others travel by value and are never taken for one another, because what a function calls may
    be edited between two calls, as in a notebook.
    """

    def __init__(self, function: Callable[..., Any], name: str | None, pure: bool) -> None:
        self.name: str = name or str(getattr(function, "__name__", function)).lstrip("_")
        self.pure = pure
        """Whether it is declared to depend on its arguments alone."""
        if pure and _is_top_level(function) and (module := _importing()):
            key = f"{module}:{_version(module)}:{type(self).__name__}:{function.__qualname__}"
            key += f":{self.name}"
            # A second one made from the same function may differ in its other settings.
            if LIBRARY.setdefault(key, self) is self:
                self.token = key

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return (_look_up, (self.token,)) if self.token else super().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


LIBRARY: dict[str, Named] = {}


def _is_top_level(function: Callable[..., Any]) -> bool:
    if not isinstance(function, FunctionType) or "<" in function.__qualname__:
        return False
    return function.__globals__ is getattr(sys.modules.get(function.__module__), "__dict__", None)


def _importing() -> str | None:
    """The module whose first import this call is part of, so that any process can repeat it."""
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    spec = frame.f_globals.get("__spec__")
    return spec.name if spec and spec.has_location and vars(spec).get("_initializing") else None


@cache
def _version(module: str) -> str:
    spec: Any = sys.modules[module].__spec__
    return xxhash.xxh3_64_hexdigest(spec.loader.get_data(spec.origin))


def _look_up(key: str) -> Named:
    module, *_, name = key.split(":", 4)
    if key not in LIBRARY:
        importlib.import_module(module)
    if key not in LIBRARY:
        raise ImportError(
            f"{name} is from another version of {module} than this process has imported; "
            "give every machine the same one, and start the cluster again"
        )
    return LIBRARY[key]
