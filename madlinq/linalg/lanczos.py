"""The largest singular values or eigenvalues of a matrix, from its products with thin ones alone.

These are block Lanczos and block Golub–Kahan–Lanczos, with full reorthogonalisation and the thick
restarts of Wu and Simon. A block has more than ``k`` columns, so it finds every copy of a repeated
value. Only the projection of the matrix on the bases, which is small, comes to the client.

Rounding in the projection is relative to its largest value. So values that dwarf a wanted one are
*locked* once found: their vectors stay in the bases, and the search begins again without them.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Generator
from functools import partial
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from madlinq.counts import count
from madlinq.errors import NotConverged
from madlinq.linalg.gram_schmidt import Basis, WeightedBasis
from madlinq.linalg.operands import settled
from madlinq.linalg.operators import LinearOperator
from madlinq.linalg.stalling import Stall, out_of_reach
from madlinq.matrix import Matrix, keep
from madlinq.ops import Cluster, Converging, Dense, probes

_LEAST_BLOCKS = 6
_USUAL_COLUMNS = 192  # Narrow blocks get a longer basis, which needs fewer restarts.
_LEAST_PRODUCTS = 4
"""A random start has so little of one outstanding vector that it may meet a loose tolerance without
it. The vector shows once each basis has a second block."""
_PATIENCE = 12
ROUNDING = 50
"""The default tolerance, in machine epsilons."""
SPREAD = 32
"""A value dwarfs those that are so many times smaller."""


class Goal(NamedTuple):
    """``k`` vectors, whose residuals are at most ``tol`` times their own values."""

    k: int
    tol: float | None
    maxiter: int
    seed: int | None
    by_size: bool = False
    """Whether the values are the greatest in size, whatever their signs."""

    @classmethod
    def of(cls, A: Any, k: Any, tol: float | None, maxiter: int, seed: int | None) -> Goal:
        most = min(A.shape)
        if isinstance(k, bool) or np.ndim(k) or not isinstance(k, SupportsIndex | None):
            raise TypeError("the second argument is k, the number of values that are wanted")
        k = most if k is None else operator.index(k)
        if not 0 <= k <= most:
            raise ValueError(f"k must be from 0 to {most} for shape {A.shape}, not {k}")
        if tol is not None and not tol > 0:
            raise ValueError(f"tol must be positive, not {tol}")
        return cls(k, None if tol is None else float(tol), count("maxiter", maxiter), settled(seed))

    @property
    def width(self) -> int:
        """Somewhat more than ``k``. BLAS is fastest on whole groups of eight columns."""
        return 8 * math.ceil((self.k + max(min(self.k, 12), self.k // 5)) / 8)

    def ranked(self, values: Dense) -> Dense:
        """Their places, from the most wanted to the least."""
        return np.argsort(-abs(values) if self.by_size else -values, kind="stable")

    def suits(self, A: Any) -> bool:
        """If not, the bases would be as large as a dense ``A``, so it is factorised in full."""
        return bool(_LEAST_BLOCKS * self.width <= min(A.shape))


class Bases:
    """Bases ``U`` and ``V`` and the projection ``B = Uᴴ A V``. For eigenvalues, ``U`` is ``V``."""

    def __init__(
        self, A: LinearOperator, goal: Goal, hermitian: bool, cluster: Cluster, weigh: Any = None
    ) -> None:
        """With ``weigh``, which applies a matrix, ``A`` is Hermitian in its inner product."""
        self.A, self.goal, self.hermitian = A, goal, hermitian
        self.rng = np.random.default_rng(goal.seed)
        self.most = min(max(_LEAST_BLOCKS * goal.width, _USUAL_COLUMNS), min(A.shape) - goal.width)
        kind: Any = partial(WeightedBasis, weigh) if weigh else Basis
        left, self.right = (kind(n, self.most, A.dtype, self.rng, cluster) for n in A.shape)
        self.left = self.right if hermitian else left
        self.eps = float(np.finfo(A.dtype).eps)
        self.tol = goal.tol or ROUNDING * self.eps
        self.allowed = self.tol + probes.tolerance(A.dtype, min(max(A.shape), 4096))
        """The true residual that passes, relative to the norm."""
        self.used = 0
        self.norm = float(np.finfo(A.dtype).tiny)
        """The norm of ``A``, as far as it has shown."""
        self.error = np.inf
        self.locked = np.zeros(0)
        """The values of the vectors that come first in each basis, and are done with."""

    def converge(self, start: Matrix) -> Generator[Any, Any, tuple[Dense, Dense, Dense]]:
        """``X``, ``values`` and ``Y``, in no order, of which the greatest ``k`` meet the goal."""
        self.left.blocks, self.right.blocks, self.locked = [], [], np.zeros(0)
        while True:
            X, values, Y, lock = yield from self._grow(start)
            if not lock.any():
                return X, values, Y
            lock[: len(self.locked)] = True
            start = self.right.combined(Y[:, ~lock][:, : self.goal.width])
            yield from _shrink({self.left: X[:, lock], self.right: Y[:, lock]})
            self.locked = values[lock]

    def _grow(self, start: Matrix) -> Generator[Any, Any, tuple[Dense, Dense, Dense, Dense]]:
        """Grow the bases until the goal is met, or there are values to lock, which a mask shows."""
        k, b, fixed = self.goal.k, self.goal.width, len(self.locked)
        room = min(self.most, min(self.A.shape) - b - fixed)
        # The two sides take turns: B is targetᴴ M source, where M is A or Aᴴ.
        M, source, target = self.A, self.right, self.left
        B = np.diag(self.locked).astype(np.promote_types(M.dtype, float))
        P, _, _ = yield from source.orthogonalise(start)
        R, progress, first = np.zeros((b, fixed)), Stall(_PATIENCE), self.used
        while self.used < self.goal.maxiter:
            self.used += 1
            source.blocks.append(P)
            # M P = target C + P' F
            P, C, F = yield from target.orthogonalise((M @ P).astype(P.dtype))
            B = np.hstack([np.pad(B, ((0, len(C) - len(B)), (0, 0))), C])
            # The last product foretold these entries, so they differ by the rounding really made.
            drift = C[fixed : R.shape[1]] - R.conj().T[fixed:]
            # M source = target B + P' R, for only the newest block leads out of the bases.
            R = np.pad(F, ((0, 0), (B.shape[1] - b, 0)))
            if len(B) > fixed:
                X, values, Y = self._decompose(B)
                self.norm = max(self.norm, float(abs(values).max()))
                sizes, top = abs(values) / self.norm, self.goal.ranked(values)[:k]
                residuals = np.linalg.norm(R @ Y / self.norm, axis=0)
                noise = max(np.linalg.norm(drift / self.norm, axis=0).max(), self.eps**2)
                rounding = max(ROUNDING * self.eps * sizes[fixed:].max(), noise)
                goals = np.maximum(self.tol * sizes[top], noise)
                self.error = np.max(residuals[top] / goals) * self.tol
                yield Converging(self.used, float(self.error), self.tol)
                stalled = progress.stalled(self.error, self.used - first)
                lock = self._dwarfing(sizes, top, residuals <= rounding)
                met = self.error <= self.tol or (stalled and residuals[top].max() <= rounding)
                tried = self.used - first >= _LEAST_PRODUCTS or self.used == self.goal.maxiter
                if tried and (met or lock.any()):
                    if not lock.any():
                        self.settle(max(residuals[top].max(), noise))
                    return (X, values, Y, lock) if target is self.left else (Y, values, X, lock)
                if len(B) - fixed + b > room:
                    kept = slice((fixed + len(B)) // 2)
                    yield from _shrink({target: X[:, kept], source: Y[:, kept]})
                    B, R = np.diag(values[kept]).astype(B.dtype), R @ Y[:, kept]
            if not self.hermitian:
                M, source, target, B = M.H, target, source, B.conj().T
        raise NotConverged(
            f"the top {k} have a relative residual of {self.error:.1e} after {self.used} "
            f"products, not {self.tol:.1e}; a larger k, tol= or maxiter= may help"
        )

    def _dwarfing(self, sizes: Dense, top: Dense, found: Dense) -> Dense:
        """The largest values not yet locked, if they dwarf a wanted one and have all been found."""
        fixed, width = len(self.locked), self.goal.width
        large = sizes > max(sizes[fixed:].max() / SPREAD, self.eps**2)
        large[:fixed] = False
        wanted = top[top >= fixed]
        fits = fixed + large.sum() <= self.most - 3 * width and sum(~large[fixed:]) >= width
        return large & (fits and found[large].all() and not large[wanted].all())

    def settle(self, error: float) -> None:
        """Accept an error, relative to the norm, that cannot be bettered, unless less was asked."""
        if self.goal.tol and error > self.goal.tol:
            raise out_of_reach("the relative residual", error, "tol", self.A.dtype)

    def residual(self, U: Matrix, values: Dense, V: Matrix) -> Generator[Any, Any, float]:
        """Test the result against ``A`` itself, for a fault would not show in the recurrence."""
        A, x = self.A, probes.vector(len(values), self.A.dtype, [int(self.rng.integers(2**63))])
        x = x / abs(x).sum()
        gaps = []
        for M, X, Y in [(A, V, U), (A.H, U, V)][: 1 if self.hermitian else 2]:
            gaps += [(M @ (X @ x) - Y @ (values * x)) / self.norm, X.H @ (X @ x) - x]
        self.error = np.max((yield tuple((abs(gap) ** 2).sum() for gap in gaps))) ** 0.5
        return float(self.error)

    def _decompose(self, B: Dense) -> tuple[Dense, Dense, Dense]:
        """The vectors on either side, and the values: those locked, then the rest, ranked."""
        fixed = len(self.locked)
        if self.hermitian:
            w, Y = np.linalg.eigh(B[fixed:, fixed:], "U")
            order = self.goal.ranked(w)
            X, values, Y = Y[:, order], w[order], Y[:, order]
        else:
            X, values, Yh = np.linalg.svd(B[fixed:, fixed:], full_matrices=False)
            Y = Yh.conj().T
        X, Y = np.pad(X, (fixed, 0)), np.pad(Y, (fixed, 0))
        X[:fixed, :fixed] = Y[:fixed, :fixed] = np.eye(fixed)
        return X, np.append(self.locked, values), Y


def _shrink(sides: dict[Basis, Dense]) -> Generator[Any, Any, None]:
    """Replace each basis by these combinations of its vectors."""
    kept = yield keep(tuple(side.combined(Z) for side, Z in sides.items()))
    for side, block in zip(sides, kept, strict=True):
        side.blocks = [block]
