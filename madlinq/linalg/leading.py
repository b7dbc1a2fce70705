"""The largest singular values or eigenvalues of a matrix, from its products with thin ones alone.

These are block Lanczos and block Golub–Kahan–Lanczos, with full reorthogonalisation and the thick
restarts of Wu and Simon. A block has more than ``k`` columns, so it finds every copy of a repeated
value. Only the projection of the matrix on the bases, which is small, comes to the client.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Generator
from typing import Any, NamedTuple, SupportsIndex, TypedDict

import numpy as np

from madlinq.counts import count
from madlinq.errors import NotConverged
from madlinq.linalg.krylov import Array, Basis, NotFinite
from madlinq.linalg.operands import prepared
from madlinq.matrix import Matrix, iterative, keep, zeros
from madlinq.ops.checking import probes
from madlinq.ops.dtypes import inexact

_LEAST_BLOCKS = 6
_USUAL_COLUMNS = 192  # Narrow blocks get a longer basis, which needs fewer restarts.
_LEAST_PRODUCTS = 4
"""A random start has so little of one outstanding vector that it may meet a loose tolerance without
it. The vector shows once each basis has a second block."""


class Search(TypedDict, total=False):
    tol: float | None
    maxiter: int
    seed: int | None


class Goal(NamedTuple):
    """``k`` vectors, whose residuals are at most ``tol`` times the norm of the matrix."""

    k: int
    tol: float
    maxiter: int
    seed: int | None

    @classmethod
    def of(
        cls,
        A: Matrix,
        k: int | None,
        tol: float | None = None,
        maxiter: int = 2000,
        seed: int | None = 0,
        **others: object,
    ) -> Goal:
        if others:
            known = ", ".join(Search.__annotations__)
            raise TypeError(
                f"there is no option {min(others)!r}; the search for k values has {known}"
            )
        most = min(A.shape)
        if isinstance(k, bool) or not isinstance(k, SupportsIndex | None):
            raise TypeError("the second argument is k, the number of values that are wanted")
        k = most if k is None else operator.index(k)
        if not 0 <= k <= most:
            raise ValueError(f"k must be from 0 to {most} for shape {A.shape}, not {k}")
        tol = float(50 * np.finfo(inexact(A.dtype)).eps if tol is None else tol)
        if not tol > 0:
            raise ValueError(f"tol must be positive, not {tol}")
        return cls(k, tol, count("maxiter", maxiter), seed)

    @property
    def width(self) -> int:
        """Somewhat more than ``k``. BLAS is fastest on whole groups of eight columns."""
        return 8 * math.ceil((self.k + max(min(self.k, 12), self.k // 5)) / 8)

    def suits(self, A: Matrix) -> bool:
        """If not, the bases would be as large as a dense ``A``, so it is factorised in full."""
        return _LEAST_BLOCKS * self.width <= min(A.shape)


def leading_svd(A: Matrix, goal: Goal) -> tuple[Matrix, Matrix, Matrix]:
    """``U, s, Vh`` for the ``k`` largest singular values, the largest first."""
    U, s, V = _start(A, goal, hermitian=False)
    return U, s, V.H


def leading_eigh(A: Matrix, goal: Goal) -> tuple[Matrix, Matrix]:
    """``w, V`` for the ``k`` greatest eigenvalues, in ascending order. All of ``A`` is read."""
    _, w, V = _start(A, goal, hermitian=True)
    return w, V


def _start(A: Matrix, goal: Goal, hermitian: bool) -> tuple[Matrix, Matrix, Matrix]:
    dtype = inexact(A.dtype)
    shapes = [(A.shape[0], goal.k), (goal.k,), (A.shape[1], goal.k)]
    dtypes = [dtype, np.finfo(dtype).dtype, dtype]
    if not goal.k:
        U, values, V = map(zeros, shapes, dtypes)
        return U, values, V
    U, values, V = iterative(out=shapes, dtype=dtypes)(_lanczos)(
        Matrix(A._expr, 2).astype(dtype), goal, hermitian
    )
    return U, values, V


def _lanczos(A: Matrix, goal: Goal, hermitian: bool) -> Generator[Any, Any, tuple[Any, ...]]:
    A = yield keep(A, copies=1)
    bases = _Bases(A, goal, hermitian)
    start = bases.right.noise(goal.width)
    order = np.arange(goal.k)[:: -1 if hermitian else 1]
    try:
        while True:
            X, values, Y = yield from bases.converge(start)
            U, V = bases.left.combined(X[:, order]), bases.right.combined(Y[:, order])
            U, V = yield keep((U, V))
            if (yield from bases.confirm(U, values[order], V)):
                return U, values[order], V
            start = bases.right.combined(Y[:, : goal.width])
    except NotFinite:
        # Looking for such an entry at the outset would have cost a copy of the matrix.
        yield prepared(A, A.dtype, "A", check_finite=True).sum()
        raise NotConverged(f"products with A overflow {A.dtype}; scale it down") from None


class _Bases:
    """Bases ``U`` and ``V`` and the projection ``B = Uᴴ A V``. For eigenvalues, ``U`` is ``V``."""

    def __init__(self, A: Matrix, goal: Goal, hermitian: bool) -> None:
        self.A, self.goal, self.hermitian = A, goal, hermitian
        self.rng = np.random.default_rng(goal.seed)
        self.most = min(max(_LEAST_BLOCKS * goal.width, _USUAL_COLUMNS), min(A.shape) - goal.width)
        left, self.right = (Basis(length, self.most, A.dtype, self.rng) for length in A.shape)
        self.left = self.right if hermitian else left
        self.used = 0
        self.size = 0.0
        """The norm of ``A``, as far as it has shown."""
        self.residual = np.inf

    def converge(self, start: Matrix) -> Generator[Any, Any, tuple[Array, Array, Array]]:
        """Grow the bases until the leading vectors of ``B = X diag(values) Yᴴ`` meet the goal."""
        k, tol, b = self.goal.k, self.goal.tol, self.goal.width
        self.left.blocks, self.right.blocks = [], []
        # The two sides take turns: B is targetᴴ M source, where M is A or Aᴴ.
        M, source, target, B = self.A, self.right, self.left, np.zeros((0, 0), self.A.dtype)
        P, _, _ = yield from source.orthogonalise(start)
        while self.used < self.goal.maxiter:
            self.used += 1
            source.blocks.append(P)
            # M P = target C + P' F
            P, C, F = yield from target.orthogonalise(M @ P)
            B = np.hstack([np.pad(B, ((0, len(C) - len(B)), (0, 0))), C])
            if B.size:
                X, values, Y = self._decompose(B)
                self.size = max(float(abs(values).max()), float(np.finfo(B.dtype).tiny))
                # Only the newest block leads out of the bases.
                self.residual = np.linalg.norm(F @ Y[-b:, :k] / self.size, axis=0).max()
                if self.residual <= tol and self.used >= min(_LEAST_PRODUCTS, self.goal.maxiter):
                    return (X, values, Y) if target is self.left else (Y, values, X)
                if len(B) + b > self.most:
                    B = yield from _restart({target: X, source: Y}, values[: len(B) // 2])
            if not self.hermitian:
                M, source, target, B = M.H, target, source, B.conj().T
        raise NotConverged(
            f"the top {k} have a relative residual of {self.residual:.1e} after {self.used} "
            f"products, not {tol:.1e}; a larger k, tol= or maxiter= may help"
        )

    def confirm(self, U: Matrix, values: Array, V: Matrix) -> Generator[Any, Any, bool]:
        """Test the result against ``A`` itself, for a fault would not show in the recurrence."""
        A, x = self.A, probes.vector(len(values), self.A.dtype, [int(self.rng.integers(2**63))])
        x = x / abs(x).sum()
        gaps = []
        for M, X, Y in [(A, V, U), (A.H, U, V)][: 1 if self.hermitian else 2]:
            gaps += [(M @ (X @ x) - Y @ (values * x)) / self.size, X.H @ (X @ x) - x]
        self.residual = np.max((yield tuple((abs(gap) ** 2).sum() for gap in gaps))) ** 0.5
        rounding = probes.tolerance(A.dtype, min(max(A.shape), 4096))
        return bool(self.residual <= self.goal.tol + rounding)

    def _decompose(self, B: Array) -> tuple[Array, Array, Array]:
        """The vectors on either side, and the values in descending order."""
        if self.hermitian:
            w, Y = np.linalg.eigh(B, "U")
            return Y[:, ::-1], w[::-1], Y[:, ::-1]
        X, s, Yh = np.linalg.svd(B, full_matrices=False)
        return X, s, Yh.conj().T


def _restart(sides: dict[Basis, Array], values: Array) -> Generator[Any, Any, Array]:
    """Shrink each basis to the leading vectors of these values, and give the new projection."""
    kept = yield keep(tuple(side.combined(Z[:, : len(values)]) for side, Z in sides.items()))
    for side, block in zip(sides, kept, strict=True):
        side.blocks = [block]
    return np.diag(values).astype(kept[0].dtype)
