"""The operators of a Matrix, and the protocols by which NumPy's functions and ufuncs reach it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from madlinq.matrix import arrays, broadcasting, named, temporaries
from madlinq.matrix.dispatch import array_function, array_ufunc
from madlinq.matrix.three_axes import Slices
from madlinq.ops.elemwise import SCALARS
from madlinq.ops.operators import Operators

T = TypeVar("T")


def _in_place(ufunc: np.ufunc) -> Callable[[T, Any], T]:
    def operator(self: Any, other: Any) -> Any:
        # With no dimensions it stands for a NumPy scalar, which does not change either.
        if not (self.ndim and _is_operand(other)):
            return self._apply(ufunc, self, other)
        return _written(ufunc, (self, other), (self,))

    return operator


def _written(*call: Any, **options: Any) -> Any:
    from madlinq.matrix.assignment import written

    return written(*call, **options)


class MatrixOperators(Operators):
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

    def __divmod__(self, other: Any) -> Any:
        return self._apply(np.divmod, self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return self._apply(np.divmod, other, self)

    def __pow__(self: Any, other: Any) -> Any:
        if type(other) is int and other == 2 and self.dtype == bool and self.ndim:
            return self._apply(np.square, self)  # As an ndarray's, which gives int8.
        return self._apply(np.power, self, other)

    def __rmul__(self: Any, other: Any) -> Any:
        if self._ndim and arrays.is_legacy_matrix(other):
            raise TypeError(
                f"* is a matrix product for a {type(other).__name__}, but element-wise for a "
                "Matrix; write x @ A for the product, or madlinq.from_array(x) * A"
            )
        return self._apply(np.multiply, other, self)

    @temporaries.function_writes
    def __array_function__(self: Any, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        args, kwargs = temporaries.with_named_out(function, args, kwargs)
        if isinstance(out := kwargs.get("out"), type(self)):
            return _written(function, args, (out,), **{**kwargs, "out": None})
        made = array_function(type(self), function, types, args, kwargs)
        if isinstance(made, Slices):
            raise made.refusal
        if function.__name__ in temporaries.VIEWS:
            for part in made if isinstance(made, list | tuple) else [made]:
                if isinstance(part, MatrixOperators) and part is not self:
                    self._view(part)
        return made

    @temporaries.ufunc_writes
    def __array_ufunc__(
        self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any
    ) -> Any:
        if method == "__call__" and not kwargs and (ufunc is np.matmul or not ufunc.signature):
            return self._apply(ufunc, *inputs)
        if not all(map(_is_operand, inputs)):
            return NotImplemented
        if (out := kwargs.pop("out", None)) is None:
            return array_ufunc(ufunc, method, inputs, kwargs)
        if all(isinstance(x, MatrixOperators) for x in out):
            inputs = tuple(x if isinstance(x, SCALARS) else self._operand(x) for x in inputs)
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return _written(function, inputs, out, **kwargs)

    def _apply(self: Any, ufunc: np.ufunc, *operands: Any) -> Any:
        if not all(map(_is_operand, operands)):
            return NotImplemented
        if ufunc is np.matmul:
            return type(self)(*broadcasting.product(*map(self._operand, operands)))
        values = [x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in operands]
        values = [x if isinstance(x, SCALARS) else self._operand(x) for x in values]
        results = tuple(type(self)(*parts) for parts in broadcasting.by_entries(ufunc, values))
        return results if ufunc.nout > 1 else results[0]


def _is_operand(x: Any) -> bool:
    return isinstance(x, MatrixOperators) or arrays.is_operand(x) or named.is_named(x)
