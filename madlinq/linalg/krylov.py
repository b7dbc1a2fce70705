"""Orthonormal bases that grow by a block of columns at a time. They stay on the nodes."""

from __future__ import annotations

import math
from collections.abc import Generator, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from numpy.typing import NDArray

from madlinq import client
from madlinq.matrix import Matrix, as_matrix, keep, random
from madlinq.ops.checking.claims import RECOMPUTE
from madlinq.ops.copying import recut
from madlinq.ops.dense.products import accumulate
from madlinq.ops.programs.retiling import retile
from madlinq.ops.qr import householder
from madlinq.ops.tile import Tiles
from madlinq.plan.program import Program
from madlinq.plan.stage import Stage
from madlinq.plan.tiling import Axis, Layout

Array = NDArray[Any]

_TILE_BYTES = 16 << 20
"""A basis is thin and is used again and again, so it has tall tiles of its own, to have few."""
_MAGNIFICATION = 16


class NotFinite(ArithmeticError):
    """A block has entries that are infinite or NaN."""


class Basis:
    """Up to ``most`` orthonormal columns of this length, in ``blocks`` that are kept one by one."""

    def __init__(self, length: int, most: int, dtype: np.dtype[Any], rng: np.random.Generator):
        room = min(_TILE_BYTES, client.likely_cluster().block_bytes)
        self._edge = max(1, math.isqrt(room // dtype.itemsize))
        height = self._edge**2 // min(most, self._edge)
        self._rows = Axis.regular(length, height, height)
        self._dtype, self._rng = dtype, rng
        self.blocks: list[Matrix] = []

    def orthogonalise(self, W: Matrix) -> Generator[Any, Any, tuple[Matrix, Array, Array]]:
        """``Q``, ``C`` and ``F`` with ``W = basis C + Q F``, where ``Q`` could join the basis.

        One round of Gram–Schmidt mostly does, but there are more until one loses no accuracy.
        Where ``W`` adds nothing to the basis, ``Q`` has other new directions.
        """
        width, size = W.shape[1], sum(block.shape[1] for block in self.blocks)
        C, F = np.zeros((size, width), W.dtype), np.eye(width, dtype=W.dtype)
        own, every = self._axis(width), self._axis(size)
        sides = [(self._rows, own), (every, own), (every, own), (own, own)]
        while True:
            W, *small = yield keep(self._call(_GRAM_SCHMIDT, W, sides))
            overlap, rest, R = values = yield tuple(small)
            if not all(np.isfinite(value).all() for value in values):
                raise NotFinite
            C, F = C + (overlap + rest) @ F, R @ F
            if not size or _is_accurate(rest, R):
                return W, C, F
            # A column that lies exactly in the basis needs a direction in which to leave it.
            W = W + float(np.finfo(W.dtype).eps) / len(W) ** 0.5 * self.noise(width)

    def noise(self, width: int) -> Matrix:
        shape, real = (self._rows.length, width), np.finfo(self._dtype).dtype
        drawn = random(shape, seed=int(self._rng.integers(2**63)), dtype=real)
        drawn = drawn._with(retile(drawn._expr, self._rows, self._axis(width)))
        return (drawn - 0.5).astype(self._dtype)

    def combined(self, coefficients: Array) -> Matrix:
        """``basis @ coefficients``"""
        sides = [(self._rows, self._axis(coefficients.shape[1]))]
        return self._call(_COMBINE, as_matrix(coefficients.astype(self._dtype)), sides)[0]

    def _axis(self, length: int) -> Axis:
        return Axis.regular(length, self._edge, self._edge)

    def _call(
        self, program: Program, X: Matrix, sides: list[tuple[Axis, Axis]]
    ) -> tuple[Matrix, ...]:
        layouts = [Layout(rows, cols, self._dtype) for rows, cols in sides]
        every = self._axis(sum(block.shape[1] for block in self.blocks))
        inputs = [matrix._expr for matrix in (X, *self.blocks)]
        stage = Stage.call(program, inputs, {"out": layouts[0], "every": every}, layouts)
        return tuple(Matrix(expr, 2) for expr in stage.exprs())


def _gram_schmidt(W: Tiles, *blocks: Tiles, out: Layout, every: Axis) -> list[Tiles]:
    """``Q``, ``C₁``, ``C₂`` and ``R`` with ``W = V (C₁ + C₂) + Q R``."""
    V, W = _joined(blocks, out, every), recut(W, out.rows, out.cols)
    overlaps = []
    for _ in range(2):  # The second time removes the rounding errors of the first.
        # C = Vᴴ W, and W = W − V C
        C = _overlap(V, W)
        W = _add_product(-1, V, C, W)
        overlaps.append(C)
    panels, R = householder.factor(W)
    return [householder.form_q(panels, out), *overlaps, R]


def _is_accurate(C: Array, R: Array) -> bool:
    """Whether the ``Q`` in ``W = V C + Q R`` is orthogonal to ``V``.

    It is ``(W − V C) R⁻¹``, so ``R⁻¹`` magnifies both new rounding and what ``V`` already has.
    """
    sizes, limits = abs(np.vstack([C, R])).max(axis=0), np.finfo(R.dtype)
    if sizes.min() < limits.tiny / limits.eps:
        return False
    least = np.linalg.svd(R / sizes, compute_uv=False)[-1]
    return bool(least > max(1 / _MAGNIFICATION, 2 * np.linalg.norm(C / sizes)))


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


def _overlap(V: Tiles, W: Tiles) -> Tiles:
    """``Vᴴ W``. Its terms are found side by side, for a chain of them would use one core."""
    C, Vh = Tiles.of(Layout(V.cols, W.cols, W.dtype)), V.H
    for i, j in C.indices():
        C[i, j] = reduce(add, [accumulate(Vh[i, k], W[k, j], C[i, j]) for k in range(W.grid[0])])
    return C


def _add_product(alpha: int, A: Tiles, B: Tiles, C: Tiles) -> Tiles:
    for i, j in C.indices():
        for k in range(A.grid[1]):
            C[i, j] += alpha * (A[i, k] @ B[k, j])
    return C
