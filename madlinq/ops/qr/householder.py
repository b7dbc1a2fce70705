"""QR by Householder tiles, with a reduction tree down each column.

This is the tile QR of Buttari, Langou, Kurzak and Dongarra, with the tree of communication-avoiding
QR (Demmel, Grigori, Hoemmen and Langou). Tiles here are single blocks, and those on the diagonal
are square, but for the last.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from madlinq.ops import blocks
from madlinq.ops.blocks import Dense
from madlinq.ops.dense.finite import finite
from madlinq.ops.dense.products import multiply_adds
from madlinq.ops.operation import tile_op
from madlinq.ops.qr import reflectors
from madlinq.ops.qr.checks import APPLIED, MADE, WIDENED
from madlinq.ops.tile import Tile, Tiles
from madlinq.plan.block_graph import block_layout
from madlinq.plan.layout import Axis, Layout
from madlinq.plan.symbols import Origin
from madlinq.plan.tile_type import TileType

_CHAIN = 8
"""A leaf of the tree is a chain of tiles this many times as tall as wide. Joining two leaves costs
as much as one more square tile, and a longer chain leaves fewer to work on at once."""

Column = dict[int, Tile]
"""The tiles of one column, by row. One that is shorter than its place ends in zeros."""


class Reflection(NamedTuple):
    """Reflectors that act on the tiles of row ``head``, or on those and the tiles of ``other``."""

    packed: Tile
    head: int
    other: int | None = None
    triangular: bool = False
    signs: bool = False
    """Whether ``packed`` is just a sign for each of the first rows."""


Leaf = tuple[list[Reflection], Tile]
"""The reflections that reduce some tiles of a column, and the triangle that they leave."""


def factor(A: Tiles) -> tuple[list[list[Reflection]], Tiles]:
    """The reflections ``Hₖ`` of each column, and the ``R`` with ``A = H₀ H₁ … [R; 0]``."""
    R = A.blank(Layout(inner_axis(A.rows, A.cols), A.cols, A.dtype))
    columns = [_column(A, j) for j in range(A.grid[1])]
    panels = []
    for k in range(R.grid[0]):
        # Hₖᴴ Aₖ = [Rₖₖ; 0]
        panel, R[k, k] = _tree(_chained(columns[k], k))
        for j in range(k + 1, A.grid[1]):
            # Aⱼ = Hₖᴴ Aⱼ
            _reflect(panel, columns[j], adjoint=True)
            R[k, j] = columns[j][k]
        panels.append(panel)
    return panels, R


def factor_strip(A: Tiles, check_finite: bool) -> tuple[list[list[Reflection]], Tiles]:
    """TSQR: ``factor`` for one column of blocks, of which only the last may be wider than tall.

    Each block is a leaf, and is read from the tile in which it lies, so ``A`` is never copied.
    The reflections count rows in blocks.
    """

    def leaves() -> Iterator[Leaf]:
        made = (x for i in range(A.grid[0]) for x in _geqrt(A[i, 0], check_finite=check_finite))
        for head, (packed, r) in enumerate(zip(made, made, strict=True)):
            yield [_reflection(packed, head)], r

    R = A.blank(Layout(inner_axis(A.rows, A.cols), A.cols, A.dtype))
    panel, R[0, 0] = _tree(leaves())
    return [panel], R


def form_q(panels: list[list[Reflection]], A: Layout) -> Tiles:
    """``H₀ H₁ … [I; 0]``. Going backwards, ``Hₖ`` leaves the columns before ``k`` alone."""
    Q = Tiles.of(Layout(A.rows, inner_axis(A.rows, A.cols), A.dtype))
    for j in range(Q.grid[1]):
        width = Q.cols.cuts[j]
        column = {j: _identity(Q[j, j].zeroed(TileType(width, width, A.dtype)))}
        for panel in reversed(panels[: j + 1]):
            _reflect(panel, column, adjoint=False)
        for i, tile in column.items():
            Q[i, j] = tile
    return Q


def project(panels: list[list[Reflection]], B: Tiles) -> Tiles:
    """``… H₁ᴴ H₀ᴴ B``, whose first rows are ``Qᴴ B``."""
    for j in range(B.grid[1]):
        column = _column(B, j)
        for panel in panels:
            _reflect(panel, column, adjoint=True)
        for i, tile in column.items():
            B[i, j] = tile
    return B


def inner_axis(rows: Axis, cols: Axis) -> Axis:
    """The axis that ``Q`` and ``R`` share."""
    return cols if cols.length <= rows.length else rows


def _column(A: Tiles, j: int) -> Column:
    return {i: A[i, j] for i in range(A.grid[0])}


def _reflection(
    packed: Tile, head: int, other: int | None = None, triangular: bool = False
) -> Reflection:
    if packed.shape[0] > reflectors.NARROW:
        packed = _widen(packed, paired=other is not None)  # It runs only if they are applied.
    return Reflection(packed, head, other, triangular)


def _tree(leaves: Iterable[Leaf]) -> Leaf:
    """Join the triangles two by two. The last is made positive, whatever the tree's shape."""
    panel: list[Reflection] = []
    # The roots of finished subtrees. Each is joined as soon as it has an equal, so few wait.
    roots: list[tuple[int, Tile]] = []

    def join() -> None:
        (other, below), (head, above) = roots.pop(), roots.pop()
        packed, r = _tpqrt(above, below, triangular=True)
        panel.append(_reflection(packed, head, other, triangular=True))
        roots.append((head, r))

    for count, (reflections, r) in enumerate(leaves, 1):
        panel += reflections
        roots.append((reflections[0].head, r))
        for _ in range((count & -count).bit_length() - 1):
            join()
    while len(roots) > 1:
        join()
    head, r = roots[0]
    signs = _signs(r)
    return [*panel, Reflection(signs, head, signs=True)], _signed(signs, r)


