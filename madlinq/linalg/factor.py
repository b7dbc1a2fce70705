"""Factoring a matrix once, to solve with it many times."""

from __future__ import annotations

from typing import Any

import numpy as np

from madlinq.linalg.cholesky import cho_solve_with_rcond, cholesky
from madlinq.linalg.lu import lu_factor, lu_solve_with_rcond
from madlinq.linalg.operands import (
    Read,
    SlogdetResult,
    part_to_read,
    prepared,
    require_square,
    require_system,
    solution,
)
from madlinq.linalg.rcond import column_sums
from madlinq.linalg.spsolve import SparseFactor, suits
from madlinq.matrix import Matrix, persist, program, zeros
from madlinq.ops import Dense, Origin, Tiles, inexact, tile_op


def factor(
    A: Any, assume_a: str = "gen", lower: bool = False, *, check_finite: bool = True
) -> DenseFactor | SparseFactor:
    """The factors of a square matrix, with ``solve(b)``, ``slogdet()`` and ``persist()``.

    The arguments are those of ``solve``, and so are the errors and warnings.
    """
    A, read = require_square(A), part_to_read(assume_a, lower)
    return SparseFactor(A, read, DenseFactor) if suits(A) else DenseFactor(A, read, check_finite)


class DenseFactor:
    """The LU or Cholesky factors of a matrix. They are lazy until they are persisted."""

    def __init__(self, A: Matrix, read: Read, check_finite: bool = True) -> None:
        self.shape, self.dtype = A.shape, inexact(A.dtype)
        self._positive = read != "all"
        self._outline = zeros(A.shape).with_labels(A.row_labels, A.col_labels)
        """The shape and the labels, which do not keep the entries alive."""
        self._parts: tuple[Matrix, ...]
        if self._positive:
            A = prepared(A, self.dtype, "A", check_finite, read, mirrored=True)
            A = A if read == "lower" else A.H
            self._parts = cholesky(A, check_finite=False).with_labels(None), column_sums(A, True)
        else:
            A = A.astype(self.dtype)
            self._parts = *lu_factor(A, check_finite), column_sums(A, False)

    def solve(self, b: Any, *, check_finite: bool = True) -> Matrix:
        """Solve ``A x = b`` for a vector or for the columns of a matrix."""
        A, b = require_system(self._outline, b)
        b = prepared(b, inexact(self.dtype, b.dtype), "b", check_finite)
        *factors, sums = self._parts
        solver = cho_solve_with_rcond if self._positive else lu_solve_with_rcond
        return solution(solver(*factors, b, sums)[0] if len(b) else b, A, b)

    def slogdet(self) -> SlogdetResult:
        """The determinant's sign, and the logarithm of its size; 0 and −∞ if ``A`` is singular."""
        sign, logarithm = self.sign_and_logarithm()
        return SlogdetResult(sign, logarithm.astype(np.finfo(self.dtype).dtype))

    def sign_and_logarithm(self) -> tuple[Matrix, Matrix]:
        """As ``slogdet``, with the logarithm in double precision whatever the dtype."""
        first, *rest = self._parts
        diagonal: Any = first.diagonal() if self._positive else _signed_diagonal(*rest[:2])[:, 0]
        logarithm = np.log(abs(diagonal).astype(float)).sum()
        # Complex signs drift from size 1 as they are multiplied.
        return np.sign(np.prod(np.sign(diagonal))), 2 * logarithm if self._positive else logarithm

    def persist(self) -> DenseFactor:
        """Factor the matrix now, and leave the factors on the nodes."""
        self._parts = persist(*self._parts)
        return self


@tile_op(pure=True, name="diagonal", out=lambda u, pivots: u.fresh(cols=(1,)))
def _signed(u: Dense, pivots: Dense, origin: Origin) -> Dense:
    return np.where(pivots[:, 0] - origin[0] == np.arange(len(u)), u.diagonal(), -u.diagonal())


@program(
    pure=True,
    weight="light",
    axes="ii,i",
    single_blocks=True,
    reads_all=True,
    out=lambda U, pivots: pivots.like(dtype=U.dtype),
)
def _signed_diagonal(U: Tiles, pivots: Tiles) -> Tiles:
    """The diagonal, negated wherever a row was swapped. Its product is the determinant."""
    diagonal = Tiles.of(pivots.layout().like(dtype=U.dtype))
    for k in range(U.grid[0]):
        diagonal[k] = _signed(U[k, k], pivots[k])
    return diagonal
