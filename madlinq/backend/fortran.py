"""Calling the Fortran BLAS and LAPACK that SciPy ships, without the GIL.

`scipy.linalg.blas` holds the GIL for a whole call and copies any operand that is not contiguous.
The function pointers that SciPy exports for Cython do neither, so they are called through ctypes.
Nothing guards such a call but this module: `routine` checks the signature, and `layout`, `readable`
and `writable` check the memory.

To add a routine, name it with its parameters, `routine("getrf", dtype, "iixiii")`, and pass
characters as bytes, numbers through `integer` and `scalar`, arrays by address, and integer
results as `ctypes.byref(ctypes.c_int())`.
"""

import ctypes
import functools
import re
import struct
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from madlinq.backend.capsules import CAPSULES

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

Layout: TypeAlias = tuple[int, bytes, bool]
"""Address, packed leading dimension, and whether Fortran sees the transpose (row-major memory)."""

PREFIXES: dict[DType, str] = {
    np.dtype(np.float32): "s",
    np.dtype(np.float64): "d",
    np.dtype(np.complex64): "c",
    np.dtype(np.complex128): "z",
}
_REAL_PREFIXES = {"s": "s", "d": "d", "c": "s", "z": "d"}
_C_TYPES = {
    "s": r"(float|\w+_s)",
    "d": r"(double|\w+_d)",
    "c": r"\w*float[_ ]complex",
    "z": r"\w*double[_ ]complex",
}
_INT_MAX = 2**31 - 1

# Private prototypes: setting `restype` on `ctypes.pythonapi` would change it for the whole process.
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

# Fortran takes numbers by reference. Bytes are the cheapest thing that ctypes passes as a pointer.
integer: Callable[[int], bytes] = struct.Struct("i").pack


def scalar(value: complex, dtype: DType) -> bytes:
    """Pack `value` as one number of `dtype`."""
    if dtype.kind == "f" and value.imag:
        raise TypeError(f"the complex factor {value} cannot scale {dtype} data")
    return np.array(value if dtype.kind == "c" else value.real, dtype).tobytes()


@functools.cache
def routine(name: str, dtype: DType, parameters: str) -> Callable[..., None]:
    """Find the subroutine `name` for `dtype`, such as dgemm for "gemm" and float64.

    `parameters` has a letter for each: `c` character, `i` integer, `x` of `dtype`, `r` of the real
    type of the same precision. It must match what SciPy declares, integer width included.
    """
    prefix = PREFIXES[dtype]
    symbol = prefix + name
    capsule = CAPSULES[symbol]
    declared = _capsule_name(capsule)
    types = {"c": "char", "i": "int", "x": _C_TYPES[prefix], "r": _C_TYPES[_REAL_PREFIXES[prefix]]}
    found = declared.decode().removeprefix("void (").removesuffix(" *)").split(" *, ")
    expected = [types[letter] for letter in parameters]
    if len(found) != len(expected) or not all(map(re.fullmatch, expected, found)):
        raise RuntimeError(f"this SciPy gives {symbol} an unknown signature: {declared.decode()}")
    prototype = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(parameters))
    return prototype(_capsule_pointer(capsule, declared))


def common_dtype(*operands: Array) -> DType:
    """Check that all operands are matrices of one BLAS dtype and of a size that BLAS can index."""
    for x in operands:
        if not isinstance(x, np.ndarray):
            raise TypeError(f"BLAS takes NumPy arrays, not {type(x).__name__}")
        if x.ndim != 2:
            raise ValueError(f"BLAS takes matrices, not an array of shape {x.shape}")
        if max(x.shape) > _INT_MAX:
            raise ValueError(f"shape {x.shape} overflows the 32-bit integers of BLAS")
        if x.dtype != operands[0].dtype:
            raise TypeError(f"operands differ in dtype: {operands[0].dtype} and {x.dtype}")
    dtype = operands[0].dtype
    if dtype not in PREFIXES:
        raise TypeError(f"BLAS takes {', '.join(map(str, PREFIXES))}, not {dtype}")
    return dtype


def layout(x: Array) -> Layout | None:
    """Describe the matrix `x` to Fortran, or return None if it cannot be used where it lies."""
    if not x.flags.aligned:
        return None
    (rows, columns), (down, across), size = x.shape, x.strides, x.itemsize
    # NumPy leaves the stride of an axis arbitrary when no step is ever taken along it.
    if rows == 0 or columns == 0:
        return x.ctypes.data, integer(max(rows, 1)), False
    if rows == 1 or down == size:
        transposed, length, stride = False, rows, across if columns > 1 else rows * size
    elif columns == 1 or across == size:
        transposed, length, stride = True, columns, down
    else:
        return None
    leading, remainder = divmod(stride, size)
    if remainder or not length <= leading <= _INT_MAX:
        return None
    return x.ctypes.data, integer(leading), transposed


def readable(x: Array, output: Array) -> tuple[Array, Layout]:
    """Return `x` and its layout, copied if BLAS could not read it while writing `output`.

    The layout is valid only while the returned array is kept.
    """
    found = layout(x)
    if found is None or np.shares_memory(x, output):
        return readable(x.copy(order="K"), output)
    return x, found


def writable(x: Array) -> Layout:
    """Return the layout of an output, which cannot be replaced by a copy."""
    if not x.flags.writeable:
        raise ValueError("the output is read-only")
    found = layout(x)
    if found is None:
        raise ValueError(
            "the output must be aligned and row- or column-major with a 32-bit leading dimension, "
            f"but has shape {x.shape} and strides {x.strides}"
        )
    return found
