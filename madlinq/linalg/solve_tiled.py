"""Solving a dense system of several blocks. A program with only small ones never loads this."""

from __future__ import annotations

from functools import partial
from typing import Any

from madlinq.linalg.cholesky import cho_solve_with_rcond, cholesky
from madlinq.linalg.lu import lu_factor, lu_solve_with_rcond
from madlinq.linalg.mixed import gains, solve_mixed
from madlinq.linalg.operands import Read, prepared
from madlinq.linalg.rcond import column_sums
from madlinq.matrix import Matrix
from madlinq.ops import Cluster, inexact


def solve_tiled(
    A: Matrix, b: Matrix, read: Read, check_finite: bool, mixed: bool, cluster: Cluster
) -> Any:
    b = prepared(b, inexact(A.dtype, b.dtype), "b", check_finite)
    full = partial(_by_tiles, read=read, check_finite=check_finite)
    if mixed and gains(A, b, read, cluster):
        return solve_mixed(A, b, read, check_finite, full)
    return full(A, b)


def _by_tiles(A: Matrix, b: Matrix, read: Read, check_finite: bool) -> Any:
    """One program alone reads the factors, so that a check of its residual can vouch for them."""
    if read == "all":
        A = A.astype(b.dtype)
        return lu_solve_with_rcond(*lu_factor(A, check_finite), b, column_sums(A, False))[0]
    A = prepared(A, b.dtype, "A", check_finite, read, mirrored=True)
    A = A if read == "lower" else A.H
    return cho_solve_with_rcond(cholesky(A, check_finite=False), b, column_sums(A, True))[0]
