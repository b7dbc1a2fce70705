"""Products with an equilibrated matrix, and residuals that are accurate beyond double precision.

Each factor is split into a head on a coarse grid, and a tail. The product of the heads has no
rounding, in whatever order it is summed, and that of the rest is too small for its rounding to
matter (Ozaki, Ogita, Oishi and Rump, "Error-free transformations of matrix multiplication", 2012).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from madlinq.linalg.equilibration import Sweep, strips, swept
from madlinq.matrix import program
from madlinq.ops import Axis, Dense, Layout, Tiles, TileType, tile_op

_EXACT_BITS = 50
"""Of the 53, with room for heads that are rounded up, and for complex products."""


def head_bits(row_sums: float) -> int:
    """How many bits the heads may have, if no row's sizes add up to more than this."""
    return (_EXACT_BITS - math.ceil(math.log2(max(row_sums, 1)))) // 2


@program(pure=True, name="product", axes="ii,i.,ij", fills=True, out=lambda A, scales, X, *_: X)
def times(A: Tiles, scales: Tiles, X: Tiles, hermitian: bool) -> Tiles:
    """The scaled ``A`` times ``X``, whose columns are one block."""
    down, across = swept(_times, A, scales, scales, X, X, sweep=_sweep(hermitian), bits=())
    for i in range(X.grid[0]) if hermitian else ():
        down[i, 0] += across[i, 0]
    return down


@program(pure=True, axes="ii,i.,ij,ij,.j", fills=True, out=lambda A, scales, X, *_: X)
def residual(
    A: Tiles, scales: Tiles, X: Tiles, B: Tiles, size: Tiles, hermitian: bool, bits: tuple[int, ...]
) -> Tiles:
    """``B − A X`` for the scaled ``A``. No entry of ``X`` exceeds the ``size`` of its column.

    Each head is cut off at so many ``bits``, and the last of them are gained in accuracy.
    """
    H = Tiles.of(Layout(X.rows, Axis.whole((len(bits) + 1) * X.shape[1]), X.dtype))
    for i in range(X.grid[0]):
        H[i, 0] = _split(X[i, 0], size[0, 0], bits=bits)
    down, across = swept(_times, A, scales, scales, H, H, sweep=_sweep(hermitian), bits=bits)
    for i in range(X.grid[0]):
        B[i, 0] = _subtract(B[i, 0], down[i, 0] + across[i, 0] if hermitian else down[i, 0])
    return B


@program(
    pure=True,
    name="norm",
    weight="light",
    axes="ii,i.",
    fills=True,
    out=lambda A, scales: [Layout(A.rows, scales.cols, scales.dtype)] * 2,
)
def sums_of_sizes(A: Tiles, scales: Tiles) -> tuple[Tiles, ...]:
    """Those of the scaled ``A``'s rows and of its columns, each in a first column."""
    return swept(_sizes, A, scales, scales, sweep="both")


def _sweep(hermitian: bool) -> Sweep:
    return "hermitian" if hermitian else "rows"


def _pieces(x: Dense, size: Any, bits: tuple[int, ...]) -> Iterator[Dense]:
    """The heads and the tail. Each is valid until the next is made."""
    for count in bits:
        shift = size * (1.5 * 2.0 ** (52 - count)) * (1 + 1j if x.dtype.kind == "c" else 1)
        head = x + shift
        head -= shift
        yield head
        x = np.subtract(x, head, out=head)
    yield x


@tile_op(
    pure=True,
    name="residual",
    out=lambda x, size, bits: x.fresh(cols=((len(bits) + 1) * x.shape[1],)),
)
def _split(x: Dense, size: Dense, bits: tuple[int, ...]) -> Dense:
    return np.hstack([piece.copy() for piece in _pieces(x, np.ldexp(1.0, np.frexp(size)[1]), bits)])


@tile_op(pure=True, name="residual")
def _subtract(b: Dense, parts: Dense) -> Dense:
    """With the rounding of each difference carried along."""
    lost = np.zeros_like(b)
    for part in np.hsplit(parts, parts.shape[1] // b.shape[1]):
        less = b - part
        taken = b - less
        lost += (b - (less + taken)) + (taken - part)
        b = less
    return np.asarray(b + lost)


def _vectors(a: TileType, *others: TileType, **_: Any) -> tuple[TileType, TileType]:
    like = others[-1]
    return like.fresh(rows=a.rows, sparse=False), like.fresh(rows=a.cols, sparse=False)


def _times_blocks(*grids: Tiles, **params: Any) -> tuple[Tiles, ...]:
    return swept(_times, *grids, **params)


@tile_op(pure=True, name="product", out=_vectors, blocks=_times_blocks)
def _times(
    a: Dense, down: Dense, across: Dense, y: Dense, x: Dense, sweep: Sweep, bits: tuple[int, ...]
) -> tuple[Dense, Dense]:
    """``a x`` and ``aᴴ y``. Each vector has its pieces side by side, the largest first."""
    xs, ys = _for_each_piece(x.T, len(bits)), _for_each_piece(y.T.conj(), len(bits))
    ax, ya = ([np.zeros((len(each), length), x.dtype) for each in xs] for length in a.shape)
    for rows, cols, strip, factor in strips(a, down, across, sweep == "hermitian"):
        for k, piece in enumerate(_pieces(strip, 1 / factor, bits)):
            ax[k][:, rows] += xs[k][:, cols] @ piece.T
            if sweep != "rows":
                ya[k][:, cols] += ys[k][:, rows] @ piece
    return _total(ax, factor), _total(ya, factor).conj()


def _total(parts: list[Dense], factor: float) -> Dense:
    for part in parts[1:]:
        parts[0][-len(part) :] += part
    return np.multiply(parts[0].T, factor, order="C")


def _for_each_piece(rows: Dense, heads: int) -> list[Dense]:
    """A later piece of the matrix meets fewer heads of the vectors, and the rest as one tail."""
    pieces = np.split(rows, heads + 1)
    return [np.vstack([*pieces[:k], np.sum(pieces[k:], axis=0)]) for k in range(heads, -1, -1)]


def _sizes_blocks(*grids: Tiles, **params: Any) -> tuple[Tiles, ...]:
    return swept(_sizes, *grids, **params)


@tile_op(pure=True, name="norm", out=_vectors, blocks=_sizes_blocks)
def _sizes(a: Dense, down: Dense, across: Dense, sweep: Sweep) -> tuple[Dense, Dense]:
    by_rows, by_cols = np.zeros(down.shape), np.zeros(across.shape)
    for rows, cols, strip, factor in strips(a, down, across, False):
        sizes = abs(strip)
        by_rows[rows, 0] += sizes @ np.full(sizes.shape[1], factor)
        by_cols[cols, 0] += np.full(len(sizes), factor) @ sizes
    return by_rows, by_cols
