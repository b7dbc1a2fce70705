"""A matrix with its rows and columns scaled by powers of two, which is read but never stored.

Each pass over it goes by strips that stay in cache, so that it reads memory once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from madlinq.ops import Dense, Layout, Operation, Tile, Tiles
from madlinq.ops.reductions import combine, tree

Sweep = Literal["rows", "both", "hermitian"]
"""What a pass adds up: the rows, the columns too, or both of a lower triangle."""

_STRIP_BYTES = 1 << 21
"""Smaller strips would fit a nearer cache, but threads would then queue for the GIL."""
_TERMS_A_STEP = 16
"""The sums of a thin strip are as large as its block, so one step cannot add those of all."""
_ALIKE = 4
"""Sizes that differ by no more bits than this get one scale, which spares every pass some work."""


def reciprocal_powers(sizes: Dense) -> Dense:
    """Powers of two that bring positive, finite sizes to 1, or a little under."""
    powers = np.frexp(sizes)[1]
    return np.ldexp(
        1.0, -(np.full_like(powers, powers.max()) if np.ptp(powers) <= _ALIKE else powers)
    )


def strips(
    a: Dense, down: Dense, across: Dense, hermitian: bool
) -> Iterator[tuple[slice, slice, Dense, float]]:
    """The rows, the columns and the entries of each strip, and a factor that is yet to scale it.

    ``down`` and ``across`` are rows of the scales, whose two columns are for rows and for columns.
    Of a ``hermitian`` block they give the ``T`` with ``a = T + Tᴴ``.
    """
    r, c, by_rows = down[:, :1], across[:, 1], abs(a.strides[0]) >= abs(a.strides[1])
    alike, (lines, length) = not (np.ptp(r) or np.ptp(c)), a.shape[:: 1 if by_rows else -1]
    step = max(16, _STRIP_BYTES // (a.itemsize * length) // 16 * 16)
    for first in range(0, lines, step):
        own = slice(first, first + step)
        rest = (slice(own.stop) if by_rows else slice(first, None)) if hermitian else slice(None)
        rows, cols = (own, rest) if by_rows else (rest, own)
        strip = a[rows, cols]
        if hermitian or not alike:
            strip = strip.copy("K") if alike else strip * r[rows]
        if not alike:
            strip *= c[cols]
        if hermitian:
            corner = strip[:, first:] if by_rows else strip[:step]
            diagonal = corner.diagonal()
            halved = diagonal.real / 2 + 0 * diagonal.imag  # A NaN still shows.
            corner[...] = np.tril(corner, -1)
            np.fill_diagonal(corner, halved)
        yield rows, cols, strip, float(r[0, 0] * c[0]) if alike else 1.0


def swept(
    op: Operation, A: Tiles, *vectors: Tiles, sweep: Sweep, **params: Any
) -> tuple[Tiles, ...]:
    """Call ``op`` on each tile, and add up its first result by rows and its second by columns.

    ``vectors`` come in pairs, for the rows and for the columns. A third result is a tile.
    """
    forms: Any = op.infer([X[0, 0].form for X in (A, *vectors)], {"sweep": sweep, **params})
    terms: list[list[list[Tile]]] = [[[] for _ in range(count)] for count in A.grid]
    made = [A.blank(Layout(A.rows, A.cols, form.dtype)) for form in forms[2:]]
    for i, j in A.indices():
        if A[i, j].is_zero or (sweep == "hermitian" and i < j):
            continue
        own = "both" if sweep == "hermitian" and i > j else sweep
        parts = (X[(i, j)[k % 2], 0] for k, X in enumerate(vectors))
        down, across, *tiles = op(A[i, j], *parts, sweep=own, **params)
        terms[0][i].append(down)
        terms[1][j].append(across)
        for M, tile in zip(made, tiles, strict=True):
            M[i, j] = tile
    like = vectors[-1]
    sums = (
        summed(A.blank(Layout(axis, like.cols, forms[0].dtype)), each)
        for axis, each in zip((A.rows, A.cols), terms, strict=True)
    )
    return *sums, *made


def summed(sums: Tiles, terms: Sequence[list[Tile]]) -> Tiles:
    """Fill a column of tiles, each with the sum of its terms."""
    for i, row in enumerate(terms):
        if row:
            sums[i, 0] = tree(row, partial(combine, how=np.add), _TERMS_A_STEP)
    return sums
