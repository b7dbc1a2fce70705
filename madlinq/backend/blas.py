"""In-place BLAS and LAPACK on NumPy matrices, with the GIL released.

Everything is in NumPy's terms. An operand may be row- or column-major with any leading dimension,
so transposes and rectangular views cost nothing. An input is copied only if its strides are of
another kind or it overlaps the output. All operands of a call have the same dtype, one of `DTYPES`.
As in BLAS, `beta=0` means that the output is not read, so it may be uninitialised.

Rows that lie a multiple of 4096 bytes apart compete for cache sets, which costs gemm about 5%.
A leading dimension one cache line longer avoids that.
"""

import ctypes

import numpy as np

from madlinq.backend import fortran
from madlinq.backend.fortran import Array, integer, readable, routine, scalar, writable

DTYPES = tuple(fortran.PREFIXES)


def axpy(alpha: complex, x: Array, y: Array) -> None:
    """y += alpha x, which NumPy cannot do in a single pass."""
    if (x.shape, x.dtype) != (y.shape, y.dtype) or not (x.flags.c_contiguous and y.flags.carray):
        raise ValueError(f"axpy cannot add {x.dtype} {x.shape} to {y.dtype} {y.shape} in place")
    call, one = routine("axpy", y.dtype, "ixxixi"), integer(1)
    call(integer(y.size), scalar(alpha, y.dtype), x.ctypes.data, one, y.ctypes.data, one)


def gemm(alpha: complex, a: Array, b: Array, beta: complex, c: Array) -> None:
    """c = alpha a b + beta c."""
    dtype = fortran.common_dtype(a, b, c)
    (m, n), k = c.shape, a.shape[1]
    if a.shape != (m, k) or b.shape != (k, n):
        raise ValueError(f"gemm cannot add {a.shape} @ {b.shape} to {c.shape}")
    c_at, ldc, c_flipped = writable(c)
    if alpha == 0:
        # BLAS would skip the product, and lose its NaNs.
        alpha, a = 1, a * 0
    a, (a_at, lda, a_flipped) = readable(a, c)
    b, (b_at, ldb, b_flipped) = readable(b, c)
    x, y = scalar(alpha, dtype), scalar(beta, dtype)

    # One column or row is gemv's work, but gemv would not apply beta when k is 0.
    by_column = n == 1 and k > 0
    by_row = m == 1 and k > 0
    # Row-major c, and a single row, are computed as cᵀ = bᵀ aᵀ.
    if not by_column and (by_row or c_flipped):
        m, n, c_flipped = n, m, not c_flipped
        a_at, lda, a_flipped, b_at, ldb, b_flipped = (
            b_at, ldb, not b_flipped, a_at, lda, not a_flipped,
        )  # fmt: skip
    if by_column or by_row:
        rows, columns = (k, m) if a_flipped else (m, k)
        routine("gemv", dtype, "ciixxixixxi")(
            _trans(a_flipped), integer(rows), integer(columns),
            x, a_at, lda, b_at, ldb if b_flipped else integer(1),
            y, c_at, ldc if c_flipped else integer(1),
        )  # fmt: skip
    elif c.size:
        routine("gemm", dtype, "cciiixxixixxi")(
            _trans(a_flipped), _trans(b_flipped), integer(m), integer(n), integer(k),
            x, a_at, lda, b_at, ldb, y, c_at, ldc,
        )  # fmt: skip


def herk(alpha: float, a: Array, beta: float, c: Array, lower: bool = True) -> None:
    """One triangle of c = alpha a aᴴ + beta c. The other is neither read nor written."""
    dtype = fortran.common_dtype(a, c)
    n, k = a.shape
    if c.shape != (n, n):
        raise ValueError(f"herk cannot add {a.shape} @ {(k, n)} to {c.shape}")
    c_at, ldc, c_flipped = writable(c)
    if alpha == 0:
        alpha, a = 1, a * 0
    a, (a_at, lda, a_flipped) = readable(a, c)
    real = np.finfo(dtype).dtype
    name = "syrk" if dtype == real else "herk"
    if name == "herk" and a_flipped != c_flipped:
        # herk transposes only with conjugation, which is right only if it sees cᵀ = conj(c) too.
        a, (a_at, lda, a_flipped) = readable(np.asfortranarray(a.conj() if c_flipped else a), c)
    routine(name, dtype, "cciirxirxi")(
        _uplo(lower != c_flipped), b"C" if a_flipped else b"N", integer(n), integer(k),
        scalar(alpha, real), a_at, lda, scalar(beta, real), c_at, ldc,
    )  # fmt: skip


