"""Solving a square system by the method that suits its matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from madlinq.backend import getrf
from madlinq.linalg.lu_panels import column_major
from madlinq.linalg.lu_pivots import pivot_rows
from madlinq.linalg.operands import Read, dense_block, part_to_read, require_system, solution
from madlinq.linalg.rcond import NUMBER, RCOND, has_grown, sum_columns, warning
from madlinq.matrix import Matrix, planned, program, zeros
from madlinq.ops import Cluster, Dense, StepCheck, Tiles, inexact, multiply_adds, probes, tile_op
from madlinq.ops.dense import trsm
from madlinq.ops.dense.cholesky import factor_block
from madlinq.ops.dense.finite import finite
from madlinq.ops.dense.triangular import require_regular


def solve(
    A: Any,
    b: Any,
    assume_a: str = "gen",
    lower: bool = False,
    *,
    check_finite: bool = True,
    precision: Literal["mixed", "full"] = "mixed",
) -> Matrix:
    """Solve ``A x = b`` for a vector or for the columns of a matrix.

    ``assume_a="pos"`` says that ``A`` is Hermitian and positive definite. Only its upper triangle
    is then used, or only its lower. Computing the result raises ``LinAlgError`` if ``A`` is
    singular, and gives SciPy's ``LinAlgWarning`` if it is nearly so.

    A large system in double precision is factored in single, and the answer is refined until it is
    at least as accurate. If that fails, it is factored again in double. ``job.report.methods``
    tells which, and ``precision="full"`` goes straight to double.

    A large sparse ``A`` stays sparse: it is ordered, and factored by the multifrontal method.

    A few matrices, such as Wilkinson's, grow so much in LU that no digit is left. One of a single
    block is then solved by QR, and a larger one raises ``LinAlgError``: use ``lstsq``.
    """
    read, (A, b) = part_to_read(assume_a, lower), require_system(A, b)
    if precision not in ("mixed", "full"):
        raise ValueError(f"precision is 'mixed' or 'full', not {precision!r}")
    mixed = precision == "mixed"
    if A.sparse:
        from madlinq.linalg.factor import DenseFactor
        from madlinq.linalg.spsolve import SparseFactor, suits

        if suits(A):
            return SparseFactor(A, read, DenseFactor).solved(b, once=True, mixed=mixed)
    return solution(_by_size(A, b, read, bool(check_finite), mixed), A, b)


@planned(pure=True)
def _by_size(
    A: Matrix, b: Matrix, read: Read, check_finite: bool, mixed: bool, cluster: Cluster
) -> Any:
    """A matrix that is ``read`` from one triangle is positive definite. Both must be finite."""
    if not len(A):
        return zeros(b.shape, dtype=inexact(A.dtype, b.dtype))
    if dense_block(A) == A.shape and dense_block(b) == b.shape:
        return _solve(A, b, read, b.ndim if check_finite else None)[0]
    from madlinq.linalg.solve_tiled import solve_tiled

    return solve_tiled(A, b, read, check_finite, mixed, cluster)


@program(
    pure=True,
    axes="ii,ij",
    whole="ij",
    fills=True,
    reads_all=True,
    out=lambda A, B, *_: (B.like(dtype=inexact(A.dtype, B.dtype)), RCOND),
    warning=warning,
)
def _solve(A: Tiles, B: Tiles, read: str, ndim: int | None) -> tuple[Tiles, Tiles]:
    """A system of one block is one step, which has all the threads of its node."""
    found = Tiles.of(RCOND)
    B[0, 0], found[0] = _gesv(A[0, 0], B[0, 0], read=read, ndim=ndim)
    return B, found


def _as_read(a: Dense, read: str, dtype: np.dtype[Any]) -> tuple[Dense, bool]:
    """The matrix, with the triangle that counts below the diagonal; and whether it is positive."""
    return (a.conj().T if read == "upper" else a).astype(dtype, copy=False), read != "all"


def _test(
    results: Sequence[Dense], a: Dense, b: Dense, read: str, seed: Sequence[int], **_: Any
) -> bool | None:
    """``a x = b``. LU may rightly miss that by the rounding of ``L U x``, which is far more than
    that of ``a x`` where rows differ in scale."""
    x = results[0]
    a, positive = _as_read(a, read, x.dtype)
    probe = probes.vector(b.shape[1], x.dtype, seed)
    verdict = probes.holds(
        [(a, "hermitian" if positive else "all"), (x, "all")], (b, "all"), probe, "solution"
    )
    if verdict is False and not positive:
        b = b[pivot_rows(getrf.getrf(lu := column_major([a], a.dtype), [a]))]
        within = probes.holds(
            [(lu, "unit lower"), (lu, "upper"), (x, "all")], (b, "all"), probe, "solution"
        )
        return False if within is False else None
    return verdict


@tile_op(
    pure=True,
    name="solve",
    out=lambda a, b, **_: (b.fresh(dtype=inexact(a.dtype, b.dtype), sparse=False), NUMBER),
    flops=lambda a, b, **_: multiply_adds(a.size * (a.shape[0] / 3 + b.shape[1]), b),
    check=StepCheck(_test),
)
def _gesv(a: Dense, b: Dense, read: str, ndim: int | None) -> tuple[Dense, float]:
    """``x`` and the reciprocal condition number. With the ``ndim`` of ``b``, all must be finite."""
    dtype = inexact(a.dtype, b.dtype)
    for x, name, axes in ((a, "A", 2), (b, "b", ndim)) if ndim else ():
        finite.kernel(x, dtype=dtype, name=name, ndim=axes, part="all", origin=(0, 0))
    (a, positive), x = _as_read(a, read, dtype), column_major([b], dtype)
    sums = sum_columns.kernel(a, positive)
    if positive:
        L = factor_block.kernel(a, (0, 0))
        U = L.conj().T
    else:
        pivots = getrf.getrf(L := (U := column_major([a], dtype)), [a])
        if has_grown(sums, probes.times(abs(U).T, np.ones(len(U)), "lower")):
            q, r = np.linalg.qr(a)
            return _gesv.kernel(r, q.conj().T @ x, "all", None)  # type: ignore[no-any-return]
        require_regular(U, 0)
        getrf.laswp(x, pivots)
    trsm.solve(L, x, left=True, lower=True, unit_diagonal=not positive)
    trsm.solve(U, x, left=True, lower=False)
    return x, getrf.rcond(L, sums.max(), positive)
