"""Python's operators as ufuncs, for tiles and for matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T", bound="Operators")


def _unary(ufunc: np.ufunc) -> Callable[[T], T]:
    return lambda self: self._apply(ufunc, self)


def _forward(ufunc: np.ufunc) -> Callable[[T, Any], T]:
    return lambda self, other: self._apply(ufunc, self, other)


def _reflected(ufunc: np.ufunc) -> Callable[[T, Any], T]:
    return lambda self, other: self._apply(ufunc, other, self)


class Operators:
    """Unlike NumPy's mixin, this has no operators that work in place: ``x += y`` rebinds ``x``."""

    __slots__ = ()

    def _apply(self, ufunc: np.ufunc, *operands: Any) -> Any:
        raise NotImplementedError

    __neg__ = _unary(np.negative)
    __pos__ = _unary(np.positive)
    __abs__ = _unary(np.absolute)
    __invert__ = _unary(np.invert)

    __lt__ = _forward(np.less)
    __le__ = _forward(np.less_equal)
    __gt__ = _forward(np.greater)
    __ge__ = _forward(np.greater_equal)
    __eq__ = _forward(np.equal)  # type: ignore[assignment]
    __ne__ = _forward(np.not_equal)  # type: ignore[assignment]

    __add__ = _forward(np.add)
    __radd__ = _reflected(np.add)
    __sub__ = _forward(np.subtract)
    __rsub__ = _reflected(np.subtract)
    __mul__ = _forward(np.multiply)
    __rmul__ = _reflected(np.multiply)
    __matmul__ = _forward(np.matmul)
    __rmatmul__ = _reflected(np.matmul)
    __truediv__ = _forward(np.divide)
    __rtruediv__ = _reflected(np.divide)
    __floordiv__ = _forward(np.floor_divide)
    __rfloordiv__ = _reflected(np.floor_divide)
    __mod__ = _forward(np.remainder)
    __rmod__ = _reflected(np.remainder)
    __pow__ = _forward(np.power)
    __rpow__ = _reflected(np.power)
    __lshift__ = _forward(np.left_shift)
    __rlshift__ = _reflected(np.left_shift)
    __rshift__ = _forward(np.right_shift)
    __rrshift__ = _reflected(np.right_shift)
    __and__ = _forward(np.bitwise_and)
    __rand__ = _reflected(np.bitwise_and)
    __or__ = _forward(np.bitwise_or)
    __ror__ = _reflected(np.bitwise_or)
    __xor__ = _forward(np.bitwise_xor)
    __rxor__ = _reflected(np.bitwise_xor)
