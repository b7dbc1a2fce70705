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


def _both_ways(ufunc: np.ufunc) -> tuple[Callable[[T, Any], T], Callable[[T, Any], T]]:
    return _forward(ufunc), lambda self, other: self._apply(ufunc, other, self)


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

    __add__, __radd__ = _both_ways(np.add)
    __sub__, __rsub__ = _both_ways(np.subtract)
    __mul__, __rmul__ = _both_ways(np.multiply)
    __matmul__, __rmatmul__ = _both_ways(np.matmul)
    __truediv__, __rtruediv__ = _both_ways(np.divide)
    __floordiv__, __rfloordiv__ = _both_ways(np.floor_divide)
    __mod__, __rmod__ = _both_ways(np.remainder)
    __pow__, __rpow__ = _both_ways(np.power)
    __lshift__, __rlshift__ = _both_ways(np.left_shift)
    __rshift__, __rrshift__ = _both_ways(np.right_shift)
    __and__, __rand__ = _both_ways(np.bitwise_and)
    __or__, __ror__ = _both_ways(np.bitwise_or)
    __xor__, __rxor__ = _both_ways(np.bitwise_xor)
