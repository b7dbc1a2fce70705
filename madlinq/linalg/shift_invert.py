"""A few eigenpairs of ``K x = λ M x``, from either end of the spectrum or from around a shift.

Values near a shift σ are the largest of ``(K − σ M)⁻¹ M``, which is Hermitian in the inner product
of ``M``, so block Lanczos finds them from one factor. The shift is moved a little, because a free
structure's ``K`` is singular. The result is then tested against ``K`` and ``M`` themselves.
"""

from __future__ import annotations

import math
from collections.abc import Generator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from madlinq.errors import NotConverged
from madlinq.linalg import operator_terms as terms
from madlinq.linalg.factor import DenseFactor
from madlinq.linalg.gram_schmidt import NotFinite
from madlinq.linalg.krylov import is_hermitian, magnitude
from madlinq.linalg.lanczos import Bases, Goal
from madlinq.linalg.operator_terms import IDENTITY, Term
from madlinq.linalg.operators import LinearOperator
from madlinq.linalg.spsolve import SparseFactor
from madlinq.linalg.top_k import quickly, search, searched, top_k
from madlinq.matrix import Matrix, eye, keep, ones, vector_norm
from madlinq.ops import Cluster, Dense, inexact

_ENDS, _SHIFTED = ("largest", "smallest", "magnitude"), ("nearest", "above", "below")
_NUDGES = (1e-11, 1e-7)
"""How far a shift is moved, relative to the softest row. The second is tried if the first fails."""
_SMALLEST_SPREAD = 1e5
"""The smallest values, if they are found without a factor, may be so many times below the norm."""
_ATTEMPTS = 3


class SpectrumPart(NamedTuple):
    """Which part of the spectrum is wanted."""

    which: str
    sigma: float

    @classmethod
    def of(cls, which: str | None, sigma: float | None) -> SpectrumPart:
        allowed = _ENDS if sigma is None else _SHIFTED
        if which is not None and which not in allowed:
            given = "without" if sigma is None else "with"
            raise ValueError(f"{given} sigma=, which must be one of {allowed}, not {which!r}")
        if sigma is not None and not (np.isrealobj(sigma) and math.isfinite(sigma)):
            raise ValueError(f"sigma must be a finite real number, not {sigma!r}")
        return cls(which or allowed[0], float(sigma or 0))

    def ranked(self, w: Dense) -> Dense:
        """The places of the values, from the most wanted to the least."""
        gap, close = w - self.sigma, 16 * np.finfo(w.dtype).eps * abs(w).max()
        with np.errstate(divide="ignore"):
            keys = {
                "largest": w,
                "smallest": -w,
                "magnitude": abs(w),
                "nearest": -abs(gap),
                "above": 1 / (gap + close),
                "below": 1 / (close - gap),
            }
        return np.argsort(-keys[self.which], kind="stable")


def chosen(w: Matrix, V: Matrix, goal: Goal, part: SpectrumPart) -> tuple[Matrix, Matrix]:
    """The wanted pairs of a full decomposition."""

    def choose(w: Matrix, V: Matrix) -> Generator[Any, Any, Any]:
        w, V = yield keep((w, V), copies=1)
        values = yield w
        top = np.sort(part.ranked(values)[: goal.k])
        V = V[:, top]
        return V, values[top], V

    _, w, V = top_k(choose, V, goal, w, V)
    return w, V


def modes(
    K: LinearOperator, M: Matrix | None, goal: Goal, part: SpectrumPart
) -> tuple[Matrix, Matrix]:
    """The wanted values, ascending, and their vectors. A shift needs ``K`` to be a matrix."""
    K = K.replaced(dtype=inexact(K.dtype, K.dtype if M is None else M.dtype))
    _, w, V = searched(partial(_modes, part=part), K, goal, M)
    return w, V


def _modes(
    K: LinearOperator, M: Matrix | None, goal: Goal, cluster: Cluster, part: SpectrumPart
) -> Generator[Any, Any, Any]:
    explicit, smallest = K.term[0] == "matrix", part.which == "smallest"
    goal = goal._replace(by_size=part.which in ("magnitude", "nearest"))
    ready = terms.counted if explicit else terms.kept
    K = K.replaced(term=(yield from ready([K.term], cluster))[0])
    if not (explicit or (yield from is_hermitian(K.term, K.shape[0], K.dtype))):
        raise ValueError("A is not symmetric or Hermitian")
    made = None
    if M is None and smallest and explicit:
        made = _negated((yield from quickly(-K, goal, True, cluster, -_SMALLEST_SPREAD)))
    if not made and (M is not None or part.which in _SHIFTED or (smallest and explicit)):
        made = yield from _Pencil(K, M, goal, cluster).solved(part)
    if not made:
        made = yield from search(-K if smallest else K, goal, cluster, hermitian=True)
        made = _negated(made) if smallest else made
    return made


