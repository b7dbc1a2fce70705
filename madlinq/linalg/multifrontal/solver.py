"""Choosing how to factor a sparse matrix, and trying safer ways until a residual passes.

Pivots are exchanged only within a front's diagonal block, so that the tree stays as it was planned.
One that is still too small is delayed to the root, and the matrix is factored again.
"""

from __future__ import annotations

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from madlinq.linalg.multifrontal.analysis import analysed, with_delays
from madlinq.linalg.multifrontal.factors import Factors, determinant, pivot_rows, planned_factor
from madlinq.linalg.multifrontal.matching import SingularMatrix, matched, symmetrically
from madlinq.linalg.multifrontal.survey import Surveyed, surveyed, surveyed_now
from madlinq.linalg.operands import Read
from madlinq.linalg.refinement import beside
from madlinq.linalg.single_precision import single
from madlinq.matrix import Matrix, from_array, keep
from madlinq.ops import Cluster, Dense, Phase

_THRESHOLDS = (1e-13, 1e-8, 1e-4, 1e-2)
"""Below which a pivot is delayed, in each attempt. Scaled entries are about 1."""
_SINGLE_THRESHOLD = 1e-6
"""Below which a pivot ends the attempt in single precision."""
_MOST_DELAYS = 4
_SINGLE_FLOPS_AN_ENTRY = 500
"""With fewer for each entry of the factor, more refinement costs what single precision saves."""
_TRUSTED = 1e-9
"""The backward error of factors that give a determinant, which cannot be refined."""
_DOUBTFUL = 256
"""Factors that pass may be those of a regular matrix that is so many ε from a singular one."""


class Solved(NamedTuple):
    X: Matrix
    factors: Factors
    determinant: tuple[Any, float]
    rcond: float


Attempts = Generator[Any, Any, Solved | None]


def solved(
    A: Matrix, B: Matrix | None, read: Read, dtype: np.dtype[Any], mixed: bool, cluster: Cluster
) -> Attempts:
    """Within an iteration: the solution, to the accuracy of ``dtype``; None if every way fails.

    With no ``B``, the factors are for later, and must be accurate without refinement.
    """
    survey, eps = (yield from surveyed(A, read)), float(np.finfo(dtype).eps)
    if read != "all" and (wrong := np.flatnonzero(survey.diagonal <= 0)).size:
        raise _indefinite(wrong[0])
    if not survey.hermitian:
        return (yield from _by_lu(_Factorisation(survey, False, cluster), B, eps, mixed))
    made = yield from _by_cholesky(_Factorisation(survey, True, cluster), B, eps, mixed, read)
    return made or (yield from _by_lu(_Factorisation(survey, False, cluster), B, eps, False))


def preview(A: Matrix, read: Read, cluster: Cluster) -> tuple[keep, str]:
    """The lazy factor that would be tried first, in full precision, and what it costs."""
    survey = surveyed_now(A, read)
    return _Factorisation(survey, survey.hermitian, cluster).planned(survey.matrix.dtype, 0)


def _by_cholesky(
    F: _Factorisation, B: Matrix | None, eps: float, mixed: bool, read: Read
) -> Attempts:
    for dtype in (single(F.dtype), F.dtype) if mixed and F.gains(B) else (F.dtype,):
        failed = np.flatnonzero(~((yield from F.run(dtype, 0)).real > 0))
        if failed.size and read == "all":
            break
        if failed.size and dtype == F.dtype:
            raise _indefinite(F.mapping.order[failed[0]])
        if not failed.size and (made := (yield from F.tested(B, eps))):
            return made
    return None


def _by_lu(F: _Factorisation, B: Matrix | None, eps: float, mixed: bool) -> Attempts:
    if mixed and F.gains(B):
        pivots = yield from F.run(single(F.dtype), _SINGLE_THRESHOLD)
        usable = F.accepts(_SINGLE_THRESHOLD) and pivots.all()
        if usable and (made := (yield from F.tested(B, eps))):
            return made
    least = 0.0
    for tiny in _THRESHOLDS:
        # With no pivot below the threshold, the same factors would fail again.
        if tiny < least or not (yield from _with_pivots_above(F, tiny)):
            continue
        pivots = F.pivots[:, 0]
        least = abs(pivots[~F.mapping.last]).min(initial=np.inf)
        if pivots.all() and (made := (yield from F.tested(B, eps))):
            return made
        # After a small pivot, a zero may come from rounding.
        if not pivots.all() and least > _THRESHOLDS[-1]:
            raise SingularMatrix(F.mapping.order[np.argmax(pivots == 0)])
    return None


def _with_pivots_above(F: _Factorisation, tiny: float) -> Generator[Any, Any, bool]:
    """Factor, and delay the pivots that are too small, until none is left. Says if that worked."""
    for _ in range(_MOST_DELAYS):
        yield from F.run(F.dtype, tiny)
        if not (small := F.small(tiny)).any():
            return F.accepts(tiny)
        F.delay(small)
    return False


