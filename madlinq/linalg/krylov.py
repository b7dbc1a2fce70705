"""What Krylov solvers share: their operands, the test of convergence, restarts and stalls."""

from __future__ import annotations

import itertools
import math
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from madlinq import counts
from madlinq.errors import NotConverged
from madlinq.linalg.operands import prepared, require_system, solution
from madlinq.linalg.recurrence import Method, advance
from madlinq.linalg.stalling import Stall, out_of_reach
from madlinq.matrix import Matrix, as_matrix, common_labels, iterative, keep, program
from madlinq.ops import Cluster, Phase, Tiles, inexact, probes

_SMALL_BYTES = 128 << 20
"""A system that fits in this iterates inside one step. One core then beats scheduling for many."""
_ENTRIES_A_ROUND = 1 << 25  # A round costs little beside products that read so many entries.
_ENTRIES_A_CALL = 1 << 16
_TILES_A_ROUND = 512
_PASSES = 10  # Over its vectors, in an iteration
_MARGIN = 0.99
"""The nodes aim below the goal, so that rounding cannot stop them where the client goes on."""
_SCIPYS_RTOL = 1e-5
_PLATEAU = 50  # After so many iterations without progress, a cause is looked for.


def iterate(
    method: Method, A: Any, b: Any, x0: Any, M: Any, rtol: Any, atol: float, maxiter: int | None
) -> Matrix:
    """The solution of ``A x = b`` by this method. The arguments are those of ``cg``."""
    A, b = require_system(A, b)
    b = prepared(b, inexact(A.dtype, b.dtype), "b", check_finite=True)
    A = prepared(A, b.dtype, "A", check_finite=True)
    x0, M = _beside(A, x0, "x0", "b", b.shape), _beside(A, M, "M", "A", A.shape, A.shape[:1])
    rtol = None if rtol is None else float(rtol)
    if not ((rtol or 0) >= 0 and atol >= 0):
        raise ValueError(f"rtol and atol must not be negative, but they are {rtol} and {atol}")
    most = 10 * len(A) if maxiter is None else counts.count("maxiter", maxiter, least=0)
    if not b.size:
        return solution(b, A, b)
    B, *squares = _aligned(_columns(b), A, *([M] if M is not None and M.shape[1] > 1 else []))
    algorithm: Any = partial(_converge, method)
    algorithm.__name__ = method.name
    start = iterative(pure=True, out=lambda A, M, B, *_, **__: B)(algorithm)
    X = start(*(*squares, M)[:2], B, x0, rtol, float(atol), most)
    return solution(X if b.ndim == 2 else X[:, 0], A, b)


def _beside(A: Matrix, x: Any, name: str, like: str, *shapes: tuple[int, ...]) -> Matrix | None:
    """``x``, which has a row for each unknown, checked and in the dtype of the system."""
    if x is None:
        return None
    x = as_matrix(x)
    if not np.can_cast(x.dtype, A.dtype, "same_kind"):
        raise TypeError(f"{name} is {x.dtype}, but A and b are real")
    if x.shape not in shapes:
        raise ValueError(f"{name} has shape {x.shape}, but {like} has {shapes[0]}")
    common_labels(A.col_labels, x.row_labels)
    return _columns(prepared(x, A.dtype, name, check_finite=True))


def _columns(x: Matrix) -> Matrix:
    return x if x.ndim == 2 else x[:, None]


@program(
    pure=True,
    axes="ik,ii->ik",
    fills=False,
    weight="map",
    out=lambda B, *squares: [B.like(), *map(replace, squares)],
)
def _aligned(B: Tiles, *squares: Tiles) -> tuple[Tiles, ...]:
    """The system as each round wants it, so that none need retile it. ``B`` becomes dense."""
    return B, *squares


