"""A system of one block, solved in one step."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from madlinq.backend.fortran import integer, routine
from madlinq.ops.blocks import Dense
from madlinq.ops.checking import probes
from madlinq.ops.checking.claims import RECOMPUTE, StepCheck
from madlinq.ops.dense import condition
from madlinq.ops.dense.cholesky import factor_block
from madlinq.ops.dense.products import multiply_adds
from madlinq.ops.dense.triangular import require_regular
from madlinq.ops.dense.trsm import divide, has_extreme_pivot
from madlinq.ops.dtypes import inexact
from madlinq.ops.finite import finite
from madlinq.ops.lu.panels import _pivots, column_major, getrf, mend
from madlinq.ops.operation import tile_op
from madlinq.ops.tile import Tiles
from madlinq.plan.program import Program

Read = Literal["all", "lower", "upper"]
"""A matrix that is read from one triangle is Hermitian and positive definite."""


def _as_read(a: Dense, read: Read, dtype: np.dtype[Any]) -> tuple[Dense, bool]:
    """The matrix, with the triangle that counts below the diagonal; and whether it is positive."""
    return (a.conj().T if read == "upper" else a).astype(dtype, copy=False), read != "all"


def _test(
    results: Sequence[Dense], a: Dense, b: Dense, read: Read, seed: Sequence[int], **_: Any
) -> bool | None:
    """``a x = b``. Elimination may rightly miss it by the rounding of ``L U x``, which is far more
    than that of ``a x`` where rows differ in scale or entries grow."""
    x = results[0]
    a, positive = _as_read(a, read, x.dtype)
    factors: list[tuple[Dense, probes.Part]] = [(a, "hermitian" if positive else "all"), (x, "all")]
    probe = probes.vector(b.shape[1], x.dtype, seed)
    verdict = probes.holds(factors, (b, "all"), probe, "solution")
    if verdict is False and not positive:
        mend(lu := column_major([a], a.dtype), swaps := getrf(lu), [a])
        factors = [(lu, "unit lower"), (lu, "upper"), (x, "all")]
        within = probes.holds(factors, (b[_pivots(swaps)], "all"), probe, "solution")
        return False if within is False else None
    return verdict


@tile_op(
    pure=True,
    name="solve",
    out=lambda a, b, **_: (
        b.fresh(dtype=inexact(a.dtype, b.dtype), sparse=False),
        condition.NUMBER_FORM,
    ),
    flops=lambda a, b, **_: multiply_adds(a.size * (a.shape[0] / 3 + b.shape[1]), b),
    check=StepCheck(_test),
)
def _solve_block(a: Dense, b: Dense, read: Read, ndim: int | None) -> tuple[Dense, float]:
    """``x``, and the reciprocal of the condition number. With ``ndim``, all must be finite."""
    dtype, (n, sides) = inexact(a.dtype, b.dtype), b.shape
    if ndim is not None:
        for x, name, axes in ((a, "A", 2), (b, "b", ndim)):
            finite.kernel(x, dtype=dtype, name=name, ndim=axes, part="all", origin=(0, 0))
    x, size, info = column_major([b], dtype), integer(n), ctypes.byref(ctypes.c_int())
    a, positive = _as_read(a, read, dtype)
    real = np.finfo(dtype).dtype
    norm, rcond = np.array(condition.column_sums.kernel(a, positive).max(), real), np.zeros(1, real)
    if positive:
        # LAPACK reads the row-major L as an upper triangle, whose conjugate it needs.
        factors = factor_block.kernel(a, (0, 0)).conj()
        routine("potrs", dtype, "ciixixii")(
            b"U", size, integer(sides), factors.ctypes.data, size, x.ctypes.data, size, info
        )
    else:
        swaps = getrf(factors := column_major([a], dtype))
        mend(factors, swaps, [a])
        require_regular(factors, 0)
        if has_extreme_pivot(factors):
            for row, other in enumerate(swaps - 1):
                x[[row, other]] = x[[other, row]]
            divide(factors, x, left=True, lower=True, unit_diagonal=True)
            divide(factors, x, left=True, lower=False)
        else:
            routine("getrs", dtype, "ciixiixii")(
                b"N", size, integer(sides), factors.ctypes.data, size,
                swaps.ctypes.data, x.ctypes.data, size, info,
            )  # fmt: skip
    if not np.isfinite(norm):
        return x, np.nan
    work, more = _aligned(4 * n, dtype), np.empty(2 * n)
    routine("pocon" if positive else "gecon", dtype, f"cixirrx{'i' if dtype == real else 'r'}i")(
        b"U" if positive else b"1", size, factors.ctypes.data, size,
        norm.ctypes.data, rcond.ctypes.data, work.ctypes.data, more.ctypes.data, info,
    )  # fmt: skip
    return x, float(rcond[0])


def _aligned(length: int, dtype: np.dtype[Any]) -> Dense:
    """On a cache line. OpenBLAS's sums round by where their vector starts, and runs must agree."""
    room = np.empty(length + 64, dtype)
    return room[-room.ctypes.data % 64 // dtype.itemsize :][:length]


def _solve(A: Tiles, B: Tiles, read: Read, ndim: int | None) -> tuple[Tiles, Tiles]:
    rcond = Tiles.of(condition.NUMBER)
    B[0, 0], rcond[0] = _solve_block(A[0, 0], B[0, 0], read=read, ndim=ndim)
    return B, rcond


SOLVE = Program(_solve, Tiles, check=RECOMPUTE, warning=condition.warning)
