"""Iterative refinement: an accurate solution from a factor that is only roughly right."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from madlinq.linalg.krylov_spaces import dots
from madlinq.matrix import Matrix, keep, program
from madlinq.ops import Axis, Layout, Phase, Tiles, recut

Map = Callable[[Matrix], Matrix]
Judge = Callable[[Matrix, Matrix, Matrix], Generator[Any, Any, tuple[float, bool, Matrix]]]

_FAST = 1 / 16
"""A step that gains less than this is followed by ones that remember it."""
_SPENT = 2.0**-20
"""After such a gain, rounding has spoilt the products of the corrections so far."""
_MOST_STEPS = 30
_PATIENCE = 3
"""So many steps must gain at a rate that would reach the goal in time."""


def refine(
    B: Matrix, times: Map, residual: Map, approximate: Map, judge: Judge, definite: bool = False
) -> Generator[Any, Any, tuple[Matrix, bool]]:
    """Within an iteration: ``X`` such that ``A X = B``, and whether it has passed.

    ``times(X)`` is ``A X``, ``residual(X)`` ``B − A X`` and ``approximate(R)`` nears ``A⁻¹ R``.
    ``judge(X, R, Z)`` gives the error of ``X`` over its goal, whether that will do if it can
    get no smaller, and the lazy correction ``Z``, which it keeps if it reads it.

    Plain steps go on while they gain fast. After that each minimises the residual over all the
    corrections so far, which is flexible GMRES in the form called GCR. If ``A`` should be
    ``definite`` it minimises the energy, as conjugate gradients do, and fails if that is negative.
    """
    X, basis = approximate(B), list[tuple[Matrix, Matrix]]()
    best, passed, least = X, False, [math.inf]
    slow, idle, began = False, 0, math.inf
    for left in reversed(range(_MOST_STEPS)):
        yield Phase.TRIAL
        X = yield keep(X)
        yield Phase.PROOF
        R = yield keep(residual(X))
        error, passes, Z = yield from judge(X, R, approximate(R))
        slow = slow or not error <= _FAST * least[-1]
        idle = 0 if error <= least[-1] / 2 else idle + 1
        if (passes, -error) > (passed, -least[-1]):
            best, passed = X, passes
        least.append(min(least[-1], error))
        done = passed and (idle > bool(basis) or error <= 1)
        if done or not math.isfinite(error) or _is_hopeless(least, left):
            break
        if slow:
            if error < _SPENT * began:
                basis, began = [], error
            yield Phase.TRIAL
            Z = yield keep(Z / largest(Z))
            W = yield keep(times(Z))
            basis.append((yield keep(_orthonormal(Z, W, basis, definite))))
            Z = sum(Y * dots(Y if definite else V, R) for Y, V in basis)  # type: ignore[assignment]
        X = X + Z
    yield Phase.PASSED
    return best, passed


def _is_hopeless(least: list[float], steps: int) -> bool:
    """Whether the rate of late, even doubled, would not do in so many more steps."""
    if len(least) <= _PATIENCE + 1:
        return False
    return least[-1] * math.pow(least[-1] / least[-1 - _PATIENCE], 2 * steps / _PATIENCE) > 1


def _orthonormal(
    Z: Matrix, W: Matrix, basis: list[tuple[Matrix, Matrix]], definite: bool
) -> tuple[Matrix, Matrix]:
    """With each column of ``W = A Z`` orthonormal to those before it, or to their ``Z``."""
    size = largest(W)
    Z, W = Z / size, W / size
    for Y, V in basis:
        share = dots(Y if definite else V, W)
        Z, W = Z - Y * share, W - V * share
    size = dots(Z if definite else W, W).real ** 0.5
    size = size + (size == 0)
    return Z / size, W / size


def largest(X: Matrix) -> Matrix:
    """The size of the largest entry of each column, or 1 where all are zero."""
    size = abs(X).max(axis=0, keepdims=True)
    result: Matrix = size + (size == 0)
    return result


def _widened(B: Layout, column: Layout, whole: bool) -> Layout:
    width = B.shape[1] + 1
    block = width if whole or B.cols.blocks == 1 else B.cols.block
    return Layout(B.rows, Axis.regular(width, block, block), np.result_type(B.dtype, column.dtype))


@program(pure=True, axes="i.,i.", fills=True, weight="map", out=_widened)
def beside(B: Tiles, column: Tiles, whole: bool) -> Tiles:
    """``B`` with one more column, and if ``whole`` with all of them in one block."""
    out = _widened(B.layout(), column.layout(), whole)
    both = Tiles.of(out.like(cols=Axis.of([*B.cols.cuts, (1,)])))
    for i, j in both.indices():
        both[i, j] = (B[i, j] if j < B.grid[1] else column[i, 0]).astype(out.dtype)
    return recut(both, out.rows, out.cols)
