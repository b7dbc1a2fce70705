"""LAPACK's LU of one column-major array, and what goes with it. Pivots count from 0."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence

import numpy as np

from madlinq.backend import blas, fortran
from madlinq.backend.fortran import Array, integer, routine


def getrf(a: Array, parts: Sequence[Array]) -> Array:
    """Overwrite ``a``, a copy of ``parts`` one above the other, with ``L`` and ``U``.

    Row ``i`` is swapped, in its turn, with row ``pivots[i]``.
    """
    (m, n), (at, leading, _) = a.shape, fortran.writable(a)
    pivots = np.empty(min(m, n), np.intc)
    routine("getrf", a.dtype, "iixiii")(
        integer(m), integer(n), at, leading, pivots.ctypes.data, ctypes.byref(ctypes.c_int())
    )
    pivots -= 1
    # OpenBLAS reports the swap for a subnormal pivot but does not make it, which spoils L.
    sizes, swapped = abs(a.diagonal()), pivots != np.arange(len(pivots))
    if ((sizes < 2 * np.finfo(a.dtype).tiny) & ((sizes != 0) | swapped)).any():
        np.concatenate(parts, out=a)
        _eliminate(a, pivots, 0, n)
    return pivots


def _eliminate(a: Array, pivots: Array, first: int, end: int) -> None:
    """Partial pivoting in a range of columns, by halves. Rows are exchanged whole."""
    if end - first > 1:
        middle = min((first + end) // 2, len(a))
        _eliminate(a, pivots, first, middle)
        left, right = a[first:, first:middle], a[first:, middle:end]
        done = middle - first
        blas.trsm(left[:done], right[:done], left=True, lower=True, unit_diagonal=True)
        if middle < len(a):
            right[done:] -= left[done:] @ right[:done]
            _eliminate(a, pivots, middle, end)
        return
    column, limits = a[first:, first], np.finfo(a.dtype)
    row = first + int(np.argmax(abs(column.real) + abs(column.imag)))
    a[[first, row]], pivots[first] = a[[row, first]], row
    if column[0]:
        # Complex division takes the divisor's reciprocal, which must not overflow.
        scaled = column / limits.eps if abs(column[0]) < limits.tiny else column
        column[1:] = scaled[1:] / scaled[0]


def laswp(a: Array, pivots: Array, undo: bool = False) -> None:
    """Make the swaps of ``getrf`` in a column-major array, or undo them."""
    (at, leading, _), from_one = fortran.writable(a), pivots + 1
    routine("laswp", a.dtype, "ixiiiii")(
        integer(a.shape[1]), at, leading,
        integer(1), integer(len(pivots)), from_one.ctypes.data, integer(-1 if undo else 1),
    )  # fmt: skip


def rcond(factors: Array, norm: float, positive: bool) -> float:
    """LAPACK's ``gecon`` for the result of ``getrf``, or ``pocon`` for a row-major ``L``."""
    dtype, n, real = factors.dtype, len(factors), np.finfo(factors.dtype).dtype
    given, found = np.array(norm, real), np.zeros(1, real)
    if not np.isfinite(given):
        return np.nan
    # On a cache line: OpenBLAS's sums round by where their vector starts, and runs must agree.
    room, more = np.empty(4 * n + 64, dtype), np.empty(2 * n)
    work = room.ctypes.data + -room.ctypes.data % 64
    routine("pocon" if positive else "gecon", dtype, f"cixirrx{'i' if dtype == real else 'r'}i")(
        b"U" if positive else b"1", integer(n), factors.ctypes.data, integer(n),
        given.ctypes.data, found.ctypes.data, work, more.ctypes.data, ctypes.byref(ctypes.c_int()),
    )  # fmt: skip
    return float(found[0])
