"""Determinants, from the diagonal of ``U`` and the pivots of ``A = P L U``."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from madlinq.linalg.lu import lu_factor
from madlinq.linalg.operands import require_square
from madlinq.matrix import Matrix, program
from madlinq.ops import Dense, Origin, Tiles, tile_op


class SlogdetResult(NamedTuple):
    sign: Matrix
    logabsdet: Matrix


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


def slogdet(A: Any, *, check_finite: bool = True) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its size; 0 and −∞ if ``A`` is singular."""
    sign, logarithm = _sign_and_logarithm(A, check_finite)
    return SlogdetResult(sign, logarithm.astype(np.finfo(sign.dtype).dtype))


def det(A: Any, *, check_finite: bool = True) -> Matrix:
    """The determinant. That of a large matrix often overflows or underflows: see ``slogdet``."""
    sign, logarithm = _sign_and_logarithm(A, check_finite)
    size: Any = np.exp(logarithm)
    result: Matrix = (sign * size).astype(sign.dtype)
    return result


def _sign_and_logarithm(A: Any, check_finite: bool) -> tuple[Matrix, Matrix]:
    """The logarithm is summed in double precision, since its error is the determinant's."""
    _, U, pivots, _ = lu_factor(require_square(A), check_finite)
    diagonal = _signed_diagonal(U, pivots)[:, 0]
    # Complex signs drift from size 1 as they are multiplied.
    return np.sign(np.prod(np.sign(diagonal))), np.log(abs(diagonal).astype(float)).sum()