def _converge(
    method: Method, A: Matrix, M: Matrix | None, b: Matrix, x0: Matrix | None,
    rtol: float | None, atol: float, most: int, cluster: Cluster,
) -> Generator[Any, Any, Any]:  # fmt: skip
    squares: tuple[Matrix, ...] = (A,) if M is None else (A, M)
    if width := _fused_width(squares, b, cluster):
        squares = tuple(X.retile(len(X), len(X)) for X in squares)
        b = b.retile((len(b), width), (len(b), width))
    squares = yield keep(squares, copies=1)
    A, M = squares[0], None if M is None else squares[1]
    # With the largest entry of b at 1, squares neither overflow nor underflow.
    largest = abs(b).max(axis=0, keepdims=True)
    scale = np.maximum(largest, np.finfo(b.dtype).tiny) + (largest == 0)
    b = b / scale
    x = 0 * b if x0 is None else 0 * b + x0 * (largest > 0) / scale
    b, x, r, scale = yield keep((b, x, b if x0 is None else b - A @ x, scale))
    eps, asked = float(np.finfo(b.dtype).eps), rtol is not None or atol > 0
    rtol = min(eps**0.5, _SCIPYS_RTOL) if rtol is None else rtol
    residual, length, floor = yield _lengths(r), _lengths(b), atol / scale
    goal, length = np.maximum(rtol * length, floor), length + (length == 0)
    used, restarts = 0, Stall(patience=2)
    # The recurrence drifts from the true residual, so only the true one may end the search.
    # That also vouches for every round that led to it.
    yield Phase.TRIAL
    for restart in itertools.count():
        if (residual <= goal).all():
            break
        worst = np.max((residual / length)[~(residual <= goal)])
        if restarts.stalled(worst, restart):
            rounding = probes.tolerance(b.dtype, len(b)) * (yield _lengths(abs(A) @ abs(x)))
            if (residual <= np.maximum(goal, rounding)).all():
                yield from method.diagnose(A, b, x, r)
                if asked:
                    raise out_of_reach(f"{method.name}'s relative residual", worst, "rtol", b.dtype)
                break
        # Below ε times where it began, the recurrence says nothing about the true residual.
        near, progress = np.maximum(goal, eps * residual), Stall(_PLATEAU, since=used)
        state = [x, r]
        while not (residual <= near).all() or not np.isfinite(residual).all():
            worst = np.max((residual / length)[~(residual < near)])
            if used >= most or not np.isfinite(worst):
                raise NotConverged(
                    f"{method.name} has a relative residual of {worst:.1e} after {used} "
                    f"iterations, not {rtol:.1e}; A must be {method.requires}, and M=, rtol= or "
                    "maxiter= may help"
                )
            if progress.stalled(worst, used):
                yield from method.diagnose(A, b, *state)  # Without a cause, plateaus pass.
                progress = Stall(_PLATEAU, best=progress.best, since=used)
            count = min(most - used, _burst(A, b, used, width > 0))
            made = advance(
                A, M, _MARGIN * near, *state, method=method, count=count, fused=width > 0
            )
            taken, rr, *state = yield keep(made)
            taken, rr = yield taken, rr
            residual, used = np.sqrt(rr), used + max(1, int(taken.max()))
        x = state[0]
        yield Phase.PROOF
        r = yield keep(b - A @ x)
        residual = yield _lengths(r)
        yield Phase.TRIAL
    yield Phase.PASSED
    return x * scale


def dots(x: Matrix, y: Matrix) -> Matrix:
    return (x.conj() * y).sum(axis=0, keepdims=True)


def _lengths(x: Matrix) -> Any:
    return np.sqrt(dots(x, x).real)


def _fused_width(squares: tuple[Matrix, ...], b: Matrix, cluster: Cluster) -> int:
    """How many right-hand sides iterate together in one step; none, if the system is too large.

    They share their reading of ``A``, which gains nothing once their vectors outweigh it.
    """
    entries = sum(X.layout.entries for X in squares)
    room = min(cluster.block_bytes, _SMALL_BYTES) / max(12, b.dtype.itemsize) - entries
    gainful = max(entries + 16 * _ENTRIES_A_CALL, _PASSES * len(b))
    return max(0, int(min(room, gainful) / (_PASSES * len(b))))


def _burst(A: Matrix, b: Matrix, used: int, fused: bool) -> int:
    """How many iterations to make before the next look."""
    entries = (A.layout.entries + _PASSES * len(b)) * b.shape[1]
    if fused:
        return math.ceil(8 * _ENTRIES_A_ROUND / (entries + _ENTRIES_A_CALL))
    # Unlike a single step, a program cannot stop at the goal, and what it does past that is wasted.
    tiles = A.layout.tiles * b.layout.cols.count
    return max(1, min(4 + used // 4, int(_ENTRIES_A_ROUND / entries), _TILES_A_ROUND // tiles))