def _chained(column: Column, k: int) -> Iterator[Leaf]:
    """The leaves of a column, from row ``k`` down."""
    for head, *rest in _chains(column, k):
        packed, r = _geqrt(column[head], check_finite=False)
        reflections = [_reflection(packed, head)]
        for i in rest:
            packed, r = _tpqrt(r, column[i], triangular=False)
            reflections.append(_reflection(packed, head, i))
        yield reflections, r


def _chains(column: Column, k: int) -> Iterator[list[int]]:
    """The rows of each leaf. It starts with a tile that is tall enough to hold a triangle."""
    chain, (height, width) = [k], column[k].shape
    for i in range(k + 1, len(column)):
        if column[i].is_zero:
            continue
        rows = column[i].shape[0]
        if height + rows > _CHAIN * width and rows >= width:
            yield chain
            chain, height = [], 0
        chain.append(i)
        height += rows
    yield chain


def _reflect(panel: list[Reflection], column: Column, adjoint: bool) -> None:
    """Apply a panel's reflections to a column, in which a missing tile is zero."""
    for packed, head, other, triangular, signs in panel if adjoint else reversed(panel):
        top = column.get(head)
        below = None if other is None else column.get(other)
        like = next((tile for tile in (top, below) if tile is not None and not tile.is_zero), None)
        if like is None:
            continue
        if other is None:
            column[head] = (
                _signed(packed, like) if signs else _gemqrt(packed, like, adjoint=adjoint)
            )
            continue
        top = _zeros(like, packed.shape[0]) if top is None else top
        below = _zeros(like, reflectors.length_of(packed.shape)) if below is None else below
        column[head], column[other] = _tpmqrt(
            packed, top, below, triangular=triangular, adjoint=adjoint
        )


def _zeros(like: Tile, height: int) -> Tile:
    return like.zeroed(like.form.fresh(rows=(height,)))


def _dense(shape: tuple[int, int], like: TileType) -> TileType:
    return TileType(shape[:1], shape[1:], like.dtype)


def _infer_geqrt(a: TileType, check_finite: bool) -> tuple[TileType, ...]:
    """Reflectors and a triangle for each block."""
    n = a.shape[1]
    pairs = [(reflectors.packed_shape(min(m, n), m), (min(m, n), n)) for m in a.rows]
    return tuple(_dense(shape, a) for pair in pairs for shape in pair)


