"""Conjugate gradients (Hestenes and Stiefel), for Hermitian positive definite systems."""

from __future__ import annotations

import itertools
import math
from collections.abc import Generator
from dataclasses import replace
from typing import Any

import numpy as np

from madlinq import client, counts
from madlinq.errors import NotConverged
from madlinq.linalg.descent import State, descend, descend_at_once
from madlinq.linalg.operands import prepared, require_system, solution, square
from madlinq.linalg.stalling import Progress, out_of_reach
from madlinq.matrix import Matrix, as_matrix, iterative, keep, zeros
from madlinq.matrix.labels import common
from madlinq.ops.checking import probes
from madlinq.ops.dtypes import inexact
from madlinq.ops.programs.retiling import align, conform, for_dense_work, retile
from madlinq.plan.sparse_tiling import ENTRY_BYTES
from madlinq.plan.stage import Phase
from madlinq.plan.tiling import Axis

_SMALL_BYTES = 128 << 20
"""A system that fits in this iterates inside one step. One core then beats scheduling for many."""
_ENTRIES_A_ROUND = 1 << 25
"""A round costs little beside products that read so many entries."""
_ENTRIES_A_CALL = 1 << 16
_TILES_A_ROUND = 512
_MARGIN = 0.99
"""The nodes aim below the goal, so that rounding cannot stop them where the client goes on."""
_SCIPYS_RTOL = 1e-5
_PLATEAU = 50
"""After so many iterations without progress, a cause is looked for."""
_SKEW = 1e-5
"""Less asymmetry than this may come from rounding, or from a file with six digits."""


@iterative(out=lambda A, b, *_: b._expr.layout)
def _cg(
    A: Matrix, b: Matrix, x: Matrix, M: Matrix | None, rtol: float | None, atol: float, most: int
) -> Generator[Any, Any, Any]:
    small = _is_small(A, M, b)
    if small:
        A, b, x, M = _whole(A), _whole(b), _whole(x), None if M is None else _whole(M)
    A = yield keep(A, copies=1)
    M = M if M is None else (yield keep(M, copies=1))
    # With the largest entry of b at 1, squares neither overflow nor underflow.
    largest = abs(b).max(axis=0, keepdims=True)
    scale = np.maximum(largest, np.finfo(b.dtype).tiny) + (largest == 0)
    b, x = b / scale, x * (largest > 0) / scale
    eps, asked = float(np.finfo(b.dtype).eps), rtol is not None or atol > 0
    rtol = min(eps**0.5, _SCIPYS_RTOL) if rtol is None else rtol
    b, x, r, scale = yield keep((b, x, b - A @ x, scale))
    goal: Any = np.maximum(rtol * _lengths(b), atol / scale)
    residual, length, target = yield _lengths(r), _lengths(b), goal
    length = length + (length == 0)
    run, used, restarts = descend_at_once if small else descend, 0, Progress(patience=2)
    # The recurrence drifts from the true residual, so only the true one may end the search.
    # That also vouches for every round that led to it.
    yield Phase.TRIAL
    for restart in itertools.count():
        if (residual <= target).all():
            break
        worst = np.max((residual / length)[~(residual <= target)])
        if restarts.stalled(worst, restart):
            rounding = probes.tolerance(b.dtype, len(b)) * (yield _lengths(abs(A) @ abs(x)))
            if (residual <= np.maximum(target, rounding)).all():
                yield from _require_regular(A, x, b - r)
                if asked:
                    raise out_of_reach("cg's relative residual", worst, "rtol", b.dtype)
                break
        # Below ε times where it began, the recurrence says nothing about the true residual.
        aim: Any = _MARGIN * np.maximum(goal, eps * _lengths(r))
        near, progress = np.maximum(target, eps * residual), Progress(_PLATEAU, since=used)
        nothing = zeros(aim.shape, aim.dtype, tile=aim.tile, block=aim.block)
        state = State(x, r, r, nothing, nothing)
        while not (residual <= near).all() or not np.isfinite(residual).all():
            worst = np.max((residual / length)[~(residual < near)])
            if used >= most or not np.isfinite(worst):
                raise NotConverged(
                    f"cg has a relative residual of {worst:.1e} after {used} iterations, not "
                    f"{rtol:.1e}; A must be Hermitian, and M=, rtol= or maxiter= may help"
                )
            if progress.stalled(worst, used):
                # Plateaus are common and pass, unless A has one of these faults.
                yield from _require_regular(A, state.x, b - state.r)
                yield from _require_hermitian(A, state.p, state.r)
                progress = Progress(_PLATEAU, best=progress.best, since=used)
            count = min(most - used, _burst(A, b, used, small))
            *made, aim = yield keep((*run(A, M, aim, *state[:-1], nothing, count=count), aim))
            state = State(*made)
            residual, taken = yield _lengths(state.r), state.taken
            used += max(1, int(taken.max()))
        x = state.x
        yield Phase.PROOF
        r = yield keep(b - A @ x)
        residual = yield _lengths(r)
        yield Phase.TRIAL
    yield Phase.PASSED
    return x * scale


