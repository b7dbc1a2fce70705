"""What Krylov solvers share: their operands, the test of convergence, restarts and stalls."""

from __future__ import annotations

import itertools
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from madlinq import counts
from madlinq.errors import NotConverged
from madlinq.linalg import operator_terms as terms
from madlinq.linalg.krylov_recurrence import Method, Recurrence
from madlinq.linalg.krylov_spaces import dots
from madlinq.linalg.operands import prepared
from madlinq.linalg.operator_terms import IDENTITY, Term
from madlinq.linalg.operators import LinearOperator
from madlinq.linalg.stalling import Stall, out_of_reach
from madlinq.matrix import (
    Matrix,
    as_matrix,
    common_labels,
    iterative,
    keep,
    labelled,
    random,
    vector_norm,
    zeros,
)
from madlinq.ops import Cluster, Converging, Dense, Layout, Phase, inexact, probes

_MARGIN = 0.99
"""The nodes aim below the goal, so that rounding cannot stop them where the client goes on."""
_SCIPYS_RTOL = 1e-5
_PLATEAU = 50  # After so many iterations without progress, a cause is looked for.
_DRIFT = 100  # A recurrence whose residual is so far below the true one starts again.
_POWERS = 3


class Stopping(NamedTuple):
    rtol: float | None
    atol: float = 0.0
    maxiter: int | None = None
    strict: bool = True
    """If not, a search that falls short gives what it has, and does not raise."""


def iterate(
    method: Method, A: Any, b: Any, x0: Any, M: Any, limits: Stopping
) -> tuple[Matrix, Matrix]:
    """The solution of ``A x = b``, with the arguments of ``cg``, and a record of the search.

    That has the iterations, 1 if it converged, and the method's last two scalars at their largest.
    """
    A, b = LinearOperator(A), as_matrix(b)
    if not method.least_squares and A.shape[0] != A.shape[1]:
        raise ValueError(f"expected a square matrix, but the shape is {A.shape}")
    if b.shape[:1] != A.shape[:1]:
        raise ValueError(f"shapes {A.shape} and {b.shape} do not make a linear system")
    common_labels(A.row_labels, b.row_labels)
    n, dtype = A.shape[1], inexact(A.dtype, b.dtype)
    b, shape = prepared(b, dtype, "b", check_finite=True), (n, *b.shape[1:])
    x0 = None if x0 is None else _columns(_beside(A, as_matrix(x0), "x0", dtype, shape))
    both = A.checked(dtype, "A"), _preconditioner(A, M, dtype)
    rtol, atol, most, strict = limits
    rtol, atol = None if rtol is None else float(rtol), float(atol)
    if not ((rtol or 0) >= 0 and atol >= 0):
        raise ValueError(f"rtol and atol must not be negative, but they are {rtol} and {atol}")
    most = 10 * n if most is None else counts.count("maxiter", most, least=0)
    if not (b.size and n):
        return labelled(zeros(shape, dtype), A.col_labels, b.col_labels), as_matrix([0, 1.0, 0, 0])

    outline = terms.outline(*both)

    def algorithm(B: Matrix, x0: Matrix | None, *held: Matrix, cluster: Cluster) -> Any:
        given = yield from terms.counted(terms.holding(outline, held), cluster)
        on = Recurrence(method, given[0], given[1], B, n, cluster)
        return (yield from _Descent(on, Stopping(rtol, atol, most, strict)).run(B, x0, n, cluster))

    def results(B: Matrix, _: Any, *held: Matrix, cluster: Cluster) -> list[Any]:
        rows, width = zeros((n, B.shape[1]), dtype).layout.rows, B.layout.cols.block
        if outline[0][0] == "matrix":
            cols = held[0].layout.cols
            rows = cols if cols.block * width * dtype.itemsize <= cluster.block_bytes else rows
        return [Layout(rows, B.layout.cols, dtype), (4,)]

    algorithm.__name__ = method.name
    start = iterative(pure=True, out=results, dtype=[dtype, float])(algorithm)
    X, record = start(_columns(b), x0, *terms.matrices(*both))
    return labelled(X if b.ndim == 2 else X[:, 0], A.col_labels, b.col_labels), record


