"""Calling a user's function: its plain values, and what it declares about its results."""

from __future__ import annotations

import copy as copying
import inspect
import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import fields, is_dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from madlinq.matrix.closures import bound
from madlinq.matrix.matrix import Matrix
from madlinq.ops import blocks
from madlinq.ops.dtypes import numeric
from madlinq.plan.cluster import Cluster
from madlinq.plan.dense_tiling import as_plane, as_shape, find_axis
from madlinq.plan.symbols import Grid, Symbol
from madlinq.plan.tile_type import TileType
from madlinq.plan.tiling import Layout
from madlinq.plan.tokenize import fresh_token, token
from madlinq.plan.tracer import current

entropy: ContextVar[tuple[int, ...]] = ContextVar("entropy", default=())
"""Drawn for each call of a program, and the same each time that this call is traced."""


class Arguments:
    """The plain values of a call as they were then, and the places of the operands among them."""

    def __init__(
        self,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        operand: type,
        signature: inspect.Signature | None = None,
    ) -> None:
        values: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
        asking = annotated(signature, "Cluster") if signature else []
        given = signature.bind_partial(*args, **kwargs).arguments if signature and asking else {}
        self._for_cluster = [name for name in asking if name not in given]
        self.count = len(args)
        self.places = tuple(place for place, x in values.items() if isinstance(x, operand))
        self.plain = {
            place: _guarded(x, copy=True) for place, x in values.items() if place not in self.places
        }
        self.token = token((self.places, self.plain), _name)
        traced = current.get(None) is not None
        self._entropy = (*entropy.get(), 0) if traced else (int.from_bytes(os.urandom(16)),)

    def on(self, cluster: Cluster) -> Arguments:
        """With the cluster, for each parameter that asks for it."""
        if not self._for_cluster:
            return self
        other = copying.copy(self)
        other.plain = self.plain | dict.fromkeys(self._for_cluster, cluster)
        other.token = self.token + cluster.token
        return other

    def array_shapes(self) -> list[tuple[int, ...]]:
        values = self.plain.values()
        return [x.shape for x in values if isinstance(x, np.ndarray) or blocks.is_sparse(x)]

    def operands(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        return [args[place] if isinstance(place, int) else kwargs[place] for place in self.places]

    def call(self, function: Callable[..., Any], operands: Sequence[Any], /, **extra: Any) -> Any:
        values: dict[Any, Any] = {place: _guarded(x, copy=False) for place, x in self.plain.items()}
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


def read_only(value: Any) -> Any:
    return _guarded(value, copy=False)


def _guarded(value: Any, copy: bool) -> Any:
    """The value, in a form through which the original cannot be changed."""
    if isinstance(value, np.ndarray):
        # A view would not do: LAPACK's wrappers and ``ufunc.at`` write through the flag.
        value = value.copy("K")
        value.flags.writeable = False
        return value
    if type(value) in (tuple, list, set):
        return type(value)(_guarded(item, copy) for item in value)
    if type(value) is dict:
        return {key: _guarded(item, copy) for key, item in value.items()}
    if isinstance(value, Matrix | Grid | Symbol):
        raise TypeError(
            f"a {type(value).__name__} cannot be a plain value here: pass each matrix to a "
            "program, or each tile to an operation, as an argument of its own"
        )
    if names := _settable_fields(value):
        value = bound(value) if copy else copying.copy(value)
        for name in names:
            if isinstance(field := getattr(value, name, None), np.ndarray):
                setattr(value, name, _guarded(field, copy))
        return value
    if blocks.is_sparse(value):
        return value.copy()
    return bound(value) if copy else value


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
        return f"array{value.dtype.str}{value.shape}{blocks.digest(value)}"
    return fresh_token()


def several(declared: Any) -> bool:
    """Whether ``out=`` gave a sequence of shapes rather than one."""
    return isinstance(declared, tuple | list) and any(
        isinstance(item, tuple | list | Layout | TileType | Matrix) for item in declared
    )


def each_dtype(dtype: Any, count: int) -> list[np.dtype[Any]]:
    """What ``dtype=`` says of each of ``count`` results."""
    dtypes = dtype if isinstance(dtype, tuple | list) else [dtype] * count
    if len(dtypes) != count:
        raise ValueError(f"dtype= names {len(dtypes)} results, but out= names {count}")
    return [numeric(item) for item in dtypes]


def declared_results(
    declared: Any, dtype: Any, operands: Sequence[Layout]
) -> list[tuple[Layout, int | None]]:
    """The layout of each result, and its number of dimensions where that is declared too.

    A result is declared by a shape, whose lengths are tiled like the operands', or by a matrix or
    a layout that it resembles.
    """
    results: list[tuple[Layout, int | None]] = []
    for item in declared if several(declared) else [declared]:
        if isinstance(item, Layout):
            results.append((item.like() if any(item is x for x in operands) else item, None))
        elif isinstance(item, Matrix):
            results.append((replace(item._expr.layout, empty="none"), item.ndim))
        else:
            shape = as_shape(item)
            rows, cols = (find_axis(length, operands) for length in as_plane(shape))
            common = np.result_type(*[layout.dtype for layout in operands] or [np.dtype(float)])
            results.append((Layout(rows, cols, common), len(shape)))
    if dtype is None:
        return results
    return [
        (replace(layout, dtype=each), ndim)
        for (layout, ndim), each in zip(results, each_dtype(dtype, len(results)), strict=True)
    ]
