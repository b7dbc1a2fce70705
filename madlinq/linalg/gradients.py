"""Conjugate gradients (Hestenes and Stiefel), for Hermitian positive definite systems."""

from __future__ import annotations

import math
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np

from madlinq import client, counts
from madlinq.errors import NotConverged
from madlinq.linalg.descent import State, descend, descend_at_once
from madlinq.linalg.operands import prepared, solution, square, system
from madlinq.matrix import Matrix, as_matrix, iterative, keep, zeros
from madlinq.matrix.labels import common
from madlinq.ops.stages.retiling import conform, for_dense_work, retile
from madlinq.plan.balance import ENTRY_BYTES
from madlinq.plan.tiling import Axis

_SMALL_BYTES = 128 << 20
"""A system that fits in this iterates inside one step. One core then beats scheduling for many."""
_ENTRIES_A_ROUND = 1 << 25
"""A round costs little beside products that read so many entries."""
_ENTRIES_A_CALL = 1 << 16
_TILES_A_ROUND = 512
_MARGIN = 0.99
"""The nodes aim below the goal, so that rounding cannot stop them where the client goes on."""


@iterative(out=lambda A, b, *_: b._expr.layout)
def _cg(
    A: Matrix, b: Matrix, x: Matrix, M: Matrix | None, rtol: float, atol: float, most: int
) -> Generator[Any, Any, Any]:
    small = _is_small(A, M, b)
    if small:
        A, b, x, M = _whole(A), _whole(b), _whole(x), None if M is None else _whole(M)
    A = yield keep(A, copies=1)
    M = M if M is None else (yield keep(M, copies=1))
    # With the largest entry of b at 1, squares neither overflow nor underflow.
    largest = abs(b).max(axis=0, keepdims=True)
    scale = largest + (largest == 0)
    b, x = b / scale, x * (largest > 0) / scale
    goal: Any = np.maximum(rtol * _lengths(b), atol / scale)
    b, x, r, scale, goal, aim = yield keep((b, x, b - A @ x, scale, goal, _MARGIN * goal))
    residual, length, goal = yield _lengths(r), _lengths(b), goal
    nothing, used = zeros(aim.shape, aim.dtype, tile=aim.tile, block=aim.block), 0
    run = descend_at_once if small else descend
    # The recurrence drifts from the true residual, so only the true one may end the search.
    while not (residual <= goal).all():
        state = State(x, r, r, nothing, nothing)
        while (going := ~(residual <= goal)).any():
            if used >= most or not np.isfinite(residual).all():
                worst = np.max(residual[going] / length[going])
                raise NotConverged(
                    f"cg has a relative residual of {worst:.1e} after {used} iterations, not "
                    f"{rtol:.1e}; A must be Hermitian, and M= or maxiter= may help"
                )
            count = min(most - used, _burst(A, b, used, small))
            state = State(*(yield keep(run(A, M, aim, *state[:-1], nothing, count=count))))
            residual, taken = yield _lengths(state.r), state.taken
            used += max(1, int(taken.max()))
        x = state.x
        r = yield keep(b - A @ x)
        residual = yield _lengths(r)
    return x * scale


def _lengths(x: Matrix) -> Any:
    return np.sqrt((x.conj() * x).real.sum(axis=0, keepdims=True))


def _is_small(A: Matrix, M: Matrix | None, b: Matrix) -> bool:
    matrices = [X._expr.layout for X in (A, M) if X is not None]
    entries = sum(layout.entries for layout in matrices) + 2 * len(State._fields) * b.size
    room_bytes = min(client.block_limit_bytes() or _SMALL_BYTES, _SMALL_BYTES)
    return entries * max(ENTRY_BYTES, b.dtype.itemsize) <= room_bytes


def _whole(x: Matrix) -> Matrix:
    return x._with(retile(x._expr, *map(Axis.whole, x.shape)))


def _burst(A: Matrix, b: Matrix, used: int, small: bool) -> int:
    """How many iterations to make before the next look."""
    layout = A._expr.layout
    entries = (layout.entries + 10 * len(b)) * b.shape[1]
    if small:
        return math.ceil(8 * _ENTRIES_A_ROUND / (entries + _ENTRIES_A_CALL))
    # Unlike a single step, a program cannot stop at the goal, and what it does past that is wasted.
    tiles = layout.tiles * b._expr.layout.cols.count
    return max(1, min(4 + used // 4, int(_ENTRIES_A_ROUND / entries), _TILES_A_ROUND // tiles))


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float | None = None,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
) -> Matrix:
    """Solve ``A x = b`` by products with ``A`` alone, so that a sparse one stays sparse.

    It ends when ``‖b − A x‖ ≤ max(rtol ‖b‖, atol)`` in each column; ``rtol`` defaults to √ε. After
    ``maxiter`` iterations, by default ten for each row, computing it raises ``NotConverged``. ``M``
    is near ``A⁻¹``: a matrix, or a diagonal as a vector, such as ``1 / A.diagonal()``.
    """
    A, b = system(A, b, check_finite=True)
    A = prepared(A, b.dtype, "A", check_finite=True)
    x = zeros(b.shape, b.dtype) if x0 is None else _beside(A, x0, "x0")
    if x.shape != b.shape:
        raise ValueError(f"x0 has shape {x.shape}, but b has {b.shape}")
    if M is not None:
        M = _beside(A, M, "M")
        if M.shape not in (A.shape, A.shape[:1]):
            raise ValueError(f"M has shape {M.shape}, but A has {A.shape}")
        M = _dense(M) if M.size == len(M) else _plain(square(M))
    rtol = float(np.finfo(b.dtype).eps ** 0.5 if rtol is None else rtol)
    if not (rtol >= 0 and atol >= 0):
        raise ValueError(f"rtol and atol must not be negative, but they are {rtol} and {atol}")
    most = 10 * A.shape[0] if maxiter is None else counts.count("maxiter", maxiter, least=0)
    X = _cg(_plain(A), _dense(b), _dense(x), M, rtol, float(atol), most) if b.size else _plain(b)
    return solution(X if b.ndim == 2 else X[:, 0], A, b)


def _beside(A: Matrix, x: Any, name: str) -> Matrix:
    """``x``, which has a row for each unknown, checked and in the dtype of the system."""
    given = as_matrix(x)
    if not np.can_cast(given.dtype, A.dtype, "same_kind"):
        raise TypeError(f"{name} is {given.dtype}, but A and b are real")
    common(A.col_labels, given.row_labels)
    return prepared(given, A.dtype, name, check_finite=True)


def _plain(x: Matrix) -> Matrix:
    """In two dimensions, and without labels."""
    return Matrix(x._expr, 2)


def _dense(x: Matrix) -> Matrix:
    expr = for_dense_work(x._expr, client.block_limit_bytes())
    if expr.layout.sparse or expr.layout.empty != "none":
        expr = conform(expr, replace(expr.layout, sparse=False, nnz=None, empty="none"))
    return Matrix(expr, 2)
