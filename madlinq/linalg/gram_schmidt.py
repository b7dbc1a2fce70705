"""Orthonormal bases that grow by a block of columns at a time. They stay on the nodes."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Sequence
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from madlinq.matrix import Matrix, keep, program, random
from madlinq.ops import Axis, Cluster, Dense, Layout, Tiles, accumulate, recut
from madlinq.ops.qr import householder

_TILE_BYTES = 16 << 20
"""A basis is thin and is used again and again, so it has tall tiles of its own, to have few."""
_MAGNIFICATION = 16
_MOST_PASSES = 8


class NotFinite(ArithmeticError):
    """A block has entries that are infinite or NaN."""


class Basis:
    """Up to ``most`` orthonormal columns of this length, in ``blocks`` that are kept one by one."""

    def __init__(self, length: int, most: int, dtype: np.dtype[Any], rng: Any, cluster: Cluster):
        self._edge = max(1, math.isqrt(min(_TILE_BYTES, cluster.block_bytes) // dtype.itemsize))
        height = self._edge**2 // min(most, self._edge)
        self._rows = Axis.regular(length, height, height)
        self._dtype, self._rng = dtype, rng
        self.blocks: list[Matrix] = []

    def orthogonalise(self, W: Matrix) -> Generator[Any, Any, tuple[Matrix, Dense, Dense]]:
        """``Q``, ``C`` and ``F`` with ``W = basis C + Q F``, where ``Q`` could join the basis.

        One round of Gram–Schmidt mostly does, but there are more until one loses no accuracy.
        Where ``W`` adds nothing to the basis, ``Q`` has other new directions.
        """
        width, size = W.shape[1], sum(block.shape[1] for block in self.blocks)
        C, F = np.zeros((size, width), W.dtype), np.eye(width, dtype=W.dtype)
        while True:
            W, *small = yield keep(_gram_schmidt(W, *self.blocks, **self._layouts(width)))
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
        return (drawn - 0.5).astype(self._dtype)

    def combined(self, C: Dense | Matrix) -> Any:
        """``basis @ C``"""
        return _combine(C.astype(self._dtype), *self.blocks, **self._layouts(C.shape[1]))

    def overlap(self, W: Matrix) -> Any:
        """``basisᴴ W``"""
        return _project(W, *self.blocks, **self._layouts(W.shape[1]))

    def _layouts(self, width: int) -> dict[str, Layout]:
        """Those of the whole basis, and of a new block."""
        widths = {"basis": sum(block.shape[1] for block in self.blocks), "new": width}
        return {
            name: Layout(self._rows, Axis.regular(n, self._edge, self._edge), self._dtype)
            for name, n in widths.items()
        }


class WeightedBasis(Basis):
    """Columns orthonormal in the inner product ``xᴴ M y``, where ``weigh`` applies ``M``."""

    def __init__(self, weigh: Callable[[Matrix], Matrix], *others: Any) -> None:
        super().__init__(*others)
        self._weigh = weigh

    def orthogonalise(self, W: Matrix) -> Generator[Any, Any, tuple[Matrix, Dense, Dense]]:
        """As for any basis, but by the eigenvectors of ``Wᴴ M W`` (Stathopoulos and Wu)."""
        width, size = W.shape[1], sum(block.shape[1] for block in self.blocks)
        C, F = np.zeros((size, width), W.dtype), np.eye(width, dtype=W.dtype)
        eps = float(np.finfo(W.dtype).eps)
        for _ in range(_MOST_PASSES):
            overlaps = []
            for _ in range(2 if size else 0):
                overlaps.append(self.overlap(self._weigh(W)))
                W = W - self.combined(overlaps[-1])
            W, *small = yield keep((W, W.H @ self._weigh(W), *overlaps))
            G, *overlaps = values = yield tuple(small)
            if not all(np.isfinite(value).all() for value in values):
                raise NotFinite
            lengths = np.sqrt(abs(G.diagonal()))
            empty = lengths <= eps**2 * lengths.max()
            lengths[empty] = lengths.max() or 1
            w, Z = np.linalg.eigh(G / np.outer(lengths, lengths))
            if w[0] < -(eps**0.25):
                break
            roots = np.sqrt(np.maximum(w, eps * width))
            C, F = C + sum(overlaps, 0 * C) @ F, (Z * roots).conj().T * lengths @ F
            W = W @ (Z / roots / lengths[:, None])
            last = np.linalg.norm(overlaps[-1] / lengths) if size else 0
            if roots[0] > max(1 / _MAGNIFICATION, 2 * last):
                return (yield keep(_as_block(W, **self._layouts(width)))), C, F
            if empty.any():
                W = W + eps * abs(W).max() * self.noise(width)
        raise np.linalg.LinAlgError("b is not positive definite")


def _results(*_: Layout, basis: Layout, new: Layout) -> list[Layout]:
    return [new, new.like(rows=basis.cols), new.like(rows=basis.cols), new.like(rows=new.cols)]


# These declare no check, for the search tests its own result, which is cheaper.
@program(pure=True, axes="..,..", fills=False, out=_results)
def _gram_schmidt(W: Tiles, *blocks: Tiles, basis: Layout, new: Layout) -> tuple[Tiles, ...]:
    """``Q``, ``C₁``, ``C₂`` and ``R`` with ``W = V (C₁ + C₂) + Q R``."""
    V, W = _joined(blocks, basis), recut(W, new.rows, new.cols)
    overlaps = []
    for _ in range(2):  # The second time removes the rounding errors of the first.
        # C = Vᴴ W, and W = W − V C
        C = _overlap(V, W)
        W = _add_product(-1, V, C, W)
        overlaps.append(C)
    panels, R = householder.factor(W)
    return householder.form_q(panels, new), *overlaps, R


def _is_accurate(C: Dense, R: Dense) -> bool:
    """Whether the ``Q`` in ``W = V C + Q R`` is orthogonal to ``V``.

    It is ``(W − V C) R⁻¹``, so ``R⁻¹`` magnifies both new rounding and what ``V`` already has.
    """
    sizes, limits = abs(np.vstack([C, R])).max(axis=0), np.finfo(R.dtype)
    if sizes.min() < limits.tiny / limits.eps:
        return False
    least = np.linalg.svd(R / sizes, compute_uv=False)[-1]
    return bool(least > max(1 / _MAGNIFICATION, 2 * np.linalg.norm(C / sizes)))


@program(pure=True, axes="..,..", fills=False, out=lambda *_, basis, new: new)
def _combine(C: Tiles, *blocks: Tiles, basis: Layout, new: Layout) -> Tiles:
    return _add_product(1, _joined(blocks, basis), recut(C, basis.cols, new.cols), Tiles.of(new))


@program(pure=True, axes="..,..", fills=False, out=lambda *_, basis, new: new.like(rows=basis.cols))
def _project(W: Tiles, *blocks: Tiles, basis: Layout, new: Layout) -> Tiles:
    return _overlap(_joined(blocks, basis), recut(W, new.rows, new.cols))


@program(pure=True, axes="..", fills=False, weight="map", out=lambda *_, basis, new: new)
def _as_block(W: Tiles, *, basis: Layout, new: Layout) -> Tiles:
    return recut(W, new.rows, new.cols)


def _joined(blocks: Sequence[Tiles], basis: Layout) -> Tiles:
    columns = [(block, j) for block in blocks for j in range(block.grid[1])]
    cols = Axis.of(block.cols.cuts[j] for block, j in columns)
    joined = Tiles.of(basis.like(cols=cols))
    for i, k in joined.indices():
        block, j = columns[k]
        joined[i, k] = block[i, j]
    return recut(joined, basis.rows, basis.cols)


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
