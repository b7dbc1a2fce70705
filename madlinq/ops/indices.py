"""The index arrays that ``from_function`` hands out, whose arithmetic does not wrap around unseen.

NumPy's ``fromfunction`` avoids that with floats, but those can neither index nor be shifted.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

_IN_FLOATS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: np.add,
    np.subtract: np.subtract,
    np.multiply: np.multiply,
    np.square: np.square,
    np.power: np.power,
    np.left_shift: lambda x, bits: x * np.exp2(bits),
}


class Indices(np.ndarray[Any, np.dtype[Any]]):
    """Signed integers that raise on overflow, as do those made of them. Unsigned ones wrap."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        inputs = tuple(map(_plain, inputs))
        options = {name: _plain(x) for name, x in kwargs.items()}
        if ufunc in _IN_FLOATS and method in ("__call__", "outer"):
            operands = inputs
            if method == "outer":
                operands = (np.asarray(inputs[0])[(..., *[None] * np.ndim(inputs[1]))], inputs[1])
            _require_room(ufunc, operands, options.get("dtype"))
        return _watched(getattr(ufunc, method)(*inputs, **options))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _watched(super().__array_function__(function, types, args, kwargs))


def _plain(x: Any) -> Any:
    if isinstance(x, tuple):
        return tuple(map(_plain, x))
    return x.view(np.ndarray) if isinstance(x, Indices) else x


def _watched(x: Any) -> Any:
    if type(x) is tuple:
        return tuple(map(_watched, x))
    # Booleans too, for they come back as integers in np.where.
    return x.view(Indices) if type(x) is np.ndarray and x.dtype.kind in "ib" else x


def _require_room(ufunc: np.ufunc, operands: tuple[Any, ...], dtype: Any) -> None:
    values = [x if isinstance(x, int) else np.asarray(x) for x in operands]
    dtype = np.result_type(*values) if dtype is None else np.dtype(dtype)
    if dtype.kind != "i" or not all(map(np.size, values)):
        return
    limits = np.iinfo(dtype)
    with np.errstate(all="ignore"):
        sizes = [np.float64(max(-int(np.min(x)), int(np.max(x)))) for x in values]
        if _IN_FLOATS[np.add if ufunc is np.subtract else ufunc](*sizes) < limits.max:
            return
        # Floats are too coarse to compare with the limit, but a wrapped result is far from them.
        rough = _IN_FLOATS[ufunc](*(np.asarray(x, float) for x in values))
        wrapped = (np.abs(rough - ufunc(*values, dtype=dtype)) > limits.max).any()
    if wrapped:
        raise OverflowError(
            f"{ufunc.__name__} overflows {dtype} in the function of from_function; compute with "
            "i.astype(float), or with i.astype(np.uint64) to wrap around"
        )