def _geqrt_blocks(A: Tiles, check_finite: bool) -> Iterator[Tiles]:
    for i in range(A.grid[0]):
        for block in _geqrt(A[i, 0], check_finite=check_finite):
            tile = A.blank(block_layout(block.form))
            tile[0, 0] = block
            yield tile


@tile_op(
    pure=True,
    out=_infer_geqrt,
    flops=lambda a, **_: multiply_adds(min(a.shape) ** 2 * (max(a.shape) - min(a.shape) / 3), a),
    blocks=_geqrt_blocks,
    repeat="may differ",
    check=MADE,
    variant=lambda a, **given: reflectors.with_other_signs(_admitted(a, **given)),
)
def _geqrt(a: Dense, check_finite: bool, origin: Origin) -> tuple[Dense, Dense]:
    return reflectors.of_tile(_admitted(a, check_finite, origin))


def _admitted(a: Dense, check_finite: bool, origin: Origin) -> Dense:
    if check_finite:
        finite.kernel(a, dtype=a.dtype, name="A", ndim=2, part="all", origin=origin)
    return a


@tile_op(
    pure=True,
    out=lambda r, b, **_: (_dense(reflectors.packed_shape(*b.shape[::-1]), b), r.fresh()),
    flops=lambda r, b, triangular: multiply_adds(b.size * r.shape[0] / (3 if triangular else 1), b),
    repeat="may differ",
    check=MADE,
    variant=reflectors.with_other_signs,
)
def _tpqrt(r: Dense, b: Dense, triangular: bool) -> tuple[Dense, Dense]:
    return reflectors.of_pair(r, b, triangular)


def _applying_flops(packed: TileType, c: TileType, triangular: bool) -> float:
    count, length = packed.shape[0], reflectors.length_of(packed.shape)
    return multiply_adds(count * (2 * length - triangular * count) * c.shape[1], c)


@tile_op(
    pure=True,
    out=lambda packed, c, **_: _dense((reflectors.length_of(packed.shape), c.shape[1]), c),
    flops=lambda packed, c, **_: _applying_flops(packed, c, triangular=True),
    like=1,
    overwrites=(1,),
    check=APPLIED,
)
def _gemqrt(packed: Dense, c: Dense, adjoint: bool) -> Dense:
    return reflectors.apply_to_tile(packed, c, adjoint, reflectors.WIDE)


@tile_op(
    pure=True,
    out=lambda packed, top, c, **_: (_dense(top.shape, top), _dense(c.shape, c)),
    flops=lambda packed, top, c, triangular, **_: _applying_flops(packed, c, triangular),
    like=1,
    overwrites=(1, 2),
    check=APPLIED,
)
def _tpmqrt(
    packed: Dense, top: Dense, c: Dense, triangular: bool, adjoint: bool
) -> tuple[Dense, Dense]:
    return reflectors.apply_to_pair(packed, top, c, triangular, adjoint, reflectors.WIDE)


@tile_op(
    pure=True,
    flops=lambda packed, **_: multiply_adds(packed.size * reflectors.WIDE / 2, packed),
    overwrites=(0,),
    check=WIDENED,
)
def _widen(packed: Dense, paired: bool) -> Dense:
    return reflectors.widened(packed)


@tile_op(pure=True, name="signs", out=lambda r: _dense((r.shape[0], 1), r))
def _signs(r: Dense) -> Dense:
    """Of the diagonal, which LAPACK leaves real."""
    return np.where(r.diagonal().real < 0, -1, 1).astype(r.dtype)


@tile_op(pure=True, name="signs", like=1, overwrites=(1,))
def _signed(signs: Dense, c: Dense) -> Dense:
    c = blocks.own(c)
    top = c[: len(signs)]
    np.subtract(0, top, out=top, where=signs.real < 0)  # Negating would leave −0 below a diagonal.
    return c


@tile_op(pure=True, name="identity")
def _identity(zero: Dense) -> Dense:
    return np.eye(len(zero), dtype=zero.dtype)
