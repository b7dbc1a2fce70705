"""The methods of an ndarray that are NumPy's functions of the same name."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from madlinq.matrix.temporaries import writes_out, writes_self


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    method.__name__ = function.__name__
    method.__doc__ = f"As ``numpy.{function.__name__}``."
    return writes_out(method)


def _reordering(function: Callable[..., Any], *leading: str) -> Callable[..., None]:
    """It works in place. ``leading`` names the parameters that come before ``axis``."""
    name = function.__name__

    def method(self: Any, *args: Any, **kwargs: Any) -> None:
        given = dict(zip((*leading, "axis"), args, strict=False)) | kwargs
        axis, made = operator.index(given.get("axis", -1)), function(self, *args, **kwargs)
        if self._labels[axis] is not None:
            raise ValueError(f"the labels of that axis would be wrong; write A = np.{name}(A, ...)")
        self._become(made._logical)

    method.__name__ = name
    method.__doc__ = f"As ``numpy.{name}``, in place. The axis must have no labels."
    return writes_self(method)


class NumPyMethods:
    """Each goes through ``__array_function__`` to ``madlinq.numpy``."""

    __slots__ = ()

    argpartition = _method(np.argpartition)
    argsort = _method(np.argsort)
    choose = _method(np.choose)
    clip = _method(np.clip)
    cumprod = _method(np.cumprod)
    cumsum = _method(np.cumsum)
    dot = _method(np.dot)
    nonzero = _method(np.nonzero)
    partition = _reordering(np.partition, "kth")
    prod = _method(np.prod)
    put = writes_self(_method(np.put))
    ravel = flatten = _method(np.ravel)
    repeat = _method(np.repeat)
    round = _method(np.round)
    searchsorted = _method(np.searchsorted)
    sort = _reordering(np.sort)
    squeeze = _method(np.squeeze)
    std = _method(np.std)
    swapaxes = _method(np.swapaxes)
    take = _method(np.take)
    trace = _method(np.trace)
    var = _method(np.var)

    def reshape(self: Any, *shape: Any, order: Any = "C") -> Any:
        """As ``numpy.reshape``. The lengths may also come one by one."""
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def compress(self: Any, condition: Any, axis: int | None = None) -> Any:
        """As ``numpy.compress``."""
        return np.compress(condition, self, axis)

    @writes_self
    def fill(self: Any, value: Any) -> None:
        """Set every entry to ``value``."""
        self[...] = value
