"""All that a Krylov method sees of a system, on arrays, on tiles, or on lazy matrices.

A vector is some columns, and a scalar is a row with an entry for each. Both have NumPy's operators.
A column that has met its goal takes steps of length zero from then on, which lets a program go on
without seeing any value.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from madlinq.backend.blas import axpy
from madlinq.linalg import operator_terms as terms
from madlinq.linalg.operator_terms import IDENTITY, Term
from madlinq.matrix import Matrix
from madlinq.ops import Axis, Dense, Layout, Operation, Tiles, tile_op
from madlinq.ops.reductions import combine

Vector = Any


class Space:
    """On lazy matrices. ``size`` is the norm of the residual, as far as the method knows."""

    def __init__(self, A: Term, M: Term, goal: Vector, size: Vector, count: int) -> None:
        self._A, self._M, self._goal = A, M, goal
        self.size, self.left, self.taken = size, count, 0 * size
        self.preconditioned = M != IDENTITY if M[0] == "scalar" else True

    def iterations(self, most: int | None = None) -> Iterator[Vector]:
        """For each iteration, 1 in the columns that are still going and 0 in the others."""
        for _ in range(min(self.left, most or self.left)):
            self._going = self.each(_exceeds, self.size, self._goal)
            if self._ended():
                return
            self.left, self.taken = self.left - 1, self.taken + self._going
            yield self._going

    def _ended(self) -> bool:
        return False

    def reached(self, size: Vector) -> None:
        """Note the size after an iteration. Zero asks for a new start, as after a breakdown."""
        self.size = self.each(_chosen, size, self.size, self._going)

    def each(self, op: Operation, *vectors: Vector, **params: Any) -> Vector:
        """Apply an operation entry by entry."""
        return op(*vectors, **params)

    def matvec(self, x: Vector) -> Vector:
        return self._times(self._A, x)

    def rmatvec(self, x: Vector) -> Vector:
        return self._times(terms.adjoint(self._A), x)

    def precondition(self, r: Vector) -> Vector:
        """``M r``; without an ``M``, ``r`` itself."""
        return self._times(self._M, r) if self.preconditioned else r

    def _times(self, term: Term, x: Vector) -> Vector:
        return terms.applied(term, x).astype(x.dtype)

    def dot(self, x: Vector, y: Vector, real: bool = False) -> Vector:
        """``xᴴ y``, or its real part."""
        return dots(x, y).real if real else dots(x, y)

    def norm(self, x: Vector) -> Vector:
        return np.sqrt(self.dot(x, x, real=True))

    def ratio(self, x: Vector, y: Vector) -> Vector:
        """``x / y``, or zero where the scalar ``y`` is."""
        return self.each(ratio, x, y)

    def add(self, y: Vector, a: Vector, x: Vector) -> Vector:
        """``y + a x``. This may overwrite ``y``."""
        return self.each(_axpy, y, a, x)

    def scale_add(self, a: Vector, y: Vector, x: Vector) -> Vector:
        """``a y + x``. This may overwrite ``y``."""
        return self.each(_axpy, x, a, y)


class InArrays(Space):
    """Within one step, where the loop can end as soon as every column has met its goal."""

    def _ended(self) -> bool:
        if not self._going.any() or not np.isfinite(self.size).all():
            self.left = 0
        return not self.left

    def each(self, op: Operation, *vectors: Vector, **params: Any) -> Vector:
        return op.kernel(*vectors, **params)

    def _times(self, term: Term, x: Vector) -> Vector:
        y = terms.applied(term, x)
        return x.copy() if y is x else np.ascontiguousarray(y, x.dtype)

    def dot(self, x: Vector, y: Vector, real: bool = False) -> Vector:
        return _dot.kernel(x, y, real)

    def add(self, y: Vector, a: Vector, x: Vector) -> Vector:
        if a.size == 1:
            axpy(a.item(), x, y)
        else:
            y += a * x
        return y

    def scale_add(self, a: Vector, y: Vector, x: Vector) -> Vector:
        y *= a
        y += x
        return y


class TileColumn(NDArrayOperatorsMixin):
    """Tiles from the top down. A single one is broadcast."""

    def __init__(self, tiles: Sequence[Any]) -> None:
        self.tiles = tiles

    def __array_ufunc__(self, ufunc: np.ufunc, _: str, *operands: Any) -> TileColumn:
        return _by_tile(ufunc, operands)


def _by_tile(function: Callable[..., Any], operands: Sequence[Any], **params: Any) -> TileColumn:
    parts = [x.tiles if isinstance(x, TileColumn) else [x] for x in operands]
    places = range(max(map(len, parts)))
    return TileColumn([function(*(x[i % len(x)] for x in parts), **params) for i in places])


class OnTiles(Space):
    """Within a program. Each term is a ``Tiles``: a square matrix, or a diagonal."""

    def each(self, op: Operation, *vectors: Vector, **params: Any) -> Vector:
        return _by_tile(op, vectors, **params)

    def _times(self, term: Term, x: Vector) -> Vector:
        kind, A = term
        if kind == "diagonal":
            return TileColumn([A[i, 0] * part for i, part in enumerate(x.tiles)])
        rows = [[A[i, k] @ part for k, part in enumerate(x.tiles)] for i in range(A.grid[0])]
        return TileColumn([reduce(add, row) for row in rows])

    def dot(self, x: Vector, y: Vector, real: bool = False) -> Vector:
        parts = self.each(_dot, x, y, real=real).tiles
        return TileColumn([combine(*parts, how=np.add)] if len(parts) > 1 else parts)


def dots(x: Matrix, y: Matrix) -> Matrix:
    return (x.conj() * y).sum(axis=0, keepdims=True)


@tile_op(pure=True, name="axpy", blockwise="elements")
def _axpy(y: Dense, a: Dense, x: Dense) -> Dense:
    return np.asarray(a * x + y)


@tile_op(pure=True, blockwise="elements")
def ratio(x: Dense, y: Dense) -> Dense:
    return np.asarray(x / np.where(y == 0, np.inf, y))


@tile_op(pure=True, blockwise="elements")
def _exceeds(size: Dense, goal: Dense) -> Dense:
    return np.asarray(~(size <= goal), size.dtype)


@tile_op(pure=True, blockwise="elements")
def _chosen(new: Dense, old: Dense, going: Dense) -> Dense:
    return np.where(going, new, old)


def _dot_dtype(x: Any, real: bool) -> Any:
    return np.finfo(x.dtype).dtype if real else x.dtype


def _dot_blocks(X: Tiles, Y: Tiles, real: bool) -> Tiles:
    out = X.blank(Layout(Axis.whole(1), X.cols, _dot_dtype(X, real)))
    for j in range(X.grid[1]):
        out[0, j] = reduce(add, (_dot(X[i, j], Y[i, j], real=real) for i in range(X.grid[0])))
    return out


@tile_op(
    pure=True,
    out=lambda x, _, real: x.fresh(rows=(1,), dtype=_dot_dtype(x, real)),
    blocks=_dot_blocks,
)
def _dot(x: Dense, y: Dense, real: bool) -> Dense:
    sums = np.vecdot(x.T, y.T)[None]
    return np.asarray(sums.real if real else sums)
