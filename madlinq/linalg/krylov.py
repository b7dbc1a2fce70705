"""Orthonormal bases that grow by a block of columns at a time. They stay on the nodes."""

from __future__ import annotations

import math
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madlinq import client
from madlinq.matrix import Matrix, as_matrix, keep, random
from madlinq.ops.checking.claims import RECOMPUTE
from madlinq.ops.copying import recut
from madlinq.ops.qr import householder
from madlinq.ops.stages.retiling import retile
from madlinq.ops.tile import Tiles
from madlinq.plan.recipe import Program
from madlinq.plan.stage import Stage
from madlinq.plan.tiling import Axis, Layout

Array = NDArray[Any]

_TILE_BYTES = 16 << 20
"""A basis is thin and is used again and again, so it has tall tiles of its own, to have few."""


class NotFinite(ArithmeticError):
    """A block has entries that are infinite or NaN."""


class Basis:
    """Up to ``most`` orthonormal columns of this length, in ``blocks`` that are kept one by one."""

    def __init__(self, length: int, most: int, dtype: np.dtype[Any], rng: np.random.Generator):
        room = min(_TILE_BYTES, client.block_limit_bytes() or _TILE_BYTES)
        self._edge = max(1, math.isqrt(room // dtype.itemsize))
        height = self._edge**2 // min(most, self._edge)
        self._rows = Axis.regular(length, height, height)
        self._dtype, self._rng = dtype, rng
        self.blocks: list[Matrix] = []

    def orthogonalise(self, W: Matrix) -> Generator[Any, Any, tuple[Matrix, Array, Array]]:
        """``Q``, ``C`` and ``F`` with ``W = basis C + Q F``, where ``Q`` could join the basis.

        Two passes of Gram–Schmidt mostly do, but there are more until one changes little. Where
        ``W`` adds nothing to the basis, ``Q`` has other new directions.
        """
        width, size = W.shape[1], sum(block.shape[1] for block in self.blocks)
        C, F = np.zeros((size, width), W.dtype), np.eye(width, dtype=W.dtype)
        own, every = self._axis(width), self._axis(size)
        passes = 2 if size else 1
        while True:
            sides = [(self._rows, own), *[(every, own), (own, own)] * passes]
            W, *small = yield keep(self._call(_GRAM_SCHMIDT, W, sides, passes=passes))
            values = yield tuple(small)
            if not all(np.isfinite(value).all() for value in values):
                raise NotFinite
            for overlap, R in zip(values[::2], values[1::2], strict=True):
                C, F = C + overlap @ F, R @ F
            if not size or np.linalg.norm(values[-2], 2) < 0.5:
                return W, C, F
            # A column that lies exactly in the basis needs a direction in which to leave it.
            W, passes = W + float(np.finfo(W.dtype).eps) / len(W) ** 0.5 * self.noise(width), 1

    def noise(self, width: int) -> Matrix:
        shape, real = (self._rows.length, width), np.finfo(self._dtype).dtype
        drawn = random(shape, seed=int(self._rng.integers(2**63)), dtype=real)
        drawn = drawn._with(retile(drawn._expr, self._rows, self._axis(width)))
        return (drawn - 0.5).astype(self._dtype)

    def combined(self, coefficients: Array) -> Matrix:
        """``basis @ coefficients``"""
        sides = [(self._rows, self._axis(coefficients.shape[1]))]
        return self._call(_COMBINE, as_matrix(coefficients), sides)[0]

    def _axis(self, length: int) -> Axis:
        return Axis.regular(length, self._edge, self._edge)

    def _call(
        self, program: Program, X: Matrix, sides: list[tuple[Axis, Axis]], **params: int
    ) -> tuple[Matrix, ...]:
        layouts = [Layout(rows, cols, self._dtype) for rows, cols in sides]
        every = self._axis(sum(block.shape[1] for block in self.blocks))
        inputs = [matrix._expr for matrix in (X, *self.blocks)]
        stage = Stage.call(program, inputs, {"out": layouts[0], "every": every, **params}, layouts)
        return tuple(Matrix(expr, 2) for expr in stage.exprs())


def _gram_schmidt(W: Tiles, *blocks: Tiles, out: Layout, every: Axis, passes: int) -> list[Tiles]:
    V, W = _joined(blocks, out, every), recut(W, out.rows, out.cols)
    small = []
    for _ in range(passes):
        # C = Vᴴ W, and W − V C = Q R
        C = _add_product(1, V.H, W, Tiles.of(Layout(every, out.cols, out.dtype)))
        panels, R = householder.factor(_add_product(-1, V, C, W))
        W = householder.form_q(panels, out)
        small += [C, R]
    return [W, *small]


def _combine(C: Tiles, *blocks: Tiles, out: Layout, every: Axis) -> Tiles:
    return _add_product(1, _joined(blocks, out, every), recut(C, every, out.cols), Tiles.of(out))


# The search that uses these tests its own result, which is cheaper than testing each of them.
_GRAM_SCHMIDT = Program(_gram_schmidt, Tiles, check=RECOMPUTE)
_COMBINE = Program(_combine, Tiles, check=RECOMPUTE)


def _joined(blocks: Sequence[Tiles], like: Layout, every: Axis) -> Tiles:
    columns = [(block, j) for block in blocks for j in range(block.grid[1])]
    cols = Axis.of(block.cols.cuts[j] for block, j in columns)
    joined = Tiles.of(Layout(like.rows, cols, like.dtype))
    for i, k in joined.indices():
        block, j = columns[k]
        joined[i, k] = block[i, j]
    return recut(joined, like.rows, every)


def _add_product(alpha: int, A: Tiles, B: Tiles, C: Tiles) -> Tiles:
    for i, j in C.indices():
        for k in range(A.grid[1]):
            C[i, j] += alpha * (A[i, k] @ B[k, j])
    return C
