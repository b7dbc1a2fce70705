"""The one vector operation that NumPy cannot do in a single pass."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from madlinq.backend.fortran import integer, routine, scalar


def axpy(alpha: complex, x: NDArray[Any], y: NDArray[Any]) -> None:
    """y += alpha x."""
    if (x.shape, x.dtype) != (y.shape, y.dtype) or not (x.flags.c_contiguous and y.flags.carray):
        raise ValueError(f"axpy cannot add {x.dtype} {x.shape} to {y.dtype} {y.shape} in place")
    call, one = routine("axpy", y.dtype, "ixxixi"), integer(1)
    call(integer(y.size), scalar(alpha, y.dtype), x.ctypes.data, one, y.ctypes.data, one)
