"""The ways to the top k: in one step, by block Lanczos, or from a full decomposition."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from madlinq.errors import NotConverged
from madlinq.linalg import operator_terms as terms
from madlinq.linalg.gram_schmidt import NotFinite
from madlinq.linalg.krylov_recurrence import step_room
from madlinq.linalg.lanczos import ROUNDING, SPREAD, Bases, Goal
from madlinq.linalg.lanczos_in_step import StepGoal, basis_size, in_step
from madlinq.linalg.operators import LinearOperator
from madlinq.linalg.stalling import Stall
from madlinq.matrix import Matrix, iterative, keep, zeros
from madlinq.ops import Cluster, inexact, probes

Triplets = tuple[Matrix, Matrix, Matrix]

_STEP_ENTRIES = 1 << 22
"""With more, blocks gain by reading the matrix less often."""


def top_k(algorithm: Callable[..., Any], A: Any, goal: Goal, *operands: Matrix) -> Triplets:
    """The lazy ``U, values, V`` of ``A`` that ``algorithm(*operands)`` finds."""
    dtype, k = inexact(A.dtype), goal.k
    shapes, dtypes = [(A.shape[0], k), (k,), (A.shape[1], k)], [dtype, np.finfo(dtype).dtype, dtype]
    search = iterative(pure=True, out=shapes, dtype=dtypes)(algorithm)
    U, values, V = search(*operands) if k else map(zeros, shapes, dtypes)
    return U, values, V


def searched(algorithm: Callable[..., Any], A: LinearOperator, goal: Goal, *more: Any) -> Triplets:
    """Likewise for ``algorithm(A, *more, goal, cluster)``, whose ``A`` has no labels."""
    dtype, count = inexact(A.dtype), len(more)
    term = A.checked(dtype, "A", check_finite=False)
    A = A.replaced(term=terms.outline(term)[0], dtype=dtype, row_labels=None, col_labels=None)

    def lanczos(*operands: Matrix, cluster: Cluster) -> Any:
        given = A.replaced(term=terms.holding([A.term], operands[count:])[0])
        return algorithm(given, *operands[:count], goal, cluster)

    return top_k(lanczos, A, goal, *more, *terms.matrices(term))


def search(
    A: LinearOperator, goal: Goal, cluster: Cluster, hermitian: bool = False
) -> Generator[Any, Any, Any]:
    """Descending singular values, or ascending eigenvalues, between their vectors."""
    A = A.replaced(term=(yield from terms.counted([A.term], cluster))[0])
    if made := (yield from quickly(A, goal, hermitian, cluster)):
        return made
    A = A.replaced(term=(yield from terms.kept([A.term], cluster))[0])
    bases = Bases(A, goal, hermitian, cluster)
    start = bases.right.noise(goal.width)
    progress = Stall(patience=2)
    try:
        for attempt in itertools.count():
            X, values, Y = yield from bases.converge(start)
            order = goal.ranked(values)
            top = order[: goal.k]
            top = top[np.argsort(-values[top], kind="stable")][:: -1 if hermitian else 1]
            U, V = bases.left.combined(X[:, top]), bases.right.combined(Y[:, top])
            U, V = yield keep((U, V))
            values = values[top].astype(np.finfo(A.dtype).dtype)
            error = yield from bases.residual(U, values, V)
            if error <= bases.allowed:
                break
            # A fault does not come back, but the rounding of very long sums does.
            if progress.stalled(error, attempt) and error <= probes.tolerance(
                A.dtype, max(A.shape)
            ):
                bases.settle(error)
                break
            start = bases.right.combined(Y[:, order[: goal.width]])
    except NotFinite:
        # Looking for such an entry at the outset would have cost a copy of the matrix.
        yield tuple(x.sum() for x in terms.matrices(A.checked(A.dtype, "A"))) or zeros(1)
        raise NotConverged(f"products with A overflow {A.dtype}; scale it down") from None
    return U, values, V


def quickly(
    A: LinearOperator, goal: Goal, hermitian: bool, cluster: Cluster, spread: float = SPREAD
) -> Generator[Any, Any, Any]:
    """The same from one step, if ``A`` fits in one and that succeeds; or else ``None``."""
    vectors = 2 * basis_size(goal.k) * min(A.shape) + 3 * goal.k * max(A.shape)
    entries, held = terms.entries(A.term), terms.matrices(*terms.in_one_block(A.term))
    fits = entries <= _STEP_ENTRIES and entries + vectors <= step_room(cluster, A.dtype)
    if not (held and fits and terms.is_explicit(A.term) and 2 * basis_size(goal.k) < min(A.shape)):
        return None
    (outline,) = terms.outline(A.term)
    products, seed = goal.maxiter * goal.width, np.random.default_rng(goal.seed).integers(2**63)
    tol = goal.tol or ROUNDING * float(np.finfo(A.dtype).eps)
    if tol < ROUNDING * np.finfo(A.dtype).eps:
        return None
    wanted = StepGoal(
        outline, A.shape, hermitian, goal.k, tol, products, int(seed), spread, goal.by_size
    )
    U, found, V = yield keep(in_step(*held, wanted=wanted), copies=1)
    values, norm = np.split((yield found)[:, 0], [-1])
    if not norm > 0:
        return None
    return (V[:, ::-1], values[::-1], V[:, ::-1]) if hermitian else (U, values, V)


def deflated(A: Matrix, goal: Goal, decompose: Callable[..., Any]) -> Triplets:
    """The top k from ``U, values, Vh = decompose(A)``, for a matrix too small for a search.

    That errs by ε times the largest value. But it does set the vectors of the large values apart,
    so the matrix is projected on the rest, and decomposed again. The values descend.
    """

    def deflate(A: Matrix) -> Generator[Any, Any, Any]:
        U, s, Vh = yield keep(decompose(A), copies=1)
        values = np.array((yield s))
        floor = float(np.finfo(A.dtype).eps) ** 2 * float(abs(values).max())
        rest = np.arange(len(values))
        while (largest := abs(values[rest]).max()) > floor:
            rest = rest[abs(values[rest]) < largest / SPREAD]
            if not (rest < goal.k).any():
                break
            # In the small tiles that A may have, each round would cost as much as the first.
            left, right = U[:, rest].retile(), Vh[rest].retile()
            X, s, Yh = yield keep(decompose(left.H @ (A @ right.H)), copies=1)
            values[rest] = yield s
            U[:, rest], Vh[rest] = left @ X, Yh @ right
            U, Vh = yield keep((U, Vh), copies=1)
        # Two values that were nearly equal may have changed places.
        top = np.argsort(-values, kind="stable")[: goal.k]
        return U[:, top], values[top], Vh[top].H

    return top_k(deflate, A, goal, A)
