"""Factoring a matrix once, to solve with it many times."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, Self

import numpy as np

from madlinq.linalg.cholesky import cholesky
from madlinq.linalg.lu import lu_factor
from madlinq.linalg.operands import (
    Read,
    SlogdetResult,
    part_to_read,
    prepared,
    require_square,
    require_system,
    solution,
)
from madlinq.linalg.rcond import RCOND, column_sums, reciprocal_condition, stable_norm, warning
from madlinq.linalg.spsolve import SparseFactor, suits
from madlinq.linalg.triangular_factors import Triangles, through
from madlinq.matrix import Matrix, iterative, keep, ones, program, zeros
from madlinq.ops import Cluster, Tiles, inexact


def factor(
    A: Any, assume_a: str = "gen", lower: bool = False, *, check_finite: bool = True
) -> DenseFactor | SparseFactor:
    """A square matrix's factors, with ``solve(b, trans="N")``, ``slogdet()`` and ``persist()``.

    The arguments are those of ``solve``, and so are the errors and warnings. The factors have the
    full precision of ``A``. With an ``AsyncClient``, ``await client.compute(factors.ready())``
    stands for ``persist()``.
    """
    A, read = require_square(A), part_to_read(assume_a, lower)
    return SparseFactor(A, read, DenseFactor) if suits(A) else DenseFactor(A, read, check_finite)


class DenseFactor:
    """The LU or Cholesky factors of a matrix. They are lazy until they are persisted."""

    def __init__(self, A: Matrix, read: Read, check_finite: bool = True) -> None:
        self.shape, self.dtype = A.shape, inexact(A.dtype)
        self._outline = zeros(A.shape).with_labels(A.row_labels, A.col_labels)
        """The shape and the labels, which do not keep the entries alive."""
        if read == "all":
            A = A.astype(self.dtype)
            self._triangles = Triangles(*lu_factor(A, check_finite)[:3])
        else:
            A = prepared(A, self.dtype, "A", check_finite, read, mirrored=True)
            A = A if read == "lower" else A.H
            self._triangles = Triangles(cholesky(A, check_finite=False).with_labels(None))
        L, U, _ = self._triangles
        sums = column_sums(A, U is None)
        self._rcond = reciprocal_condition(L, sums, U) if len(A) else ones((1, 1))
        self._stable = _require_stable(U, sums) if len(A) and U is not None else 1

    def solve(self, b: Any, trans: int | str = "N", *, check_finite: bool = True) -> Matrix:
        """Solve ``A x = b``, or with ``trans="T"`` or ``"H"`` the transposed system.

        ``x`` has the precision of the factors, whatever that of ``b``.
        """
        A, b = require_system(self._outline if trans in ("N", 0) else self._outline.T, b)
        dtype = np.promote_types(self.dtype, "F") if b.dtype.kind == "c" else self.dtype
        B = prepared(b.astype(dtype).with_labels(None), dtype, "b", check_finite)
        X = self.apply(B, trans)
        return solution(_warned(X, self._rcond)[0] if len(b) else B, A, b)

    def apply(self, B: Matrix, trans: int | str = "N") -> Matrix:
        """The solution with no test and no warning, for use within an iteration."""
        return through(self._triangles.substituted, B, trans)

    def slogdet(self) -> SlogdetResult:
        """The determinant's sign, and the logarithm of its size; 0 and −∞ if ``A`` is singular."""
        sign, logarithm = self.sign_and_logarithm()
        return SlogdetResult(sign, logarithm.astype(np.finfo(self.dtype).dtype))

    def sign_and_logarithm(self) -> tuple[Matrix, Matrix]:
        """As ``slogdet``, with the logarithm in double precision whatever the dtype."""
        diagonal, twice = self._triangles.diagonal(), self._triangles.U is None
        logarithm = np.log(abs(diagonal).astype(float)).sum() * self._stable
        # Complex signs drift from size 1 as they are multiplied.
        sign = np.sign(np.prod(np.sign(diagonal)) * self._stable).astype(self.dtype)
        return sign, 2 * logarithm if twice else logarithm

    def persist(self, copies: int = 1, **options: Any) -> Self:
        """Factor the matrix now, and leave the factors on so many nodes."""
        self.ready(copies).compute(**options)
        return self

    def ready(self, copies: int = 1) -> Matrix:
        """A lazy ``True``. The job that computes it persists the factors."""

        def factor(cluster: Cluster) -> Generator[Any, Any, bool]:
            yield from self.kept(cluster, copies)
            return True

        ready: Matrix = iterative(out=(), dtype=bool, pure=True)(factor)()
        return ready

    def kept(self, cluster: Cluster, copies: int = 1) -> Generator[Any, Any, Self]:
        """Within an iteration: persist the factors."""
        *triangles, self._rcond = yield keep((*self._triangles.matrices, self._rcond), copies)
        self._triangles, self._stable = Triangles(*triangles), 1  # The estimate tested that too.
        return self


@program(pure=True, name="growth", weight="light", axes="ii,i", reads_all=True, out=(), dtype=float)
def _require_stable(U: Tiles, sums: Tiles) -> Tiles:
    """A 1, or an error if ``U`` has grown beside the ``column_sums`` of ``A``."""
    one = Tiles.of(RCOND)
    one[0] = stable_norm(sums, U) ** 0  # Even of NaN
    return one


@program(
    pure=True,
    name="solve",
    weight="light",
    axes="..,..",
    reads_all=True,
    out=lambda X, rcond: (X, RCOND),
    warning=warning,
)
def _warned(X: Tiles, rcond: Tiles) -> tuple[Tiles, Tiles]:
    return X, rcond
