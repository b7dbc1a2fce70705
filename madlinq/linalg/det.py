"""Determinants, from the diagonal of ``U`` and the exchanges in ``A = P L U``."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from madlinq.linalg.lu import factor, in_panels
from madlinq.linalg.operands import require_square
from madlinq.matrix import Matrix
from madlinq.ops.checking.claims import RECOMPUTE
from madlinq.ops.lu.laswp import signed_diagonal
from madlinq.ops.programs.retiling import ONE
from madlinq.ops.tile import Tiles
from madlinq.plan.program import Program
from madlinq.plan.stage import Expr, Stage
from madlinq.plan.tiling import Layout


class SlogdetResult(NamedTuple):
    sign: Matrix
    logabsdet: Matrix


def _pivots(U: Tiles, plans: Tiles) -> Tiles:
    pivots = Tiles.of(Layout(U.rows, ONE, U.dtype))
    for k in range(U.grid[0]):
        pivots[k] = signed_diagonal(U[k, k], plans[k])
    return pivots


_PIVOTS = Program(_pivots, Tiles, "light", check=RECOMPUTE)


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
    _, U, plans, _ = factor(in_panels(require_square(A)), check_finite)
    layout = Layout(U.layout.rows, ONE, U.layout.dtype)
    pivots: Any = Matrix(Expr(Stage.call(_PIVOTS, [U, plans], out=[layout])), 1)
    # Complex signs drift from size 1 as they are multiplied.
    return np.sign(np.prod(np.sign(pivots))), np.log(abs(pivots).astype(float)).sum()
