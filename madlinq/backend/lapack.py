"""The LAPACK routines that spectral operations and checks call, with the GIL released."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from madlinq.backend.fortran import Array as Dense
from madlinq.backend.fortran import common_dtype, integer, readable, routine
from madlinq.errors import NotConverged

DOUBLE = np.dtype(float)


def call(name: str, dtype: np.dtype[Any], *arguments: bytes | int | Dense) -> None:
    """Call a routine whose last parameter is ``info``. Arrays must be contiguous."""
    letters = "".join(
        "c" if isinstance(x, bytes)
        else "i" if isinstance(x, int) or x.dtype == np.intc
        else "x" if x.dtype == dtype
        else "r"
        for x in arguments
    )  # fmt: skip
    pointers = [
        x if isinstance(x, bytes) else integer(x) if isinstance(x, int) else x.ctypes.data
        for x in arguments
    ]
    info = ctypes.c_int()
    routine(name, dtype, letters + "i")(*pointers, ctypes.byref(info))
    if info.value < 0:
        raise ValueError(f"LAPACK's {name} refused its argument {-info.value}")
    if info.value:
        raise NotConverged(f"LAPACK's {name} did not converge (info={info.value})")


def trttp(a: Dense, lower: bool) -> Dense:
    """The entries of one triangle of a square matrix, in no stated order."""
    dtype, n = common_dtype(a), len(a)
    if a.shape != (n, n):
        raise ValueError(f"trttp takes a square matrix, not {a.shape}")
    packed = np.empty(n * (n + 1) // 2, dtype)
    a, (a_at, lda, flipped) = readable(a, packed)
    routine("trttp", dtype, "cixixi")(
        b"L" if lower != flipped else b"U", integer(n), a_at, lda,
        packed.ctypes.data, ctypes.byref(ctypes.c_int()),
    )  # fmt: skip
    return packed


def eigh(a: Dense, vectors: bool) -> tuple[Dense, Dense]:
    """Ascending eigenvalues and, if asked, their vectors, from the lower triangle."""
    a, n = np.array(a, order="F"), len(a)
    real = np.finfo(a.dtype).dtype
    w, most = np.empty(n, real), 1 + 80 * n + 2 * n * n * vectors
    spaces: list[Any] = [np.empty(most, a.dtype), most]
    if a.dtype != real:
        spaces += [np.empty(most, real), most]
    spaces += [np.empty(3 + 5 * n, np.intc), 3 + 5 * n]
    name = "syevd" if a.dtype == real else "heevd"
    call(name, a.dtype, b"V" if vectors else b"N", b"L", n, a, n, w, *spaces)
    return w, a


def svd(a: Dense, vectors: bool) -> tuple[Dense, Dense, Dense]:
    """Descending singular values between, if asked, their thin factors."""
    a, (m, n), k = np.array(a, order="F"), a.shape, min(a.shape)
    real, kept = np.finfo(a.dtype).dtype, k * vectors
    u, vh = np.empty((m, kept), a.dtype, "F"), np.empty((kept, n), a.dtype, "F")
    s = np.empty(k, real)
    spaces = [np.empty(8 * k, np.intc)]
    if a.dtype != real:
        spaces.insert(0, np.empty(7 * k + kept * max(5 * k, 2 * (m + n)), real))
    given = (b"S" if vectors else b"N", m, n, a, m, s, u, m, vh, k)
    wanted = np.empty(1, a.dtype)
    call("gesdd", a.dtype, *given, wanted, -1, *spaces)
    most = int(wanted[0].real * 1.001) + 1  # Single precision may have rounded it down.
    call("gesdd", a.dtype, *given, np.empty(most, a.dtype), most, *spaces)
    return u, s, vh
