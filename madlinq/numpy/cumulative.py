"""Running sums and products."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from madlinq.matrix import Matrix
from madlinq.numpy.arguments import no_out, operand
from madlinq.numpy.manipulation import at_least, with_axis
from madlinq.numpy.mapping import without_nan
from madlinq.numpy.scanning import accumulate


def _running(ufunc: np.ufunc, skip_nan: bool = False) -> Callable[..., Matrix]:
    def running(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Matrix:
        no_out(out)
        A, axis = with_axis(at_least(1, a), axis)
        return accumulate(ufunc, without_nan(A, ufunc.identity) if skip_nan else A, axis, dtype)

    return running


def _standard(ufunc: np.ufunc) -> Callable[..., Matrix]:
    def running(
        x: Any, /, *, axis: int | None = None, include_initial: bool = False, **options: Any
    ) -> Matrix:
        if axis is None and np.ndim(x) == 2:
            raise ValueError("a running total of two dimensions needs an axis")
        made = _running(ufunc)(x, axis, **options)
        if not include_initial:
            return made
        widths = [(int(k == (axis or 0) % made.ndim), 0) for k in range(made.ndim)]
        return operand(np.pad(made, widths, constant_values=ufunc.identity))

    return running


cumsum, cumprod = _running(np.add), _running(np.multiply)
nancumsum, nancumprod = _running(np.add, True), _running(np.multiply, True)
cumulative_sum, cumulative_prod = _standard(np.add), _standard(np.multiply)
