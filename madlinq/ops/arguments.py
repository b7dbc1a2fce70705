"""Calling a user's function: its plain values, and what it declares about its results."""

from __future__ import annotations

import copy as copying
import inspect
import os
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import fields, is_dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.dtypes import numeric
from madlinq.ops.operators import Operators
from madlinq.ops.shareable import SCALARS, is_shared
from madlinq.plan.cluster import Cluster
from madlinq.plan.layout import Layout
from madlinq.plan.symbols import Grid
from madlinq.plan.tile_type import TileType
from madlinq.plan.tokenize import Tokenized, fresh_token, token
from madlinq.plan.tracer import current

_UNCHANGING = frozenset((type(None), bool, int, float, complex, str, Cluster))

entropy: ContextVar[tuple[int, ...]] = ContextVar("entropy", default=())
"""Drawn for each call of a program, and the same each time that this call is traced."""


def bound(*values: Any) -> tuple[Any, ...]:
    """Copies of the values as they stand now, even of functions."""
    # A matrix among them is an operand, whose plan the caller takes now.
    if all(isinstance(x, (*SCALARS, Operators)) or is_shared(x) for x in values):
        return values
    from madlinq.ops.closures import Binding

    pairs = zip(values, Binding(values).value, strict=True)
    return tuple(x if isinstance(x, Operators) else copy for x, copy in pairs)


def captured(
    function: Any, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """A call as it stands now. Its parts are copied together, so that they share their classes."""
    function, *values = bound(function, *args, *kwargs.values())
    return function, tuple(values[: len(args)]), dict(zip(kwargs, values[len(args) :], strict=True))


class Arguments(Tokenized):
    """The plain values of a ``captured`` call, and the places of the ``operands`` among them."""

    def __init__(
        self,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        asking: Sequence[tuple[int, str]] = (),
        tokenized: bool = True,
    ) -> None:
        """``asking`` is what ``cluster_parameters`` gives for the function. Only those that go
        into a stage need be ``tokenized``, which hashes their arrays."""
        values: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        self._for_cluster = [name for at, name in asking if at >= len(args) and name not in kwargs]
        self.count = len(args)
        self.places = tuple(place for place, x in values.items() if isinstance(x, Operators))
        self.plain = {place: x for place, x in values.items() if place not in self.places}
        for x in leaves(self.plain):
            if isinstance(x, Operators | Grid):
                raise TypeError(
                    f"a {type(x).__name__} cannot be a plain value here: pass each matrix to a "
                    "program, or each tile to an operation, as an argument of its own"
                )
        self.token = token((self.places, self.plain), _name) if tokenized else None
        traced = current.get(None) is not None
        self._entropy = (*entropy.get(), 0) if traced else (int.from_bytes(os.urandom(16)),)

    def on(self, cluster: Cluster) -> Arguments:
        """With the cluster, for each parameter that asks for it."""
        if not self._for_cluster:
            return self
        other = object.__new__(Arguments)
        vars(other).update(vars(self))
        other.plain = self.plain | dict.fromkeys(self._for_cluster, cluster)
        other.token = self.token and token((self, cluster))
        return other

    def array_shapes(self) -> list[tuple[int, ...]]:
        values = self.plain.values()
        return [x.shape for x in values if isinstance(x, np.ndarray) or blocks.is_sparse(x)]

    def operands(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        return [args[place] if isinstance(place, int) else kwargs[place] for place in self.places]

    def call(self, function: Callable[..., Any], operands: Sequence[Any], /, **extra: Any) -> Any:
        values: dict[Any, Any] = read_only(self.plain)
        values.update(zip(self.places, operands, strict=True))
        args = [values.pop(place) for place in range(self.count)]
        reset = entropy.set(self._entropy)
        try:
            return function(*args, **values, **extra)
        finally:
            entropy.reset(reset)


def annotated(signature: inspect.Signature, kind: str) -> list[str]:
    """The parameters whose annotation is a class of this name, in whatever way it is written."""
    texts = {
        name: str(getattr(x.annotation, "__name__", x.annotation))
        for name, x in signature.parameters.items()
    }
    return [name for name, text in texts.items() if text.rpartition(".")[2] == kind]


def cluster_parameters(signature: inspect.Signature) -> list[tuple[int, str]]:
    """The position and the name of each that is annotated ``Cluster``."""
    names = annotated(signature, "Cluster")
    return [
        (sys.maxsize if x.kind is x.KEYWORD_ONLY else at, name)
        for at, (name, x) in enumerate(signature.parameters.items())
        if name in names
    ]


def leaves(value: Any) -> list[Any]:
    """Plain values, out of their containers."""
    if type(value) not in (dict, list, tuple, set):
        return [value]
    return [leaf for x in (value.values() if type(value) is dict else value) for leaf in leaves(x)]


def read_only(value: Any) -> Any:
    """The value, in a form through which the original cannot be changed."""
    if type(value) in _UNCHANGING:
        return value
    if isinstance(value, np.ndarray):
        # A view would not do: LAPACK's wrappers and ``ufunc.at`` write through the flag.
        value = value.copy("K")
        value.flags.writeable = False
    elif type(value) in (tuple, list, set):
        value = type(value)(map(read_only, value))
    elif type(value) is dict:
        value = {key: read_only(item) for key, item in value.items()}
    elif names := _settable_fields(value):
        value = copying.copy(value)
        for name in names:
            if isinstance(field := getattr(value, name, None), np.ndarray):
                setattr(value, name, read_only(field))
    return value.copy() if blocks.is_sparse(value) else value


def _settable_fields(value: Any) -> list[str]:
    """The fields of a record that may change, and is safe to copy: it has nothing to release."""
    if type(value) is SimpleNamespace:
        return list(vars(value))
    kind: Any = type(value)
    if not is_dataclass(kind) or hasattr(kind, "__del__"):
        return []
    return [] if value.__dataclass_params__.frozen else [field.name for field in fields(kind)]


def _name(value: Any) -> str:
    if type(value) is np.ndarray and value.dtype.kind in "biufc":
        return f"array{value.dtype.str}{value.shape}{blocks.digest(np.ascontiguousarray(value))}"
    return fresh_token()


def several(declared: Any) -> bool:
    """Whether ``out=`` gave a sequence of shapes rather than one."""
    return isinstance(declared, tuple | list) and any(
        isinstance(item, tuple | list | Layout | TileType | Operators) for item in declared
    )


def each_dtype(dtype: Any, count: int) -> list[np.dtype[Any]]:
    """What ``dtype=`` says of each of ``count`` results."""
    dtypes = dtype if isinstance(dtype, tuple | list) else [dtype] * count
    if len(dtypes) != count:
        raise ValueError(f"dtype= names {len(dtypes)} results, but out= names {count}")
    return [numeric(item) for item in dtypes]
