"""Running the recurrence of a Krylov method on the nodes, many iterations a round.

Each right-hand side has its own scalars. One that has met its goal takes steps of length zero from
then on, which lets a program go on without seeing any value.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from madlinq.matrix import program
from madlinq.ops import FLOPS_PER_ENTRY, Axis, Dense, Layout, Operation, Tiles, recut, tile_op

_CALLS_FLOPS = 1e6  # What BLAS could do in the time of one iteration's calls.

Vector = list[Any]
"""Some columns, as tiles from the top down, or as one array. Their scalars are a single row."""


@dataclass(frozen=True)
class Method:
    name: str
    step: Callable[..., tuple[Vector, ...]]
    """``step(space, going, ‖r‖², x, r, *own)`` gives the next ``x, r, *own``."""
    own: str
    """A ``v`` for each other vector that it carries, and an ``s`` for a scalar. They start at 0."""
    diagnose: Callable[..., Generator[Any, Any, Any]]
    """``diagnose(A, b, x, r, *own)`` raises if it finds the cause of a stall."""
    requires: str

    @property
    def token(self) -> str:
        return self.name


class Space:
    """All that a method sees of a system. ``A`` and ``M`` are given as rows of tiles or arrays."""

    def __init__(self, A: Sequence[Vector], M: Sequence[Vector] = (), *, arrays: bool = False):
        self._A, self._M, self.arrays = A, M, arrays

    def each(self, op: Operation, *vectors: Vector, **params: Any) -> Vector:
        """Apply an operation entry by entry."""
        call, count = op.kernel if self.arrays else op, max(map(len, vectors))
        return [call(*(x[i % len(x)] for x in vectors), **params) for i in range(count)]

    def dot(self, x: Vector, y: Vector) -> Vector:
        """The real part of ``xᴴ y``."""
        parts = self.each(_dot, x, y)
        return [_sum(*parts)] if len(parts) > 1 else parts

    def matvec(self, x: Vector) -> Vector:
        return _times(self._A, x)

    def precondition(self, r: Vector) -> Vector:
        """``M r``, where a single column stands for a diagonal; without an ``M``, ``r`` itself."""
        if self._M and sum(tile.shape[1] for tile in self._M[0]) < sum(x.shape[0] for x in r):
            return [d * x for (d,), x in zip(self._M, r, strict=True)]
        return _times(self._M, r) if self._M else r


def _times(A: Sequence[Vector], x: Vector) -> Vector:
    return [reduce(add, (a @ part for a, part in zip(row, x, strict=True))) for row in A]


def _run(method: Method, on: Space, count: int, goal: Vector, *state: Vector) -> list[Vector]:
    taken, x, r, *own = state
    rr = on.dot(r, r)
    for _ in range(count):
        going = on.each(_exceeds, rr, goal)
        if on.arrays and not going[0].any():
            break
        x, r, *own = method.step(on, going, rr, x, r, *own)
        taken, rr = on.each(_sum, taken, going), on.dot(r, r)
    return [taken, rr, x, r, *own]


def _state(A: Any, M: Any, goal: Any, x: Any, *_: Any, method: Method, **__: Any) -> list[Layout]:
    row = Layout(goal.rows, x.cols, goal.dtype)
    return [row if kind == "s" else Layout(x.rows, x.cols, x.dtype) for kind in "ssvv" + method.own]


@program(pure=True, name="krylov", axes="ii,i,.k,ik,ik,.k", fills=False, holds=4, out=_state)
def advance(
    A: Tiles, M: Tiles | None, goal: Tiles, x: Tiles, r: Tiles, *own: Tiles,
    method: Method, count: int, fused: bool,
) -> tuple[Tiles, ...]:  # fmt: skip
    """The iterations taken, ``‖r‖²`` and ``x, r, *own``, after at most ``count`` more iterations.

    If ``fused``, ``A`` and ``M`` are one block, and each column of tiles takes a single step.
    """
    out = tuple(map(Tiles.of, _state(A, M, goal, x, method=method)))
    given = (goal, out[0], x, r, *(own or out[4:]))
    squares = [A] if M is None else [A, recut(M, A.rows, A.cols if M.shape[1] > 1 else M.cols)]
    on = Space(*([[X[i, k] for k in range(X.grid[1])] for i in range(X.grid[0])] for X in squares))
    for j in range(x.grid[1]):
        columns = [[X[i, j] for i in range(X.grid[0])] for X in given]
        if fused:
            tiles = [tile for (tile,) in columns] + [X[0, 0] for X in squares]
            made = [[tile] for tile in _fused(*tiles, method=method, count=count)]
        else:
            made = _run(method, on, count, *columns)
        for X, column in zip(out, made, strict=True):
            for i, tile in enumerate(column):
                X[i, j] = tile
    return out


def _fused_flops(*forms: Any, count: int, **_: Any) -> float:
    likely = min(count, forms[2].shape[0])  # But for rounding, no more are ever needed.
    return float(likely * (_CALLS_FLOPS + FLOPS_PER_ENTRY * sum(form.entries for form in forms)))


@tile_op(
    pure=True,
    name="krylov",
    out=lambda *forms, method, count: tuple(x.fresh() for x in forms[: 4 + len(method.own)]),
    flops=_fused_flops,
    sparse=True,
    as_stored=True,
)
def _fused(*blocks: Any, method: Method, count: int) -> list[Dense]:
    vectors, carried = [[block] for block in blocks], 4 + len(method.own)
    on = Space(vectors[carried : carried + 1], vectors[carried + 1 :], arrays=True)
    return [x for (x,) in _run(method, on, count, *vectors[:carried])]


@tile_op(pure=True, blockwise="elements", like=2)
def axpy(a: Dense, x: Dense, y: Dense, sign: int = 1) -> Dense:
    return np.asarray(sign * a * x + y)


@tile_op(pure=True, blockwise="elements")
def ratio(x: Dense, y: Dense) -> Dense:
    """``x / y``, or zero where ``y`` is."""
    return np.asarray(np.divide(x, y, out=np.zeros(x.shape, x.dtype), where=y != 0))


@tile_op(pure=True, blockwise="elements")
def _exceeds(squares: Dense, goal: Dense) -> Dense:
    return np.asarray(~(np.sqrt(squares) <= goal), goal.dtype)


@tile_op(pure=True, blockwise="elements")
def _sum(*parts: Dense) -> Dense:
    return np.asarray(reduce(add, parts))


def _dot_blocks(X: Tiles, Y: Tiles) -> Tiles:
    out = X.blank(Layout(Axis.whole(1), X.cols, np.finfo(X.dtype).dtype))
    for j in range(X.grid[1]):
        out[0, j] = reduce(add, (_dot(X[i, j], Y[i, j]) for i in range(X.grid[0])))
    return out


@tile_op(
    pure=True,
    out=lambda x, _: x.fresh(rows=(1,), dtype=np.finfo(x.dtype).dtype),
    blocks=_dot_blocks,
)
def _dot(x: Dense, y: Dense) -> Dense:
    return np.asarray(np.vecdot(x.T, y.T).real[None])
