"""The operators that change a matrix, as ``A += B`` does."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from madlinq.matrix import assignment

T = TypeVar("T")


def _in_place(ufunc: np.ufunc) -> Callable[[T, Any], T]:
    def operator(self: Any, other: Any) -> Any:
        made = self._apply(ufunc, self, other)
        # With no dimensions it stands for a NumPy scalar, which does not change either.
        if made is NotImplemented or not self.ndim:
            return made
        return self._become(assignment.result(self, made, ufunc.__name__))

    return operator


class InPlaceOperators:
    __slots__ = ()

    __iadd__ = _in_place(np.add)
    __isub__ = _in_place(np.subtract)
    __imul__ = _in_place(np.multiply)
    __imatmul__ = _in_place(np.matmul)
    __itruediv__ = _in_place(np.divide)
    __ifloordiv__ = _in_place(np.floor_divide)
    __imod__ = _in_place(np.remainder)
    __ipow__ = _in_place(np.power)
    __ilshift__ = _in_place(np.left_shift)
    __irshift__ = _in_place(np.right_shift)
    __iand__ = _in_place(np.bitwise_and)
    __ior__ = _in_place(np.bitwise_or)
    __ixor__ = _in_place(np.bitwise_xor)