def _beside(A: LinearOperator, x: Any, name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
    """``x``, which has a row for each unknown, checked and in the dtype of the system."""
    if not np.can_cast(x.dtype, dtype, "same_kind"):
        raise TypeError(f"{name} is {x.dtype}, but A and b are real")
    if x.shape != shape:
        raise ValueError(f"{name} has shape {x.shape}, but must have {shape}")
    common_labels(A.col_labels, x.row_labels)
    return prepared(x, dtype, name, True) if isinstance(x, Matrix) else x.checked(dtype, name)


def _preconditioner(A: LinearOperator, M: Any, dtype: np.dtype[Any]) -> Term:
    n = A.shape[1]
    if M is None:
        return IDENTITY
    if len(np.shape(M)) == 1:
        return "diagonal", _columns(_beside(A, as_matrix(M), "M", dtype, (n,)))
    term: Term = _beside(A, LinearOperator(M), "M", dtype, (n, n))
    return term


def _columns(x: Matrix) -> Matrix:
    return x if x.ndim == 2 else x[:, None]


class _Descent:
    """The recurrence drifts from the true residual, so only the true one may end the search.

    That also vouches for every round that led to it. Each start solves for a correction.
    """

    def __init__(self, on: Recurrence, limits: Stopping) -> None:
        self.on, self.method, self.limits = on, on.method, limits
        self.used, self.record = 0, np.zeros(2)
        self._first = 0.0

    def run(
        self, B: Matrix, x0: Matrix | None, n: int, cluster: Cluster, again: bool = False
    ) -> Generator[Any, Any, Any]:
        on, (rtol, atol, _, strict) = self.on, self.limits
        on.A, on.M = yield from terms.kept((on.A, on.M), cluster)
        self.A, self.eps, unit = on.A, float(np.finfo(B.dtype).eps), 1.0
        if self.method.least_squares:
            unit = yield from self._to_norm_one(n, B.dtype)
        # With each column of b of length 1, squares neither overflow nor underflow.
        b = on.tiled(B)
        length = vector_norm(b, 2, 0, True)
        scale = np.maximum(length, np.finfo(b.dtype).tiny) + (length == 0)
        b, x = b / scale, on.tiled(zeros((n, b.shape[1]), b.dtype))
        if x0 is not None:
            x = on.tiled(x + x0 * unit * (length > 0) / scale)
        r = b if x0 is None else on.tiled(b - self._times(self.A, x))
        known = x0 is None and not self.method.least_squares
        size = length / scale if known else self._size(r)
        b, x, r, scale, length, size = yield keep((b, x, r, scale, length, size))
        self.rtol = min(self.eps**0.5, _SCIPYS_RTOL) if rtol is None else rtol
        residual, length, floor = yield size, length / scale, atol / scale
        self.goal, self.length = np.maximum(self.rtol * length, floor), length + (length == 0)
        restarts, converged = Stall(patience=2), True
        yield Phase.TRIAL
        try:
            for restart in itertools.count():
                if (residual <= self.goal).all():
                    break
                if restarts.stalled(self._worst(residual, self.goal), restart):
                    yield from self._judge_stall(b, x, r, residual)
                    break
                self._require_hope(residual, self.goal)
                x = yield from self._descend(b, x, r, size, residual, restart)
                yield Phase.PROOF
                r = on.tiled(b - self._times(self.A, x))
                residual = yield (size := self._size(r))
                yield Phase.TRIAL
        except NotConverged:
            if not again and (yield from self._rescaled(n, b.dtype)):
                return (yield from _Descent(on, self.limits).run(B, x0, n, cluster, again=True))
            if strict:
                raise
            converged = False
        yield Converging(self.used, np.max(residual / self.length, initial=0), self._aim())
        yield Phase.PASSED
        with np.errstate(all="ignore"):  # The square of a norm may be out of range.
            squares = self.record * np.power(unit, [2, -2])
        return x * (scale / unit), np.array([self.used, converged, *squares])

    def _descend(
        self, b: Matrix, x: Matrix, r: Matrix, size: Matrix, residual: Dense, restart: int
    ) -> Generator[Any, Any, Matrix]:
        """A better ``x``, from one start of the recurrence."""
        # Below ε times where it began, the recurrence says nothing about the true residual.
        near = np.maximum(self.goal, self.eps * residual)
        if restart:
            near = np.where(residual <= near, near, np.minimum(near, residual / 4))
        state, progress = [size, x, r], Stall(_PLATEAU, since=self.used)
        first, most = self.used, self.limits.maxiter or 0
        while not (residual <= near).all() and self.used < most:
            worst = self._worst(residual, near)
            yield Converging(self.used, worst, self._aim())
            if np.isfinite(worst) and progress.stalled(worst, self.used):
                yield from self._diagnose(b, *state[1:3])  # Without a cause, plateaus pass.
                if not self.method.require_regular:
                    true = yield self._size(b - self._times(self.A, state[1]))
                    if (true > _DRIFT * np.maximum(residual, near)).any():
                        break
                progress = Stall(_PLATEAU, best=progress.best, since=self.used)
            self._require_hope(residual, near)
            count = min(most - self.used, self.on.burst(b, self.used))
            made = self.on.advance(_MARGIN * near, state, count, self.used == first)
            taken, *state = yield keep(made)
            noted = state[-2:] if self.method.least_squares else []
            taken, residual, *last = yield taken, state[0], *noted
            self.used += max(1, int(taken.max()))
            self.record = np.maximum(self.record, [x.max() for x in last] or 0)
        return state[1]

    def _aim(self) -> float:
        return float(np.min(self.goal / self.length, initial=np.inf))

    def _worst(self, residual: Dense, goal: Dense) -> Any:
        return np.max((residual / self.length)[~(residual <= goal)])

    def _require_hope(self, residual: Dense, goal: Dense) -> None:
        worst = self._worst(residual, goal)
        self._first = self._first or worst
        if self.used >= (self.limits.maxiter or 0) or not worst <= self._first / self.eps:
            raise NotConverged(
                f"{self.method.name} has a relative residual of {worst:.1e} after {self.used} "
                f"iterations, not {self.rtol:.1e}; {self.method.advice}"
            )

    def _judge_stall(
        self, b: Matrix, x: Matrix, r: Matrix, residual: Dense
    ) -> Generator[Any, Any, None]:
        """Raise, unless only rounding is left and no tolerance was asked for."""
        name, worst = self.method.name, self._worst(residual, self.goal)
        sizes = magnitude(self.A, x)
        rounding = probes.tolerance(b.dtype, len(b)) * (yield _lengths(sizes))
        if self.method.least_squares:
            lengths = yield _lengths(r)
            rounding = np.maximum(
                rounding / (lengths + self.eps), probes.tolerance(b.dtype, len(b))
            )
        yield from self._diagnose(b, x, r)
        # A singular system has a small residual too, if x is large enough.
        trusted = (self.method.require_regular and self.A[0] == "matrix") or worst <= self.eps**0.25
        if not (trusted and (residual <= np.maximum(self.goal, rounding)).all()):
            raise NotConverged(
                f"{name} stalled or broke down at a relative residual of {worst:.1e}, after "
                f"{self.used} iterations; A may be singular, or {self.method.advice}"
            )
        if self.limits.rtol is not None or self.limits.atol > 0:
            raise out_of_reach(f"{name}'s relative residual", worst, "rtol", b.dtype)

    def _diagnose(self, b: Matrix, x: Matrix, r: Matrix) -> Generator[Any, Any, None]:
        """Raise if the cause of a stall is found."""
        method = self.method
        if method.hermitian and not (yield from is_hermitian(self.A, len(x), x.dtype)):
            raise NotConverged(f"{method.name} stalled, for A is not Hermitian; use gmres or solve")
        if method.require_regular and self.A[0] == "matrix":
            yield from method.require_regular(self.A[1], b, x, r)

    def _times(self, A: Term, x: Matrix) -> Matrix:
        y: Matrix = terms.applied(A, x).astype(x.dtype)
        return y

    def _size(self, r: Matrix) -> Any:
        """``‖r‖``; or in least squares the cosine between ``r`` and ``A``, if that is less."""
        length = _lengths(r)
        if not self.method.least_squares:
            return length
        cosine = _lengths(self._times(terms.adjoint(self.A), r)) / (length + (length == 0))
        return np.minimum(length, cosine)

    def _rescaled(self, n: int, dtype: np.dtype[Any]) -> Generator[Any, Any, bool]:
        """Bring ``A M`` to a size near 1, if the squares of its products are out of range."""
        y = self._times(self.A, self._times(self.on.M, noise((n, 1), dtype)))
        size, most = float((yield abs(y).max())), float(np.finfo(dtype).max) ** (1 / 3)
        if extreme := 0 < size < 1 / most or most < size < np.inf:
            self.on.scale(1 / size)
        return extreme

    def _to_norm_one(self, n: int, dtype: np.dtype[Any]) -> Generator[Any, Any, float]:
        """Divide ``A`` by an estimate of its norm, from below, and give that."""
        v, A = noise((n, 1), dtype), self.A
        for _ in range(2 * _POWERS):
            v, A = self._times(A, v), terms.adjoint(A)
            length = vector_norm(v, 2, None, False)
            v = v / (length + (length == 0))
        norm = float((yield length)) or 1.0
        self.A = self.on.A = "product", ("scalar", 1 / norm), self.A
        return norm


def noise(shape: tuple[int, ...], dtype: np.dtype[Any], seed: int = 0) -> Matrix:
    """Entries from −2 to 2."""
    drawn: Matrix = 4 * random(shape, seed=seed, dtype=np.finfo(dtype).dtype) - 2
    return drawn.astype(dtype)


def magnitude(A: Term, x: Matrix) -> Any:
    """About ``|A| |x|``, to which the rounding of ``A x`` is proportional."""
    if not terms.is_explicit(A):
        return abs(terms.applied(A, x * noise(x.shape, x.dtype)))
    return terms.applied(terms.mapped(A, lambda leaf: (leaf[0], abs(leaf[1]))), abs(x))


def is_hermitian(A: Term, n: int, dtype: np.dtype[Any]) -> Generator[Any, Any, bool]:
    """Less asymmetry than is allowed here may come from a file with six digits."""
    X = noise((n, 4), dtype)
    Y = terms.applied(A, X)
    small, size = yield X.H @ Y, vector_norm(Y, 2, None, False)
    return not abs(small - small.conj().T).max() > max(1e-5, np.finfo(dtype).eps ** 0.5) * size


def _lengths(x: Matrix) -> Any:
    return np.sqrt(dots(x, x).real)