def _require_regular(A: Matrix, x: Matrix, Ax: Matrix) -> Generator[Any, Any, None]:
    """A small residual means nothing if rounding the diagonal of ``A`` could cancel ``xᴴ A x``."""
    energy, weight = yield _dots(x, Ax).real, _weight(A, x)
    if not (energy >= np.finfo(x.dtype).eps * weight).all():
        wide = np.promote_types(x.dtype, float)
        raise NotConverged(
            f"cg stalled, for A is singular as far as {x.dtype} can tell; "
            + (f"use {wide}, or " if wide != x.dtype else "")
            + "pass a larger rtol=, or use lstsq"
        )


def _require_hermitian(A: Matrix, p: Matrix, r: Matrix) -> Generator[Any, Any, None]:
    skew, *weights = yield abs(_dots(p, A @ r) - _dots(A @ p, r)), _weight(A, p), _weight(A, r)
    if (skew > _SKEW * np.sqrt(weights).prod(axis=0)).any():
        raise NotConverged("cg stalled, for A is not Hermitian; use solve")


def _weight(A: Matrix, x: Matrix) -> Matrix:
    """The diagonal's share of ``xᴴ A x``, in which nothing cancels."""
    return _dots(x, abs(A.diagonal())[:, None] * x).real


def _dots(x: Matrix, y: Matrix) -> Matrix:
    return (x.conj() * y).sum(axis=0, keepdims=True)


def _lengths(x: Matrix) -> Any:
    return np.sqrt((x.conj() * x).real.sum(axis=0, keepdims=True))


def _is_small(A: Matrix, M: Matrix | None, b: Matrix) -> bool:
    matrices = [X._expr.layout for X in (A, M) if X is not None]
    entries = sum(layout.entries for layout in matrices) + 2 * len(State._fields) * b.size
    room_bytes = min(client.likely_cluster().block_bytes, _SMALL_BYTES)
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

    It ends when ``‖b − A x‖ ≤ max(rtol ‖b‖, atol)`` in each column. Given neither, it aims at 1e-5
    in single precision and 1.5e-8 in double, or as near as rounding allows. Computing it raises
    ``NotConverged`` if it stalls otherwise, or after ``maxiter`` iterations, by default ten a row.
    ``M`` is near ``A⁻¹``: a matrix, or a diagonal as a vector, such as ``1 / A.diagonal()``.
    """
    A, b = require_system(square(A), b)
    A, b = map(Matrix._with, (A, b), align([A._expr, b._expr], client.likely_cluster()))
    b = prepared(b, inexact(A.dtype, b.dtype), "b", check_finite=True)
    A = prepared(A, b.dtype, "A", check_finite=True)
    x = zeros(b.shape, b.dtype) if x0 is None else _beside(A, x0, "x0")
    if x.shape != b.shape:
        raise ValueError(f"x0 has shape {x.shape}, but b has {b.shape}")
    if M is not None:
        M = _beside(A, M, "M")
        if M.shape not in (A.shape, A.shape[:1]):
            raise ValueError(f"M has shape {M.shape}, but A has {A.shape}")
        M = _dense(M) if M.size == len(M) else _plain(square(M))
    rtol = None if rtol is None else float(rtol)
    if not ((rtol or 0) >= 0 and atol >= 0):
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
    expr = for_dense_work(x._expr, client.likely_cluster())
    if expr.layout.sparse or expr.layout.empty != "none":
        expr = conform(expr, replace(expr.layout, sparse=False, nnz=None, empty="none"))
    return Matrix(expr, 2)