def trsm(a: Array, b: Array, *, left: bool, lower: bool, unit_diagonal: bool = False) -> None:
    """b = a⁻¹ b if `left`, else b a⁻¹, reading only the lower or the upper triangle of a.

    A zero on the diagonal is not reported: it gives infinities or NaNs.
    """
    _with_triangle("trsm", a, b, left, lower, unit_diagonal)


def trsv(a: Array, x: Array, *, lower: bool, unit_diagonal: bool = False) -> None:
    """x = a⁻¹ x for one contiguous column. Unlike ``trsm``, it does not first copy the triangle."""
    _with_column("trsv", a, x, lower, unit_diagonal)


def trmv(a: Array, x: Array, *, lower: bool, unit_diagonal: bool = False) -> Array:
    """a x for a vector, reading only the lower or the upper triangle of a."""
    _with_column("trmv", a, (y := x.copy())[:, None], lower, unit_diagonal)
    return y


def _with_column(name: str, a: Array, x: Array, lower: bool, unit_diagonal: bool) -> None:
    dtype = _square_with(a, x)
    a, (a_at, lda, flipped) = readable(a, x)
    routine(name, dtype, "cccixixi")(
        _uplo(lower != flipped), _trans(flipped), b"U" if unit_diagonal else b"N",
        integer(len(x)), a_at, lda, writable(x)[0], integer(1),
    )  # fmt: skip


def symv(a: Array, x: Array) -> Array:
    """a x for a vector, reading only the lower triangle of the real symmetric a."""
    x, y = x.copy(), np.zeros(len(x), x.dtype)
    dtype = _square_with(a, x[:, None])
    a, (a_at, lda, flipped) = readable(a, y)
    routine("symv", dtype, "cixxixixxi")(
        _uplo(not flipped), integer(len(y)), scalar(1, dtype), a_at, lda,
        x.ctypes.data, integer(1), scalar(0, dtype), y.ctypes.data, integer(1),
    )  # fmt: skip
    return y


def _square_with(a: Array, x: Array) -> fortran.DType:
    if a.shape != (len(x),) * 2 or x.shape[1:] != (1,) or not x.flags.c_contiguous:
        raise ValueError(f"{a.shape} cannot be applied to {x.shape} with strides {x.strides}")
    return fortran.common_dtype(a, x)


def trmm(a: Array, b: Array, *, left: bool, lower: bool) -> None:
    """b = a b if `left`, else b a, reading only the lower or the upper triangle of a."""
    _with_triangle("trmm", a, b, left, lower, unit_diagonal=False)


def _with_triangle(
    name: str, a: Array, b: Array, left: bool, lower: bool, unit_diagonal: bool
) -> None:
    dtype = fortran.common_dtype(a, b)
    m, n = b.shape
    if a.shape != ((m, m) if left else (n, n)):
        side = "left" if left else "right"
        raise ValueError(f"{name} cannot apply {a.shape} to {b.shape} on the {side}")
    b_at, ldb, b_flipped = writable(b)
    a, (a_at, lda, a_flipped) = readable(a, b)
    if b_flipped:
        m, n = n, m
    routine(name, dtype, "cccciixxixi")(
        b"L" if left != b_flipped else b"R", _uplo(lower != a_flipped),
        _trans(a_flipped != b_flipped), b"U" if unit_diagonal else b"N",
        integer(m), integer(n), scalar(1, dtype), a_at, lda, b_at, ldb,
    )  # fmt: skip


def potrf(a: Array) -> int:
    """Replace the lower triangle of a by L, where a = L Lᴴ. The rest is neither read nor written.

    Returns 0, or the order of the first leading minor that is not positive definite or holds a NaN.
    """
    dtype = fortran.common_dtype(a)
    n = len(a)
    if a.shape != (n, n):
        raise ValueError(f"potrf takes a square matrix, not {a.shape}")
    a_at, lda, flipped = writable(a)
    info = ctypes.c_int()
    routine("potrf", dtype, "cixii")(_uplo(not flipped), integer(n), a_at, lda, ctypes.byref(info))
    # Reference LAPACK stops at a NaN pivot, but OpenBLAS carries on and reports success.
    lost = np.flatnonzero(np.isnan(a.diagonal()[: info.value or n]))
    return int(lost[0]) + 1 if lost.size else info.value


def _trans(transposed: bool) -> bytes:
    return b"T" if transposed else b"N"


def _uplo(lower: bool) -> bytes:
    return b"L" if lower else b"U"
