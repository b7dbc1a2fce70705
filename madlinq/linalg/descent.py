"""The recurrence of conjugate gradients, many iterations at a time.

Each right-hand side has its own scalars, so those are rows. A column that has met its goal takes
steps of length zero from then on, which lets a program go on without seeing any value.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from madlinq.matrix import program
from madlinq.ops.blocks import Block, Dense
from madlinq.ops.operation import FLOPS_PER_ENTRY, Operation, tile_op
from madlinq.ops.programs.retiling import ONE
from madlinq.ops.tile import Tiles
from madlinq.plan.tile_type import TileType
from madlinq.plan.tiling import Layout

_CALLS_FLOPS = 1e6  # What BLAS could do in the time of one iteration's calls.


class State(NamedTuple):
    """The solution, its residual, the last direction and ``rᴴ M r``, and the steps taken."""

    x: Any
    r: Any
    p: Any
    last: Any
    taken: Any


class _Algebra(NamedTuple):
    """How to work on ``Tiles``, or on arrays. ``each`` applies an operation entry by entry."""

    times: Callable[[Any, Any], Any]
    dot: Callable[[Any, Any], Any]
    each: Callable[..., Any]


def _iterate(algebra: _Algebra, A: Any, M: Any, goal: Any, state: State) -> State:
    times, dot, each = algebra
    x, r, p, last, taken = state
    z = r if M is None else times(M, r)
    rr = dot(r, r)
    rz = rr if M is None else dot(r, z)
    # p = z + β p, where β is rᴴ z over the last such
    p = each(_turned, z, p, rz, last)
    q = times(A, p)
    # α = rᴴ z / pᴴ A p
    step, last, taken = each(_step, rr, rz, dot(p, q), goal, taken, preconditioned=M is not None)
    # x = x + α p, and r = r − α A p
    x, r = each(_moved, x, r, p, q, step)
    return State(x, r, p, last, taken)


@program(pure=True, out=lambda A, M, goal, *state, **_: list(state))
def descend(A: Tiles, M: Tiles | None, goal: Tiles, *state: Tiles, count: int) -> tuple[Tiles, ...]:
    """The state after ``count`` more iterations."""
    now = State(*state)
    for _ in range(count):
        now = _iterate(_TILES, A, M, goal, now)
    return tuple(now)


@program(pure=True, out=lambda A, M, goal, *state, **_: list(state))
def descend_at_once(
    A: Tiles, M: Tiles | None, goal: Tiles, *state: Tiles, count: int
) -> tuple[Tiles, ...]:
    """The same in a single step, where each matrix is one block."""
    given = (*state, goal, A) if M is None else (*state, goal, A, M)
    for grid, tile in zip(state, _descend(*(X[0, 0] for X in given), count=count), strict=True):
        grid[0, 0] = tile
    return state


def _descent_flops(*forms: TileType, count: int) -> float:
    likely = min(count, forms[0].shape[0])  # But for rounding, no more are ever needed.
    return likely * (_CALLS_FLOPS + FLOPS_PER_ENTRY * sum(form.entries for form in forms))


@tile_op(
    pure=True,
    name="cg",
    out=lambda *forms, count: tuple(form.fresh() for form in forms[:5]),
    flops=_descent_flops,
    sparse=True,
    as_stored=True,
)
def _descend(*blocks: Block, count: int) -> State:
    state, (goal, A, M) = State(*blocks[:5]), (*blocks, None)[5:8]
    for _ in range(count):
        state = _iterate(_ARRAYS, A, M, goal, state)
        if not state.last.any():
            break
    return state


@tile_op(pure=True, name="cg", blockwise="elements")
def _turned(z: Dense, p: Dense, rz: Dense, last: Dense) -> Dense:
    return np.asarray(z + _ratio(rz, last, last > 0) * p)


@tile_op(pure=True, name="cg", out=lambda rr, *_, **__: (rr.fresh(),) * 3, blockwise="elements")
def _step(
    rr: Dense, rz: Dense, curvature: Dense, goal: Dense, taken: Dense, preconditioned: bool
) -> tuple[Dense, Dense, Dense]:
    going = ~(np.sqrt(rr) <= goal)
    if (going & (np.minimum(curvature, rz) <= 0)).any():
        raise LinAlgError(f"{'A or M' if preconditioned else 'A'} is not positive definite")
    return _ratio(rz, curvature, going), rz * going, taken + going


@tile_op(pure=True, name="cg", out=lambda x, *_: (x.fresh(),) * 2, blockwise="elements")
def _moved(x: Dense, r: Dense, p: Dense, q: Dense, step: Dense) -> tuple[Dense, Dense]:
    return x + step * p, r - step * q


def _ratio(x: Dense, y: Dense, wanted: Dense) -> Dense:
    return np.asarray(np.divide(x, y, out=np.zeros(x.shape, x.dtype), where=wanted))


def _dots(X: Tiles, Y: Tiles) -> Tiles:
    out = X.blank(Layout(ONE, X.cols, np.finfo(X.dtype).dtype))
    for j in range(X.grid[1]):
        out[0, j] = reduce(add, (_dot(X[i, j], Y[i, j]) for i in range(X.grid[0])))
    return out


@tile_op(
    pure=True,
    name="cg",
    out=lambda x, _: x.fresh(rows=(1,), dtype=np.finfo(x.dtype).dtype),
    blocks=_dots,
)
def _dot(x: Dense, y: Dense) -> Dense:
    return np.asarray(np.vecdot(x.T, y.T).real[None])


def _times(A: Tiles, X: Tiles) -> Tiles:
    """``A X``, where a single column stands for a diagonal matrix."""
    Y = Tiles.zeros(X)
    for i, j in Y.indices():
        if A.shape[1] == 1:
            Y[i, j] = A[i, 0] * X[i, j]
        else:
            for k in range(A.grid[1]):
                Y[i, j] += A[i, k] @ X[k, j]
    return Y


def _each(op: Operation, *grids: Tiles, **params: Any) -> Any:
    outs: list[Tiles] = []
    for at in grids[0].indices():
        made = op(*(X.broadcast(*at) for X in grids), **params)
        tiles = made if isinstance(made, tuple) else (made,)
        outs = outs or [Tiles.zeros(grids[0]) for _ in tiles]
        for out, tile in zip(outs, tiles, strict=True):
            out[at] = tile
    return outs if len(outs) > 1 else outs[0]


_TILES = _Algebra(_times, _dots, _each)
_ARRAYS = _Algebra(
    lambda a, x: a * x if a.shape[1] == 1 else a @ x,
    _dot.kernel,
    lambda op, *arrays, **params: op.kernel(*arrays, **params),
)