def _indefinite(row: int) -> np.linalg.LinAlgError:
    return np.linalg.LinAlgError(
        f"the array is not positive definite: elimination fails at diagonal {row}"
    )


class _Factorisation:
    """Cholesky or LU: how the matrix is scaled and ordered, and the factors that were made last."""

    def __init__(self, A: Surveyed, hermitian: bool, cluster: Cluster) -> None:
        self.A, self.hermitian, self.cluster, self.dtype = A, hermitian, cluster, A.matrix.dtype
        self.scaling = symmetrically(A.diagonal) if hermitian else matched(A.sizes)
        self.analysis = analysed(A.sizes if hermitian else A.sizes[self.scaling.rows])
        self.delayed = np.zeros(len(A.diagonal), bool)
        self.made: tuple[Matrix, ...] = ()

    def gains(self, B: Matrix | None) -> bool:
        """Whether single precision is worth trying."""
        tree, sides = self.analysis.tree, 1 + (0 if B is None else B.shape[1]) / 8
        return bool(tree.flops(True).sum() > _SINGLE_FLOPS_AN_ENTRY * sides * tree.stored(True))

    def planned(self, dtype: np.dtype[Any], tiny: float) -> tuple[keep, str]:
        mapping = self.mapping = self.analysis.mapped(self.hermitian, dtype, self.cluster)
        return planned_factor(self.A, self.scaling, mapping, dtype, tiny, self.cluster), (
            f"multifrontal {'Cholesky' if self.hermitian else 'LU'} in {dtype}: "
            f"{self.A.sizes.nnz:,} entries fill in to {mapping.stored:,}, "
            f"for {mapping.flops:.2g} flops"
        )

    def run(self, dtype: np.dtype[Any], tiny: float) -> Generator[Any, Any, Dense]:
        """Factor in this precision, and give the pivots."""
        self.made = ()
        request, description = self.planned(dtype, tiny)
        yield description
        yield Phase.TRIAL
        self.made = yield request
        pivots: Dense = yield self.made[2]
        self.pivots = pivots
        return pivots[:, 0]

    def small(self, tiny: float) -> Dense:
        """The pivots that might have been larger if they had been delayed."""
        return np.asarray((abs(self.pivots[:, 0]) <= tiny) & ~self.mapping.last)

    def accepts(self, tiny: float) -> bool:
        return bool(np.isfinite(self.pivots).all() and not self.small(tiny).any())

    def delay(self, small: Dense) -> None:
        """Rows stay with the columns that chose them, so the pivots that passed will pass again."""
        order, rows = self.mapping.order, self.scaling.rows.copy()
        rows[order] = rows[order[pivot_rows(self.mapping, self.pivots)]]
        self.scaling, self.delayed[order[small]] = self.scaling._replace(rows=rows), True
        order = order[np.argsort(self.delayed[order], kind="stable")]
        self.analysis = with_delays(self.A.sizes[rows], order, int(self.delayed.sum()))

    def tested(self, B: Matrix | None, eps: float) -> Attempts:
        """Solve for ``B``, and for a random column, which no singular matrix lets converge."""
        n, powers = len(self.delayed), self.scaling.row_powers
        start = np.ldexp(np.random.default_rng(0).uniform(-1, 1, n), -powers)[:, None]
        b = from_array(start)
        factors = yield from Factors.kept(self.A, self.scaling, self.mapping, self.made)
        X, passed = yield from factors.solved(b if B is None else beside(B, start, False), eps)
        if not passed:
            return None
        if B is None:
            residual, size = yield tuple(
                abs(x).max() for x in factors.unexplained(b, factors.approximate(b))
            )
            if not residual <= _TRUSTED * size:
                return None
        # This is Hager's first step, and the second is needed only if the first leaves any doubt.
        probe, norm = yield X[:, -1:], factors.norm()
        rcond = abs(start).sum() / abs(probe).sum() / norm
        if rcond < eps * n * 1e3 * np.exp2(float(np.ptp(powers))):
            signs = from_array(np.where(probe == 0, 1, np.sign(probe).conj()))
            size = yield abs(factors.approximate(signs, transposed=True)).max()
            rcond = min(rcond, 1 / size / norm)
            if eps / 2 <= rcond < _DOUBTFUL * eps:
                # Only a regular matrix can shrink this residual.
                Z, _ = yield from factors.solved(signs, eps, transposed=True)
                rcond *= max(0, 1 - (yield abs(signs - self.A.matrix.T @ Z).max()))
        return Solved(
            X[:, :-1], factors, determinant(self.scaling, self.mapping, self.pivots), rcond
        )