def _negated(made: Any) -> Any:
    return made and (made[0][:, ::-1], -made[1][::-1], made[2][:, ::-1])


class _Pencil:
    """``K`` and ``M``, in double precision, for a factor is only as good as that."""

    def __init__(self, K: LinearOperator, M: Matrix | None, goal: Goal, cluster: Cluster) -> None:
        self.dtype, self.n = np.promote_types(K.dtype, float), K.shape[0]
        self.K = K.checked(self.dtype, "A")
        self.M: Term = IDENTITY if M is None else ("matrix", M.astype(self.dtype))
        self.outline, self.goal, self.cluster = K.replaced(dtype=self.dtype), goal, cluster

    def solved(self, part: SpectrumPart) -> Generator[Any, Any, Any]:
        """``V, w, V``; or ``None`` if a search without any factor is the way."""
        self.K, self.M = yield from terms.kept((self.K, self.M), self.cluster)
        one = ones((self.n, 1))
        sums = yield keep((magnitude(self.K, one), magnitude(self.M, one)))
        stiff, heavy = yield sums
        if self.M is not IDENTITY and (yield (self.M[1].diagonal().real < 0).any()):
            raise np.linalg.LinAlgError("b is not positive definite")
        both = (stiff > 0) & (heavy > 0)
        unit = float((stiff[both] / heavy[both]).min()) if both.any() else 1.0
        self.sizes = *sums, unit
        sign = -1 if part.which == "below" else 1
        definite = part.which == "smallest" and self.K[0] == "matrix" and self.K[1].sparse
        for nudge in _NUDGES if definite or part.which in _SHIFTED else ():
            shift = part.sigma - sign * nudge * (unit + abs(part.sigma))
            M = eye(self.n, dtype=self.dtype, sparse=True) if self.M is IDENTITY else self.M[1]
            if definite and not M.sparse:
                break
            try:
                solve = yield from self._inverse(self.K[1] - shift * M, definite)
            except np.linalg.LinAlgError:
                if not definite and nudge == _NUDGES[-1]:
                    raise
                continue
            term = "product", ("scalar", sign * unit), ("product", solve, self.M)
            return (yield from self._searched(term, solve))
        if self.M is IDENTITY:
            return None
        solve = yield from self._inverse(self.M[1], True)
        scale = (-1 if part.which == "smallest" else 1) / unit
        return (
            yield from self._searched(("product", ("scalar", scale), ("product", solve, self.K)))
        )

    def _inverse(self, T: Matrix, definite: bool) -> Generator[Any, Any, Term]:
        read: Any = "lower" if definite else "all"
        F = SparseFactor(T, read, DenseFactor) if T.sparse else DenseFactor(T, read)
        return (yield from terms.kept([("factor", F, False)], self.cluster))[0]

    def _searched(self, term: Term, solve: Term | None = None) -> Generator[Any, Any, Any]:
        A, goal = self.outline.replaced(term=term), self.goal
        weigh = None if self.M is IDENTITY else partial(terms.applied, self.M)
        bases = Bases(A, goal, True, self.cluster, weigh)
        start = bases.right.noise(goal.width)
        for _ in range(_ATTEMPTS):
            try:
                _, values, Y = yield from bases.converge(start)
            except NotFinite:
                raise NotConverged("products with A and b overflow; scale them alike") from None
            order = goal.ranked(values)
            X = bases.right.combined(Y[:, order[: goal.k]])
            for _ in range(_ATTEMPTS if solve else 1):
                X, w, R, error = yield from self._projected(X)
                if error <= bases.allowed:
                    return X, w, X
                if solve:  # A step of inverse iteration, in which the factor's errors do no harm
                    X = X - terms.applied(solve, R)
            start = bases.right.combined(Y[:, order[: goal.width]])
        raise NotConverged(
            f"the eigenvectors stalled at a relative residual of {error:.1e}; "
            "a larger tol=, or another sigma=, may help"
        )

    def _projected(self, X: Matrix) -> Generator[Any, Any, tuple[Matrix, Dense, Matrix, float]]:
        """The best vectors in the span of ``X``, their values, residuals and backward error."""
        from scipy.linalg import eigh

        X = yield keep(X)
        w, Y = eigh(*(yield tuple(X.H @ terms.applied(T, X) for T in (self.K, self.M))))
        X = X @ Y
        X, R = yield keep((X, terms.applied(self.K, X) - terms.applied(self.M, X) * w))
        # Rows are scaled alike, or a support by penalty would hide the errors in all the others.
        stiff, heavy, unit = self.sizes
        scales = np.sqrt(stiff + heavy * (abs(w) + unit))
        both = R / (scales + (scales == 0)), X * scales
        gaps, lengths = yield tuple(vector_norm(Z, 2, 0, False) for Z in both)
        return X, w, R, float(np.max(gaps / lengths))
